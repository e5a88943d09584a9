"""Ray's provider of workers on this machine, which can be made to refuse. The autoscaler imports it."""

from pathlib import Path
from unittest import mock

from ray._private.node import Node
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class FakeCloud(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, *arguments):
        if (refusal := Path.home() / "refusal").exists():
            raise RuntimeError(refusal.read_text())
        with mock.patch.object(Node, "start_log_monitor"):  # the head's reads the same folder
            super().create_node_with_resources_and_labels(*arguments)

"""Joining the Ray that is there, or starting one that only this machine can reach."""

import logging
import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants, services, worker
from ray._private.ray_logging import stdout_deduplicator

from hybridray.engine import ray_discovery, relayed_prints
from hybridray.errors import Invalid, Unavailable

_PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
_DEATH_NOTICE = "^A worker died or was killed while executing a task"

_started_here: str | None = None  # the node of a Ray that we started


def connect(say: Callable[[str], None]) -> None:
    address = ray_discovery.address()
    if ray.util.client.ray.is_connected() or (
        not ray.is_initialized() and (address or "").startswith("ray://")
    ):
        raise Invalid(
            "a job cannot run through Ray Client (ray://); run it on the cluster, with `ray job submit`"
        )
    if ray.is_initialized():
        return
    if relayed_prints.to_stderr:
        _relay_to_stderr()
    if address and address != "local":
        _join(address)
    else:
        say("starting Ray on this machine")
        _start()


def can_grow() -> bool:
    """Whether nodes may yet join."""
    return this_node() != _started_here


def this_node() -> str:
    return str(ray.get_runtime_context().get_node_id())


def hide_death_notices() -> ExitStack:
    """Until it is closed. Ray prints a paragraph to stdout for each, and a job ends workers on purpose.

    It adds to the lines that RAY_DEDUP_LOGS_SKIP_REGEX hides, which Ray reads only as it is imported.
    """
    hidden = stdout_deduplicator.skip_re
    more = re.compile(f"{hidden.pattern}|{_DEATH_NOTICE}" if hidden else _DEATH_NOTICE)
    (undo := ExitStack()).enter_context(mock.patch.object(stdout_deduplicator, "skip_re", more))
    return undo


def _relay_to_stderr() -> None:
    """Ray has no option for it."""
    usual = worker.print_worker_logs

    def relay(data: Any, _: Any, *options: Any) -> None:
        usual(data, sys.stderr, *options)

    mock.patch.object(worker, "print_worker_logs", relay).start()


def _join(address: str) -> None:
    try:
        ray.init(address=address, logging_level=logging.WARNING)
    except (ConnectionError, ValueError) as error:
        raise Unavailable(f"cannot join the Ray at {address}: {error}") from error


def _start() -> None:
    """Ray has no options for these. Its API server asks cloud metadata addresses even with statistics off,
    and under `uv run` it would upload the current folder and build an environment for each worker."""
    global _started_here
    os.environ.update(_PRIVATE)
    with (
        mock.patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False),
        mock.patch.object(services, "start_api_server", return_value=(None, None)),
    ):
        ray.init(address="local", include_dashboard=False, logging_level=logging.WARNING)
    _started_here = this_node()

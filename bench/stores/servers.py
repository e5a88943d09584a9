"""The servers of one work. They stop with it, so that they slow no other."""

import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack

from hybridray.testing.servers import MissingPrerequisite, Servers

FASTDFS = "HYBRIDRAY_TEST_FASTDFS"


class RealServers(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.urls: dict[str, str] = {}
        self._servers = self.enter_context(Servers())

    def start(self, names: Iterable[str], purpose: str) -> bool:
        """Says so if one cannot be had. A double never stands in."""
        try:
            self.urls |= {name: self._url(name) for name in names}
        except MissingPrerequisite as error:
            print(f"{purpose} is not measured: {error}", file=sys.stderr)
            return False
        return True

    def _url(self, name: str) -> str:
        if name == "fastdfs":
            if not (tracker := os.environ.get(FASTDFS)):
                raise MissingPrerequisite(f"it needs a real FastDFS in {FASTDFS}")
            return f"fastdfs://{tracker}"
        server = self._servers[name]
        os.environ.update(server.environment)  # the measuring process inherits it
        return server.url

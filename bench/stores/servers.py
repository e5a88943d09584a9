"""The servers of one benchmark. Each starts when a work first needs it."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property

from hybridray.testing.servers import MissingPrerequisite, Servers

FASTDFS = "HYBRIDRAY_TEST_FASTDFS"


class RealServers(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.urls: dict[str, str] = {}

    @cached_property
    def _servers(self) -> Servers:
        return self.enter_context(Servers())

    def lacks(self, names: Iterable[str]) -> str | None:
        """Starts these servers, or says why one cannot be had."""
        for name in names:
            if name == "fastdfs":
                if not (tracker := os.environ.get(FASTDFS)):
                    return f"needs a real FastDFS in {FASTDFS}"
                self.urls[name] = f"fastdfs://{tracker}"
                continue
            try:
                server = self._servers[name]
            except MissingPrerequisite as error:
                return str(error).partition("\n")[0]
            os.environ.update(server.environment)  # engines' processes inherit it
            self.urls[name] = server.url
        return None

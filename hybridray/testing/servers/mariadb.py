"""MariaDB if it is on PATH. conda-forge has no MariaDB server, so otherwise it is MySQL from there."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pymysql

from hybridray.testing.servers.conda import find_program
from hybridray.testing.servers.process import HOST, Daemon, Server, free_port, run

USER = DATABASE = "hybridray"
PASSWORD = "HYBRIDRAY_MARIADB_PASSWORD"


class MariaDB(Server):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.port = free_port()
        self._password = os.environ.get(PASSWORD) or os.urandom(16).hex()

    @property
    def url(self) -> str:
        return f"mysql://{USER}:${{{PASSWORD}}}@{HOST}:{self.port}/{DATABASE}"

    @property
    def environment(self) -> dict[str, str]:
        return {PASSWORD: self._password}

    def client(self) -> Any:
        """A PyMySQL connection, to look behind a metastore's back."""
        return pymysql.connect(
            host=HOST, port=self.port, database=DATABASE, user=USER, password=self._password, autocommit=True
        )

    def prepare(self) -> None:
        self.folder.chmod(0o700)
        # Others ignore --user, and root must give it.
        options = ["--no-defaults", "--user=root", f"--datadir={self.folder / 'data'}"]
        self._command: list[str | Path]
        if (mariadbd := shutil.which("mariadbd")) and (install := shutil.which("mariadb-install-db")):
            run(install, options[0], options[2], "--skip-test-db", "--skip-name-resolve", "--force")
            self._command = [mariadbd, *options]
        else:
            mysqld = find_program("mysqld", "mysql-server")
            run(mysqld, *options, "--initialize-insecure")
            self._command = [mysqld, *options, "--mysqlx=OFF", "--skip-log-bin"]
        password = pymysql.converters.escape_string(self._password)
        (self.folder / "start.sql").write_text(
            f"DROP USER IF EXISTS root@localhost, root@'{HOST}', root@'::1';\n"
            f"CREATE DATABASE IF NOT EXISTS {DATABASE};\n"
            f"CREATE USER IF NOT EXISTS {USER}@'{HOST}' IDENTIFIED BY '{password}';\n"
            f"GRANT ALL ON {DATABASE}.* TO {USER}@'{HOST}';\n"
        )

    def daemons(self) -> Sequence[Daemon]:
        options = [
            f"--bind-address={HOST}",
            f"--port={self.port}",
            "--socket=socket",
            "--skip-name-resolve",
            "--performance-schema=OFF",
            f"--init-file={self.folder / 'start.sql'}",
        ]
        return [Daemon("mysqld", [*self._command, *options], self._answers)]

    def _answers(self) -> bool:
        self.client().close()
        return True

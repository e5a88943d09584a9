"""HDFS: one NameNode and one DataNode."""

import os
from collections.abc import Sequence
from pathlib import Path

import requests
from hdfs import InsecureClient

from hybridray.testing.servers.maven import dependency, fetch_jars, java, write_settings
from hybridray.testing.servers.process import HOST, Daemon, Server, free_port

VERSION = "3.4.1"
BLOCK_BYTES = 8 << 20  # small, so that modest files have several blocks
PACKAGE = "org.apache.hadoop.hdfs.server"
CLIENT_SETTINGS = {
    "dfs.replication": 1,
    # A writer that closes a file before the DataNode has reported it would sleep for 400 ms.
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 5,
    "dfs.client.block.write.locateFollowingBlock.retries": 12,
}


class HDFS(Server):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.port = free_port()
        self.file_system = f"hdfs://{HOST}:{free_port()}"

    @property
    def url(self) -> str:
        return f"webhdfs://{HOST}:{self.port}/hybridray"

    def client(self) -> InsecureClient:
        session = requests.Session()
        session.trust_env = False
        return InsecureClient(f"http://{HOST}:{self.port}", root="/", timeout=10, session=session)

    def prepare(self) -> None:
        parts = ["hadoop-hdfs", "hadoop-hdfs-client", "hadoop-common"]
        self._jars = fetch_jars("hdfs", [dependency(f"org.apache.hadoop:{part}:{VERSION}") for part in parts])
        for pages in ("hdfs", "datanode", "static"):  # the jars have no web pages, but the folders must exist
            (self.folder / "conf" / "webapps" / pages).mkdir(parents=True)
        core = {"fs.defaultFS": self.file_system, "hadoop.tmp.dir": self.folder / "data"}
        write_settings(self.folder, "core-site.xml", core)
        write_settings(
            self.folder,
            "hdfs-site.xml",
            {
                "dfs.namenode.http-address": f"{HOST}:{self.port}",
                "dfs.datanode.address": f"{HOST}:{free_port()}",
                "dfs.datanode.http.address": f"{HOST}:{free_port()}",
                "dfs.datanode.ipc.address": f"{HOST}:{free_port()}",
                "dfs.datanode.hostname": HOST,
                "dfs.blocksize": BLOCK_BYTES,
                "dfs.permissions.enabled": "false",
                "dfs.heartbeat.interval": 1,
                "dfs.namenode.safemode.extension": 0,
                "dfs.namenode.redundancy.considerLoad": "false",  # there is no other DataNode to choose
                "ipc.client.connect.retry.interval": 200,
                **CLIENT_SETTINGS,
            },
        )

    def daemons(self) -> Sequence[Daemon]:
        namenode = java(self.folder, self._jars, "256m", f"{PACKAGE}.namenode.NameNode")
        if not (self.folder / "data" / "dfs" / "name").exists():
            namenode = ["sh", "-c", '"$@" -format -nonInteractive && exec "$@"', "sh", *namenode]
        datanode = java(self.folder, self._jars, "512m", f"{PACKAGE}.datanode.DataNode")
        return [
            Daemon("namenode", namenode, lambda: self.client().status("/")),
            Daemon("datanode", datanode, self._takes_a_file),
        ]

    def _takes_a_file(self) -> bool:
        client, path = self.client(), f"/ready-{os.urandom(8).hex()}"
        client.write(path, b"ready")
        with client.read(path) as file:
            return bool(file.read() == b"ready" and client.delete(path))

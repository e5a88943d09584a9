"""A real head node with a token, and Ray's autoscaler starting fake workers on this machine."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from hybridray.testing.hosts.ray_cluster import RAY_START, THRIFTY, VARIABLES
from hybridray.testing.servers.process import free_port

HEAD_ID = "f" * 51 + "00000"  # the one that the fake provider expects
IDLE_SECONDS = 3
OBJECT_STORE = 100 << 20


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def configuration(port):
    """Every key is spelled out, since the wheel lacks this provider's defaults."""
    worker = {"CPU": 1, "object_store_memory": OBJECT_STORE}
    commands = ["initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"]
    return {
        "cluster_name": "test",
        "max_workers": 2,
        "upscaling_speed": 1.0,
        "idle_timeout_minutes": IDLE_SECONDS / 60,
        "provider": {
            "type": "external",
            "module": "fake_cloud.FakeCloud",
            "gcs_address": f"127.0.0.1:{port}",
            "head_node_id": HEAD_ID,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "file_mounts_sync_continuously": False,
        "rsync_exclude": [],
        "rsync_filter": [],
        **{f"{name}_commands": [] for name in commands},
    }


class Head:
    def __init__(self, home):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks which cloud it runs on
        self.refusal = Path(home, "refusal")  # while it is there, its text is the cloud's answer
        self.port, self.api_port, self.token = free_port(), free_port(), os.urandom(16).hex()
        self.address = f"http://127.0.0.1:{self.api_port}"
        self.environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"} | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }

    def job(self, command, *arguments, **variables):
        """Runs `ray job`."""
        return subprocess.run(
            ["ray", "job", command, "--address", self.address, *map(str, arguments)],
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def get(self, path):
        request = urllib.request.Request(
            self.address + path, headers={"Authorization": f"Bearer {self.token}"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply:
            return json.load(reply)

    def status(self, name):
        return self.get(f"/api/jobs/{name}")["status"]

    def logs(self, name):
        return self.get(f"/api/jobs/{name}/logs")["logs"]

    def workers(self):
        nodes = self.get("/api/v0/nodes?limit=1000")["data"]["result"]["result"]
        return sum(node["state"] == "ALIVE" and node["node_id"] != HEAD_ID for node in nodes)

    def is_up(self):
        with suppress(OSError):
            return self.workers() == 0


@contextmanager
def started():
    """It is ended by its processes' ids, since `ray stop` would end every Ray on the machine."""
    with TemporaryDirectory(prefix="hr", ignore_cleanup_errors=True) as home:
        head = Head(home)
        Path(home, "autoscaling.json").write_text(json.dumps(configuration(head.port)))
        shutil.copy(Path(__file__).with_name("fake_cloud.py"), home)
        options = {
            "num-cpus": 0,
            "object-store-memory": OBJECT_STORE,
            "port": head.port,
            "dashboard-host": "127.0.0.1",
            "dashboard-port": head.api_port,
            "dashboard-agent-listen-port": free_port(),
            "min-worker-port": 0,
            "max-worker-port": 0,
            "autoscaling-config": f"{home}/autoscaling.json",
            "system-config": json.dumps(THRIFTY),
        }
        autoscaler = {
            "PYTHONPATH": os.pathsep.join(filter(None, [home, os.environ.get("PYTHONPATH")])),
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "AUTOSCALER_METRIC_PORT": str(free_port()),
            "DASHBOARD_METRIC_PORT": str(free_port()),
        }
        command = [
            *(sys.executable, "-c", RAY_START, "--head", "--block"),
            *(f"--{name}={value}" for name, value in options.items()),
        ]
        head.process = psutil.Popen(
            command, env=head.environment | VARIABLES | autoscaler, cwd=home, start_new_session=True
        )
        try:
            assert wait_until(lambda: head.process.poll() is not None or head.is_up())
            assert head.process.poll() is None
            yield head
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in [head.process, *head.process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            head.process.wait()

import math
import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import hybridray as hr

# Ray and the cloud clients must talk to this machine only. They read these when they are imported.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",  # for a worker that has not been told of a server
    DO_NOT_TRACK="1",
)
os.environ.pop("RAY_ADDRESS", None)
# Ray lowers its workers' priority, so the servers of a test run beside this one would starve them.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.call_clock", "tests.overheads", "tests.projects", "tests.tiers"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def ray_environment():
    """Variables for whatever starts Ray: a scratch home, where a file stops Ray from asking which cloud
    it runs on, and a scratch folder, so that no other Ray on this machine is found."""
    with tempfile.TemporaryDirectory(prefix="hr", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield {"HOME": home, "RAY_TMPDIR": home}


@pytest.fixture(scope="session")
def ray_head(ray_environment):
    """One cluster for all tests, with this process as a driver on its head node of two CPUs."""
    import ray
    from ray.cluster_utils import Cluster

    from hybridray.testing.hosts.ray_cluster import THRIFTY

    config = {name: value for name, value in THRIFTY.items() if name != "memory_monitor_refresh_ms"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ray_environment.items():
            patch.setenv(name, value)
        patch.setattr("ray._private.services.start_api_server", lambda *_, **__: (None, None))
        head = {"num_cpus": 2, "include_dashboard": False, "object_store_memory": 500 << 20}
        cluster = Cluster(initialize_head=True, head_node_args={**head, "_system_config": config})
        ray.init(address=cluster.address, log_to_driver=False)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture
def ray_cluster(ray_head, ray_environment, monkeypatch):
    """The shared cluster. Commands that the test runs join it, and nodes that the test adds are removed.

    No node counts as slow or silent, or a busy machine would change how often functions are called.
    """
    for name, value in {**ray_environment, "RAY_ADDRESS": ray_head.address}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("hybridray.engine.stragglers.MARGIN_SECONDS", math.inf)
    monkeypatch.setattr("hybridray.actors.silence._greets_back", lambda endpoint: True)
    yield ray_head
    for node in list(ray_head.worker_nodes):
        ray_head.remove_node(node)


@pytest.fixture
def without_ray(monkeypatch, ray_environment):
    """Jobs and commands find no Ray, though the shared cluster may be up. A job that stalls starts none."""
    for name, value in ray_environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("RAY_TMPDIR", f"{ray_environment['RAY_TMPDIR']}/own")
    monkeypatch.setattr("hybridray.engine.ray_discovery.is_connected", lambda: False)
    monkeypatch.setattr("hybridray.engine.local.handover.LONG_SECONDS", math.inf)


@pytest.fixture
def workers(request):
    """Ray's, or "local" ones where a test is given that as a parameter."""
    kind = getattr(request, "param", "ray")
    request.getfixturevalue("ray_cluster" if kind == "ray" else "without_ray")
    return kind


@pytest.fixture
def warehouse(tmp_path):
    with hr.open(tmp_path / "warehouse", create=True) as opened:
        yield opened


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Makes a folder from a dict of paths and contents."""
    # An ingest lets new files settle. One tick of the slowest kernel clock is enough for these.
    monkeypatch.setattr("hybridray.ingest.files.reading.QUIET", 10_000_000)

    def make(files, name="source"):
        root = tmp_path / name
        root.mkdir(exist_ok=True)
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content)
        return root

    return make


@pytest.fixture
def stored(warehouse, folder):
    """Makes the collection `files` from a dict of paths and contents."""

    def make(files):
        assert not warehouse.ingest("files", folder(files)).errors
        return warehouse["files"]

    return make

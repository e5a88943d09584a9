"""What a program or a command loads, since that is most of a short one's time."""

import subprocess
import sys

import pytest

import hybridray as hr
from tests.features.drawn import encode, noise

SLOW = {"ray", "pyarrow", "numba", "PIL", "lark", "jinja2", "usearch", "sqlalchemy", "boto3", "tomlkit"}
UNUSED = {"hybridray.upkeep.compact", "hybridray.similarity", "hybridray.mapreduce"}


def loaded_by(program, *arguments, cwd=None):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    command = [sys.executable, "-c", listing + program, *arguments]
    ran = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return set(ran.stderr.splitlines()[-1].split())


def test_the_package_loads_only_its_errors():
    loaded = loaded_by("import hybridray")
    ours = {name for name in loaded if name.startswith("hybridray")}
    assert ours == {"hybridray", "hybridray.errors", "hybridray.errors.messages"}
    assert "numpy" not in loaded


def test_every_public_name_is_there_and_is_offered_for_completion():
    assert all(getattr(hr, name).__name__.endswith(name) for name in hr.__all__)
    assert [name for name in dir(hr) if name[0] != "_"] == sorted(hr.__all__)
    assert not hasattr(hr, "opne")
    program = "import hybridray as hr; hr.features.cedd, hr.similarity.Haar, hr.mapreduce.count"
    program += ", hr.stores.placement.PlacementRule, hr.stores.metastore.Metastore"
    assert not loaded_by(f"{program}, hr.errors.Invalid, hr.stores.blobstore.BlobStore") & SLOW


@pytest.mark.parametrize(
    ("command", "spared"),
    [
        ("--help", {"numpy", "hybridray.warehouse"}),
        ("get warehouse files a", {"hybridray.features", "hybridray.derive", "hybridray.planning"}),
        ("ingest warehouse files source", {"hybridray.features", "hybridray.derive", "hybridray.planning"}),
        ("extract warehouse files n --function builtins:hash --in-process", {"hybridray.ingest.files"}),
    ],
)
def test_a_command_loads_only_what_it_needs(stored, tmp_path, command, spared):
    stored({"a": b"1"})
    loaded = loaded_by("from hybridray.cli import main; main()", *command.split(), cwd=tmp_path)
    assert not loaded & (SLOW | UNUSED | spared)


@pytest.mark.slow
def test_a_timeout_does_not_count_the_loading_of_a_kernel(stored, tmp_path):
    stored({"a.jpg": encode(noise().resize((600, 400)), "JPEG")})
    program = """
import hybridray as hr
from hybridray.derive.builtin import BuiltIn

def call(self, blob):
    loaded = set(sys.modules)
    value = self.function(blob)
    assert not [name for name in set(sys.modules) - loaded if name.startswith(("hybridray", "numba"))]
    return value

BuiltIn.__call__ = call
files = hr.open("warehouse")["files"]
for name in "phash", "thumbnail", "cedd":
    assert files.extract(name, getattr(hr.features, name), timeout=600, in_process=True).computed == 1
"""
    assert "hybridray.pictures.lanczos" in loaded_by(program, cwd=tmp_path)

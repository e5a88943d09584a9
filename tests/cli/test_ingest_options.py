"""The flags by which `ingest` chooses and describes files."""

import json

import pytest

FILES = {
    "cats/a.JPG": b"a",
    "cats/a.txt": b"a cat",
    "cats/a.cls": b"3",
    "cats/a.json": b"[1]",
    "tmp/b.jpg": b"b",
}
FLAGS = [
    "--include=*.jpg",
    "--exclude=tmp/",
    "--sidecar=caption=txt",
    "--sidecars=cls,json",
    "--folder-as=label",
]


@pytest.mark.parametrize("on_cluster", [False, pytest.param(True, marks=pytest.mark.ray)])
def test_filters_sidecars_and_labels(run, folder, request, on_cluster):
    if on_cluster:
        request.getfixturevalue("ray_cluster")
    ran = run("ingest", "archive", "files", folder(FILES), *FLAGS, *["--cluster"] * on_cluster)
    assert (ran.status, ran.out.partition(" (")[0]) == (0, "1 added, 1 left out")
    found = json.loads(run("get", "archive", "files", "cats/a.JPG", "--json").out)
    assert [found[name] for name in ("caption", "cls", "json", "label")] == ["a cat", "3", [1], "cats"]


@pytest.mark.parametrize(
    "flag", ["--sidecar=size", "--sidecar=a=txt,a=cls", "--include=", "--folder-as=path"]
)
def test_a_bad_flag_makes_no_warehouse(run, folder, tmp_path, flag):
    assert run("ingest", "archive", "files", folder(FILES), flag).status == 1
    assert not (tmp_path / "archive").exists()

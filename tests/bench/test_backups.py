import pytest

from bench import backups, change_log, labelled
from bench.datasets import FileSet
from bench.first_runs import first_run
from bench.harness import Harness, Options


def test_each_backup_does_the_work_that_it_is_timed_for(tmp_path):
    labelled.fill(tmp_path / "labelled", 200)
    assert backups.first(tmp_path / "labelled")
    assert backups.after_changes(tmp_path / "labelled", 1).keys() == {"new", "changed", "deleted"}


def test_a_first_run_beyond_scale_one_is_kept(tmp_path):
    (tmp_path / "labelled-2").mkdir()
    harness = Harness(Options(tmp_path, scale=2), tmp_path / "scratch")
    first, again = (first_run(harness, "backup", lambda _, taken=taken: taken) for taken in (1.5, 9))
    assert first[:2] == again[:2] and "earlier" in again.label and "earlier" not in first.label


@pytest.mark.slow
def test_every_write_is_timed_with_and_without_the_change_log(tmp_path, monkeypatch):
    monkeypatch.setattr(change_log, "PUTS", 2)
    (files := FileSet(tmp_path, "scan", 3)).generate()
    assert len(change_log.seconds(files, tmp_path, rounds=1)) == 6

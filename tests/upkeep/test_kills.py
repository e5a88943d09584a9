from bench.kills import torture


def test_kills_at_random_moments_of_ingest_and_compaction_lose_nothing(tmp_path):
    tally = torture(tmp_path, kills=8)
    assert (tally.kills >= 8, tally.wrong) == (True, 0)
    assert 1 <= tally.excess < 1.12

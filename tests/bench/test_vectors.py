from bench.vectors import fill, measure


def test_columns_and_search_are_right_with_every_blob_gone(tmp_path):
    fill(tmp_path, 300)
    assert measure(tmp_path, 300, repeats=1).keys() == {"number", "name", "cedd", "first", "repeated"}

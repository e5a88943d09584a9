from hybridray.cli.samples import write_samples
from hybridray.features import cedd, image_info


def written(folder, seed):
    write_samples(folder, count=12, seed=seed)
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/*")}


def test_samples_are_varied_pictures(tmp_path):
    files = written(tmp_path, seed=0)
    assert len({cedd(data).tobytes() for data in files.values()}) == 12
    assert len({path.parent for path in files}) == 4
    assert {image_info(data)["format"] for data in files.values()} == {"JPEG", "PNG", "WEBP", "GIF", "TIFF"}


def test_samples_follow_the_seed(tmp_path):
    assert (
        written(tmp_path / "a", seed=1) == written(tmp_path / "b", seed=1) != written(tmp_path / "c", seed=2)
    )

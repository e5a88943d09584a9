"""The four pipelines, run again as their files change.

Small classes stand in for the models, whose packages only the benchmarks install. Those run the real ones.
"""

import importlib
import inspect
import io
import os
import re
import runpy
import subprocess
import sys
import wave

import av
import numpy as np
import pypdfium2
import pytest
from PIL import Image

import hybridray as hr
from bench.pipelines.stories import story
from examples import documents, pictures, sound, video

pytestmark = pytest.mark.usefixtures("without_ray")


def colour_of(image):
    return ["red", "green", "blue"][np.asarray(image).mean((0, 1)).argmax()]


class MeanColours:
    def __call__(self, images):
        vectors = [np.resize(np.asarray(each, np.float32).mean((0, 1)) - 100, 512) for each in images]
        return {"label": list(map(colour_of, images)), "vector": vectors}


class Years:
    def __call__(self, text):
        return np.bincount([0, *map(int, re.findall(r"\d{4}", text))], minlength=2000).astype(np.float32)


class Length:
    def __call__(self, samples):
        return f"{len(samples)} samples"


def picture(channel, seed):
    pixels = np.random.default_rng(seed).integers(0, 100, (32, 32, 3), np.uint8)
    pixels[..., channel] += 150
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def film(*colours):
    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        track = container.add_stream("libx264", 2, width=32, height=32)
        for colour in colours:
            container.mux(track.encode(av.VideoFrame.from_image(Image.new("RGB", (32, 32), colour))))
        container.mux(track.encode())
    return file.getvalue()


def silence(rate, count):
    with wave.open(file := io.BytesIO(), "w") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(bytes(2 * count))
    return file.getvalue()


def tones(*pitches):
    """Ten seconds of each, in stereo at a rate that is not the model's."""
    times = np.arange(80_000) / 8000
    samples = np.concatenate([9000 * np.sin(2 * np.pi * pitch * times) for pitch in pitches])
    with wave.open(file := io.BytesIO(), "w") as writer:
        writer.setparams((2, 2, 8000, 0, "NONE", ""))
        writer.writeframes(samples.astype("<i2").repeat(2).tobytes())
    return file.getvalue()


@pytest.mark.slow
def test_pictures_freezes_a_version_without_copies_for_each_change(tmp_path, folder, monkeypatch, capsys):
    monkeypatch.setattr(pictures, "ResNet", MeanColours)
    files = {f"{name}/{n}.png": picture(c, 20 * c + n) for c, name in enumerate("rg") for n in range(20)}
    source = folder(files | {"r/copy.png": files["r/0.png"], "notes.txt": b"no picture"})
    pictures.main(tmp_path / "w", source)
    pictures.main(tmp_path / "w", source)
    (source / "g/0.png").unlink()
    pictures.main(tmp_path / "w", source)
    lines = capsys.readouterr().out.splitlines()
    versions = [line.partition(" pictures;")[0] for line in lines]
    assert versions == ["pictures@v1 has 40", "pictures@v1 has 40", "pictures@v2 has 39"]
    assert all(re.search(r"; ([1-9]) of \1 held out", line) for line in lines)


@pytest.mark.slow
def test_pictures_takes_only_the_top_subfolders_as_classes(tmp_path, folder, monkeypatch, capsys):
    import torch

    sizes, linear = [], torch.nn.Linear
    monkeypatch.setattr(torch.nn, "Linear", lambda *size: sizes.append(size) or linear(*size))
    monkeypatch.setattr(pictures, "ResNet", MeanColours)
    names = ["r/a.png", "r/2023/b.png", "g/c.png", "cover.png", ".thumbnails/d.png"]
    source = folder({name: picture(0, n) for n, name in enumerate(names)} | {"g/notes.txt": b"no picture"})
    pictures.main(tmp_path / "w", source)
    assert sizes == [(512, 2)]
    assert capsys.readouterr().out.startswith("pictures@v1 has 3 ")
    with hr.open(tmp_path / "w") as warehouse:
        dealt = warehouse["pictures"].scan([], where="part IS NOT NULL")
        assert {each.id for each in dealt} == {*names[:3]}


@pytest.mark.slow
def test_pictures_trains_the_same_layer_on_the_same_version(tmp_path, folder, monkeypatch):
    import torch

    layers, linear = [], torch.nn.Linear
    monkeypatch.setattr(torch.nn, "Linear", lambda *size: layers.append(linear(*size)) or layers[-1])
    monkeypatch.setattr(pictures, "ResNet", MeanColours)
    source = folder({f"{'rg'[n % 2]}/{n}.png": picture(n % 2, n) for n in range(40)})
    for _ in range(2):
        pictures.main(tmp_path / "w", source)
    assert torch.equal(layers[0].weight, layers[1].weight)


def test_pictures_numbers_a_version_after_the_latest_of_its_own(warehouse, folder, monkeypatch):
    monkeypatch.setattr(pictures, "KEPT", "size > 0")
    for name in "v2", "mine":
        warehouse.ingest("pictures", folder({name: b"a"}))
        warehouse["pictures"].snapshot(name)
    assert pictures.freeze(warehouse).name == "pictures@v3"


@pytest.mark.parametrize("names", [["a.png", "b.png"], ["r/a.png", "r/b.png"], []])
def test_pictures_says_that_it_needs_two_classes(names, tmp_path, folder, monkeypatch):
    monkeypatch.setattr(pictures, "ResNet", MeanColours)
    source = folder({name: picture(0, n) for n, name in enumerate(names)} | {"g/notes.txt": b"no picture"})
    with pytest.raises(SystemExit, match="two or more subfolders"):
        pictures.main(tmp_path / "w", source)


def test_documents_names_the_file_and_the_page(tmp_path, folder, monkeypatch, capsys):
    monkeypatch.setattr(documents, "Embed", Years)
    with pypdfium2.PdfDocument(story(0)) as pdf:
        years = [set(re.findall(r"\d{4}", page.get_textpage().get_text_bounded())) for page in pdf]
    only_on_third = min(years[2].difference(*years[:2], *years[3:]))
    documents.main(tmp_path / "w", folder({"old ones/été.pdf": story(0)}), only_on_third)
    assert capsys.readouterr().out.startswith("By word\n  old ones/été.pdf, page 3: ")


@pytest.mark.parametrize("format", ["PDF", "TIFF"])
def test_documents_says_that_scans_have_no_text(format, tmp_path, folder):
    Image.new("RGB", (32, 32)).save(scan := io.BytesIO(), format)
    with pytest.raises(SystemExit, match="has any text"):
        documents.main(tmp_path / "w", folder({f"scan.{format}": scan.getvalue()}), "a question")


def test_documents_finds_a_passage_both_ways_until_its_file_is_gone(tmp_path, folder, monkeypatch, capsys):
    def found():
        documents.main(tmp_path / "w", source, "1850")
        return [line.split(",")[0].strip() for line in capsys.readouterr().out.splitlines()]

    monkeypatch.setattr(documents, "Embed", Years)
    source = folder({"a.pdf": story(0)})
    assert {*found()} == {"By word", "By meaning", "a.pdf"}
    with hr.open(tmp_path / "w") as warehouse:
        passages = warehouse["passages"]
        assert "1850" in passages[passages.nearest("vector", like="1850", k=1)[0][0]]["text"]
    (source / "a.pdf").unlink()
    folder({"b.pdf": story(1)})
    assert {*found()} == {"By word: nothing", "By meaning", "b.pdf"}


def test_video_counts_each_films_labels_as_the_films_are_now(tmp_path, folder, monkeypatch, capsys):
    class Colours:
        def __call__(self, images):
            return list(map(colour_of, images))

    def counts(films):
        video.main(tmp_path / "w", folder(films))
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    monkeypatch.setattr(video, "Label", Colours)
    films = {"a.mp4": film("blue", "red", "red"), "b.mp4": film("green")}
    assert counts(films) == ["a.mp4 2 red", "a.mp4 1 blue", "b.mp4 1 green"]
    assert counts({"a.mp4": film("blue", "blue")}) == ["a.mp4 2 blue", "b.mp4 1 green"]


def test_sound_finds_the_moment_in_the_recording_as_it_is_now(tmp_path, folder, monkeypatch, capsys):
    class Pitch:
        def __call__(self, samples):
            return f"{np.abs(np.fft.rfft(samples)).argmax() * sound.RATE / len(samples):.0f} hertz"

    monkeypatch.setattr(sound, "Transcribe", Pitch)
    for pitches in (220, 440), (110, 220, 440):
        sound.main(tmp_path / "w", folder({"a.wav": tones(*pitches)}), "440")
    assert capsys.readouterr().out.splitlines() == [f"a.wav at {at} s: 440 hertz" for at in (8, 17, 17, 26)]


def test_sound_takes_a_clip_of_one_sample(tmp_path, folder, monkeypatch, capsys):
    monkeypatch.setattr(sound, "Transcribe", Length)
    sound.main(tmp_path / "w", folder({"a.wav": silence(44_100, 1)}), "zebra")
    assert capsys.readouterr().out == "None of these words was heard.\n"
    with hr.open(tmp_path / "w") as warehouse:
        assert [clip["text"] for clip in warehouse["clips"].scan(["text"])] == ["0 samples"]


@pytest.mark.slow
def test_another_process_can_refresh_the_transcripts(tmp_path, folder, monkeypatch):
    (tmp_path / "lengths.py").write_text(inspect.getsource(Length))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sound, "Transcribe", importlib.import_module("lengths").Length)
    sound.main(tmp_path / "w", folder({"a.wav": silence(sound.RATE, 100)}), "samples")
    with hr.open(tmp_path / "w") as warehouse:
        warehouse.ingest("recordings", folder({"b.wav": silence(sound.RATE, 200)}), copy=False)
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "hybridray", "refresh", tmp_path / "w"]
    subprocess.run(command, env=os.environ | path, check=True)
    with hr.open(tmp_path / "w") as warehouse:
        assert [clip["text"] for clip in warehouse["clips"].scan(["text"])] == ["100 samples", "200 samples"]


@pytest.mark.parametrize("model", [documents.Embed, sound.Transcribe])
def test_telemetry_is_off_before_onnxruntime_is_imported(model, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match="onnxruntime"):
        model()
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.parametrize("example", [pictures, documents, video, sound])
def test_a_mistake_or_an_interrupt_ends_with_a_message(example, tmp_path, folder, monkeypatch):
    def last_words(*arguments):
        monkeypatch.setattr(sys, "argv", ["", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            runpy.run_path(example.__file__, run_name="__main__")
        return ending.value.code

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    words = ["words"] if example in (documents, sound) else []
    source = folder({"notes.txt": b"nothing to work on"})
    assert "WAREHOUSE" in last_words()
    assert last_words(tmp_path / "w", tmp_path / "missing", *words).startswith("there is no folder")
    assert str(source) in last_words(tmp_path / "w", source, *words)
    monkeypatch.setattr(hr.Warehouse, "ingest", interrupt)
    assert last_words(tmp_path / "w", source, *words).startswith("Stopped")

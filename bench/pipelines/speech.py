"""Seeded recordings of a synthetic voice, as FLAC."""

import io
import json
from functools import cache
from pathlib import Path

import av
import numpy as np

from bench.pipelines.catalogue import VOICE, VOICES
from bench.pipelines.sentences import sentence

RATE, SECONDS = 16_000, 40
SENTENCES = 48


def recording(seed: int) -> bytes:
    """Synthesis is slow, so recordings share their sentences, and differ in order, pauses and noise."""
    random = np.random.default_rng(seed)
    sound, start = random.normal(0, 0.002, RATE * SECONDS), 0
    while (start := start + int(random.uniform(0.2, 0.8) * RATE)) < len(sound):
        spoken = _spoken(int(random.integers(SENTENCES)))[: len(sound) - start]
        sound[start : start + len(spoken)] += spoken
        start += len(spoken)
    with av.open(file := io.BytesIO(), "w", "flac") as container:
        track = container.add_stream("flac", RATE, layout="mono")
        container.mux(track.encode(_frame(sound.clip(-1, 1), RATE)))
        container.mux(track.encode())
    return file.getvalue()


@cache
def _spoken(seed: int) -> np.ndarray:
    voice, settings = _voice()
    phonemes = f"^{sentence(np.random.default_rng(seed)).phonemes}.$"
    ids = [settings["phoneme_id_map"][each][0] for each in "_".join(phonemes)]
    scales = np.array([0, 1, 0], np.float32)  # no noise, which the model would draw without a seed
    sound = voice.run(
        None, {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}
    )
    resampler = av.AudioResampler("flt", "mono", RATE)
    frames = resampler.resample(_frame(sound[0].ravel(), settings["audio"]["sample_rate"]))
    return np.concatenate([frame.to_ndarray()[0] for frame in frames + resampler.resample(None)])


@cache
def _voice():
    import onnxruntime
    from huggingface_hub import hf_hub_download

    settings = json.loads(Path(hf_hub_download(VOICES, f"{VOICE}.json")).read_text("utf-8"))
    return onnxruntime.InferenceSession(hf_hub_download(VOICES, VOICE)), settings


def _frame(sound: np.ndarray, rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(sound.astype(np.float32)[None], "flt", "mono")
    frame.sample_rate = rate
    return frame

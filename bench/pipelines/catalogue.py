"""The pipelines: their files, their models, and where hybridray keeps their results."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_RESNET = {"timm/resnet18.a1_in1k": ["config.json", "model.safetensors"]}


@dataclass(frozen=True)
class Pipeline:
    name: str
    count: int  # of files, at scale 1
    suffix: str
    generator: str  # "module:name" of a function from a seed to a file's bytes
    models: dict[str, list[str]]  # the files of each repository on the Hugging Face hub
    collection: str
    feature: str
    least_alike: float  # the share of a peer's results that must be the same as ours

    def copy(self, seed: int, data: Path, target: Path) -> None:
        """Each file is generated once, and serves every scale and pipeline."""
        if not (kept := data / "pipelines" / self.suffix[1:] / f"{seed}{self.suffix}").exists():
            if seed % 100 == 0:
                print(f"generating {kept.parent}", file=sys.stderr)
            kept.parent.mkdir(parents=True, exist_ok=True)
            (draft := kept.with_suffix(".draft")).write_bytes(resolve_name(self.generator)(seed))
            draft.rename(kept)
        shutil.copyfile(kept, target)


PIPELINES = {
    each.name: each
    for each in (
        Pipeline("pictures", 1800, ".jpg", "bench.photos:photo", _RESNET, "pictures", "resnet.label", 0.99),
        Pipeline(
            "documents",
            100,
            ".pdf",
            "bench.pipelines.stories:story",
            {"Xenova/all-MiniLM-L6-v2": ["tokenizer.json", "onnx/model.onnx"]},
            "passages",
            "vector",
            1,
        ),
        # hybridray's model sees each frame as it is stored, in a JPEG, which can tip a close call.
        Pipeline("video", 100, ".mp4", "bench.pipelines.pans:pan", _RESNET, "frames", "label", 0.85),
        Pipeline(
            "sound",
            100,
            ".flac",
            "bench.pipelines.speech:recording",
            {
                "onnx-community/moonshine-tiny-ONNX": [
                    "tokenizer.json",
                    "onnx/encoder_model.onnx",
                    "onnx/decoder_model_merged.onnx",
                ],
                VOICES: [VOICE, f"{VOICE}.json"],
            },
            "clips",
            "text",
            0.99,
        ),
        Pipeline("colours", 3000, ".jpg", "bench.photos:photo", {}, "pictures", "label", 1),
    )
}

"""Transcribes English recordings, and finds the moments at which some words are spoken.

pip install av onnxruntime 'tokenizers>=1' huggingface-hub
python examples/sound.py WAREHOUSE RECORDINGS "some words"

The model is Moonshine (110 MB, from the Hugging Face hub). Films count as recordings too. Run it again after
the folder has changed, and the model hears only the new and edited clips.
"""

import os
import sys

import numpy as np

import hybridray as hr

MODEL = "onnx-community/moonshine-tiny-ONNX"
RATE = 16_000  # samples a second
START, END, TOKENS_A_SECOND = 1, 2, 8


def samples(file):
    """The sound as the model takes it, in one channel."""
    import av

    resampler = av.AudioResampler("flt", "mono", RATE)
    with av.open(file) as sound:
        frames = [each for frame in [*sound.decode(audio=0), None] for each in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames] or [np.zeros(0, np.float32)])


def samples_of_clip(blob):
    """It has a name so that `hybridray refresh` can find it, as it could not a lambda."""
    return samples(blob.open())


class Transcribe:
    """Gives the text of some samples. Each worker builds it once."""

    def __init__(self):
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or else it reports to its maker
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))  # a worker's share of cores
        self.encoder, self.decoder = (
            onnxruntime.InferenceSession(hf_hub_download(MODEL, f"onnx/{name}.onnx"), options)
            for name in ("encoder_model", "decoder_model_merged")
        )
        self.tokenizer = Tokenizer.from_pretrained(MODEL).compile()

    def __call__(self, sound):
        if len(sound) < RATE / 10:  # a recording's last clip can be too short for the encoder
            return ""
        inputs = {"encoder_hidden_states": self.encoder.run(None, {"input_values": sound[None]})[0]}
        caches = [each.name for each in self.decoder.get_inputs() if each.name.startswith("past")]
        inputs |= dict.fromkeys(caches, np.zeros((1, 8, 0, 36), np.float32))
        tokens = [START]
        while tokens[-1] != END and len(tokens) <= TOKENS_A_SECOND * len(sound) / RATE:
            is_first = len(tokens) == 1
            inputs |= {"input_ids": np.array([tokens[-1:]]), "use_cache_branch": np.array([not is_first])}
            scores, *states = self.decoder.run(None, inputs)
            # The attention to the sound is computed at the first step, and holds for all the others.
            inputs |= {
                name: new for name, new in zip(caches, states, strict=True) if is_first or "decoder" in name
            }
            tokens.append(int(scores[0, -1].argmax()))
        return self.tokenizer.decode(tokens)


def main(folder, source, words):
    with hr.open(folder, create=True) as warehouse:
        warehouse.ingest("recordings", source, copy=False, prune=True)
        in_clips = hr.features.clips(seconds=10, overlap=1.5)  # so that each word is whole in one of them
        warehouse["recordings"].expand("clips", in_clips)
        clips = warehouse["clips"]
        if len(clips) == 0:
            sys.exit(f"{source} has no sound that can be read.")
        clips.extract("text", Transcribe, prepare=samples_of_clip)
        if not (found := clips.search("text", words, k=5)):
            print("None of these words was heard.")
        for id, _ in found:
            clip = clips[id]
            print(f"{clip['parent'].removeprefix('recordings/')} at {clip['start']:.0f} s: {clip['text']}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except hr.HybridRayError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The next run does the rest.")

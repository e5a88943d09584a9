"""Cuts PDFs into passages, and finds the passages that match a question by their words and by their meaning.

pip install pypdfium2 onnxruntime 'tokenizers>=1' huggingface-hub
python examples/documents.py WAREHOUSE PDFS "a question"

The model is MiniLM (90 MB, from the Hugging Face hub), which knows English. Run it again after the folder has
changed, and the model sees only the new and edited passages. A scanned page has no text, so it is not found.
"""

import os
import sys

import numpy as np

import hybridray as hr

MODEL = "Xenova/all-MiniLM-L6-v2"


class Embed:
    """Gives a text's vector. Each worker builds it once."""

    def __init__(self):
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or else it reports to its maker
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))  # a worker's share of cores
        self.model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
        tokenizer = Tokenizer.from_pretrained(MODEL)
        tokenizer.padding, tokenizer.truncation = None, Truncation(256)
        self.tokenizer = tokenizer.compile()

    def __call__(self, text):
        ids = np.array([self.tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return self.model.run(None, inputs)[0][0].mean(axis=0)


def main(folder, source, question):
    with hr.open(folder, create=True) as warehouse:
        warehouse.ingest("documents", source, copy=False, prune=True)
        warehouse["documents"].expand("pages", hr.features.pages(dpi=24))  # the pictures are only thumbnails
        warehouse["pages"].expand("passages", hr.features.passages(size=800), inputs="text")
        passages = warehouse["passages"]
        if len(passages) == 0:
            sys.exit(f"No PDF in {source} has any text.")
        passages.extract("vector", Embed, inputs="text")

        by_word = passages.search("text", question, k=3)
        by_meaning = passages.nearest("vector", like=question, k=3)
        for title, found in ("By word", by_word), ("By meaning", by_meaning):
            print(title if found else f"{title}: nothing")
            for id, _ in found:
                file, page, _ = id.rsplit("/", 2)
                number, text = warehouse["pages"][f"{file}/{page}"]["page"], passages[id]["text"]
                print(f"  {file}, page {number}: {' '.join(text.split())[:100]}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except hr.HybridRayError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The next run does the rest.")

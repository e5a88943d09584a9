"""What each engine has stored, in one form, and how much of it is the same."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from bench.pipelines.catalogue import Pipeline
from bench.trial import Disagreement

# By a file's name and a place in it, which is a time or a passage: the label or text, and the vector.
Answers = dict[tuple[str, object], tuple[str | None, np.ndarray | None]]
Rows = Iterable[Mapping[str, Any]]


def stored(engine: str, pipeline: Pipeline, store: str) -> Answers:
    rows = list({"hybridray": _ours, "pixeltable": _pixeltable}.get(engine, _parquet)(pipeline, store))
    answers = {
        (PurePosixPath(row["path"]).name, row.get("time", row.get("text"))): (
            row.get("label", row.get("text")),
            np.array(row["vector"], np.float32) if "vector" in row else None,
        )
        for row in rows
    }
    if len(answers) < len(rows):
        raise Disagreement(f"{engine} has stored some of its results for {pipeline.name} twice")
    return answers


def share_alike(ours: Answers, theirs: Answers) -> float:
    """Zero unless both have results for the very same places."""
    if not ours or ours.keys() != theirs.keys():
        return 0
    return sum(_are_alike(*ours[key], *theirs[key]) for key in ours) / len(ours)


def share_by_guessing(answers: Answers) -> float:
    """That of a program which always gives the commonest label, and no vector."""
    labels = Counter(label for label, vector in answers.values() if vector is None)
    return max(labels.values(), default=0) / len(answers)


def is_updated(before: Answers, after: Answers, replaced: Answers) -> bool:
    """Takes the answers of a fresh run on the files that were replaced."""
    files = {file for file, _ in replaced}
    untouched = {key: answer for key, answer in before.items() if key[0] not in files}
    return share_alike(untouched | replaced, after) == 1


def _are_alike(text: str | None, vector: Any, other_text: str | None, other_vector: Any) -> bool:
    if vector is None or other_vector is None:
        return text is not None and text == other_text and vector is other_vector
    return text == other_text and bool(np.linalg.norm(vector - other_vector) <= 1e-3 * np.linalg.norm(vector))


_OUR_FEATURES = {
    "pictures": {"label": "resnet.label", "vector": "resnet.vector"},
    "documents": {"text": "text", "vector": "vector"},
    "video": {"time": "time", "label": "label"},
    "sound": {"time": "start", "text": "text"},
    "colours": {"label": "label"},
}


def _ours(pipeline: Pipeline, store: str) -> Iterator[dict[str, Any]]:
    import hybridray as hr

    features = _OUR_FEATURES[pipeline.name]
    with hr.open(store, read_only=True) as warehouse:
        for each in warehouse[pipeline.collection].scan(list(features.values())):
            yield {"path": each.id.partition("/")[0]} | {name: each[ours] for name, ours in features.items()}


def _parquet(pipeline: Pipeline, store: str) -> Rows:
    import pyarrow.parquet as pq

    return pq.read_table(store).to_pylist()


def _pixeltable(pipeline: Pipeline, store: str) -> Rows:
    import pixeltable as pxt

    if pipeline.name == "pictures":
        table = pxt.get_table(f"{store}/files")
        return [
            {"path": row["path"], **row["resnet"]} for row in table.select(table.path, table.resnet).collect()
        ]
    view = pxt.get_table(f"{store}/{'files' if pipeline.name == 'colours' else 'parts'}")
    columns = {
        name: view.frame_attrs["time"] if name not in view.columns() else view[name]
        for name in _OUR_FEATURES[pipeline.name]
    }
    return view.select(view.path, **columns).collect()

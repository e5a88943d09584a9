import numpy as np
import pytest

import hybridray as hr
from bench.pipelines import cutting
from bench.pipelines.answers import is_updated, share_alike
from bench.pipelines.catalogue import PIPELINES
from bench.pipelines.programs import lines_of_code
from bench.pipelines.stories import story
from bench.pipelines.timing import Runs
from bench.trial import Disagreement
from bench.works.pipelines import rows

VECTOR = np.array([3.0, 4.0])
ANSWERS = {("a", 0): ("cat", VECTOR), ("a", 1): ("dog", None)}


@pytest.mark.parametrize(
    ("changes", "share"),
    [
        ({("a", 0): ("cat", VECTOR + 1e-6)}, 1),
        ({("a", 0): ("cat", VECTOR + 0.1)}, 0.5),
        ({("a", 0): ("cat", None)}, 0.5),
        ({("a", 0): ("cow", VECTOR), ("a", 1): (None, None)}, 0),
        ({("b", 0): ("cat", None)}, 0),
    ],
)
def test_answers_are_alike_only_in_the_same_places_with_the_same_values(changes, share):
    assert share_alike(ANSWERS, ANSWERS | changes) == share


def test_an_update_is_held_to_the_peers_update_or_else_to_its_first_run():
    runs = {
        "hybridray": Runs([60], ANSWERS, [9, 3, 2], idle=1, after_kill=12, kept_share=0.9),
        "daft": Runs([90, 66, 61], ANSWERS),
        "pixeltable": Runs([54], ANSWERS, [5]),
    }
    judged = [row for row in rows(PIPELINES["sound"], runs) if row.target]
    assert {row.measure: (round(row.value, 2), row.met) for row in judged} == {
        "sound: first run over daft": (1.1, True),
        "sound: update over daft": (22, True),
        "sound: first run over pixeltable": (0.9, False),
        "sound: update over pixeltable": (1.67, False),
        "sound: time after a kill at 90%": (20, False),
    }


def test_an_update_must_give_a_fresh_runs_answers_for_the_replaced_files():
    other, replaced = {("b", 0): ("hen", None)}, {("a", 0): ("cow", None)}
    assert is_updated(ANSWERS | other, other | replaced, replaced)
    for wrong in ANSWERS | other, ANSWERS | other | replaced, replaced:
        assert not is_updated(ANSWERS | other, wrong, replaced)


def test_a_peer_that_always_gives_the_commonest_label_is_refused():
    ours = {("a", time): ("cat" if time else "dog", None) for time in range(20)}
    runs = {"hybridray": Runs([1], ours, [1]), "daft": Runs([1], dict.fromkeys(ours, ("cat", None)))}
    with pytest.raises(Disagreement, match=r"95\.0% of daft"):
        list(rows(PIPELINES["video"], runs))


def test_the_peers_cut_the_passages_that_the_built_ins_do(tmp_path):
    (path := tmp_path / "story.pdf").write_bytes(story(0))
    pages = hr.features.pages(dpi=24)(path.read_bytes())
    ours = [each["text"] for page in pages for each in hr.features.passages(size=800)(page["text"])]
    assert len(ours) == 20
    assert ours == [text for page in cutting.page_texts(path) for text in cutting.passages(page)]


def test_a_programs_length_is_that_of_its_statements():
    text = '"""Two\nlines."""\nfrom os import (\n    sep,\n)\n\n# why\nf(\n    sep,\n)\n'
    assert lines_of_code(text) == 3

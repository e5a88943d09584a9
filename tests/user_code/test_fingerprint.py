import importlib.util
import itertools
import os
import subprocess
import sys

import pytest

from hybridray.derive.function import Extractor
from hybridray.user_code.digests.fingerprint import fingerprint
from hybridray.user_code.digests.outline import outline

MODULE = '''
import dataclasses, functools, re
import numpy as np

SCALE = 2
LABELS = {"cat", "dog", "eel"}
WEIGHTS = np.array([1, 2])
PATTERN = re.compile("a+")
UNUSED = 1
calls, cache, count = [], {}, 0
options = {"step": 1}

@functools.lru_cache
def helper(x):
    return x + 10

def logged(inner):
    @functools.wraps(inner)
    def wrapper(x):
        return inner(x)
    return wrapper

def make(offset):
    @logged
    def function(x, power=3):
        """Some words."""
        global count
        count += 1
        calls.append(x)
        cache[x] = len(cache)
        x += options.setdefault("start", 0) + options["step"]
        return [helper(x) * SCALE + offset + y**power for y in WEIGHTS], LABELS, PATTERN, count  # a comment
    return function

@dataclasses.dataclass
class Model:
    threshold: float = 0.5
    seen: int = 0

    def __call__(self, x):
        self.seen += 1
        return self.score(x) > self.threshold

    def set_threshold(self, threshold):
        self.threshold = threshold

    @staticmethod
    def score(x):
        return x * 7

first, second = lambda x: x + 100, lambda x: x + 200
subject = make(5), Model, Model(0.25), functools.partial(helper, 4), second
'''
NUMBERS = itertools.count()


@pytest.fixture
def load(tmp_path):
    def loaded(source):
        (path := tmp_path / f"module{next(NUMBERS)}.py").write_text(source)
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    return loaded


def prints(module):
    return [(each.fingerprint, each.dependencies) for each in map(Extractor, module.subject)]


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("Some words.", "Other words.", []),
        ("  # a comment", "", []),
        ("import numpy", "\n\n# moved down\nimport numpy", []),
        ("return x + 10", "return (\n        x\n        + 10\n    )", []),
        ("def helper(x):", "def helper(x: int) -> int:", []),
        ("UNUSED = 1", "UNUSED = 2", []),
        ("x + 100", "x + 101", []),
        ("x + 200", "x + 201", [4]),
        ("SCALE = 2", "SCALE = 2.0", [0]),
        ('"eel"', '"elk"', [0]),
        ("[1, 2]", "[1, 3]", [0]),
        ("a+", "a*", [0]),
        ('"step": 1', '"step": 2', [0]),
        ("power=3", "power=4", [0]),
        ("make(5)", "make(6)", [0]),
        ("+ offset", "- offset", [0]),
        ("return inner(x)", "return inner(-x)", [0]),
        ("x + 10\n", "x + 11\n", [0, 3]),
        ("helper, 4", "helper, 5", [3]),
        ("x * 7", "x * 8", [1, 2]),
        ("> self", ">= self", [1, 2]),
        ("Model(0.25)", "Model(0.75)", [2]),
    ],
)
def test_only_what_can_change_a_result_counts(load, old, new, changed):
    assert old in MODULE
    before, after = prints(load(MODULE)), prints(load(MODULE.replace(old, new)))
    assert [n for n in range(len(before)) if before[n] != after[n]] == changed


def test_counters_and_caches_do_not_count(load):
    before = prints(module := load(MODULE))
    module.subject[0](1), module.subject[2](1)
    assert prints(module) == before


def test_the_digests_that_warehouses_hold_stay_the_same(load):
    assert [first[:12] for first, _ in prints(load(MODULE))] == [
        "6a6f4a074930",
        "6dc20eb716ec",
        "6dc20eb716ec",
        "0c00840f6782",
        "0d2b647ca1ac",
    ]


ASYNC = """
import asyncio

async def ask(x):
    return x + 1

def wrapper(x):
    return asyncio.run(ask(x))
"""
CLASSES = """
import contextlib, dataclasses, enum, typing

@dataclasses.dataclass(frozen=True, slots=True)
class Style:
    width: int = 1

class Span(typing.NamedTuple):
    start: int = 2

class Case(enum.Flag):
    UPPER = 4

    @classmethod
    def _missing_(cls, value):
        return 5

class Sized(typing.Protocol):
    @contextlib.contextmanager
    def __call__(self):
        yield 6

subject = [lambda x: (Style, Span, Case, Sized), wrapper]
"""


def test_digests_are_the_same_in_every_python(load):
    module = load(ASYNC + CLASSES)
    found = [*itertools.chain(*prints(module)), outline(*module.subject)]
    assert [digest[:12] for digest in found] == [
        "5b72b2e4ec9e",
        "edeb91f9c1fd",
        "0f18eb9f18e2",
        "c74363b48718",
        "ca79a9ae9890",
    ]


@pytest.mark.parametrize("old", ["x + 1", "int = 1", "int = 2", "UPPER = 4", "return 5", "yield 6"])
def test_what_the_user_wrote_in_such_code_counts(load, old):
    before, after = (prints(load((ASYNC + CLASSES).replace(old, new))) for new in (old, f"{old[:-1]}8"))
    assert sum(one != other for one, other in zip(before, after, strict=True)) == 1


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="format version 1 hashed its instructions")
def test_a_feature_keeps_the_fingerprint_that_format_1_gave_it(load, stored, monkeypatch):
    files, wrapper, former = stored({"a": b"a"}), load(ASYNC).wrapper, "2a2261693f004cac285e53a8bc1d9001"
    options = {"inputs": "size", "in_process": True}
    with monkeypatch.context() as patch:
        patch.setattr(Extractor, "fingerprint", former)
        files.extract("next", wrapper, **options)
    assert Extractor(wrapper).fingerprint != former
    assert files.extract("next", wrapper, **options).up_to_date == 1
    assert files.refresh(dry_run=True).problems == {}


def test_init_counts(load):
    model = load(MODULE).Model
    assert fingerprint(model, {"threshold": 1}) != fingerprint(model, {"threshold": 2})


def test_every_process_agrees(load):
    module = load(MODULE)
    script = f"""if True:
        from hybridray.derive.function import Extractor
        from {module.__name__} import subject
        print([(each.fingerprint, each.dependencies) for each in map(Extractor, subject)])"""
    found = subprocess.check_output(
        [sys.executable, "-c", script], cwd=os.path.dirname(module.__file__), text=True
    )
    assert found.strip() == str(prints(module))


def test_a_function_typed_at_a_prompt():
    one, same, other = (
        eval(f"lambda x: x in {{'a', 'b'}} and {n}", {"__name__": "__main__"}) for n in (1, 1, 2)
    )
    assert fingerprint(one, {}) == fingerprint(same, {}) != fingerprint(other, {})


def test_a_file_edited_after_its_import_does_not_pass_for_the_running_code(load):
    module, edited = load(MODULE), MODULE.replace("x * 7", "x * 8000")
    with open(module.__file__, "w") as file:
        file.write(edited)
    assert prints(module)[1] != prints(load(edited))[1]


@pytest.mark.parametrize(
    "template",
    [
        "[str.upper, str.lower][N]",
        "operator.itemgetter(N)",
        "operator.methodcaller('read', N)",
        "argparse.Namespace(threshold=N)",
        "collections.deque([N])",
        "np.dtype(['f4', 'f8'][N])",
        "datetime.timezone(datetime.timedelta(hours=N))",
    ],
)
def test_settings_in_the_standard_librarys_objects_count(load, template):
    source = "import argparse, collections, datetime, operator\nimport numpy as np\n"
    source += f"setting = {template}\nsubject = [lambda x: (x, setting)]"
    one, same, other = (prints(load(source.replace("N)", f"{n})").replace("N]", f"{n}]"))) for n in (0, 0, 1))
    assert one == same != other


def test_the_environment_does_not_count(load, monkeypatch):
    module = load("from os import environ\nsubject = [lambda x: environ['TOKEN']]")
    before = prints(module)
    monkeypatch.setenv("ANOTHER_SHELL", "1")
    assert prints(module) == before

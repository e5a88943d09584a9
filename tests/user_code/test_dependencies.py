"""Whatever can change a result changes the second digest, and nothing else does."""

import importlib
import os
import re
import shutil
import sqlite3
import struct
import subprocess
import sys
import threading
import warnings
from types import ModuleType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hybridray as hr
from hybridray.derive.function import Extractor
from tests.projects import IMPORTS

HERE = {"in_process": True, "progress": False}


def digest(function, **init):
    return Extractor(function, init).dependencies


SETTINGS = {
    "a setter that is never called": """
class Above:
    def __init__(self, limit): self.limit = limit
    def set_limit(self, limit): self.limit = limit
    def __call__(self, x): return x > self.limit
f = Above(N)""",
    "a setter that the user calls": """
class Above:
    def __init__(self): self.limits = []
    def add(self, limit): self.limits.append(limit)
    def __call__(self, x): return x > max(self.limits)
f = Above(); f.add(N)""",
    "a setting that the call tidies": """
class Above:
    def __init__(self, limit): self.limit = limit
    def __call__(self, x):
        self.limit = int(self.limit)
        return x > self.limit
f = Above(N)""",
    "beside a default": "o = {'a': N}\ndef f(x):\n    o.setdefault('b', 0)\n    return dict(**o)",
    "in place of a default": "o = {'b': N}\ndef f(x): return o.setdefault('b', 0)",
    "a list in place of a default": "o = json.loads('{\"b\": [N]}')\ndef f(x): return o.setdefault('b', [])",
    "a loaded entry that is tidied": "o = json.loads('{\"b\": [N]}')\ndef f(x): o['b'] = sorted(o['b'])",
    "a flag in place of a default": "o = {}\no.update(b=N == 1)\ndef f(x): return o.setdefault('b', True)",
    "a field that is tidied": "@dataclasses.dataclass\nclass C:\n    a: list = None\n"
    "    def __call__(self, x): self.a = sorted(self.a or [])\nf = C([N])",
    "a model that is replaced": "class M:\n    a = N\nm = M()\ndef f(x):\n    global m\n    m = m or M()",
    "a cache's factory": "d = collections.defaultdict(lambda: N)\ndef f(x): d[x] += 1",
    "beside a counter": "o = {'a': N, 'n': 0}\ndef f(x):\n    o['n'] += 1\n    return o['a']",
    "inside a cache": "o = {}\no['a'] = N\ndef f(x):\n    o[x] = 1\n    return o['a']",
    "beside a log": "o = {'a': N, 'log': []}\ndef f(x):\n    o['log'].append(x)\n    return o['a']",
    "beside an update": "o = {'a': N}\ndef f(x):\n    o.update(b=0)\n    return o['a']",
    "a global with a default": "n = None\ndef f(x):\n    global n\n    n = n or 9\n    return n\nn = N",
    "a method named like a mutator": "s = pd.Series([N])\ndef f(x): return s.add(x)",
    "a function's attribute": "def f(x): return f.scale\nf.scale = N",
    "a default factory": "d = collections.defaultdict(lambda: N)\nf = lambda x: d.default_factory()",
    "a masked array": "a = np.ma.array([1, 2, 3], mask=np.arange(3) == N)\nf = lambda x: a.sum()",
    "an enum's method": "class E(enum.Enum):\n    A = 1\n    def g(self): return N\n"
    "e = E.A\nf = lambda x: e.g()",
    "a named tuple's method": "class T(typing.NamedTuple):\n    a: int\n    def g(self): return N\n"
    "t = T(1)\nf = lambda x: t.g()",
    "a named tuple": "T = collections.namedtuple('T', 'a')\nt = T(N)\nf = lambda x: t.a",
    "a dict's attribute": "class D(dict): pass\nd = D()\nd.a = N\nf = lambda x: d.a",
    "a dict of the user's": "class D(dict): pass\nd = D(a=N)\nf = lambda x: d['a']",
    "inherited slots": "class A: __slots__ = ('a',)\nclass B(A): __slots__ = ()\nb = B()\nb.a = N\n"
    "f = lambda x: b.a",
    "a decorator that is a class": """
class Scaled:
    def __init__(self, g, by): functools.update_wrapper(self, g); self.by = by
    def __call__(self, x): return self.__wrapped__(x) * self.by
f = Scaled(lambda x: x, N)""",
    "a field's factory": "@dataclasses.dataclass\nclass C:\n"
    "    a: list = dataclasses.field(default_factory=lambda: [N])\nf = lambda x: C().a",
    "a model's default": "class C(pydantic.BaseModel):\n    a: int = N\nf = lambda x: C().a",
    "a model": "class C(pydantic.BaseModel):\n    a: int\nc = C(a=N)\nf = lambda x: c.a",
    "a dispatch": "@functools.singledispatch\ndef f(x): pass\n@f.register\ndef _(x: int): return N",
    "a vectorized function": "g = np.vectorize(lambda x: N)\nf = lambda x: g(x)",
    "a seed": "r = np.random.default_rng(N)\nf = lambda x: r.random()",
    "a long seed": f"r = np.random.default_rng({2**120}N)\nf = lambda x: r.random()",
    "a subclass that is looked up": "class B: pass\nclass C(B): a = N\nf = lambda x: B.__subclasses__()[0].a",
    "a function found by name": "def g(): return N\nf = lambda x: globals()['g']()",
    "beside a lock": "class C:\n    def __init__(self, a): self.a, self.lock = a, threading.Lock()\n"
    "c = C(N)\nf = lambda x: c.a",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", SETTINGS)
def test_a_setting_counts_wherever_it_lies_and_a_call_changes_nothing(project, kind):
    def load(n):
        return project(re.sub(r"N(?![a-z])", n, SETTINGS[kind]))

    other, one, function = digest(load("2")), digest(load("1")), load("1")
    assert digest(function) == one != other
    function(7)
    assert digest(function) == one


@pytest.mark.parametrize(
    "kind",
    ["a setter that is never called", "a setting that the call tidies", "beside a default", "inside a cache"],
)
def test_a_setting_counts_at_a_prompt_too(kind):
    def typed(n):
        exec(SETTINGS[kind].replace("N", n), namespace := {"__name__": "__main__"})
        return namespace["f"]

    assert digest(typed("1")) == digest(typed("1")) != digest(typed("2"))


STATE = {
    "cache": "c = {}\ndef f(x):\n    if x not in c: c[x] = x\n    return c[x]",
    "groups": "c = collections.defaultdict(list)\ndef f(x): c[x].append(x)",
    "counter": "n = 0\ndef f(x):\n    global n\n    n += 1\n    return n",
    "closure": "def make():\n    n = 0\n    def f(x):\n        nonlocal n\n        n += 1\n"
    "    return f\nf = make()",
    "lazy model": "m = None\ndef get():\n    global m\n    m = m or np.poly1d([1, 2])\n    return m\n"
    "f = lambda x: get()(x)",
    "flag": "warned = False\ndef f(x):\n    global warned\n    if not warned: warned = True",
    "tallies": "s = {'hits': 0, 'ids': []}\ndef f(x):\n    s['hits'] += 1\n    s['ids'].append(x)",
    "fields": "@dataclasses.dataclass\nclass C:\n    n: int = 0\n"
    "    c: dict = dataclasses.field(default_factory=dict)\n"
    "    def __call__(self, x): self.n += 1; self.c[x] = 1\nf = C()",
    "lazy entry": "s = {}\ndef f(x):\n    if 'm' not in s: s['m'] = np.ones(2)\n    return s['m']",
    "default argument": "def f(x, c={}): return c.setdefault(x, 1)",
    "attribute": "def f(x): f.calls += 1\nf.calls = 0",
    "instance": """
class C:
    def __init__(self): self.seen, self.calls, self.last = set(), 0, None
    @functools.cached_property
    def table(self): return [1]
    def note(self, x): self.seen.add(x); self.calls += 1; self.last = x
    def __call__(self, x): return self.note(x), self.table
f = C()""",
    "lru_cache": "f = functools.lru_cache(lambda x: x)",
    "count": "c = itertools.count()\nf = lambda x: next(c)",
    "unseeded": "a, b = np.random.default_rng(), random.Random()\nc = random.choice\n"
    "f = lambda x: (a.random(), b.random(), c([1, 2]))",
    "a library's cache": "g = pd.DataFrame({'a': [1]}).groupby('a')\nf = lambda x: g.size()",
    "shared library": "import ctypes\nc = ctypes.CDLL(None)\nf = lambda x: c.abs(x)",
    "logger": "log = logging.getLogger(__name__)\nf = lambda x: log.debug(x)",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", STATE)
def test_a_functions_own_state_does_not_count(project, kind):
    fresh, function = digest(project(STATE[kind])), project(STATE[kind])
    function(7), function(8)
    assert digest(function) == fresh


HELPER = (
    "from pathlib import Path\nHOME = Path(__file__).parent / 'a'\nOTHER = 0\ndef score(x): return HOME, 11\n"
)


@pytest.mark.parametrize(
    "job",
    [
        "import helper\nf = lambda x: helper.score(x)",
        "from helper import score\nf = lambda x: score(x)",
        "from helper import score as f",
        "import tools.deep\nf = lambda x: tools.deep.score(x)",
        "def f(x):\n    import helper\n    return helper.score(x)",
        "def f(x):\n    from tools.deep import score\n    return score(x)",
        "def f(x):\n    from tools import deep\n    return deep.score(x)",
        "from tools.front import f",
        "f = lambda x: importlib.import_module('helper').score(x)",
        "NAME = 'helper'\nf = lambda x: importlib.import_module(NAME).score(x)",
        "import helper\ndef g(lib, x): return lib.score(x)\nf = lambda x: g(helper, x)",
        "import helper\nf = lambda x: getattr(helper, 'SCORE'.lower())(x)",
    ],
)
def test_the_users_other_modules_count(project, job):
    def load(old="", new=""):
        source, front = (
            HELPER.replace(old, new),
            "def f(x):\n    from . import deep\n    return deep.score(x)",
        )
        return project(job, helper=source, tools__deep=source, tools__front=front)

    before = digest(function := load())
    function(1)
    assert digest(function) == before != digest(load("11", "12"))
    assert digest(load("def score(x): ", "# words\ndef score(\n    x,\n):\n    'More.'\n    ")) == before
    assert "getattr" in job or digest(load("OTHER = 0", "OTHER = 1")) == before


def test_a_helpers_variable_does_not_count_for_sharing_a_name(project):
    job = "import tools.deep\nf = lambda x: tools.deep.score(getattr(x, 'start'), x.start, x['data'])"
    helper = "import time\nstart = data = time.time_ns()\ndef score(*x): return 1"
    before = digest(function := project(job, tools__deep=helper, tools__data=""))
    importlib.import_module("tools.data")
    assert digest(function) == before == digest(project(job, tools__deep=helper))


LAZY = "model = None\ndef f(x):\n    global model\n    if model is None: model = np.ones(1)\n    return model"


def test_a_model_that_a_script_puts_in_place_of_the_default_counts(project, tmp_path, monkeypatch):
    function = project(LAZY)
    (script := tmp_path / "script.py").write_text("import job\ndef main(n): job.model = job.np.ones(n)")
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
    main.__file__ = str(script)
    exec(script.read_text(), vars(main))
    assert len({main.main(n) or digest(function) for n in (2, 3, 2)}) == 2


@pytest.fixture
def after(tmp_path):
    """Runs cells as a notebook does, each from a file of its own, and gives the digest of `f`."""
    namespace = {"__name__": "__main__", "_ih": []}

    def run(*cells):
        for cell in cells:
            namespace["_ih"].append(cell)
            (file := tmp_path / f"{len(namespace['_ih'])}.py").write_text(cell)
            exec(compile(cell, file, "exec"), namespace)
        return digest(namespace["f"])

    return run


def test_a_model_that_a_later_cell_puts_in_place_of_the_default_counts(after):
    fresh = after(IMPORTS, LAZY)
    assert len({fresh, after("model = np.ones(2)"), after("model = np.ones(3)")}) == 3
    assert after("model = None") == after("f(1)") == fresh


def test_a_notebooks_cells_share_their_variables(after):
    fresh = after(
        IMPORTS, LAZY, "load, n = f, 1", "def f(x): return load(x), model, chance", "chance = random.Random()"
    )
    assert after("f(1)", "chance = random.Random()") == fresh
    assert after("def f(x):\n    global n\n    n += 1") != after("n = 2")


@pytest.mark.slow
def test_a_long_chain_of_calls_counts_to_its_end(project):
    chain = "".join(f"def g{n}(x): return g{n + 1}(x)\n" for n in range(400))
    ends = [digest(project("from helper import g0 as f", helper=f"{chain}g400 = {n}")) for n in (1, 1, 2)]
    assert ends[0] == ends[1] != ends[2]


def test_a_method_named_eval_does_not_make_the_whole_module_count(project):
    found = {digest(project(f"def other(): return {n}\nf = lambda model: model.eval()")) for n in (1, 2)}
    assert len(found) == 1


def test_a_module_that_only_workers_can_import_counts_by_its_source(project):
    job, model = "def f(x):\n    import model", "import helper, absent_gpu_library\nSIZE = 1"
    found = [
        digest(project(job, model=model.replace(*edit), helper=HELPER.replace(*edit)))
        for edit in (("", ""), ("SIZE", "# words\nSIZE"), ("SIZE = 1", "SIZE = 2"), ("11", "12"))
    ]
    assert found[0] == found[1] and len(set(found)) == 3


def test_the_running_code_counts_and_not_the_file(project):
    function = project("import helper\nf = lambda x: helper.score(x)", helper=HELPER.replace("11", "13"))
    helper = sys.modules["helper"]
    with open(helper.__file__, "w") as file:
        file.write("# moved down\n" + HELPER.replace("11", "13"))
    before = digest(function)
    with open(helper.__file__, "w") as file:
        file.write(HELPER)
    assert digest(function) == before
    importlib.reload(helper)
    assert digest(function) != before


def test_an_installed_package_is_taken_on_trust(project, tmp_path, monkeypatch):
    (tmp_path / "bought-1.dist-info").mkdir()
    (tmp_path / "bought-1.dist-info/RECORD").write_text("bought.py,,\n")
    (tmp_path / "bought.py").write_text("SCALE = 1\ndef score(x): return SCALE")
    monkeypatch.syspath_prepend(tmp_path)
    before = digest(function := project("import bought\nf = lambda x: bought.score(x)"))
    sys.modules["bought"].SCALE = 2
    assert digest(function) == before
    del sys.modules["bought"]


class Model:
    def __init__(self, table):
        self.table = table

    def __call__(self, blob):
        return 1


@pytest.mark.parametrize(
    "make",
    [
        lambda n: pa.table({"a": [n, None], "b": ["x", None], "c": [[1], None], "d": [{"e": 1}, None]}),
        lambda n: pa.array([[1.0], [float(n)]]),
        lambda n: pa.array(["a", str(n)]).dictionary_encode(),
        lambda n: pd.DataFrame({"a": [1], "b": [str(n)], "c": pd.Categorical(["x"])}),
        lambda n: pd.Series([1], index=pd.to_datetime([n], utc=True)),
        lambda n: np.poly1d([n, 1]),
        lambda n: np.array([n], "datetime64[s]"),
        lambda n: np.array([{n}], object),
        lambda n: np.float32(n),
        lambda n: struct.Struct(f"{n}I"),
        lambda n: memoryview(bytes([n])),
        lambda n: [(1, 2), [1, 2]][n - 1],
        lambda n: {"a": 1, "b": 1}.keys() - {"ab"[n - 1]},
        lambda n: 10**5000 + n,
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_value_counts_by_its_content(make):
    assert digest(Model, table=make(1)) == digest(Model, table=make(1)) != digest(Model, table=make(2))


def test_a_tables_layout_does_not_count():
    whole, longer = pa.table({"a": ["x", "y"]}), pa.table({"a": ["w", "x", "y"]})
    layouts = whole, longer.slice(1), pa.concat_tables([whole.slice(0, 1), whole.slice(1)])
    assert len({digest(Model, table=each) for each in layouts}) == 1


def test_the_padding_of_records_does_not_count():
    padded = np.dtype([("a", "u1"), ("b", "u2")], align=True)
    one, same, other = (np.frombuffer(each, padded) for each in (b"a-bb", b"a+bb", b"a-bc"))
    assert digest(Model, table=one) == digest(Model, table=same) != digest(Model, table=other)


@pytest.mark.parametrize(
    "make",
    [
        lambda torch, n: torch.tensor(n, dtype=torch.bfloat16),
        lambda torch, n: (torch.arange(6) * n)[1::7],
        lambda torch, n: torch.tensor([n * 1j]).conj(),
        lambda torch, n: torch.sparse_coo_tensor([[0], [0]], [n], (10**6, 10**6), check_invariants=True),
        lambda torch, n: torch.manual_seed(n) and torch.nn.TransformerEncoderLayer(4, 2, 4),
    ],
)
def test_a_tensor_counts_by_its_content(make):
    torch = pytest.importorskip("torch")
    found = [digest(Model, table=make(torch, n)) for n in (1, 1, 2)]
    assert found[0] == found[1] != found[2]


def test_a_value_that_cannot_be_hashed_is_named_unless_there_is_a_version(stored):
    files, init = stored({"a": b"1"}), {"table": sqlite3.connect(":memory:")}
    with pytest.warns(UserWarning, match=r"table \(sqlite3.Connection\).*version="):
        files.extract("n", Model, init=init, **HERE)
    with warnings.catch_warnings(action="error"):
        files.extract("m", Model, init=init, version=1, **HERE)
        files.extract("k", Model, init={"table": threading.Lock()}, **HERE)
    init["table"].close()


def test_a_version_stands_for_everything(stored):
    files = stored({"a": b"1"})
    files.extract("n", Model, init={"table": pa.array([1])}, version=1, **HERE)
    assert files.extract("n", Model, init={"table": pa.array([2])}, version=1, **HERE).up_to_date == 1


def test_a_job_notices_an_edited_helper(project, stored):
    files, job = stored({"a": b"1"}), "import helper\nf = lambda x: helper.score(x)[1]"
    files.extract("n", project(job, helper=HELPER), **HERE)
    edited = project(job, helper=HELPER.replace("11", "12"))
    with pytest.raises(hr.FunctionChanged):
        files.extract("n", edited, **HERE)
    files.extract("n", edited, if_changed="recompute", **HERE)
    assert files["a"]["n"] == 12


@pytest.mark.parametrize(
    "state",
    [
        "t = {0: N}\ndef f(blob): return t.setdefault(blob.size, t[0])",
        "t = random.Random(N)\ndef f(blob): return t.random()",
        "t = np.poly1d([N])\ndef f(blob): return float(np.add(t.c, 1, out=t.c)[0])",
    ],
)
def test_what_a_job_does_to_a_setting_is_no_change(project, stored, state):
    def load(n):
        return project("from helper import f", helper=IMPORTS + state.replace("N", n))

    files, function = stored({"a": b"1"}), load("1")
    for again in (function, function, load("1")):
        files.put({"path": os.urandom(4).hex(), "data": os.urandom(len(files) + 1)})
        assert not files.extract("n", again, **HERE).errors
    with pytest.raises(hr.FunctionChanged):
        files.extract("n", load("2"), **HERE)


@pytest.mark.slow
def test_every_process_and_checkout_agrees(tmp_path):
    (first := tmp_path / "first").mkdir()
    (first / "helper.py").write_text(HELPER)
    (first / "job.py").write_text(f"""{IMPORTS}
import helper
from hybridray.derive.function import Extractor
class Kind(enum.Enum): A, B = "ab"
class Settings(pydantic.BaseModel):
    a: int = 1
    b: set = set("abcdefgh")
VALUES = [
    set("abcdefgh"), {{Kind.A, Kind.B}}, Settings(a=2, b=set("xyz")), pd.DataFrame({{"a": list("abc")}}),
    pa.table({{"a": list("abc")}}), object(), np.random.default_rng(), logging.getLogger(__name__), __file__,
]
def f(x): return helper.score(x), VALUES
print(Extractor(f).dependencies)""")
    second = shutil.copytree(first, tmp_path / "second")
    printed = {
        subprocess.check_output([sys.executable, *how], cwd=folder, env=os.environ | {"PYTHONHASHSEED": seed})
        for folder, seed, how in ((first, "1", ["job.py"]), (second, "2", ["-c", "import job"]))
    }
    assert len(printed) == 1

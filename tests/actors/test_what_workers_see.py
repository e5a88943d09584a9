"""A job on warm workers gives what a call in the driver would give at that moment."""

import importlib
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray
from PIL import Image

import hybridray as hr
from hybridray.actors.runtime_env import RaySurroundings
from hybridray.objects.storage import Location, Settings
from hybridray.similarity import Haar
from hybridray.user_code.shipping.pickled_work import PickledWork
from hybridray.user_code.shipping.surroundings import Adjustment
from tests.projects import IMPORTS
from tests.workers import on_both

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("workers")]


@pytest.fixture
def files(stored):
    return stored({str(n): b"%d" % n for n in range(4)})


@pytest.fixture
def on_workers(files):
    def results(function, **options):
        version = os.urandom(4).hex()
        options = {"version": version, "if_changed": "recompute", "splits": 4, "progress": False} | options
        assert files.extract("n", function, **options).errors == {}
        return {each["n"] for each in files}

    return results


def rewrite(module, old, new):
    path = Path(sys.modules[module].__file__)
    path.write_text(path.read_text().replace(old, new))
    return sys.modules[module]


HELPER = IMPORTS + "SCALE = 1\ndef score(): return 10 * SCALE\n"


@pytest.mark.parametrize(
    "job",
    [
        "import helper\nf = lambda blob: helper.score()",
        "def f(blob):\n    from helper import score\n    return score()",
        "import helper\nf = lambda blob: getattr(helper, 'SCORE'.lower())()",
        "import helper\ndef f(blob):\n    import tools.late\n    return tools.late.helper.score()",
    ],
)
@on_both
def test_a_helper_runs_as_the_driver_holds_it(project, on_workers, job):
    function = project(job, helper=HELPER, tools__late="import helper")
    assert on_workers(function) == {10}
    helper = importlib.import_module("helper")
    rewrite("helper", "10 *", "200 *")
    assert on_workers(function) == {10}
    importlib.reload(helper)
    assert on_workers(function) == {200}
    helper.SCALE = 3
    rewrite("helper", "def score", "half an edit")
    assert on_workers(function) == {600} == {function(None)}


@pytest.mark.parametrize(
    "helper",
    [
        "@functools.lru_cache\ndef score(n=1): return score(n - 1) if n else 10 * SCALE",
        "@functools.singledispatch\ndef inner(x): return 10 * SCALE\ndef score(): return inner(1)",
        "@contextlib.contextmanager\ndef inner(): yield 10 * SCALE\n"
        "def score():\n    with inner() as found: return found",
        "T = typing.TypeVar('T')\nclass C(typing.Generic[T]):\n    @functools.cached_property\n"
        "    def found(self) -> T: return 10 * SCALE\ndef score(): return C().found",
        "class C(pydantic.BaseModel):\n    a: int = 10 * 1\ndef score(): return C().a * SCALE",
        "class E(enum.Enum): A = 10 * 1\ndef score(): return E.A.value * SCALE",
        "def guarded(inner):\n    lock = threading.Lock()\n"
        "    return functools.wraps(inner)(lambda: lock and inner())\n"
        "@guarded\ndef score(): return 10 * SCALE",
        "Id = typing.NewType('Id', int)\ndef score(): return Id(10 * SCALE)",
        pytest.param(
            "".join(f"def g{n}(): return g{n + 1}()\n" for n in range(400))
            + "g400 = lambda: 10 * SCALE\nscore = g0",
            id="a long chain of calls",
        ),
        "class C:\n    @classmethod\n    def a(cls): return 10 * cls.b()\n"
        "    @staticmethod\n    def b(): return SCALE\nscore = C.a",
        "class C:\n    def __init__(self): self.held = {'a': 10 * 1}\n"
        "    def __getattr__(self, name): return self.held[name]\nc = C()\ndef score(): return c.a * SCALE",
        "class D(dict): __getattr__ = dict.__getitem__\nd = D(a=10 * 1)\ndef score(): return d.a * SCALE",
        "class E(enum.Enum):\n    A = ALIAS = 1, 2\n    def __init__(self, a, b): self.a = a\n"
        "def score(): return 10 * E['ALIAS'].a * SCALE",
        "class Base: pass\nclass C(Base): pass\ndef score(): return 10 * len(Base.__subclasses__()) * SCALE",
        "import pickle\nclass Base: pass\nclass C(Base): pass\nSAVED = pickle.dumps(C())\n"
        "def score(): return 10 * isinstance(pickle.loads(SAVED), Base) * SCALE",
        "LOCK = threading.Lock()\ndef score():\n    with LOCK: return 10 * SCALE",
        "class C:\n    lock = threading.Lock()\n    def found(self): return 10 * SCALE\n"
        "c = C()\ndef score(): return c.found()",
        "class C:\n    def __init__(self): self.lock, self.a = threading.Lock(), 10 * 1\n"
        "held = {'c': [C()]}\ndef score(): return held['c'][0].a * SCALE",
        "db = None\ndef score():\n    global db\n    db = db or sqlite3.connect(':memory:')\n"
        "    return db.execute('SELECT 10 * ?', [SCALE]).fetchone()[0]",
    ],
)
def test_every_kind_of_definition_travels(project, on_workers, helper):
    function = project("from helper import score\nf = lambda blob: score()", helper=IMPORTS + helper)
    rewrite("helper", "10 *", "200 *").SCALE = 3
    assert {function(None)} == on_workers(function) == {30}


@pytest.mark.parametrize(
    "helper",
    [
        "import jinja2\nT = jinja2.Template('{{ n }}')\ndef score(): return int(T.render(n=10 * SCALE))",
        "import ctypes\nC = ctypes.CDLL(None)\ndef score(): return C.abs(-10 * SCALE)",
    ],
)
def test_what_cannot_be_pickled_is_made_by_the_import(project, on_workers, helper):
    function = project("from helper import score\nf = lambda blob: score()", helper=helper + "\nSCALE = 1")
    sys.modules["helper"].SCALE = 3
    assert {function(None)} == on_workers(function) == {30}


def test_a_class_is_not_kept_from_an_earlier_job(project, on_workers):
    helper = HELPER + "class Base:\n    lock = threading.Lock()\n    def found(self): return SCALE"
    function = project(
        "import helper\nclass C(helper.Base): pass\nf = lambda blob: C().found()", helper=helper
    )
    for scale in (2, 3, 4):
        sys.modules["helper"].SCALE = scale
        assert on_workers(function) == {scale}


def test_a_class_registers_itself_only_in_the_driver(project, on_workers):
    job = """
KNOWN = {}
class Base:
    def __init_subclass__(cls, name): KNOWN[name] = cls.size
class C(Base, name="c"): size = 3
f = lambda blob: KNOWN["c"] + C.size"""
    assert on_workers(project(job)) == {6}


def test_an_enumerations_members_keep_their_attributes(project, on_workers):
    job = "class E(enum.Enum):\n    A = ALIAS = 1, 2\n    def __init__(self, a, b): self.total = a + b\n"
    job += "class F(enum.IntFlag): A, B, BOTH = 1, 2, 3\nf = lambda blob: E.ALIAS.total * int(F.BOTH | F.A)"
    assert on_workers(project(job)) == {9}


def test_subclasses_that_nothing_names_travel_in_order(project, on_workers):
    job = "class B: pass\nclass C(B): pass\nclass D(B): pass\n"
    job += "f = lambda blob: ' '.join(each.__name__ for each in B.__subclasses__())"
    assert on_workers(project(job)) == {"C D"}


def test_a_helper_that_can_be_imported_once_serves_every_job(project, on_workers, tmp_path):
    helper = IMPORTS + f"os.mkdir('{tmp_path}/' + str(os.getpid()))\ndb = sqlite3.connect(':memory:')"
    function = project("import helper\nf = lambda blob: helper.db.total_changes", helper=helper)
    assert [on_workers(function) for _ in range(3)] == [{0}] * 3


def test_the_functions_own_module_has_its_files_and_the_classes_of_saved_models(project, on_workers):
    own = """
import importlib.resources, pickle
class Saved: size = 3
SAVED = pickle.dumps(Saved())
def f(blob):
    return pickle.loads(SAVED).size + len((importlib.resources.files("tools") / "note.py").read_text())"""
    assert on_workers(
        project("from tools.own import f", tools__own=own, tools____init__="", tools__note="##")
    ) == {5}


@on_both
def test_a_librarys_settings_are_the_drivers_only_for_the_job(project, on_workers, workers, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", usual := Image.MAX_IMAGE_PIXELS)
    job = "from PIL import Image\nImage.MAX_IMAGE_PIXELS = 7\nf = lambda blob: Image.MAX_IMAGE_PIXELS"
    assert on_workers(function := project(job)) == {7}
    Image.MAX_IMAGE_PIXELS = 8
    assert on_workers(function) == {8}
    if workers == "local":
        return
    assert ray.get(ray.remote(lambda: Image.MAX_IMAGE_PIXELS).remote()) == usual
    job = """
from PIL import Image
class f:
    def __init__(self): Image.MAX_IMAGE_PIXELS = 9
    def __call__(self, blob): return Image.MAX_IMAGE_PIXELS"""
    assert on_workers(project(job)) == {9}


def test_a_secret_that_the_function_does_not_use_is_not_sent(project, tmp_path, monkeypatch):
    monkeypatch.setattr("json.key", None, raising=False)
    job = "import settings\njson.key = password = settings.password\n"
    job += "f = lambda url: (settings.size, getattr(url, 'password'))"
    function = project(job, settings="size, password = 1, 'sesame'")
    work = SimpleNamespace(modules=["job"], call=function)
    assert "sesame" not in repr(PickledWork.of(work, Location(tmp_path, Settings()), RaySurroundings))


def test_a_class_that_a_library_builds_is_imported(project, on_workers):
    helper = """
from sqlalchemy import orm
class Base(orm.DeclarativeBase): pass
class Row(Base):
    __tablename__ = "rows"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    def scaled(self): return self.id * SCALE"""
    function = project("from helper import Row\nf = lambda blob: Row(id=2).scaled()", helper=helper)
    sys.modules["helper"].SCALE = 3
    assert on_workers(function) == {6}


@pytest.mark.parametrize("bytecode", [True, False])
@on_both
def test_a_connection_is_made_by_the_import_or_refused(project, on_workers, monkeypatch, bytecode):
    monkeypatch.setattr(sys, "dont_write_bytecode", not bytecode)
    helper = IMPORTS + "db, other = sqlite3.connect(':memory:'), None\ndb.execute('PRAGMA user_version = 1')"
    job = "import helper\nf = lambda blob: helper.db.execute('PRAGMA user_version').fetchone()[0]"
    function = project(job, helper=helper)
    assert bytecode or on_workers(function) == {1}
    module = rewrite("helper", "= 1", "= 22")
    with pytest.raises(hr.Invalid, match=r"helper\.db .* edited since it was imported"):
        on_workers(function)
    importlib.reload(module)
    assert on_workers(function) == {22}
    module.other = module.sqlite3.connect(":memory:")
    with pytest.raises(hr.JobFailed, match=r"helper\.other cannot be sent"):
        on_workers(lambda blob: module.other is None)


@pytest.mark.parametrize("workers", ["local"], indirect=True)
def test_a_worker_keeps_the_bytecode_of_installed_packages_alone(project, on_workers, monkeypatch, tmp_path):
    (installed := tmp_path / "site-packages").mkdir()
    (installed / "heavy.py").write_text("SCALE = 7")
    monkeypatch.syspath_prepend(installed)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    job = "def f(blob):\n    import heavy, helper\n"
    job += "    return ' '.join(m.__name__ for m in (heavy, helper) if os.path.exists(m.__spec__.cached))"
    assert on_workers(project(job, helper=HELPER)) == {"heavy"}


def test_a_helpers_import_has_its_effects_and_the_functions_own_module_does_not_run(
    project, on_workers, tmp_path
):
    helper = "import mimetypes\nmimetypes.add_type('a/b', '.mine')\n"
    helper += "guess = lambda: mimetypes.guess_type('a.mine')[0]"
    job = f"import helper\nos.mkdir('{tmp_path}/' + str(os.getpid()))\nf = lambda blob: helper.guess()"
    assert on_workers(project(job, helper=helper)) == {"a/b"}
    assert [each.name for each in tmp_path.glob("[0-9]*")] == [str(os.getpid())]


def test_functions_of_a_module_share_its_globals(project, on_workers):
    job = "import helper\ndef f(blob):\n    helper.SCALE = 7\n    return helper.score()"
    assert on_workers(project(job, helper=HELPER)) == {70}


@on_both
def test_map_reduce_and_workflows_see_a_reloaded_helper(project, files, warehouse):
    helper = (
        HELPER
        + "@dataclasses.dataclass\nclass Found:\n    n: int\n    def scaled(self): return self.n * SCALE"
    )
    function = project("import helper\nf = lambda blob: [(1, helper.Found(helper.score()))]", helper=helper)
    module = sys.modules["helper"]
    for factor in (10, 200):
        importlib.reload(rewrite("helper", "10 *", f"{factor} *"))
        pairs = files.map_reduce(function, lambda key, found: [(key, next(iter(found)))], progress=False)
        assert list(pairs) == [(1, module.Found(factor))]
        flow = warehouse.workflow("flow", [lambda size: module.score()], signature=Haar(), threshold=0)
        flow.apply(files, inputs="size", if_changed="recompute", progress=False)
        assert {each["flow.value"] for each in files} == {factor}


@on_both
def test_a_class_that_comes_back_is_left_as_it_was(files):
    class Found:
        def scaled(self):
            return scale

    scale = 1
    (_, found), *_ = files.map_reduce(lambda blob: [(1, Found())], progress=False)
    scale = 2
    assert (type(found), found.scaled()) == (Found, 2)


@on_both
def test_the_environment_and_the_folder_are_the_drivers_only_for_the_job(
    on_workers, workers, monkeypatch, tmp_path
):
    def look(blob):
        return f"{os.environ.get('SETTING'.upper())} {Path('setting').read_text()}"

    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setenv("SETTING", name)
        Path("setting").write_text(name)
        assert on_workers(look) == {f"{name} {name}"}
    if workers == "ray":
        left = ray.remote(lambda: (os.getenv("SETTING"), os.path.exists("setting")))
        assert ray.get(left.remote()) == (None, False)
    monkeypatch.delenv("SETTING")
    assert on_workers(look) == {"None two"}


def test_a_worker_outlives_the_folder_that_it_started_in(monkeypatch, tmp_path):
    (first := tmp_path / "first").mkdir()
    monkeypatch.chdir(first)
    adjustment = Adjustment({}, str(tmp_path), tuple(sys.path))
    with adjustment.applied():
        first.rmdir()
    first.mkdir()
    os.chdir(first)
    first.rmdir()
    with adjustment.applied():
        assert Path.cwd() == tmp_path


def test_another_node_gets_the_variables_that_the_program_set_and_keeps_its_own(
    on_workers, ray_cluster, monkeypatch
):
    ray_cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=100 << 20)
    home = os.environ["HOME"]
    for name in ("SETTING", "HOME", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, "7")
    found = on_workers(
        lambda blob: " ".join(map(os.getenv, ["SETTING", "HOME", "CUDA_VISIBLE_DEVICES"])), num_gpus=1
    )
    assert found == {f"7 {home} 0"}


def test_a_stores_secret_is_never_sent(tmp_path, monkeypatch):
    monkeypatch.setenv("STORE_PASSWORD", "sesame")
    location = Location(tmp_path, Settings(metastore="postgresql://me:${STORE_PASSWORD}@127.0.0.1/db"))
    surroundings = PickledWork.of(
        SimpleNamespace(modules=[], call=lambda: "STORE_PASSWORD"), location, RaySurroundings
    ).surroundings
    assert "sesame" not in repr((surroundings, surroundings.every_variable()))


DRAWS = """
from random import random as plain
from numpy.random import random as legacy
class Sampler:
    def __init__(self): self.chance = random.Random(SEED)
new, old, python = np.random.default_rng(SEED), np.random.RandomState(SEED), random.Random(SEED)
sampler = Sampler()
def draws(): return [each.random() for each in (new, old, python, sampler.chance)] + [plain(), legacy()]
def meet(folder):
    open(f"{folder}/{os.getpid()}.worker", "w").close()
    while sum(name.endswith(".worker") for name in os.listdir(folder)) < 2: pass
"""


@pytest.mark.parametrize("seed", ["", "1"])
@on_both
def test_slots_draw_different_numbers(project, files, tmp_path, seed):
    job = f"def f(blob): return meet({str(tmp_path)!r}) or draws()"
    files.extract(
        "n", project(DRAWS.replace("SEED", seed) + job), deterministic=False, splits=4, progress=False
    )
    assert len({float(number) for each in files for number in each["n"]}) == 4 * 6


def test_mappers_draw_different_numbers(project, files, tmp_path):
    job = f"def f(blob): return meet({str(tmp_path)!r}) or [(number, 1) for number in draws()]"
    pairs = files.map_reduce(project(DRAWS.replace("SEED", "") + job), splits=4, progress=False)
    assert len(dict(pairs)) == 4 * 6


@pytest.mark.parametrize("seed", ["", "1"])
def test_every_worker_builds_the_same_model(project, on_workers, tmp_path, seed):
    job = f"""
class f:
    def __init__(self): self.weight = new.random()
    def __call__(self, blob): return meet({str(tmp_path)!r}) or self.weight"""
    model = project(DRAWS.replace("SEED", seed) + job)
    assert on_workers(model, deterministic=False) == {model().weight}

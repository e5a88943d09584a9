"""A job's work on its way to the workers."""

import os
import sys
import sysconfig
import traceback
from dataclasses import dataclass
from types import ModuleType

from ray import cloudpickle

from hybridray.errors import Invalid, JobFailed
from hybridray.jobs.slots import Work

_opened: dict[bytes, Work] = {}  # in a worker: the latest job's work, with the class that it has built


@dataclass(frozen=True)
class Parcel:
    key: bytes
    pickled: bytes
    import_path: tuple[str, ...]

    @classmethod
    def of(cls, work: Work) -> "Parcel":
        """The user's module travels whole if it can: a worker may lack it, or have imported an older one."""
        modules = [module for name in work.modules if (module := sys.modules.get(name)) and _is_users(module)]
        for by_value in (modules, []):
            try:
                return cls(os.urandom(8), _pickled(work, by_value), tuple(map(os.path.abspath, sys.path)))
            except Exception as error:
                problem = error
        raise Invalid(
            f"the function cannot be sent to the slots: {problem}. Open connections and models in a class's "
            "__init__, which runs in each worker"
        ) from problem

    def open(self) -> Work:
        if self.key not in _opened:
            _opened.clear()
            sys.path += [folder for folder in self.import_path if folder not in sys.path]
            try:
                _opened[self.key] = cloudpickle.loads(self.pickled)
            except Exception:
                raise JobFailed(
                    f"a worker cannot load the function:\n{traceback.format_exc(limit=-1)}"
                ) from None
        return _opened[self.key]


def _is_users(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None) or ""
    installed = "-packages" + os.sep in file or file.startswith(sysconfig.get_path("stdlib"))
    return file.endswith(".py") and not installed and module.__name__.partition(".")[0] != "hybridray"


def _pickled(work: Work, modules: list[ModuleType]) -> bytes:
    added = [
        module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(work))
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)

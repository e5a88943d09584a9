"""Modules of a user's own, written for a test."""

import importlib
import sys

import pytest

IMPORTS = """
import collections, contextlib, dataclasses, enum, functools, importlib, itertools
import json, logging, os, random, sqlite3, threading, types, typing
import numpy as np, pandas as pd, pyarrow as pa, pydantic
"""


@pytest.fixture
def tmp_path(tmp_path):
    """The modules that a test imports from it are forgotten, since another may use the same names."""
    before = set(sys.modules)
    yield tmp_path
    for name in sys.modules.keys() - before:
        if str(getattr(sys.modules[name], "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    """Writes modules into a new folder, as another checkout, and gives `job.f`."""
    tops = set()

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
            del sys.modules[name]

    def load(job, **others):
        folder = tmp_path_factory.mktemp("project")
        for name, source in {"job": IMPORTS + job, **others}.items():
            (path := folder / f"{name.replace('__', '/', 1)}.py").parent.mkdir(exist_ok=True)
            path.write_text(source)
            tops.add(name.partition("__")[0])
        forget()
        monkeypatch.syspath_prepend(folder)
        return importlib.import_module("job").f

    yield load
    forget()

"""The suites that every back end must pass. They need pytest, so they are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hybridray.testing.blobstore import BlobStoreContract
    from hybridray.testing.metastore import MetastoreContract

__all__ = ["BlobStoreContract", "MetastoreContract"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import pytest

    module = f"{__name__}.{name.removesuffix('Contract').lower()}"
    pytest.register_assert_rewrite(module, f"{__name__}.objects")  # so that a failure shows its values
    return getattr(import_module(module), name)

"""Reads `hybridray.toml`."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ByteSize, ConfigDict, StringConstraints, ValidationError

from hybridray.errors import Invalid
from hybridray.stores.backends import SQLITE, metastore_address, root_of
from hybridray.stores.incoming import STREAM_ABOVE
from hybridray.stores.placement import LAST_RESORT, RULES, Settings, StoreSetting, spill_parts


class _Store(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str | None = None
    below: ByteSize | None = None


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    metastore: str = SQLITE
    placement: str | None = None
    spill: str = Settings.spill
    digest: Literal["blake3", "sha256"] = "blake3"
    stores: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")], _Store] = {}


def read_settings(path: Path) -> Settings:
    try:
        file = _File.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        if file.metastore != SQLITE:
            metastore_address(file.metastore)
        if file.placement is not None:
            RULES.check(file.placement)
        spill_parts(file.spill)
        return Settings(file.metastore, file.digest, _stores(file), file.placement, file.spill)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors()
        )
        raise Invalid(f"{path}: {problems}") from None
    except UnicodeDecodeError:
        raise Invalid(f"{path}: save it as UTF-8") from None
    except (ValueError, OSError) as error:
        raise Invalid(f"{path}: {error}") from None


def _stores(file: _File) -> tuple[StoreSetting, ...]:
    """The three standard stores, changed and added to by the file."""
    stores = {store.name: store for store in Settings().stores}
    for name, given in file.stores.items():
        default = stores.get(name)
        if not (url := given.url if given.url is not None else default and default.url):
            raise Invalid(f"the store {name!r} needs a url; the standard ones are tiny, small and large")
        below = int(given.below) if given.below is not None else default.below if default else None
        stores[name] = StoreSetting(name, url, below)
    roots = [root_of(store.url, store.name) for store in stores.values()]
    limits = [store.below for store in stores.values() if store.below]
    if len(set(roots)) < len(roots) or len(set(map(str.lower, stores))) < len(stores):
        raise Invalid("each store needs a place of its own, and a name that differs by more than case")
    if len(set(limits)) < len(limits):
        raise Invalid("two stores have the same `below`, so one of them would take nothing")
    if stores[LAST_RESORT].below is not None:
        raise Invalid(f"the store {LAST_RESORT!r} takes whatever is left, so it has no `below`")
    if any(store.url == "inline" and (store.below or 0) > STREAM_ABOVE for store in stores.values()):
        raise Invalid(f"an inline store's `below` is at most {STREAM_ABOVE >> 20}MiB")
    return tuple(stores.values())

"""From a store's URL to its back end."""

import re
from pathlib import Path

from hybridray.errors import Invalid
from hybridray.stores.blobstore import BlobStore
from hybridray.stores.files import FileStore
from hybridray.stores.inline import InlineStore
from hybridray.stores.metastore import Metastore
from hybridray.stores.packs import PackStore

BACK_ENDS: dict[str, type[BlobStore]] = {"inline": InlineStore, "packs": PackStore, "files": FileStore}


def parse_store_url(url: str) -> tuple[str, Path | None]:
    """The back end's name, and its folder if that is not inside the warehouse."""
    if url in BACK_ENDS:
        return url, None
    if match := re.fullmatch(r"(packs|files)\+file://(/.*)", url):
        return match[1], Path(match[2])
    raise Invalid(
        f"no store has a URL that starts {url.partition('//')[0]!r}; use inline, packs, files, "
        "packs+file:///FOLDER or files+file:///FOLDER"
    )


def back_end(url: str) -> type[BlobStore]:
    return BACK_ENDS[parse_store_url(url)[0]]


def open_folder_store(url: str, name: str, warehouse: Path) -> BlobStore:
    kind, root = parse_store_url(url)
    return (PackStore if kind == "packs" else FileStore)(root or warehouse / kind / name)


def open_store(url: str, name: str, warehouse: Path, metastore: Metastore) -> BlobStore:
    return InlineStore(metastore, name) if url == "inline" else open_folder_store(url, name, warehouse)

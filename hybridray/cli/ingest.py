"""`hybridray ingest`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hybridray.warehouse
from hybridray.cli import output, status
from hybridray.cli.arguments import CollectionName, Json, WarehousePath
from hybridray.cli.output import Size
from hybridray.errors import Invalid
from hybridray.ingest.files.batches import if_moved
from hybridray.ingest.files.order import IngestKeywords, Order
from hybridray.ingest.files.report import IngestReport
from hybridray.ingest.files.sidecars.names import feature_named_after
from hybridray.model.text import printable
from hybridray.model.types import checked_name
from hybridray.progress import counted


def ingest(
    warehouse: WarehousePath,
    collection: CollectionName,
    source: Annotated[str, Argument(metavar="FOLDER", help="Or s3://BUCKET/PREFIX.")],
    include: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Take only such files, as '*.jpg'. Repeat it for more."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Leave out such files and folders, as in .gitignore."),
    ] = None,
    unpack: Annotated[bool, Option("--unpack", help="Take a tar or zip archive as a folder.")] = False,
    sidecars: Annotated[
        list[str] | None,
        Option(
            "--sidecar",
            "--sidecars",
            metavar="[NAME=]EXT",
            help="With txt, a.txt becomes a feature of a.jpg.",
        ),
    ] = None,
    folder_as: Annotated[
        str | None, Option(metavar="FEATURE", help="Store the name of each file's folder.")
    ] = None,
    prune: Annotated[bool, Option("--prune", help="Delete the objects whose files are gone.")] = False,
    prefix: Annotated[str, Option(help="A folder to put before each path.", show_default=False)] = "",
    replace: Annotated[
        bool, Option("--replace", help="Overwrite a different file at the same path, and mend damaged blobs.")
    ] = False,
    no_copy: Annotated[bool, Option("--no-copy", help="Reference the files where they lie.")] = False,
    cluster: Annotated[
        bool, Option("--cluster", help="Read on Ray; every node must see the source.")
    ] = False,
    moved_from: Annotated[
        str | None, Option(metavar="FOLDER", help="Where the source was at the last ingest.")
    ] = None,
    as_json: Json = False,
) -> None:
    checked_name("collection", collection)
    options = IngestKeywords(
        prefix=prefix,
        replace=replace,
        copy=not no_copy,
        moved_from=moved_from,
        include=include or None,
        exclude=exclude,
        unpack=unpack,
        sidecars=_extensions(sidecars or []),
        folder_as=folder_as,
        prune=prune,
    )
    checked = Order.of(collection, source, options).source  # before a warehouse is made
    if isinstance(checked, Path) and checked.is_relative_to(Path(warehouse).expanduser().resolve()):
        raise Invalid(f"{source} is inside {warehouse}; give the warehouse a folder of its own")
    with hybridray.warehouse.open(warehouse, create=True) as found:
        report = found.ingest(collection, source, cluster=cluster, **options)
    output.print_json(report) if as_json else print_ingest(report)
    status.finish(report.failed)


def _extensions(arguments: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for argument in ",".join(arguments).split(",") if arguments else ():
        name, _, extension = argument.strip().rpartition("=")
        if found.setdefault(name := name or feature_named_after(extension), extension) != extension:
            raise Invalid(f"--sidecar gives two extensions to the feature {name!r}")
    return found


def print_ingest(report: IngestReport) -> None:
    output.print_some("skipped", report.skipped)
    output.print_some("moved", {old: f"to {new}" for old, new in report.moved.items()})
    both = "it holds what {0} held, so both have its features; clear them if {0} is a new file"
    output.print_some("inherited", {new: both.format(old) for new, old in report.inherited.items()})
    gone = "it is gone from the source, or is now a sidecar or unpacked"
    output.print_some("pruned", dict.fromkeys(report.pruned, gone))
    output.print_some("spared", report.spared)
    cause = "it is gone from the source, or is now a sidecar, and its object stays"
    output.print_some("vanished", {id: cause for id in report.vanished if id not in report.spared})
    output.print_some("failed", report.errors)
    for source, count in report.adopted.items():
        print(printable(f"{counted(count, 'file')} came from {source}, which is gone. {if_moved(source)}"))
    counts = output.counts(
        added=report.added,
        updated=report.updated,
        unchanged=report.unchanged,
        moved=len(report.moved),
        pruned=len(report.pruned),
        spared=len(report.spared),
        left_out=report.left_out,
        failed=report.failed,
    )
    print(f"{counts} ({Size(report.bytes)} in {report.seconds:.1f} s)")

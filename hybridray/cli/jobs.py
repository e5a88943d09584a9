"""The commands that run jobs."""

import sys
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from hybridray.cli import arguments as given
from hybridray.cli import output, status
from hybridray.cli.arguments import opened, options_as_typed
from hybridray.cli.job_options import OF_A_FUNCTION, OF_A_JOB, OF_A_PLAN, with_options
from hybridray.cli.modules import load_function
from hybridray.cli.output import Size
from hybridray.cli.preview import previews_of, print_previews
from hybridray.engine.reports import ExpandReport, ExtractReport
from hybridray.progress import counted


@with_options(OF_A_FUNCTION | OF_A_JOB)
def extract(
    warehouse: given.WarehousePath,
    collection: given.CollectionName,
    features: Annotated[
        list[str],
        Argument(
            metavar="FEATURE",
            help="cedd, image_info, media_info, phash, thumbnail, or FEATURE=MODULE:NAME. "
            "Several share one pass.",
        ),
    ],
    function: Annotated[
        str | None, Option(help="For one feature: MODULE:NAME, FILE.py:NAME, or a built-in extractor.")
    ] = None,
    prepare: given.Prepare = None,
    batch_size: Annotated[int | None, Option(min=1, help="Give the function lists of this length.")] = None,
    rate: Annotated[float | None, Option(help="At most this many calls a second, in the whole job.")] = None,
    concurrency: Annotated[
        int | None, Option(min=1, help="At most this many calls of an async function at once.")
    ] = None,
    returns: Annotated[str | None, Option(help="The result's feature type; by default, inferred.")] = None,
    deterministic: Annotated[bool, Option(help="Compute identical inputs once.")] = True,
    preview: given.Preview = False,
    as_json: given.Json = False,
    **options: Any,
) -> None:
    references = references_in(features, function)
    with opened(warehouse, collection) as objects, given.prints_aside():
        functions = {name: load_function(reference) for name, reference in references.items()}
        options |= {
            "prepare": load_function(prepare) if prepare else None,
            "batch_size": batch_size,
            "rate": rate,
            "concurrency": concurrency,
            "returns": returns,
            "deterministic": deterministic,
        }
        with options_as_typed(
            "if_changed", "init", "inputs", "prepare", "concurrency", "num_cpus", "slots_per_node"
        ):
            if preview:
                previews = previews_of(objects, functions, options)
            else:
                reports = objects.extract_all(functions, **options)
    if preview:
        print_previews(previews, as_json)
        return
    if as_json:
        output.print_json(reports if len(reports) > 1 else next(iter(reports.values())))
    else:
        for name, report in reports.items():
            print_extract(report, f"{name}: " if len(reports) > 1 else "")
    status.finish(sum(report.failed for report in reports.values()))


def references_in(features: list[str], function: str | None) -> dict[str, str]:
    """By feature, how the command line names its function."""
    if function and (len(features) > 1 or "=" in features[0]):
        raise BadParameter("--function is for one feature; give each of several as FEATURE=MODULE:NAME")
    references = {}
    for feature in features:
        name, equals, reference = feature.partition("=")
        if ":" in name or (equals and not (name and reference)):
            raise BadParameter(f"give a function of your own as FEATURE=MODULE:NAME, not as {feature!r}")
        if name in references:
            raise BadParameter(f"the feature {name!r} is given twice")
        references[name] = reference or function or name
    return references


def print_extract(report: ExtractReport, label: str = "") -> None:
    output.print_some(f"{label}failed", report.errors, "`hybridray errors` lists all")
    counts = output.counts(
        computed=report.computed,
        up_to_date=report.up_to_date,
        not_applicable=report.not_applicable,
        with_a_stale_input=report.stale_input,
        failed=report.failed,
    )
    if isinstance(report, ExpandReport):
        counts += f"; children: {report.added:,} added, {report.removed:,} removed"
    print(f"{label}{counts} ({report.seconds:.1f} s)")


@with_options(OF_A_PLAN)
def plan(
    warehouse: given.WarehousePath,
    collection: given.CollectionName,
    feature: Annotated[
        str | None, Argument(metavar="FEATURE", help="Plan what this one still needs.")
    ] = None,
    as_json: given.Json = False,
    **options: Any,
) -> None:
    with opened(warehouse, collection) as objects:
        planned = objects.plan(feature, **options)
    copies = sum(split.objects for split in planned.copies)
    if as_json:
        rows = [
            {"objects": split.objects, "bytes": split.bytes, "seconds": split.seconds, "stores": split.stores}
            for split in planned.splits
        ]
        whole = {
            "objects": planned.objects,
            "copies": copies,
            "slots": planned.slots,
            "seconds": planned.seconds,
        }
        output.print_json({"strategy": options["strategy"], **whole, "splits": rows})
        return
    if planned.splits:
        output.print_table(
            ["split", "objects", "bytes", "seconds", "stores"],
            (
                [n, split.objects, Size(split.bytes), round(split.seconds, 3), ", ".join(split.stores)]
                for n, split in enumerate(planned.splits, 1)
            ),
        )
    prediction = f"about {planned.seconds:.1f} s on {counted(planned.slots, 'slot')}"
    shared = f" ({copies:,} the same as another)" if copies else ""
    print(f"{counted(planned.objects, 'object')}{shared}: {prediction}")


def errors(
    warehouse: given.WarehousePath,
    collection: given.CollectionName,
    feature: Annotated[str | None, Argument(metavar="FEATURE", help="By default, all computed ones.")] = None,
    as_json: given.Json = False,
) -> None:
    with opened(warehouse, collection) as objects:
        data_type = objects._type()
        derived = [name for name, each in data_type.features.items() if each.derivation and "." not in name]
        derived += [name for name in data_type.candidates if name not in derived]
        found = {name: objects.errors(name) for name in ([feature] if feature else derived)}
    if as_json:
        output.print_json(found[feature] if feature else found)
    elif rows := [[name, *error] for name, errors in found.items() for error in errors.items()]:
        output.print_table(["feature", "id", "error"], rows)
    else:
        print("no errors", file=sys.stderr)

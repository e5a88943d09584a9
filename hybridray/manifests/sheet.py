"""A CSV file, as spreadsheets and people save it."""

import csv
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from hybridray.errors import Invalid
from hybridray.manifests.formulas import unguarded
from hybridray.manifests.manifest import LoadOptions, Manifest, Row
from hybridray.model.values import MAX_VALUE_BYTES

DELIMITERS = ",;\t|"
HEADER_WITHIN = 50  # lines


class Sheet(Manifest):
    """The header and the delimiter are those that give the most names which `is_known`."""

    def __init__(self, path: Path, options: LoadOptions, is_known: Callable[[str], bool]) -> None:
        super().__init__(path, options)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_VALUE_BYTES))
        top = list(islice(self.lines(""), HEADER_WITHIN))
        candidates = [
            (sum(map(is_known, set(names))), -start, len(names), delimiter, names)
            for start in range(len(top))
            for delimiter in DELIMITERS
            if any(names := _first_record(top[start:], delimiter))
        ]
        if not candidates:
            raise Invalid(f"{path.name} is empty: it needs a header that names its columns")
        _, start, _, self.delimiter, names = max(candidates, key=lambda candidate: candidate[:3])
        self.header = Row(1 - start, names, ())
        self.skipped = {
            number: "it is above the header"
            for number, line in enumerate(top[:-start], 1)
            if line.strip(DELIMITERS + '" \r\n')
        }

    def rows(self) -> Iterator[Row]:
        assert self.header
        first, names, _ = self.header
        raw: list[str] = []  # the lines of one record

        def remembered() -> Iterator[str]:
            for line in islice(self.lines(""), first - 1, None):
                raw.append(line)
                yield line

        place = first
        try:
            for record in csv.reader(
                remembered(), delimiter=self.delimiter, skipinitialspace=True, strict=True
            ):
                cells = list(map(str.strip, record))
                if place > first and tuple(cells) == names:
                    self.skipped[place] = "it repeats the header"
                elif place > first and any(cells):
                    if cells != record:
                        cells = _with_quoted_spaces(cells, record, "".join(raw))
                    yield Row(place, names, [unguarded(cell) or None for cell in cells])
                place += len(raw)
                raw.clear()
        except csv.Error as error:
            cause = (
                f"a quotation mark is misplaced or never closed ({error}); double one that is inside a cell"
            )
            raise self.refusal(place, cause) from None


def _first_record(lines: list[str], delimiter: str) -> tuple[str, ...]:
    return tuple(map(str.strip, next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))))


def _with_quoted_spaces(cells: list[str], record: list[str], raw: str) -> list[str]:
    """Spaces around a cell belong to it only inside quotation marks."""
    return [
        whole if '"' + whole.replace('"', '""') + '"' in raw else trimmed
        for trimmed, whole in zip(cells, record, strict=True)
    ]

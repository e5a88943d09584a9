"""A CSV file, as spreadsheets and people save it."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from hybridray.errors import Invalid
from hybridray.manifests.formulas import unguarded
from hybridray.manifests.manifest import MAX_LINE, LoadOptions, Manifest, Row

DELIMITERS = ",;\t|"
HEADER_WITHIN = 50  # lines

_TOTAL = re.compile(r"(?:(?:grand )?totals?|totale|totaal|sum|summe|somme|gesamt):?", re.IGNORECASE)


class Sheet(Manifest):
    """The header and the delimiter are those that give the most names which `is_known`."""

    def __init__(self, path: Path, options: LoadOptions, is_known: Callable[[str], bool]) -> None:
        super().__init__(path, options)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        top = list(islice(self.lines(), HEADER_WITHIN))
        candidates = [
            (start, delimiter, names)
            for start in range(len(top))
            for delimiter in DELIMITERS
            if any(names := _first_record(top[start:], delimiter))
        ]
        if not candidates:
            raise Invalid(f"{path.name} is empty: it needs a header that names its columns")
        start, self.delimiter, names = min(
            candidates, key=lambda each: (-sum(map(is_known, set(each[2]))), each[0], -len(each[2]))
        )
        self.header = Row(start + 1, names, ())
        self.skipped = {
            number: "it is above the header"
            for number, line in enumerate(top[:start], 1)
            if line.strip(DELIMITERS + '" \r\n')
        }

    def rows(self) -> Iterator[Row]:
        last, count = None, 0
        for last in self._rows():
            count += 1
            yield last
        if last and count > 1 and _is_total(last):
            raise self.refusal(
                last.place, "it looks like a total; delete it, or move it up if it is an object"
            )

    def _rows(self) -> Iterator[Row]:
        assert self.header
        first, names, _ = self.header
        raw: list[str] = []  # the lines of one record

        def remembered() -> Iterator[str]:
            for line in islice(self.lines(), first - 1, None):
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


def _is_total(row: Row) -> bool:
    label, *amounts = filter(None, row.cells)
    return bool(amounts and _TOTAL.fullmatch(label)) and not any(map(str.isalpha, "".join(amounts)))


def _first_record(lines: list[str], delimiter: str) -> tuple[str, ...]:
    return tuple(map(str.strip, next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))))


def _with_quoted_spaces(cells: list[str], record: list[str], raw: str) -> list[str]:
    """Spaces around a cell belong to it only inside quotation marks."""
    return [
        whole if '"' + whole.replace('"', '""') + '"' in raw else trimmed
        for trimmed, whole in zip(cells, record, strict=True)
    ]

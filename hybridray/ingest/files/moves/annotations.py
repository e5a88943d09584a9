"""What a moved object's record of its sidecars and its folder means for the object that follows it."""

from hybridray.ingest.files.annotations.record import Origin, Record, body_of, origins_of, record_in
from hybridray.ingest.files.moves.families import Row
from hybridray.model import cells
from hybridray.model.types import ORIGINS, DataType

ORIGINS_CELL = ORIGINS, b""


def cleared(data_type: DataType, old: Row, new: Row) -> list[tuple[str, bytes]]:
    """The cells in which ingest has given the new object a value that the user cleared from the old."""
    bodies = _bodies(data_type, new)
    again = origins_of(bodies, _without_values(data_type, old)).keys() & origins_of(bodies, _record(new))
    return [key for key in new if data_type.stored_feature(key[0]) in again]


def origins(data_type: DataType, given: Row, old: Row, new: Row) -> Row:
    """An ingest without `sidecars` or `folder_as` carries their values, which a later one must renew, and
    their clearing, which it must respect."""
    own = _record(new)
    carried = origins_of(_bodies(data_type, given), _record(old))
    body = body_of(_without_values(data_type, old) | own | carried)
    return {ORIGINS_CELL: cells.start_of(old[ORIGINS_CELL]) + body} if body and body != body_of(own) else {}


def _without_values(data_type: DataType, row: Row) -> Record:
    bodies = _bodies(data_type, row)
    return {key: Origin(each.digest, each.name) for key, each in _record(row).items() if key not in bodies}


def _record(row: Row) -> Record:
    return record_in(cells.body_of(row[ORIGINS_CELL])) if ORIGINS_CELL in row else {}


def _bodies(data_type: DataType, row: Row) -> dict[str, bytes]:
    return {data_type.stored_feature(name): cells.body_of(cell) for (name, _), cell in row.items()}

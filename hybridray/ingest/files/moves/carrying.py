"""Giving one object what another has: its labels, old versions, results and descendants.

Cells keep their times, so nothing lives longer for having moved. Blobs are copied, since each has one cell.
The old object is only read, and a second call adds just what the first left undone.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from hybridray.errors import Corrupt, Invalid
from hybridray.ingest.files.moves import annotations
from hybridray.ingest.files.moves.families import (
    DATA_CELL,
    HEAD_CELL,
    Families,
    Row,
    batched,
    descendants,
    hold_the_same,
    read_rows,
)
from hybridray.ingest.files.moves.results import CarriedResults
from hybridray.model import cells, ids
from hybridray.model.cells import HEAD
from hybridray.model.types import BUILT_IN_TYPES, HISTORY, PARENT, DataType
from hybridray.objects.read.blob import Blob, BlobReader, Superseded
from hybridray.objects.read.children import link_to, parent_of
from hybridray.objects.read.inventory import blob_in
from hybridray.objects.write.labelling import Owner
from hybridray.objects.write.writer import Body, NewCell, Writer, blob_content, bytes_held
from hybridray.stores.blobstore import Unreadable

COMMIT_BYTES = 32 << 20
ATTEMPTS = 5  # a commit is also refused if `compact` has just erased the tombstone that it read
EVER = -(2**63)
_CLEARED = b""  # in a row, a cell to delete
_OVERTAKEN = "another writer changed the new object meanwhile"


class Move(NamedTuple):
    old: bytes
    new: bytes
    since: int = EVER  # up to this time, the old object's labels have been carried before
    outdated: int = EVER  # up to this time, the new object's labels yield to the old one's
    is_whole: bool = False  # the new object is a copy, and is made if need be
    bodies: Mapping[str, bytes] = {}  # those that follow from the new id
    former_data: bytes = b""  # if the old object has been edited, the `data` that the new one has too
    root: bytes = b""  # the old id of its first ancestor


class Carrier:
    def __init__(self, writer: Writer, families: Families) -> None:
        self._writer, self._storage, self._families = writer, writer.storage, families
        self.faults: dict[bytes, str] = {}  # by old id, why something could not be carried
        self.given: set[bytes] = set()  # the old ids of which anything was

    def carry(self, data_type: DataType, moves: Iterable[Move], replaces: bool) -> None:
        """If the new objects are to replace the old, they take their age too, which `as_of` goes by."""
        waiting = [move._replace(root=move.root or move.old) for move in moves]
        for _ in range(ATTEMPTS):
            for move in waiting:
                self.faults.pop(move.root, None)
            self._carry_in_turns(data_type, waiting, replaces)
            waiting = [move for move in waiting if self.faults.get(move.root) == _OVERTAKEN]

    def _carry_in_turns(self, data_type: DataType, waiting: list[Move], replaces: bool) -> None:
        while waiting:
            firsts = {move.new: move for move in reversed(waiting)}  # a commit names each object once
            for some in batched(sorted(firsts.values(), key=lambda move: move.old)):
                self._carry(data_type, some, replaces)
            waiting = [move for move in waiting if firsts[move.new] is not move]

    def _carry(self, data_type: DataType, moves: list[Move], replaces: bool) -> None:
        """Results come last, since the count of a parent's children says that they are all there."""
        olds = read_rows(self._storage, data_type, [move.old for move in moves], data_type.stored_features)
        moves = [move for move in moves if move.old in olds and self._fits(move)]
        for move in (move for move in moves if move.former_data):
            olds[move.old][DATA_CELL] = cells.start_of(olds[move.old][HEAD_CELL]) + move.former_data
        news = self._give_stored(data_type, moves, olds, replaces)
        moves = [move for move in moves if move.new in news]
        self._give_children(data_type, {move.old: move for move in moves}, olds, news, replaces)
        results = CarriedResults(self._storage, data_type, list(olds))
        rest = (
            (move, _versions(old, new) | results.lacking(move.old, old, new))
            for move in moves
            if move.root not in self.faults
            for old, new in [(olds[move.old], news[move.new])]
        )
        for move in self._commit(data_type, rest, {id: row[HEAD_CELL] for id, row in news.items()}):
            self.faults.setdefault(move.root, _OVERTAKEN)

    def _give_stored(
        self, data_type: DataType, moves: list[Move], olds: Mapping[bytes, Row], replaces: bool
    ) -> dict[bytes, Row]:
        """Returns the new objects as they were, with the heads that they have now."""
        wanted = [move.new for move in moves]
        heads = dict(
            zip(wanted, self._storage.metastore.read(data_type.stored_name, [HEAD], wanted)[0], strict=True)
        )
        news = read_rows(self._storage, data_type, wanted, data_type.stored_features)
        given: list[tuple[Move, Row]] = []
        for move in moves:
            old, new = olds[move.old], news.get(move.new)
            if new is None and not move.is_whole:
                continue
            born = cells.written_at(old[HEAD_CELL])
            if new is None:
                head = cells.live_head(cells.new_start(cells.timestamp(born)))
                new = news[move.new] = {DATA_CELL: old[DATA_CELL]} if DATA_CELL in old else {}
                row = self._stored(data_type, move, old, {})
            else:
                head = new[HEAD_CELL]
                head = cells.retimed(head, min(born, cells.written_at(head))) if replaces else head
                row = self._stored(data_type, move, old, new)
                if not row:
                    continue
            new[HEAD_CELL] = head
            given.append((move, row | {HEAD_CELL: head}))
        for move in self._commit(data_type, given, heads):
            self.faults.setdefault(move.root, _OVERTAKEN)
            del news[move.new]
        return news

    def _stored(self, data_type: DataType, move: Move, old: Row, new: Row) -> Row:
        """A label that the new object got for itself is never replaced."""
        row, is_label = Row(), self._families.is_label
        for (name, column), cell in old.items():
            if not (feature := data_type.held_features.get(name)) or feature.derivation:
                continue
            there, time = new.get((name, column)), cells.written_at(cell)
            if move.is_whole and not (there and cells.written_at(there) >= time):
                row[name, column] = cells.start_of(cell) + move.bodies.get(name, cells.body_of(cell))
            elif (
                time > move.since
                and is_label(data_type, name, old)
                and not (there and cells.written_at(there) > move.outdated and is_label(data_type, name, new))
            ):
                row[name, column] = cell
        if move.is_whole:
            return row
        row |= annotations.origins(data_type, row, old, new)
        return row | dict.fromkeys(annotations.cleared(data_type, old, new), _CLEARED)

    def _give_children(
        self,
        data_type: DataType,
        moves: Mapping[bytes, Move],
        olds: Mapping[bytes, Row],
        news: Mapping[bytes, Row],
        replaces: bool,
    ) -> None:
        """A parent that was expanded itself keeps its children, and only those that are the same get more."""
        for children, some in descendants(self._storage, data_type, list(moves)):
            found = [_of_child(data_type, moves[parent_of(id)], id) for id in some]
            rows = read_rows(self._storage, children, [id for each in found for id in each[:2]], ["data"])
            chosen = []
            for child in found:
                parent = moves[parent_of(child.old)]
                old, new = olds[parent.old], news[parent.new]
                if parent.is_whole:
                    chosen.append(child._replace(is_whole=True))
                elif child.new in rows:
                    if hold_the_same(rows.get(child.old, {}), rows[child.new]):
                        chosen.append(child)
                elif (children.name, b"") not in new and hold_the_same(old, new):
                    chosen.append(child._replace(is_whole=True))
            if chosen:
                self._carry(children, chosen, replaces)

    def _commit(
        self, data_type: DataType, rows: Iterable[tuple[Move, Row]], heads: Mapping[bytes, bytes | None]
    ) -> Iterator[Move]:
        """Yields the moves that were refused, or whose blobs could not be copied."""
        written, moves, size = defaultdict[str, list[NewCell]](list), dict[bytes, Move](), 0

        def flush() -> list[Move]:
            refused = (
                self._writer.commit(data_type, written, {id: heads[id] for id in moves}) if moves else ()
            )
            return [moves[id] for id in refused]

        for move, row in rows:
            if not row:
                continue
            head = row.get(HEAD_CELL) or heads[move.new] or b""
            try:
                copies = {
                    key: self._copied(data_type, move, key, cell, head) for key, cell in row.items() if cell
                }
            except (Corrupt, Invalid, Superseded, Unreadable) as error:
                self.faults[move.root] = str(error)
                yield move
                continue
            self.given.add(move.root)
            moves[move.new] = move
            for name, column in row:
                written[name].append((move.new, column, copies.get((name, column))))
            if (size := size + sum(map(bytes_held, copies.values()))) > COMMIT_BYTES:
                yield from flush()
                written, moves, size = defaultdict(list), {}, 0
        yield from flush()

    def _copied(
        self, data_type: DataType, move: Move, key: tuple[str, bytes], cell: bytes, head: bytes
    ) -> Body:
        (name, column), cell = (
            key,
            cells.start(head, cells.timestamp(cells.written_at(cell))) + cells.body_of(cell),
        )
        if not (ref := blob_in(name, cell)) or ref.is_referenced:
            return cell
        feature = data_type.held_features[name.removesuffix(HISTORY)]
        held = feature.type.in_cells if feature.type and feature.holds_blobs else BUILT_IN_TYPES["Blob"]
        owner = Owner.of_cell(data_type.name, data_type.lasting_name(feature.name), move.new, column, cell)
        origin = ref.origin if ref.algorithm == self._writer.algorithm else cells.digest_of(ref.body())
        blob = Blob(BlobReader(self._storage, data_type.name, feature.name), move.old, ref.body())
        with blob_content(blob, feature.name) as (content, size):
            return cell.removesuffix(ref.body()) + self._writer.blob(owner, held, content, size, origin)

    def _fits(self, move: Move) -> bool:
        try:
            ids.checked(move.new)
        except Invalid as error:
            self.faults[move.root] = str(error)
        return move.root not in self.faults


def _of_child(parents: DataType, move: Move, id: bytes) -> Move:
    new = move.new + id[len(move.old) :]
    bodies = {"path": b"s" + new, PARENT: link_to(parents.name, move.new)}
    return move._replace(old=id, new=new, is_whole=False, bodies=bodies, former_data=b"")


def _versions(old: Row, new: Row) -> Row:
    return {key: cell for key, cell in old.items() if key[0].endswith(HISTORY) and key not in new}

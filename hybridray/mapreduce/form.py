"""What differs between a job of pairs and a job of tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from hybridray.mapreduce.runs import Run, Share
from hybridray.mapreduce.shuffle import Packed, SpillFile

Source = tuple[Run, Iterator[memoryview]]  # a run, and its blocks as they are read


class Sink(Protocol):
    """Takes outputs, and holds a bounded amount of them."""

    def add(self, outputs: Iterable[Any]) -> None: ...

    def finish(self) -> list[Any]:
        """Writes what is left, and gives the index of all that was written."""


class Form(Protocol):
    key_types: str | None  # on which all of a job's maps must agree

    def outputs(self, returned: Any) -> Iterable[Any]:
        """What one call of a function gave."""

    def sortable(self, outputs: Iterable[Any]) -> Iterable[Any]:
        """The outputs, with any refusal that the sorter would make of one alone and `checked` does not."""

    def sorter(self, file: SpillFile, partitions: int) -> Sink:
        """It writes sorted runs."""

    def merge(self, sources: Sequence[Source], share: Share) -> Iterator[Any]: ...

    def pack(self, merged: Iterator[Any]) -> Iterator[Packed]:
        """The blocks of one longer run."""

    def reduce(self, merged: Iterator[Any], emit: Callable[[Iterable[Any]], None]) -> None: ...

    def checked(self, outputs: Iterable[Any]) -> Iterator[tuple[Any, int, int]]:
        """Outputs that are safe to hold, each with its count of results and its bytes."""

    def dump(self, checked: list[Any]) -> Any:
        """Outputs, in the order given, as one block."""

    def load(self, block: Any) -> Iterable[Any]: ...

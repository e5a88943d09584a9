"""What a job tells of itself."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class SplitRun:
    """One finished task. Times are seconds, and `started` counts from the start of the job."""

    node: str
    objects: int  # none, in a reducer
    stores: dict[str, int]  # bytes in each
    predicted: float
    started: float
    seconds: float
    fetching: float
    committing: float


@dataclass
class ExtractReport:
    """Counts of objects. One that failed earlier, and was not tried again, still counts as failed."""

    computed: int = 0
    up_to_date: int = 0
    not_applicable: int = 0
    errors: dict[str, str] = field(default_factory=dict, repr=False)
    nodes: int = 0
    seconds: float = 0.0
    splits: list[SplitRun] = field(default_factory=list, repr=False)

    @property
    def failed(self) -> int:
        return len(self.errors)

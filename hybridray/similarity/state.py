"""What all processes know of one edition of a workflow. It is one cell, changed by compare-and-set."""

from collections import Counter
from dataclasses import dataclass, field

from hybridray.similarity.bounds import Evidence
from hybridray.similarity.choice import Choice
from hybridray.similarity.packing import pack, unpack
from hybridray.similarity.reports import Candidate

RECENT_BATCHES = 128


@dataclass
class State:
    born: int = 0  # which tells a state that was forgotten from its successor
    written: int = 0
    choice: Choice | None = None
    stopped: bool = False  # since the chosen stage did not pay after all
    totals: Counter[str] = field(default_factory=Counter)
    worst_error: float = 0.0
    refusal: str | None = None  # why the last run that was left out was
    evidence: Evidence = field(default_factory=Evidence)
    batches: int = 0  # of new representatives
    recent: list[list[bytes]] = field(default_factory=list)  # the last batches' first and last ids

    def add(self, other: "State") -> None:
        self.choice = self.choice or other.choice
        self.stopped |= other.stopped
        self.totals.update(other.totals)
        self.worst_error = max(self.worst_error, other.worst_error)
        self.refusal = other.refusal or self.refusal
        self.evidence.add(other.evidence.bands)
        self.batches += other.batches
        self.recent = [*self.recent, *other.recent][-RECENT_BATCHES:]

    def to_bytes(self) -> bytes:
        choice = self.choice and [*self.choice[:2], list(map(list, self.choice.candidates))]
        bands = {number: list(band) for number, band in self.evidence.bands.items()}
        return pack(vars(self) | {"choice": choice, "totals": dict(self.totals), "evidence": bands})

    @classmethod
    def from_bytes(cls, packed: bytes | None) -> "State":
        if packed is None:
            return cls()
        fields = unpack(packed)
        if choice := fields["choice"]:
            fields["choice"] = Choice(choice[0], choice[1], [Candidate(*each) for each in choice[2]])
        bands = {number: tuple(band) for number, band in fields["evidence"].items()}
        return cls(**fields | {"totals": Counter(fields["totals"]), "evidence": Evidence(bands)})

"""The planner actor. It also keeps the nodes' adaptors and adds up the slots' progress."""

import asyncio
import os
from collections import Counter
from collections.abc import Set
from contextlib import suppress
from typing import Any, NamedTuple

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hybridray.actors.adaptor import THREADS, Adaptor, Raised
from hybridray.actors.placing import name_of
from hybridray.errors import HybridRayError, Unavailable
from hybridray.objects.storage import Location, Storage
from hybridray.planning.background import BackgroundPlanner
from hybridray.planning.planner import Cursor, Request, Window

IDLE_SECONDS = 30.0  # after which an adaptor leaves; starting another takes a second or two


class Contact(NamedTuple):
    """One adaptor, as opposed to the one that may follow it on its node."""

    actor: Any
    key: bytes


class Planner:
    """It holds nothing that it cannot learn again, so it may die and restart at any time.

    Its methods take turns on one event loop, and the planning itself is on another thread.
    """

    def __init__(self, home: str, idle_seconds: float) -> None:
        self._home, self._idle_seconds = home, idle_seconds
        self._planning: tuple[Storage, BackgroundPlanner] | None = None
        self._adaptors: dict[str, Contact] = {}
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._kept: set[str] = set()  # the nodes that hold map output
        self._left: set[bytes] = set()
        self._done: Counter[bytes] = Counter()

    async def window(self, location: Location, request: Request, cursor: Cursor) -> Window | Raised:
        try:
            if not self._planning:
                self._planning = (storage := Storage(location)), BackgroundPlanner(storage)
            return await asyncio.wrap_future(self._planning[1].window(request, cursor))
        except HybridRayError as error:
            return Raised(error)

    async def adaptor(self, node: str) -> Contact:
        if node not in self._adaptors:
            actor = _start(Adaptor, node, max_concurrency=THREADS).remote()
            self._adaptors[node] = Contact(actor, os.urandom(8))
            if node != self._home:
                self._watches[node] = asyncio.create_task(self._release_when_idle(node))
        return self._adaptors[node]

    async def keep_node(self, node: str) -> None:
        self._kept.add(node)
        await self.adaptor(node)

    async def keep_only(self, names: Set[str]) -> None:
        self._kept = {node for node in self._kept if name_of(node) in names}

    async def has_left(self, key: bytes) -> bool:
        """Whether this adaptor went because it was idle. If so, it began no call that it left unanswered."""
        return key in self._left

    async def advance(self, job: bytes, objects: int) -> None:
        self._done[job] += objects

    async def done(self, job: bytes) -> int:
        return self._done[job]

    async def end_job(self) -> None:
        """Only the home node's adaptor stays, closed."""
        for node in list(self._watches):
            self._watches.pop(node).cancel()
            ray.kill(self._adaptors.pop(node).actor)
        for record in (self._done, self._kept, self._left):
            record.clear()
        planning, self._planning = self._planning, None
        for each in planning or ():
            each.close()
        if home := self._adaptors.get(self._home):
            await home.actor.close.remote()

    async def _release_when_idle(self, node: str) -> None:
        """An actor keeps its node from being scaled away, even with no CPU."""
        actor, key = self._adaptors[node]
        while True:
            await asyncio.sleep(self._idle_seconds / 4)
            with suppress(RayError):  # it is restarting, or its node is lost
                if node not in self._kept and await actor.leave_if_idle.remote(self._idle_seconds):
                    break
        del self._adaptors[node], self._watches[node]
        self._left.add(key)
        if node in self._kept:  # since it was asked
            await self.adaptor(node)
        ray.kill(actor)


class AskedWindow:
    """The driver's side of a call for a window."""

    def __init__(self, planner: Any, location: Location, request: Request, cursor: Cursor) -> None:
        self._reply = planner.window.remote(location, request, cursor)

    def done(self) -> bool:
        return bool(ray.wait([self._reply], timeout=0)[0])

    def result(self) -> Window:
        try:
            window: Window | Raised = ray.get(self._reply)
        except (RayActorError, OutOfMemoryError) as error:
            raise Unavailable(f"the planner was lost ({type(error).__name__})") from error
        if isinstance(window, Raised):
            raise window.error
        return window


def start_planner(home: str) -> Any:
    """Calls wait while it restarts. Otherwise a node would fail all its queued tasks, which then avoid it."""
    return _start(Planner, home, max_task_retries=1).remote(home, IDLE_SECONDS)


def _start(actor: type, node: str, **options: Any) -> Any:
    pinned = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(actor).options(num_cpus=0, max_restarts=-1, scheduling_strategy=pinned, **options)

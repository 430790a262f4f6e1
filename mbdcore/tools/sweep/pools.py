"""Where cases run: on local cores, or on a Dask cluster."""

import logging
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, TypeAlias

from mbdcore import __version__
from mbdcore.cosim.backends.interface import Value
from mbdcore.errors import MbdError
from mbdcore.host.platforms import Platform, this_platform, usable_cores
from mbdcore.tools.sweep.jobs import Job, Outcome
from mbdcore.tools.sweep.runner import Runners, TimeLimits

Task: TypeAlias = tuple[Job, Mapping[str, Value]] | Outcome
"""A case to run, or the outcome of one that could not even be built."""
Cases: TypeAlias = list[Mapping[str, Value]]
Timed: TypeAlias = tuple[list[Outcome], float]

_BATCH_SECONDS = 0.25
_POLL_SECONDS = 0.1
_CONNECT_SECONDS = 15
_DASK_LOGGERS = ("distributed", "distributed.client", "tornado.application")
"""Dask sets the levels of these. Those of its other parts follow the first."""
_logger = logging.getLogger(__name__)


class Pool(Protocol):
    platforms: list[Platform]
    shares_disk: bool
    size: int

    def submit(self, job: Job, cases: Cases) -> Any:
        """A future of `Runners.run`."""

    def poll(self, future: Any) -> Timed | None:
        """Its result, if it comes within a moment."""

    def close(self) -> None: ...


class LocalPool:
    shares_disk = True

    def __init__(self, size: int | None, limits: TimeLimits) -> None:
        self.platforms, self.size = [this_platform()], size or usable_cores()
        self._runners, self._threads = Runners(limits), ThreadPoolExecutor(self.size)

    def submit(self, job: Job, cases: Cases) -> Any:
        return self._threads.submit(self._runners.run, job, cases)

    def poll(self, future: Any) -> Timed | None:
        return future.result() if wait([future], _POLL_SECONDS).done else None

    def close(self) -> None:
        self._runners.close()
        self._threads.shutdown(cancel_futures=True)


_runners: dict[str, Runners] = {}
"""On a Dask worker, for each sweep."""


def _identity() -> tuple[str, Platform]:
    return __version__, this_platform()


def _run_on_cluster(sweep: str, limits: TimeLimits, job: Job, cases: Cases) -> Timed:
    return _runners.setdefault(sweep, Runners(limits)).run(job, cases)


def _end_on_cluster(sweep: str) -> None:
    # The entry stays, so that a task which starts late finds its sweep stopped.
    _runners.setdefault(sweep, Runners(TimeLimits())).close()


class DaskPool:
    shares_disk = False

    def __init__(self, address: str, limits: TimeLimits) -> None:
        try:
            import distributed
        except ImportError:
            raise MbdError("--scheduler needs Dask: install this package's extra [dask].") from None
        self._address, self._limits, self._sweep = address, limits, uuid.uuid4().hex
        self._killed_worker = distributed.KilledWorker
        self._jobs: dict[str, Any] = {}
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise MbdError(f"The Dask scheduler at {address} cannot be reached: {error}") from error
        # Whichever part of Dask meets a lost connection logs a traceback. Here it is one message.
        self._levels = {log: log.level for log in map(logging.getLogger, _DASK_LOGGERS)}
        for log in self._levels:
            log.setLevel(logging.CRITICAL)
        try:
            with self._connected():
                self._meet_workers()
        except BaseException:
            self.close()
            raise

    def _meet_workers(self) -> None:
        if not self._client.nthreads():
            _logger.info("Waiting for a worker to join %s", self._address)
            self._client.wait_for_workers(1)
        self.size = sum(self._client.nthreads().values())
        try:
            versions, platforms = zip(*self._client.run(_identity).values(), strict=True)
        except ImportError as error:
            raise MbdError(f"The workers need mbdcore {__version__} installed: {error}") from error
        if other := set(versions) - {__version__}:
            raise MbdError(f"A worker has mbdcore {other.pop()}, but {__version__} is needed.")
        self.platforms: list[Platform] = sorted(set(platforms), key=str)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except self._killed_worker as error:
            raise MbdError(f"The Dask workers keep dying: {error}") from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise MbdError(
                f"The connection to the Dask scheduler {self._address} is lost."
            ) from error

    def submit(self, job: Job, cases: Cases) -> Any:
        with self._connected():
            # As a task, a job is sent once, and the scheduler can make it again if its worker dies.
            if job.key not in self._jobs:
                self._jobs[job.key] = self._client.submit(lambda: job, pure=False)
            arguments = self._sweep, self._limits, self._jobs[job.key], cases
            future = self._client.submit(_run_on_cluster, *arguments, pure=False)
            done = threading.Event()  # Dask's own timeout can lose a result that arrives just then
            future.add_done_callback(lambda _: done.set())
        return future, done

    def poll(self, future: Any) -> Timed | None:
        future, done = future
        with self._connected():
            if done.wait(_POLL_SECONDS):
                outcomes, seconds = future.result()
                return outcomes, seconds
            if self._client.status != "running":
                raise ConnectionError
        return None

    def close(self) -> None:
        """A cluster that does not answer must not hold up the end."""
        with suppress(Exception):
            if self._client.status == "running":
                self._client.run(_end_on_cluster, self._sweep, callback_timeout=1)
        with suppress(Exception):
            self._client.close(timeout=_CONNECT_SECONDS)
        for log, level in self._levels.items():
            log.setLevel(level)


def open_pool(jobs: int | None, scheduler: str | None, limits: TimeLimits) -> Pool:
    if jobs is not None and jobs < 1:
        raise MbdError(f"--jobs must be at least 1, not {jobs}.")
    return DaskPool(scheduler, limits) if scheduler else LocalPool(jobs, limits)


@dataclass
class _Batch:
    job: Job
    cases: Cases
    future: Any = None


def outcomes_in_order(
    pool: Pool, tasks: Iterable[Task], meanwhile: Callable[[], object]
) -> Iterator[Outcome]:
    """Keeps every worker busy, with batches that grow until each takes a fraction of a second.

    `meanwhile` is called several times a second.
    """
    remaining, size = iter(tasks), 1
    pending: deque[_Batch | Outcome] = deque()
    while True:
        meanwhile()
        while len(pending) < 3 * pool.size and (some := list(islice(remaining, size))):
            pending += _submitted(pool, some)
        if not pending:
            return
        if isinstance(head := pending[0], Outcome):
            pending.popleft()
            yield head
        elif done := pool.poll(head.future):
            pending.popleft()
            yield from done[0]
            size = int(min(max(_BATCH_SECONDS * len(done[0]) / done[1], 1), 2 * size, 500))


def _submitted(pool: Pool, tasks: list[Task]) -> list[_Batch | Outcome]:
    parts: list[_Batch | Outcome] = []
    for task in tasks:
        if isinstance(task, Outcome):
            parts.append(task)
        elif parts and isinstance(parts[-1], _Batch) and parts[-1].job is task[0]:
            parts[-1].cases.append(task[1])
        else:
            parts.append(_Batch(task[0], [task[1]]))
    for part in parts:
        if isinstance(part, _Batch):
            part.future = pool.submit(part.job, part.cases)
    return parts

"""Long work in pieces, on this machine's processes or on a Dask cluster."""

import hashlib
import logging
import multiprocessing
import os
import signal
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast

import cloudpickle
from loky import ProcessPoolExecutor, cpu_count
from threadpoolctl import threadpool_limits

from shieldcast.errors import InputError, WorkerError, require

THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")

Progress = Callable[[str, int, int], None]
"""Is told what is being counted, how many are done, and how many there are."""

ATTEMPTS = 3
HELD = 4
"""Results for each worker that may wait for an earlier one."""
MOST_BY_DEFAULT = 8
"""Local workers. Each may take a gigabyte."""
PATIENCE = 20
"""Seconds for a cluster to answer."""

_alone = threading.Lock()

Result = TypeVar("Result")

JOBS_IN_A_LIFE = 200
"""Then it starts anew, which hands back whatever memory its libraries have kept."""


def processes(count: int, *, yielding: bool = False) -> Executor:
    """Return a pool that ends with this process, however that ends.

    Its processes start afresh, so they neither inherit other threads' locks nor run the caller's
    script again. A `yielding` one gives way to others for the processor, where the system allows.
    """
    env = {library: os.environ.get(library, "1") for library in THREADS}
    env["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"  # Or it takes a large job for a leak.
    pool: Executor = ProcessPoolExecutor(
        count, initializer=_begin, initargs=(_lifeline()[0], yielding), env=env
    )
    return pool


def end(pool: Executor) -> None:
    """End a pool of `processes` at once, in the middle of whatever it is doing."""
    cast(ProcessPoolExecutor, pool).shutdown(kill_workers=True)


@cache
def _lifeline() -> tuple[Any, Any]:
    """Return a pipe that nothing writes to, and that closes when this process ends."""
    return multiprocessing.Pipe(duplex=False)


def _begin(lifeline: Any, yielding: bool) -> None:
    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on.
    if yielding and hasattr(os, "nice"):
        os.nice(10)


def silent(what: str, done: int, total: int) -> None:
    """Report nothing."""


@dataclass(frozen=True)
class Task:
    key: str
    """Names the result, and changes when its inputs do."""
    work: Callable[..., bytes]
    arguments: Callable[[], tuple[Any, ...]]
    """Is called only when the task is about to be sent."""


@dataclass
class _Worker:
    """Takes one task at a time, so that its loss costs no other."""

    start: Callable[[], AbstractContextManager[Executor]]
    life: ExitStack = field(default_factory=ExitStack)
    pool: Executor | None = None

    def send(self, task: Task) -> Future[bytes]:
        # As bytes, a call passes through Dask's scheduler without being taken apart.
        call = cloudpickle.dumps(partial(task.work, *task.arguments()))
        while True:
            self.pool = self.pool or self.life.enter_context(self.start())
            try:
                return self.pool.submit(_perform, call)
            except BrokenExecutor:
                self.stop()

    def stop(self) -> None:
        self.pool = None
        self.life.close()


@dataclass
class _Place:
    """A task's place in the order of results."""

    task: Task
    file: Path | None
    result: bytes | None = None
    attempts: int = 0


class Runner:
    def __init__(self, start: Callable[[], AbstractContextManager[Executor]], workers: int) -> None:
        self.workers = workers
        self._start = start
        self._idle: list[_Worker] = []
        self._all: list[_Worker] = []

    def run(
        self,
        tasks: Iterable[Task],
        kept: Path | None,
        progress: Progress = silent,
        what: str = "tasks",
        total: int | None = None,
    ) -> Iterator[bytes]:
        """Yield each task's result, in order. Those in the folder `kept` are not run again."""
        if total is None:
            tasks = list(tasks)
            total = len(tasks)
        coming = (_Place(task, _file(kept, task.key)) for task in tasks)
        line: deque[_Place] = deque()
        flying: dict[Future[bytes], tuple[_Place, _Worker]] = {}
        done = 0

        def send(place: _Place) -> None:
            worker = self._hire()
            place.attempts += 1
            flying[worker.send(place.task)] = place, worker

        def land(future: Future[bytes]) -> None:
            place, worker = flying.pop(future)
            self._idle.append(worker)
            if future.cancelled():
                raise WorkerError("The cluster went away. Run this again to carry on.")
            if not isinstance(future.exception(), BrokenExecutor):
                finish(place, _keep(place.file, future.result()))
            elif place.attempts < ATTEMPTS:
                worker.stop()
                send(place)
            else:
                raise _fatal() from None

        def finish(place: _Place, result: bytes) -> None:
            nonlocal done
            place.result, done = result, done + 1
            progress(what, done, total)

        progress(what, done, total)
        try:
            while True:
                # Where one worker's error ends the run, the others' results are kept first.
                for future in sorted(filter(Future.done, flying), key=_failed):
                    land(future)
                room = len(flying) < self.workers and len(line) < HELD * self.workers
                if room and (place := next(coming, None)):
                    line.append(place)
                    if place.file and place.file.is_file():
                        finish(place, place.file.read_bytes())
                    else:
                        send(place)
                elif not line:
                    return
                elif (result := line[0].result) is not None:
                    line.popleft()
                    yield result
                else:
                    wait(flying, return_when=FIRST_COMPLETED)
        finally:
            for _, worker in flying.values():
                worker.stop()

    def close(self) -> None:
        for worker in self._all:
            worker.stop()

    def _hire(self) -> _Worker:
        if self._idle:
            return self._idle.pop()
        self._all.append(_Worker(self._start))
        return self._all[-1]


@contextmanager
def executor(cluster: str | None = None, workers: int | None = None) -> Iterator[Runner]:
    """Yield a runner on local processes, or on the Dask cluster whose scheduler is at `cluster`.

    It runs at most `workers` tasks at once: by default one for each core, or for each Dask worker.
    """
    if workers is not None and workers < 1:
        raise InputError(f"--workers {workers}: give at least 1.")
    with ExitStack() as stack:
        if cluster is None:
            runner = Runner(_process, workers or min(cpu_count(), MOST_BY_DEFAULT))
        else:
            client = stack.enter_context(_connected(cluster))
            runner = Runner(partial(_share, client), workers or len(client.nthreads()))
        stack.callback(runner.close)
        yield runner


@contextmanager
def _process() -> Iterator[Executor]:
    pool = processes(1)
    try:
        yield pool
    finally:
        end(pool)


@contextmanager
def _share(client: Any) -> Iterator[Executor]:
    pool = client.get_executor(pure=False)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    require("cluster", "Running on a cluster")
    import dask.config
    from distributed import Client, KilledWorker
    from distributed.utils import silence_logging_cmgr

    with ExitStack() as stack:
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # One message, no traceback.
        # A task carries its own data, since workers share no disk.
        stack.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"})
        )
        try:
            client = Client(address, timeout=PATIENCE, set_as_default=False)  # type: ignore[no-untyped-call]
            stack.enter_context(client)
            client.wait_for_workers(1, timeout=PATIENCE)
        except (OSError, ValueError, TypeError, RuntimeError):
            raise WorkerError(
                f'No Dask scheduler with a worker answers at "{address}". Check the address, as in '
                "tcp://HOST:8786, or leave out --cluster to work on this machine."
            ) from None
        ours = version("shieldcast")
        for worker, theirs in client.run(version, "shieldcast", on_error="return").items():
            if theirs != ours:
                raise WorkerError(f"The worker at {worker} needs shieldcast {ours}. Install it.")
        try:
            yield client
        except KilledWorker:  # Dask has already tried the task on other workers.
            raise _fatal() from None


def _perform(call: bytes) -> bytes:
    """Work alone and on one thread, since seeds and the order of sums are a whole process's."""
    work: Callable[[], bytes] = cloudpickle.loads(call)
    with _alone, threadpool_limits(1):
        return work()


def _failed(future: Future[bytes]) -> bool:
    return future.cancelled() or future.exception() is not None


def _fatal() -> WorkerError:
    return WorkerError(
        "A task ended every worker that took it up, most likely for lack of memory. Run this again "
        "with fewer --workers, or larger ones. Finished tasks are kept."
    )


def _file(kept: Path | None, key: str) -> Path | None:
    return kept and kept / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.result"


def _keep(file: Path | None, result: bytes) -> bytes:
    if file:
        draft = file.with_name(f".{uuid.uuid4().hex}.draft")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as stream:
                stream.write(result)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)
        except OSError as error:
            raise InputError(
                f"{file.parent} cannot be written: {error.strerror or error}. Check the folder's "
                "permissions and free space."
            ) from None
    return result


class WorkerPool:
    def __init__(self, count: int = 1) -> None:
        self.count, self.jobs, self.lock = count, 0, threading.Lock()
        self.pool = processes(count, yielding=True)

    def submit(self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        with self.lock:
            self.jobs += 1
            if self.jobs % JOBS_IN_A_LIFE:
                try:
                    return self.pool.submit(job, *arguments)
                except BrokenExecutor:
                    pass
            self.pool.shutdown(wait=False)
            self.pool = processes(self.count, yielding=True)
            return self.pool.submit(job, *arguments)

    def close(self) -> None:
        """Stop at once. Every write that a job makes is whole or not at all."""
        end(self.pool)

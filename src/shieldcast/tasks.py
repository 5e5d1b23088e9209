"""Long work: its progress, and the worker processes or Dask cluster that it is spread over.

Nearly every module imports `Progress` from here, so libraries are imported where they are used.
"""

import logging
import operator
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from shieldcast.errors import InputError, WorkerError, require

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
JOBS_PER_PROCESS = 200
"""A process is replaced after this many jobs, which frees the memory that its libraries keep."""
MOST_BY_DEFAULT = 8
"""No more local workers are started unless asked for, since each may take a gigabyte."""
ATTEMPTS = 3
"""A task is given up once it has ended this many local workers."""
BUFFERED = 4
"""This many results for each worker may wait in memory for an earlier one."""
CONNECT_SECONDS = 20

OUT_OF_MEMORY = (
    "A task ended every worker that took it up, most likely for lack of memory. Run this again "
    "with fewer --workers, or larger ones. Finished tasks are kept."
)

Result = TypeVar("Result")

Progress = Callable[[str, int, int], None]
"""A callback that is told what is being counted, how many are done, and how many there are."""


def silent(_what: str, _done: int, _total: int) -> None:
    """Report no progress."""


class WorkerPool:
    """Worker processes that start when needed, restart if they die, and end with this process.

    Each of `count` threads drives one process, through the reusable executor that loky keeps for
    that thread. One executor for them all would lose every job when any process died.

    The processes are spawned, so they neither inherit locks nor run the caller's script again.
    They run at the lower priority `nice`, where the system allows. A job whose process dies is
    tried `attempts` times in all, and then raises `BrokenExecutor`.
    """

    def __init__(self, count: int = 1, *, nice: int = 10, attempts: int = 1) -> None:
        from loky import get_reusable_executor

        env = {variable: os.environ.get(variable, "1") for variable in THREAD_VARIABLES}
        env["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"  # Otherwise loky takes a large job for a leak.
        self._process = partial(
            get_reusable_executor,
            max_workers=1,
            timeout=None,
            initializer=_initialise,
            initargs=(_lifeline()[0], nice),
            env=env,
        )
        self._threads, self._attempts = ThreadPoolExecutor(count, "worker"), attempts
        self._lock, self._closed = threading.Lock(), False
        self._processes: dict[int, Any] = {}
        self._jobs: Counter[int] = Counter()

    def submit(self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._threads.submit(self._call, partial(job, *arguments))

    def close(self) -> None:
        """Kill the processes at once. That is safe, since every write by a job is atomic."""
        with self._lock:
            self._closed = True
        for process in self._processes.values():
            process.shutdown(kill_workers=True)
        self._threads.shutdown(cancel_futures=True)

    def _call(self, job: Callable[[], Result]) -> Result:
        for _ in range(self._attempts - 1):
            with suppress(BrokenExecutor):
                return self._send(job).result()
        return self._send(job).result()

    def _send(self, job: Callable[[], Result]) -> Future[Result]:
        thread = threading.get_ident()
        with self._lock:
            if self._closed:
                raise CancelledError
            self._jobs[thread] += 1
            self._processes[thread] = self._process(reuse=self._jobs[thread] % JOBS_PER_PROCESS > 0)
            future: Future[Result] = self._processes[thread].submit(job)
        return future


@cache
def _lifeline() -> tuple[Any, Any]:
    """Return a pipe that nothing writes to, and that closes when this process ends."""
    import multiprocessing

    return multiprocessing.Pipe(duplex=False)


def _initialise(lifeline: Any, nice: int) -> None:
    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on.
    if hasattr(os, "nice"):
        os.nice(nice)


@dataclass(frozen=True)
class Task:
    """A call that can run in any process, and whose result can be kept."""

    key: str
    """The key names the result, and must change when the task's inputs do."""
    work: Callable[..., bytes]
    arguments: Callable[[], tuple[Any, ...]]
    """This is called only when the task is about to be sent, which bounds the memory in use."""


@dataclass(frozen=True)
class Runner:
    """Runs up to `workers` tasks at once, and keeps their results so that a run can resume."""

    submit: Callable[..., Future[bytes]]
    workers: int

    def run(
        self,
        tasks: Iterable[Task],
        kept: Path | None,
        progress: Progress = silent,
        what: str = "tasks",
        total: int | None = None,
    ) -> Iterator[bytes]:
        """Yield each task's result, in order. Those in the folder `kept` are not run again."""
        from shieldcast.files import fingerprint, write_all

        if total is None:
            tasks = list(tasks)
            total = len(tasks)
        waiting, done = iter(tasks), 0
        in_order: deque[Future[bytes]] = deque()
        unsaved: dict[Future[bytes], Path | None] = {}
        progress(what, done, total)
        while True:
            # Where one task's error ends the run, the others' results are saved first.
            for future in sorted(filter(Future.done, unsaved), key=_has_failed):
                result, done = _result(future), done + 1
                if file := unsaved.pop(future):
                    write_all({file: result})
                progress(what, done, total)
            has_room = len(unsaved) < self.workers and len(in_order) < BUFFERED * self.workers
            if has_room and (task := next(waiting, None)):
                file = kept and kept / f"{fingerprint(task.key)}.result"
                if file and file.is_file():
                    future = Future()
                    future.set_result(file.read_bytes())
                    unsaved[future] = None
                else:
                    unsaved[future := self._send(task)] = file
                in_order.append(future)
            elif not in_order:
                return
            elif in_order[0] in unsaved:
                wait(unsaved, return_when=FIRST_COMPLETED)
            else:
                yield in_order.popleft().result()

    def _send(self, task: Task) -> Future[bytes]:
        import cloudpickle

        # As bytes, a call goes through Dask's scheduler without being taken apart.
        return self.submit(_perform, cloudpickle.dumps(partial(task.work, *task.arguments())))


_one_at_a_time = threading.Lock()


def _perform(call: bytes) -> bytes:
    """Work alone and on one thread, since seeds and the order of sums are a whole process's."""
    import cloudpickle
    from threadpoolctl import threadpool_limits

    work: Callable[[], bytes] = cloudpickle.loads(call)
    with _one_at_a_time, threadpool_limits(1):
        return work()


def _has_failed(future: Future[bytes]) -> bool:
    return future.cancelled() or future.exception() is not None


def _result(future: Future[bytes]) -> bytes:
    try:
        return future.result()
    except CancelledError:
        raise WorkerError("The cluster went away. Run this again to carry on.") from None
    except BrokenExecutor:
        raise WorkerError(OUT_OF_MEMORY) from None


@contextmanager
def executor(cluster: str | None = None, workers: int | None = None) -> Iterator[Runner]:
    """Yield a runner on local processes, or on the Dask cluster whose scheduler is at `cluster`.

    It runs at most `workers` tasks at once: by default one for each core, or for each Dask worker.
    """
    from loky import cpu_count

    if workers is not None and (workers := operator.index(workers)) < 1:
        raise InputError(f"--workers {workers}: give at least 1.")
    if cluster is None:
        workers = workers or min(cpu_count(), MOST_BY_DEFAULT)
        with closing(WorkerPool(workers, nice=0, attempts=ATTEMPTS)) as pool:
            yield Runner(pool.submit, workers)
    else:
        with _dask_client(cluster) as client:
            yield Runner(client.get_executor(pure=False).submit, workers or len(client.nthreads()))


@contextmanager
def _dask_client(address: str) -> Iterator[Any]:
    require("cluster", "Running on a cluster")
    from importlib.metadata import version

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
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
            stack.enter_context(client)
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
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
            raise WorkerError(OUT_OF_MEMORY) from None

"""The runner, on real processes and on a real Dask cluster on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cloudpickle
import psutil
import pytest

import shieldcast
from shieldcast import errors, tasks
from shieldcast.errors import InputError, MissingExtraError, WorkerError
from shieldcast.tasks import Task, executor

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Workers cannot import the tests.

SQUARES = [str(number**2).encode() for number in range(6)]


def square(number, diary=None, stalls=False):
    """Each attempt signs the diary with its process id. If it stalls, the first never ends."""
    if diary:
        first = not any(diary.glob(f"{number}.*"))
        (diary / f"{number}.{time.time_ns()}.{os.getpid()}").touch()
        time.sleep(60 * (stalls and first))
    return str(number**2).encode()


def refuse():
    raise InputError("Import more of the log.")


def squares(diary=None, stalling=None):
    return [Task(str(n), square, lambda n=n: (n, diary, n == stalling)) for n in range(6)]


def attempts(diary):
    return [len(list(diary.glob(f"{number}.*"))) for number in range(6)]


def soon(find):
    end = time.monotonic() + 40
    while not (found := find()):
        assert time.monotonic() < end
        time.sleep(0.02)
    return found


def with_a_worker_killed(runner, diary):
    def kill():
        signed = soon(lambda: list(diary.glob("5.*")) and list(diary.glob("1.*")))
        worker = psutil.Process(int(signed[0].suffix[1:]))
        assert psutil.Process() in worker.parents()
        worker.kill()

    with ThreadPoolExecutor() as threads:
        killing = threads.submit(kill)
        results = list(runner.run(squares(diary, stalling=1), None))
        killing.result()
    return results


@contextmanager
def dask(*arguments):
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    line = [sys.executable, "-m", "dask", *map(str, arguments), *loopback]
    with subprocess.Popen(line, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.fixture
def cluster(tmp_path_factory):
    from distributed import Client

    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    worker = ("worker", "--scheduler-file", file, "--no-nanny", "--nthreads", 1)
    with (
        dask("scheduler", "--port", 0, "--scheduler-file", file),
        dask(*worker, "--local-directory", folder),
        dask(*worker, "--local-directory", folder),
    ):
        with Client(scheduler_file=str(file), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=40)
        yield json.loads(file.read_text("utf-8"))["address"]


def test_a_cluster_gives_the_local_result_also_when_a_worker_is_killed(cluster, tmp_path, ring_log):
    options, tuned = {"model": "direct", "trials": 2, "epochs": 2}, []
    log = ring_log.vstack(ring_log.with_columns(ring_log["ring"] + ring_log["ring"].max()))
    for name, where in (("here", {"workers": 1}), ("there", {"cluster": cluster})):
        shieldcast.import_files(tmp_path / name, log)
        tuned.append(shieldcast.tune_attitude(tmp_path / name, **options, **where))
    assert tuned[0] == tuned[1]

    with executor(cluster) as runner:
        assert runner.workers == 2
        with pytest.raises(InputError, match=r"^Import more of the log\.$"):
            list(runner.run([Task("refuse", refuse, tuple)], None))
        assert with_a_worker_killed(runner, tmp_path) == SQUARES
    assert attempts(tmp_path) == [1, 2, 1, 1, 1, 1]


def test_a_lost_process_costs_only_its_own_task_and_a_fatal_task_is_given_up(tmp_path):
    with executor(workers=2) as runner:
        assert with_a_worker_killed(runner, tmp_path) == SQUARES
        assert attempts(tmp_path) == [1, 2, 1, 1, 1, 1]
        with pytest.raises(WorkerError, match="lack of memory"):
            list(runner.run([Task("fatal", os._exit, lambda: (1,))], None))


def test_kept_tasks_outlast_an_error_and_are_not_run_again(tmp_path):
    with executor(workers=1) as runner, pytest.raises(InputError, match=r"^Import more of the"):
        list(runner.run([*squares(), Task("refuse", refuse, tuple)], tmp_path))
    told, unsendable = [], [Task(str(number), refuse, refuse) for number in range(6)]
    with executor() as runner:
        assert list(runner.run(unsendable, tmp_path, lambda *each: told.append(each))) == SQUARES
    assert told == [("tasks", done, 6) for done in range(7)]


def test_arguments_are_made_only_as_results_are_taken():
    made = []
    many = (Task(str(n), square, lambda n=n: made.append(n) or (n,)) for n in range(10**6))
    with executor(workers=2) as runner:
        results = runner.run(many, None, total=10**6)
        assert [next(results) for _ in SQUARES] == SQUARES
    assert len(made) <= len(SQUARES) + 2 * tasks.BUFFERED


def test_a_script_needs_no_main_guard_and_its_workers_end_with_it(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os\n"
        "from shieldcast.tasks import Task, executor\n"
        "with executor() as runner:\n"
        "    task = Task('id', lambda: str(os.getpid()).encode(), tuple)\n"
        "    print(int(*runner.run([task], None)), flush=True)\n"
        "    input()\n",
        "utf-8",
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, script], **pipes) as process:
        worker = psutil.Process(int(process.stdout.readline()))
        process.kill()

    def has_ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    soon(has_ended)


def test_importing_progress_loads_no_library_for_workers():
    script = "import sys; from shieldcast.tasks import Progress; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"loky", "cloudpickle", "distributed", "multiprocessing"} & set(loaded)


def test_a_cluster_that_cannot_be_had_gives_one_message(monkeypatch):
    monkeypatch.setattr(tasks, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        for given in (address, "pigeon://127.0.0.1", "tcp://127.0.0.1:port"):
            with pytest.raises(WorkerError, match="No Dask scheduler"), executor(given):
                pass
        monkeypatch.setattr(errors, "find_spec", lambda _: None)
        with pytest.raises(MissingExtraError, match=r"\[cluster\]"), executor(address):
            pass
    with pytest.raises(InputError, match="at least 1"), executor(workers=0):
        pass

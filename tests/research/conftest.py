from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from shieldcast.tasks import Runner, executor


@pytest.fixture
def one_worker_is_a_thread(monkeypatch):
    """Run the attitude's tasks in this process if there is one worker, to load PyTorch once."""
    with ThreadPoolExecutor(1) as thread:

        def runner(cluster, workers):
            local = nullcontext(Runner(thread.submit, 1))
            return local if workers == 1 else executor(cluster, workers)

        monkeypatch.setattr("shieldcast.api.attitude.executor", runner)
        yield

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from shieldcast.streaming import Due, History, Hold, RunningMean, Schedule, Streak


@pytest.fixture(scope="module")
def gappy():
    rng = np.random.default_rng(0)
    return np.where(rng.random((200, 3)) < 0.2, np.nan, rng.normal(size=(200, 3)))


cuts = st.lists(st.integers(1, 199), unique=True, max_size=12).map(sorted)


def in_batches(push, rows, cuts):
    return np.concatenate([push(batch) for batch in np.split(rows, cuts)])


@given(cuts)
def test_hold_is_a_forward_fill(gappy, cuts):
    assert_array_equal(in_batches(Hold(3).push, gappy, cuts), pd.DataFrame(gappy).ffill())


@given(cuts)
def test_running_mean_is_plain_then_exponential(gappy, cuts):
    means = in_batches(RunningMean(10, (3,)).push, gappy, cuts)
    for column, mean in zip(gappy.T, means.T, strict=True):
        known = pd.Series(column).dropna()
        plain = known[:10].expanding().mean()
        later = pd.concat([plain[-1:], known[10:]]).ewm(alpha=0.1, adjust=False).mean()
        assert_allclose(mean[plain.index], plain)
        assert_allclose(mean[later.index], later)


@given(cuts)
def test_streak_counts_unbroken_runs(gappy, cuts):
    true = pd.Series(gappy[:, 0] > -0.5)
    counts = in_batches(Streak(1).push, true.to_numpy()[:, None], cuts)
    assert_array_equal(counts[:, 0], true.groupby((~true).cumsum()).cumsum())


@given(cuts)
def test_windows_and_due_forecasts_are_shifts(gappy, cuts):
    windows = in_batches(History(2).windows, gappy[:, 0], cuts)
    due = in_batches(Due((3,)).push, gappy, cuts)
    frame = pd.DataFrame(gappy)
    assert_array_equal(windows.T, [frame[0].shift(1), frame[0].shift(2)])
    assert_array_equal(due.T, [frame[step].shift(step + 1) for step in range(3)])


@given(st.lists(st.integers(1, 300), min_size=1, max_size=8))
def test_periods_end_at_the_same_rows_however_rows_arrive(sizes):
    def ends(sizes):
        schedule, seen = Schedule(5), 0
        for size in sizes:
            yield from (
                (seen + span.stop, length) for span, length in schedule.split(size) if length
            )
            seen += size

    found = list(ends(sizes))
    assert found == list(ends([1] * sum(sizes)))
    assert sum(length for _, length in found) == found[-1][0]
    assert max(length for _, length in found) <= 5

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.signal import savgol_filter

from shieldcast.attitude.networks.dataset import (
    PublishedData,
    input_channels,
    inputs_at,
    symmetries,
)


@pytest.fixture
def paper(problem_of, sample_log):
    problem = problem_of(sample_log)
    ends = (1000, 1200, len(problem.steps))
    return problem, PublishedData.of(problem.steps, problem.layout, ends), ends


def test_the_published_examples_are_the_paper_s_recipe_done_separately(paper, sample_log):
    problem, prepared, ends = paper
    names = input_channels(problem.layout)
    advancing = sample_log.filter(pl.col("advance_speed") >= 1).with_row_index()
    raw = advancing.select(names).to_numpy()
    mean, spread = raw[:1000].mean(axis=0), raw[:1000].std(axis=0)
    smooth = np.clip(raw, mean - 3 * spread, mean + 3 * spread)
    starts = [[], [], []]
    parts = advancing.with_columns(part=np.searchsorted(ends, np.arange(len(raw)), side="right"))
    for (part, _), ring in parts.group_by("part", "ring", maintain_order=True):
        rows = ring["index"].to_numpy()
        if len(rows) >= 11:
            smooth[rows] = savgol_filter(smooth[rows], 11, 3, axis=0)
        starts[part] += rows[: max(len(rows) - 34, 0) : 3].tolist()
    features = np.hstack([smooth, np.diff(smooth[:, :12], axis=0, prepend=smooth[:1, :12])])
    scores = (features - features[:1000].mean(axis=0)) / features[:1000].std(axis=0)

    assert len(names) == 44
    for examples, expected in zip(prepared.parts, starts, strict=True):
        assert examples.starts.tolist() == expected
        assert_allclose(examples.windows(), [scores[at : at + 30] for at in expected], atol=1e-4)
        assert_allclose(
            examples.targets, [scores[at + 30 : at + 35, :12] for at in expected], atol=1e-4
        )


def test_served_causally_the_filter_ends_at_the_origin(paper):
    problem, prepared, _ = paper
    window = inputs_at(problem.steps, problem.layout, prepared.scaling, np.array([500])).windows[0]
    known = savgol_filter(prepared.scaling.clipped(prepared.raw[:501]), 11, 3, axis=0)
    expected = (known[-30:] - prepared.scaling.mean[:44]) / prepared.scaling.deviation[:44]
    assert_allclose(window[:, :44], expected, atol=1e-4)


def test_a_log_by_ring_is_taken_as_one_ring(problem_of, ring_log):
    problem = problem_of(ring_log)
    (training,) = PublishedData.of(problem.steps, problem.layout, [200]).parts
    assert training.starts.tolist() == list(range(0, 166, 3))


def test_the_product_s_inputs_ignore_the_datum_and_the_bearing(problem_of, sample_log):
    moved = sample_log.with_columns((pl.col("^.*_azimuth$") + 100) % 360, pl.col("^.*_pitch$") + 2)
    one, other = (
        inputs_at(problem.steps, problem.layout, None, np.array([900]))
        for problem in map(problem_of, (sample_log, moved))
    )
    assert_allclose(one.windows, other.windows, atol=1e-4)


def test_each_symmetry_is_what_a_mirrored_log_gives(problem_of, ring_log):
    problem = problem_of(ring_log)
    flipped = ring_log.with_columns(-pl.col("^.*_vertical$")).rename(
        {
            f"jack_pressure_{n}": f"jack_pressure_{m}"
            for n, m in zip(range(1, 7), (4, 3, 2, 1, 6, 5), strict=True)
        }
    )
    own, seen = (
        inputs_at(each.steps, each.layout, None, np.array([200])).windows
        for each in (problem, problem_of(flipped))
    )
    images = symmetries(problem.layout)
    assert len(np.unique(images, axis=0)) == 8
    assert_allclose(own @ images[2], seen, atol=1e-4)
    with_pitch = problem_of(ring_log.with_columns(front_pitch=pl.col("head_vertical") / 100))
    assert len(symmetries(with_pitch.layout)) == 4

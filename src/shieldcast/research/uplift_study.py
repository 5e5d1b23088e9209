"""The uplift paper's experiments: its models under its two splits, and walking forward."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import Field, ValidationError
from safetensors.numpy import load, save

from shieldcast.arrays import Array, Mask
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.files import fingerprint
from shieldcast.priors import Prior
from shieldcast.scoring.metrics import score
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.settings import document
from shieldcast.settings.document import Section
from shieldcast.settings.schema import Share
from shieldcast.tasks import Progress, Runner, Task, silent
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.features import CANDIDATES, FEATURES
from shieldcast.uplift.models import PUBLISHED, Boosted, PaperSettings, UpliftModel
from shieldcast.uplift.readings import RECENT_COLUMNS, Known, ring_table
from shieldcast.uplift.walk_forward import MODELS, ForecastHistory, WalkForward

PAPERS_MODEL = "xgboost-published"
RANDOM, LATER, WALKING = "random split", "later rings", "walking forward"
TEST_SHARES = {RANDOM: 0.2, LATER: 1 / 6}
"""The paper tests a fifth at random. It also trains on 2,000 rings and tests the next 400."""

FEWEST_READINGS = 60
FEWEST_TRAINED, FEWEST_TESTED = 10, 5
CASE_RINGS = 40


class UpliftStudyDesign(Section):
    """The researcher's choices. Those that are left out are the paper's."""

    test_share: Share | None = None
    seed: int = Field(default=0, ge=0, lt=2**31)
    cases: tuple[tuple[int, int], ...] | None = None
    settings: PaperSettings = PUBLISHED

    @classmethod
    def checked(cls, **choices: object) -> Self:
        try:
            return cls.model_validate({k: v for k, v in choices.items() if v is not None})
        except ValidationError as error:
            raise InputError(_refusal(error)) from None

    @property
    def test_shares(self) -> dict[str, float]:
        return {split: self.test_share or share for split, share in TEST_SHARES.items()}


def _refusal(error: ValidationError) -> str:
    choice, *within = (fault := error.errors()[0])["loc"]
    if choice == "cases":
        return "cases: give each as its first and last ring, as in [(100, 140), (260, 300)]."
    if fault["type"] not in ("extra_forbidden", "model_type"):
        return document.explain(error)
    published = PUBLISHED.model_dump(by_alias=True)
    names = ", ".join(f"{model}.{name}" for model, each in published.items() for name in each)
    given = ".".join(map(str, within)) or fault["input"]
    return f'"{given}" is not a model\'s setting. Give them by model and name, among: {names}.'


class _Split(NamedTuple):
    """The stable readings of logged rings, and those of them that are tested."""

    stable: Known
    at_random: Mask
    first_later: int
    """The later rings begin at this row."""

    @classmethod
    def of(cls, walk: WalkForward, design: UpliftStudyDesign) -> Self:
        stable, shares = walk.readings.final, design.test_shares
        stable = stable[np.isin(stable.row, walk.fused.logged)]
        before = min(int(len(stable) * (1 - shares[LATER])), len(stable) - 1)
        first_later = int(stable.row[before]) if len(stable) else 0
        trained, tested = len(walk.readings.as_of(first_later).stable), len(stable) - before
        if len(stable) < FEWEST_READINGS or (trained < 2 and not design.test_share):
            raise NotEnoughDataError(
                f"The study needs {FEWEST_READINGS} rings with a stable uplift reading, taken as "
                f"the drive went on, and {walk.drive_name} has {len(stable)}. Import more surveys."
            )
        if design.test_share and (trained < FEWEST_TRAINED or tested < FEWEST_TESTED):
            raise InputError(
                f"A test share of {design.test_share:g} leaves {trained} rings to train on and "
                f"{tested} to test. Choose one that leaves at least {FEWEST_TRAINED} and "
                f"{FEWEST_TESTED}."
            )
        order = np.random.default_rng(design.seed).permutation(len(stable))
        return cls(stable, order < shares[RANDOM] * len(stable), first_later)


@dataclass(frozen=True)
class UpliftStudy:
    """The uplift paper's tables and case studies, on one drive.

    Attributes
    ----------
    name : str
        The drive's name.
    simulated : bool
        Whether the drive is simulated.
    folder : Path or None
        Where the tables and ``report.html`` are. It is None if nothing was written.
    scores : list of dict
        The rows of ``table3_scores``. ``mae`` and ``rmse`` are in mm, ``mse`` is in mm², and
        ``skill`` is over the "sma" model.
    cases : list of UpliftExplanation
        The explanations of the paper's XGBoost over each case's rings.
    test_shares : dict
        The share of the stable readings that each split tests.
    seed : int
        The seed of the random split, and of the paper's models.
    tables : dict of polars.DataFrame
        ``design``, ``table1_data``, ``figure4_gain``, ``table2_settings``, ``table3_scores``,
        ``predictions``, and ``case1_shap`` onwards. Uplift is in mm, up positive.

    Examples
    --------
    See `study_uplift`, whose example makes a drive that is long enough.

    >>> shieldcast.study_uplift("east")
    Traceback (most recent call last):
    shieldcast.errors.NotEnoughDataError: The study needs 60 rings with a stable uplift reading...
    """

    name: str
    simulated: bool
    folder: Path | None
    scores: list[dict[str, str | float]]
    cases: list[UpliftExplanation]
    test_shares: dict[str, float]
    seed: int
    tables: dict[str, pl.DataFrame] = field(repr=False)

    @classmethod
    def of(
        cls,
        tunnel: JudgedTunnel,
        design: UpliftStudyDesign,
        runner: Runner,
        *,
        own_models: Mapping[str, object],
        folder: Path | None = None,
        prior: Prior | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Run the study. Finished models are kept in the `folder`, if there is one."""
        _check_names(own_models)
        settings = tunnel.settings
        new_walk = partial(
            WalkForward, tunnel, prior=prior, hyperparameters=design.settings, seed=design.seed
        )
        own = {name: new_walk(settings, own_model=model) for name, model in own_models.items()}
        walks = {name: new_walk(settings.overridden("uplift", model=name)) for name in MODELS}
        papers = walks[PAPERS_MODEL]
        split = _Split.of(papers, design)
        _check_cases(design.cases or (), papers, split.stable)

        # A researcher's model is run here, since it may not travel to a worker, and has no key.
        own_results = {name: _evaluate(walk, split) for name, walk in own.items()}
        tasks = [_task(walk, split) for walk in walks.values()]
        done = runner.run(tasks, folder and folder / "checkpoints", progress, "models")
        results = dict(zip(walks, done, strict=True)) | own_results
        arrays = {name: load(result) for name, result in results.items()}
        papers.record = ForecastHistory(*(arrays[PAPERS_MODEL][k] for k in ForecastHistory._fields))
        papers.done = papers.last + 1

        spans = list(_most_changeable(papers) if design.cases is None else design.cases)
        cases = [UpliftExplanation.of(papers, span) for span in spans]
        predictions = pl.concat(
            frame for name, each in arrays.items() for frame in _predictions(name, each, split)
        )
        tables = {
            "design": _design_table(design, split, cases),
            "table1_data": _data_table(ring_table(tunnel), papers.fused.covariates),
            "figure4_gain": _gain_table(Boosted(seed=design.seed).fitted(split.stable)),
            "table2_settings": _settings_table(design.settings, own_models),
            "table3_scores": pl.DataFrame(_scores(predictions)),
            "predictions": predictions,
            **{f"case{number}_shap": case.shap for number, case in enumerate(cases, start=1)},
        }
        scores = tables["table3_scores"].to_dicts()
        name, simulated = tunnel.name, tunnel.simulated
        return cls(name, simulated, folder, scores, cases, design.test_shares, design.seed, tables)


def _check_names(own_models: object) -> None:
    if not isinstance(own_models, Mapping) or not all(isinstance(n, str) and n for n in own_models):
        raise InputError('Give each model of your own a name, as in models={"mine": model}.')
    for name, model in own_models.items():
        if name in MODELS:
            raise InputError(f'The study has its own model named "{name}". Choose another name.')
        if model is None:
            raise InputError(f'"{name}" is None. Give an object with fit(X, y) and predict(X).')


def _check_cases(cases: Iterable[tuple[int, int]], walk: WalkForward, stable: Known) -> None:
    forecast = np.isfinite(walk.readings.as_built[RECENT_COLUMNS[0]][stable.row])
    start = walk.fused.first_ring
    rings = start + stable.row[forecast]
    for first, last in cases:
        if first < start or last > walk.last_ring or not any(first <= n <= last for n in rings):
            raise InputError(
                f"Rings {first} to {last} cannot be a case. Give the lower ring first, stay within "
                f"rings {start} to {walk.last_ring}, and include some that were both forecast and "
                f"read: those run from {rings[0]} to {rings[-1]}."
            )


def _task(walk: WalkForward, split: _Split) -> Task:
    """The key holds only this model's settings, so the others' results outlast a change to them."""
    name, model, readings = walk.model_name, walk.model, walk.readings
    key = fingerprint(
        (name, model.settings.model_dump(by_alias=True).get(name), model.seed),
        (walk.settings, walk.prior_digest, walk.fused.surveyed_ground, split.first_later),
        (walk.fused.table.write_csv(), readings.table.write_csv()),
        readings.arrivals,
        readings.rings_read,
        split.at_random,
    )
    return Task(key, _evaluate, lambda: (walk, split))


def _evaluate(walk: WalkForward, split: _Split) -> bytes:
    """Return the walk's record, and each split's forecast of the stable readings that it covers.

    As in the paper, the two splits give a model each ring's real age at its reading.
    """
    walk.run()
    stable = split.stable

    def forecasts(model: UpliftModel, asked: Known, histories: Iterable[Known]) -> Array:
        regression = model.regression(model.inputs(stable, asked.row), len(asked))
        levels = [
            model.level(known, row[None])[:, 0] if len(known.stable) else regression[:, 0] * np.nan
            for known, row in zip(histories, asked.row, strict=True)
        ]
        return np.average(regression + np.transpose(levels), axis=0, weights=model.prior_weights)

    training, later = stable[~split.at_random], stable[stable.row >= split.first_later]
    earlier_training = (training[training.row < row] for row in stable.row)
    once = walk.model.fitted(walk.readings.as_of(split.first_later))
    by_split = {
        RANDOM: forecasts(walk.model.fitted(training), stable, earlier_training),
        LATER: forecasts(once, later, map(walk.readings.as_of, later.row.tolist())),
    }
    return save(walk.record._asdict() | by_split)


def _predictions(model: str, arrays: Mapping[str, Array], split: _Split) -> Iterator[pl.DataFrame]:
    stable, tested = split.stable, split.at_random
    later, walked = stable.row >= split.first_later, arrays["forecast"][stable.row, 0]
    for scoring, part, chosen, forecast in (
        (RANDOM, "train", ~tested, arrays[RANDOM][~tested]),
        (RANDOM, "test", tested, arrays[RANDOM][tested]),
        (LATER, "test", later, arrays[LATER]),
        (WALKING, "test", later, walked[later]),
        (WALKING, "earlier", ~later, walked[~later]),
    ):
        ring = stable.fused.first_ring + stable.row[chosen]
        figures = {"ring": ring, "forecast": forecast, "actual": stable.uplift[chosen]}
        yield pl.DataFrame({"scoring": scoring, "part": part, "model": model} | figures).drop_nans()


def _scores(predictions: pl.DataFrame) -> Iterator[dict[str, str | float]]:
    keys = ["scoring", "part", "ring"]
    naive = predictions.filter(model="sma").select(*keys, naive="forecast")
    paired = predictions.join(naive, on=keys, maintain_order="left")
    for (scoring, part, model), rows in paired.group_by(*keys[:2], "model", maintain_order=True):
        columns = rows.select("actual", "forecast", "naive", width=0.0).to_numpy().T
        found = score(*columns[..., None, None])
        yield {"scoring": scoring, "part": part, "model": model, "rings": found.count} | {
            "r2": found.r2,
            "mae": found.mae,
            "mse": found.rmse**2,
            "rmse": found.rmse,
            "skill": found.skill,
        }


def _most_changeable(walk: WalkForward) -> Iterator[tuple[int, int]]:
    """Yield the two stretches whose halves differ most, once the models have had time to learn."""
    read = np.flatnonzero(np.isfinite(walk.actual[: walk.last + 1] + walk.record.forecast[:, 0]))
    half = pl.Series(walk.actual, nan_to_null=True).rolling_mean(CASE_RINGS // 2, min_samples=1)
    change = (half.shift(-CASE_RINGS // 2) - half).abs().fill_null(0).to_numpy()
    middles = read[len(read) // 3 :]
    for _ in range(2):
        if len(middles):
            middle = int(middles[change[middles].argmax()])
            first = walk.fused.first_ring + middle - CASE_RINGS // 2 + 1
            yield first, min(first + CASE_RINGS - 1, walk.last_ring)
            middles = middles[np.abs(middles - middle) >= CASE_RINGS]


def _design_table(
    design: UpliftStudyDesign, split: _Split, cases: list[UpliftExplanation]
) -> pl.DataFrame:
    chosen = {
        **{f"test share, {name}": f"{share:.4g}" for name, share in design.test_shares.items()},
        "first of the later rings": str(split.stable.fused.first_ring + split.first_later),
        "seed": str(design.seed),
        **{f"case {n}": "{} to {}".format(*case.rings) for n, case in enumerate(cases, start=1)},
    }
    return pl.DataFrame({"choice": list(chosen), "value": list(chosen.values())})


def _data_table(rings: pl.DataFrame, covariates: tuple[str, ...]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "feature": name,
            "cause": FEATURES[name].cause,
            "unit": FEATURES[name].unit,
            "rings": rings[name].count(),
            "least": rings[name].min(),
            "mean": rings[name].mean(),
            "most": rings[name].max(),
        }
        for name in (*CANDIDATES, *covariates)
    )


def _gain_table(model: Boosted) -> pl.DataFrame:
    rows = [(name, gain, name in model.features) for name, gain in model.gains.items()]
    schema = {"feature": pl.String, "gain": pl.Float64, "kept": pl.Boolean}
    return pl.DataFrame(rows, schema, orient="row")


def _settings_table(settings: PaperSettings, own_models: Mapping[str, object]) -> pl.DataFrame:
    network, trees = settings.bp, settings.xgboost
    boosting = (f"{name} {value}" for name, value in trees.model_dump(exclude={"trees"}).items())
    described = {
        "bp": f"1 hidden layer of {network.hidden_units}; learning rate {network.learning_rate}; "
        f"batch {network.batch}; {network.epochs} epochs",
        PAPERS_MODEL: f"{'; '.join(boosting)}; {trees.trees} trees",
        "grnn": f"sigma {settings.grnn.sigma}",
        "sma": f"{settings.sma.readings} readings",
    }
    for name, model in own_models.items():
        # The default `repr` is only an address, which changes from run to run.
        plain = type(model).__repr__ is object.__repr__
        described[name] = type(model).__name__ if plain else " ".join(repr(model).split())
    return pl.DataFrame({"model": list(described), "settings": list(described.values())})

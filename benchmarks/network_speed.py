"""Training, serving and attribution of the published network, each beside its plain rival.

Usage: python benchmarks/network_speed.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import shap
import torch
from plain import PlainCnnPatchTST, PlainLoop

import shieldcast
from shieldcast.analysis.answers import Analysis
from shieldcast.attitude.attribution import BACKGROUNDS, expected_gradients
from shieldcast.attitude.networks import fitting
from shieldcast.attitude.networks.architectures import SumOfSteps
from shieldcast.attitude.networks.serving import PUBLISHED, RECIPES, OnnxModel, weights_path
from shieldcast.attitude.networks.training import Trainer, from_weights
from shieldcast.drive.store import Drive
from shieldcast.settings.schema import NetworkSettings
from shieldcast.simulator import simulate


def race(own, rival, rounds):
    """Take turns, and return each one's median seconds."""
    times = np.empty((rounds, 2))
    for place in np.ndindex(times.shape):
        start = time.perf_counter()
        (own, rival)[place[1]]()
        times[place] = time.perf_counter() - start
    return np.median(times, axis=0)


def training(dataset):
    trainer = Trainer(RECIPES[PUBLISHED], dataset, NetworkSettings())
    loop = PlainLoop(dataset.training.windows(), dataset.training.targets)
    own, rival = race(lambda: trainer.run_epoch(0), loop.run_epoch, rounds=7)
    print(f"An epoch of {len(dataset.training):,} windows on {trainer.device}:", end=" ")
    print(f"{own:.2f} s; plain loop {rival:.2f} s; {rival / own:.2f} times faster")


@torch.no_grad()
def serving(served, module, windows):
    plain = PlainCnnPatchTST().copy(module).eval()
    for batch in (1, 64, 1000):
        given = np.ascontiguousarray(windows[:batch])
        tensor = torch.tensor(given)
        repeats = max(200 // batch, 1)
        own, rival = (
            race(
                lambda given=given, repeats=repeats: [served(given) for _ in range(repeats)],
                lambda tensor=tensor, repeats=repeats: [plain(tensor) for _ in range(repeats)],
                rounds=15,
            )
            / repeats
        )
        gap = np.abs(served(given) - plain(tensor).numpy()).max()
        print(
            f"Serving a batch of {batch}: {1e3 * own:.3f} ms; eager {1e3 * rival:.3f} ms;", end=" "
        )
        print(f"{rival / own:.1f} times faster; largest difference {gap:.1e}")


def attribution(module, dataset):
    explained = SumOfSteps(module, [0.2] * 5, less_last=False)
    windows = dataset.validation.thinned(5).windows()
    background = dataset.training.thinned(BACKGROUNDS).windows()
    exact = expected_gradients(explained, windows, background, nodes=[30])
    found = {}

    def own():
        found["shieldcast"] = expected_gradients(explained, windows, background)

    def rival():
        explainer = shap.GradientExplainer(explained, torch.tensor(background))
        found["shap"] = np.moveaxis(explainer.shap_values(torch.tensor(windows), rseed=0), -1, 1)

    mine, theirs = race(own, rival, rounds=3) / len(windows)
    print(f"12 targets: {mine:.3f} s; shap {theirs:.3f} s; {theirs / mine:.1f} times faster")
    print(f"  correlation {np.corrcoef([values.ravel() for values in found.values()])[0, 1]:.4f}")
    owed = (explained(torch.tensor(windows)) - explained(torch.tensor(background)).mean(0)).numpy()
    for name, values in found.items():
        distance = np.linalg.norm(values - exact) / np.linalg.norm(exact)
        unexplained = np.abs(values.sum(axis=(2, 3)) - owed).sum() / np.abs(owed).sum()
        print(
            f"  {name}: {distance:.2%} from the converged values; adds up within {unexplained:.2%}"
        )


def main():
    with tempfile.TemporaryDirectory() as folder:
        shieldcast.import_files(folder, simulate().log)
        with Path(folder, "drive.toml").open("a", encoding="utf-8") as toml:
            toml.write(f"\n[networks.{PUBLISHED}]\nepochs = 10\n")
        file = shieldcast.fit_attitude(folder, model=PUBLISHED).file
        drive, served = Drive.open(folder), OnnxModel.load(file)
        problem = Analysis(drive).problem
        module = from_weights(weights_path(file.parent, PUBLISHED), served.card, problem.layout)
        dataset = fitting.dataset_for(problem, PUBLISHED)
    training(dataset)
    serving(served, module, dataset.validation.windows())
    attribution(module, dataset)


if __name__ == "__main__":
    main()

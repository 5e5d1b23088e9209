"""Print the simulator's figures beside the published facts it is calibrated to.

    python benchmarks/simulator.py [--rings N] [--seeds N]

Figures are over advancing rows. Dropouts and spikes are not measurements, so a forecast from or of
such a row is left out. Frozen values and total-station steps stay in.
"""

import argparse
import time

import numpy as np
import polars as pl

from shieldcast.simulator import SimulatedDrive, simulate

STEPS = range(1, 6)
POSITION = [
    f"{p}_{d}" for p in ("head", "articulation", "tail") for d in ("horizontal", "vertical")
]
ROLL_PITCH = ["front_roll", "front_pitch", "rear_roll", "rear_pitch"]
AZIMUTH = ["front_azimuth", "rear_azimuth"]

# Persistence on the Fangbai Intercity Railway drive: Tables 5 and 6 of the CNN-PatchTST paper.
POSITION_MAE = (0.181, 0.324, 0.440, 0.545, 0.628)
AZIMUTH_MAE = (0.007, 0.012, 0.017, 0.021, 0.025)

Figures = dict[str, tuple[str, float]]


def measure(drive: SimulatedDrive) -> Figures:
    """Return, for each figure, the fact and this drive's value."""
    rows = drive.log.with_columns(drive.truth["fault"]).filter(pl.col("advance_speed") >= 1)
    measured = ~rows["fault"].is_in(["dropout", "spike"]).fill_null(False).to_numpy()

    def errors(names: list[str]) -> list[np.ndarray]:
        values = rows.select(names).to_numpy()
        changes = [(values[h:] - values[:-h])[measured[h:] & measured[:-h]] for h in STEPS]
        return [np.abs((c + 180) % 360 - 180 if names is AZIMUTH else c) for c in changes]

    def rmse(by_step: list[np.ndarray]) -> float:
        return float(np.sqrt(np.mean(np.concatenate(by_step) ** 2, axis=0)).mean())

    position, azimuth, tilt = errors(POSITION), errors(AZIMUTH), errors(ROLL_PITCH)
    spread = rows.select(POSITION).to_numpy()[measured].std(axis=0)
    figures: Figures = {"Advancing rows": ("173228", rows.height)}
    for step, fact, error in zip(STEPS, POSITION_MAE, position, strict=True):
        figures[f"Position MAE, step {step}, mm"] = (f"{fact:.3f}", error.mean())
    for step, fact, error in zip(STEPS, AZIMUTH_MAE, azimuth, strict=True):
        figures[f"Azimuth MAE, step {step}, °"] = (f"{fact:.3f}", error.mean())
    return figures | {
        "Azimuth median error, step 5, °": ("0.012", np.median(azimuth[-1])),
        "Roll and pitch MAE, steps 1 to 5, °": ("0.00146", np.concatenate(tilt).mean()),
        "Position RMSE, steps 1 to 5, mm": ("1.81", rmse(position)),
        "Azimuth RMSE, steps 1 to 5, °": ("0.070", rmse(azimuth)),
        "Roll and pitch RMSE, steps 1 to 5, °": ("0.00249", rmse(tilt)),
        "Least standard deviation of a deviation, mm": ("13", spread.min()),
        "Greatest standard deviation of a deviation, mm": ("20", spread.max()),
    }


def show(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:#.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rings", type=int, default=1480)
    parser.add_argument("--seeds", type=int, default=5, help="how many, counting from 0")
    options = parser.parse_args()

    runs = []
    for seed in range(options.seeds):
        began = time.perf_counter()
        drive = simulate(options.rings, seed)
        seconds = time.perf_counter() - began
        runs.append(measure(drive) | {"Time to simulate, s": ("", seconds)})
        del drive

    print(f"Simulated: {options.rings} rings, seeds 0 to {options.seeds - 1}.")
    print("Errors are those of persistence over advancing rows, without dropouts and spikes.\n")
    print("| figure | fact | simulated mean | least | greatest |\n| --- | --- | --- | --- | --- |")
    for name, (fact, _) in runs[0].items():
        values = np.array([run[name][1] for run in runs])
        cells = " | ".join(show(v) for v in (values.mean(), values.min(), values.max()))
        print(f"| {name} | {fact} | {cells} |")


if __name__ == "__main__":
    main()

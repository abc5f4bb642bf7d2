"""The obstacle detector and its search: the tables of docs/search.md.

    python -m benchmarks.detector [--parts PART...] [--beside FOLDER...] [--searches REWARDS.csv...]

All but `controller` need a search and its exported winner in examples/obstacles, and ../shared/data.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

import edgekit
from benchmarks import common
from edgekit.config import load_config
from edgekit.graph.load import read_model, signature_of
from edgekit.graph.session import Session
from edgekit.zoo.fcos.photos import read_photos
from edgekit.zoo.fcos.scoring import score_photos
from edgekit.zoo.nas.controller import STRATEGIES
from edgekit.zoo.nas.spaces import PyramidSpace

EXAMPLE = common.HERE.parent / "examples" / "obstacles"
DATA = common.HERE.parent.parent / "shared" / "data"
CALIB, VAL = DATA / "coco128" / "images", DATA / "coco" / "val2017"
BUILDS = {"int8": {}, "w4a8": {"precision": "w4a8"}, "prune30": {"prune": 0.3}}
SEEDS, SAMPLES, ROUND, NOISE = range(5), 320, 8, 0.02


def hidden_best(seed):
    """A reward whose best, 1, is one hidden pyramid. An operation counts only on the right input."""
    sizes = PyramidSpace().sizes
    best = np.random.default_rng([seed, 1]).integers(sizes)

    def reward(choices):
        right = (choices == best).reshape(len(choices), -1, 5)
        right[..., 2:4] &= right[..., :2]
        return right.mean(axis=(1, 2))

    return reward


def best_found(strategy, seed, samples=SAMPLES):
    """The true reward of the candidate that looked best through the noise."""
    proposer, reward = strategy(PyramidSpace().sizes, seed), hidden_best(seed)
    noise, tried = np.random.default_rng([seed, 2]), []
    for _ in range(samples // ROUND):
        choices = proposer.propose(ROUND)
        seen = reward(choices) + noise.normal(0, NOISE, ROUND)
        proposer.learn(choices, seen)
        tried += zip(seen, reward(choices), strict=True)
    return max(tried)[1]


def controller(_):
    common.table(f"Best reward found in {SAMPLES} samples, of 1", "Seed", *map(str, SEEDS), "Mean")
    for name, strategy in STRATEGIES.items():
        found = [best_found(strategy, seed) for seed in SEEDS]
        common.row(name, *(f"{value:.2f}" for value in [*found, np.mean(found)]))


def curves(arguments):
    for stage in ("pyramid", "head"):
        common.table(f"The {stage} stage", "Search", "Mean reward by round", "Best so far", "CPU minutes")
        for file in arguments.searches:
            rows = [row for row in csv.DictReader(file.read_text().splitlines()) if row["stage"] == stage]
            rounds = np.array([float(row["reward"]) for row in rows]).reshape(-1, ROUND)
            lines = (rounds.mean(axis=1), np.maximum.accumulate(rounds.max(axis=1)))
            minutes = sum(float(row["cpu_seconds"]) for row in rows) / 60
            common.row(file.stem, *(", ".join(f"{v:.3f}" for v in line) for line in lines), f"{minutes:.1f}")


def accuracy(path, config):
    """AP, AP50, and AP50 for people."""
    model, photos = read_model(path), read_photos([VAL], config.output.classes)
    scores = score_photos(Session(model), photos, config, signature_of(model))
    return [f"{value:.1f}" for value in (scores["AP"], scores["AP50"], scores["AP50 by class"]["person"])]


def floats(arguments):
    costs = ("GMAC", "of them in the decoder", "ZCU102 ms, estimated", "of them in the decoder")
    common.table("In float", "Model", "AP", "AP50", "AP50, people", *costs)
    for folder in (EXAMPLE, *arguments.beside):
        config, checked = load_config(folder), edgekit.check(config=folder, target="zcu102")
        backbone = 1 + max(i for i, node in enumerate(checked.nodes) if node.name.startswith("backbone."))
        own = [n for i, n in enumerate(checked.nodes) if i >= backbone or n.name.startswith("decoder.")]
        macs = [f"{sum(node.macs for node in nodes) / 1e9:.2f}" for nodes in (checked.nodes, own)]
        times = [f"{ms:.1f}" for ms in (checked.estimated_ms, sum(node.estimated_ms or 0 for node in own))]
        common.row(folder.name, *accuracy(config.model, config), *macs, *times)


def dpu(arguments):
    headers = ("AP", "AP50", "AP, people", "AP lost (95% interval)", "GMAC", "ms, estimated")
    common.table("For zcu102, simulated", "Build", *headers)
    for name in arguments.builds:
        settings = {"calib": CALIB, "val": VAL, "output": common.WORK / "obstacles" / name, **BUILDS[name]}
        built = edgekit.compile(
            config=EXAMPLE, target="zcu102", max_drop="none", prepare_only=True, **settings
        )
        figures = built.manifest["figures"]
        lost = "{value:.2f} ({low:.2f} to {high:.2f})".format(**figures["accuracy"]["drop"])
        costs = f"{figures['macs']['after'] / 1e9:.2f}", f"{figures['latency_ms']['after']:.1f}"
        scores = figures["accuracy"]["compressed"]
        values = scores["value"], scores["details"]["AP50"], scores["details"]["per_class"]["person"]
        common.row(name, *(f"{value:.1f}" for value in values), lost, *costs)


PARTS = {"controller": controller, "curves": curves, "float": floats, "dpu": dpu}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.detector", description=__doc__.split("\n")[0])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--builds", nargs="+", choices=BUILDS, default=BUILDS)
    parser.add_argument("--beside", nargs="+", type=Path, default=[], help="Other exported runs of fcos.")
    parser.add_argument("--searches", nargs="+", type=Path, default=sorted(EXAMPLE.glob("search/*.csv")))
    arguments = parser.parse_args()
    for name in arguments.parts:
        absent = [path for path in (EXAMPLE / "edgekit.toml", VAL) if not path.exists()]
        if absent and name != "controller":
            print(f"{name}: not measured ({absent[0]} is absent)")
        else:
            PARTS[name](arguments)


if __name__ == "__main__":
    main()

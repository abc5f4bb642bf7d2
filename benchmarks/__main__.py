"""edgekit beside its peers, on the models and images in ../shared/data: the tables of docs/benchmarks.md."""

import argparse
import functools

import edgekit
from benchmarks import common, pruning, quantization

SECTIONS = {
    "cpu": quantization.cpu,
    "peers": quantization.peers,
    **{"-".join(row): functools.partial(quantization.board, *row) for row in quantization.BOARD_ROWS},
    "cost": quantization.cost,
    "race": quantization.race,
    "memory": quantization.memory,
    "passes": quantization.passes,
    "cuts": pruning.cuts,
    "pruning-peers": pruning.pruning_peers,
    "coverage": pruning.coverage,
    "recovery": pruning.recovery,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--models", nargs="+", choices=common.MODELS, default=common.MODELS)
    arguments = parser.parse_args()
    if not (data := common.HERE.parent.parent / "shared" / "data").is_dir():
        parser.error(f"{data} is absent. It holds third-party models and images, which edgekit cannot ship.")
    names = []
    for name in arguments.models:
        try:
            common.float_file(name)
            names.append(name)
        except edgekit.InputError as error:
            print(f"{name}: not measured ({error})")
    for section in arguments.sections:
        SECTIONS[section](names)


main()

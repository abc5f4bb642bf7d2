"""Sort the photographs into training and held-out folders, by place: neighbouring frames are near copies.

python examples/paving/split.py ZEBRA TACTILE OTHERS OUTPUT

ZEBRA and TACTILE hold images/ and labels/. OTHERS holds photographs of anything else, taken as background.
"""

import shutil
import sys
from pathlib import Path

import cv2
import numpy as np

HELD_OUT = {"zebra_crossing": [*range(1, 57), *range(104, 117)], "tactile_paving": [5, 6, 7]}


def folder_for(output: Path, name: str, classes: list[str]) -> Path:
    for part in ("images", "labels"):
        (output / name / part).mkdir(parents=True)
    (output / name / "classes.txt").write_text("\n".join(classes) + "\n")
    return output / name


def main(zebra: Path, tactile: Path, others: Path, output: Path) -> None:
    for name, source in (("zebra_crossing", zebra), ("tactile_paving", tactile)):
        train, test = (
            folder_for(output, f"{name}-{side}", ["background", name]) for side in ("train", "test")
        )
        for image in sorted((source / "images").glob("*.jpg")):
            folder = test if int(image.stem) in HELD_OUT[name] else train
            shutil.copyfile(image, folder / "images" / image.name)
            shutil.copyfile(source / "labels" / f"{image.stem}.png", folder / "labels" / f"{image.stem}.png")
    folder = folder_for(output, "others", ["background"])
    for index, image in enumerate(sorted(others.rglob("*.jpg"))):
        shutil.copyfile(image, folder / "images" / f"{index}.jpg")
        cv2.imwrite(
            str(folder / "labels" / f"{index}.png"), np.zeros(cv2.imread(str(image)).shape[:2], np.uint8)
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

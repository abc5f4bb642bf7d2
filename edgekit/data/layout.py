"""Where the usual data set layouts keep their labels, and their images."""

from pathlib import Path

from edgekit.data.samples import images_root
from edgekit.runtime.errors import InputError
from edgekit.runtime.images import find_files

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_FOLDERS = {
    "segment": ("labels", "masks", "annotations", "SegmentationClass"),
    "depth": ("depth", "depths", "labels"),
    "detect": ("labels",),
}


def find_labels(val: Path, task: str) -> Path | None:
    """The labels that belong to the images in `val`. For class folders, that is the images' own folder."""
    images = images_root(val)
    if not images.is_dir():
        return None
    if task in ("classify", "regress"):
        tables = [folder / f"{name}.csv" for folder in (images, val) for name in ("labels", "Labels")]
        tables += [images.absolute().with_name(f"{images.absolute().name}.csv"), images.parent / "labels.csv"]
        in_folders = task == "classify" and any(file.parent != images for file in find_files(images))
        return next((table for table in tables if table.is_file()), images if in_folders else None)
    parts = images.absolute().parts
    # images/val beside labels/val, or val/images beside val/labels
    guesses = [
        Path(*parts[:i], name, *parts[i + 1 :])
        for i in range(len(parts) - 1, max(0, len(parts) - 4), -1)
        if parts[i].lower() in ("images", "jpegimages", "imgs")
        for name in _FOLDERS[task]
    ]
    guesses += [images / name for name in _FOLDERS[task]]
    if task == "detect":
        guesses += [images.absolute().parent / "annotations" / f"instances_{parts[-1]}.json"]
        for folder in (images, val):
            guesses += [*sorted(folder.glob("[!.]*coco*.json")), folder / "annotations.json"]
        guesses += [images for text in images.glob("*.txt") if text.with_suffix(".jpg").exists()]
        guesses += [images for text in images.glob("*.txt") if text.with_suffix(".png").exists()]
    return next((guess for guess in guesses if guess.exists()), None)


def find_images(labels: Path) -> Path:
    """The folder of images that a COCO or CSV file describes."""
    here, split = labels.absolute().parent, labels.stem.removeprefix("instances_")
    guesses = [here / split, here.parent / split, here.parent / "images" / split, here]
    for guess in guesses:
        if guess.is_dir() and find_files(guess):
            return guess
    raise InputError(
        f"No images lie beside {labels}. Give their folder as --val, and this file as [data] labels."
    )

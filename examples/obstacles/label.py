"""Box labels for photographs that have none, from a teacher and from CamVid's masks. They are model-labelled.

    python examples/obstacles/label.py TEACHER.onnx OUT --photos FOLDER... [--camvid FOLDER]

The teacher is YOLOX-nano at 416 pixels. OUT gets links to the photographs and an annotations.json, which
`edgekit zoo train fcos` reads. A box that the teacher is unsure of is marked as a crowd, and so is
neither object nor background in training.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

from edgekit.graph.load import read_model
from edgekit.graph.session import Session
from edgekit.runtime.decode_boxes import decode
from edgekit.runtime.images import find_files, read_image
from edgekit.runtime.nms import suppress
from edgekit.zoo.fcos.photos import OBSTACLES

SIZE, SURE, UNSURE = 416, 0.5, 0.2
TEACHER_IDS = (0, 1, 2, 3, 5, 6, 7, 10, 11, 56, 57, 58, 59, 60, 62, 63, 68, 69, 72, 75)  # of OBSTACLES
PERSON, CAR = OBSTACLES.index("person"), OBSTACLES.index("car")
CAMVID = {8: CAR, 9: PERSON, 10: PERSON}  # car, pedestrian, bicyclist
EVERY = 4  # neighbouring video frames are nearly the same


def overlaps(first, second):
    """[n, m]: the intersection over the union, and over the area of the first."""
    edges = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = edges.clip(0).prod(axis=2)
    own, other = ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second))
    return shared / (own[:, None] + other - shared + 1e-9), shared / (own[:, None] + 1e-9)


def look(teacher, frame, longest, flip):
    """Rows of left, top, right, bottom, score and class."""
    height, width = frame.shape[:2]
    scale = longest / max(height, width)
    small = cv2.resize(frame[:, ::-1] if flip else frame, (int(width * scale), int(height * scale)))
    canvas = np.full((SIZE, SIZE, 3), 114, np.float32)
    canvas[: len(small), : small.shape[1]] = small
    outputs = teacher({teacher.inputs[0]: canvas.transpose(2, 0, 1)[None].copy()})
    found = decode(outputs, (SIZE, SIZE), 0.05, {"decoder": "yolox", "index": 0})
    boxes = (found.boxes / scale).clip(0, [width, height] * 2)
    boxes = boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0] * 2 if flip else boxes
    return best(np.column_stack([boxes, found.scores, found.classes])[np.isin(found.classes, TEACHER_IDS)])


def best(rows):
    return rows[suppress(rows[:, :4], rows[:, 4], rows[:, 5], 0.5, 100)]


def taught(teacher, frame):
    """Boxes as (corners, class, sure). Two looks vote: one that misses a box halves its score."""
    rows = np.vstack([look(teacher, frame, SIZE, False), look(teacher, frame, 352, True)])
    labels = []
    for row in best(rows):
        votes = rows[(overlaps(rows[:, :4], row[None, :4])[0][:, 0] > 0.5) & (rows[:, 5] == row[5])]
        if (score := votes[:, 4].sum() / 2) > UNSURE:
            box = np.average(votes[:, :4], axis=0, weights=votes[:, 4])
            labels.append((box, TEACHER_IDS.index(int(row[5])), score > SURE))
    return labels


def with_mask(labels, mask):
    """Adds what the teacher missed. Objects that touch are one region, so only a lone walker's is a box."""
    sure = np.array([box for box, _, certain in labels if certain]).reshape(-1, 4)
    for value, kind in CAMVID.items():
        for left, top, width, height, area in cv2.connectedComponentsWithStats(np.uint8(mask == value))[2][
            1:
        ]:
            box = np.array([left, top, left + width, top + height], float)
            if area > 20 and overlaps(box[None], sure)[0].max(initial=0) < 0.5:
                alone = value == 9 and height >= 24 and 2 < height / width < 4.5
                labels.append((box, kind, alone and overlaps(box[None], sure)[1].max(initial=0) < 0.3))
    return labels


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("teacher", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--photos", type=Path, nargs="+", default=[])
    parser.add_argument("--frames", type=Path, nargs="+", default=[], help="Folders of video frames.")
    parser.add_argument("--camvid", type=Path, help="The folder that holds images/ and labels/.")
    given = parser.parse_args()
    teacher = Session(read_model(given.teacher))
    files = [(file, None) for folder in given.photos for file in find_files(folder)]
    files += [(file, None) for folder in given.frames for file in find_files(folder)[::EVERY]]
    if given.camvid:
        pairs = zip(*(find_files(given.camvid / part) for part in ("images", "labels")), strict=True)
        files += list(pairs)[::EVERY]
    given.out.mkdir(parents=True)
    images, annotations = [], []
    for number, (file, mask) in enumerate(files):
        labels = taught(teacher, read_image(file))
        labels = with_mask(labels, cv2.imread(str(mask), cv2.IMREAD_UNCHANGED)) if mask else labels
        images.append({"id": number, "file_name": f"{number:05}{file.suffix}"})
        (given.out / images[-1]["file_name"]).symlink_to(file.resolve())
        for box, kind, sure in labels:
            sized = np.round([*box[:2], *(box[2:] - box[:2])], 1).tolist()
            annotations.append(
                {"image_id": number, "category_id": kind, "bbox": sized, "iscrowd": int(not sure)}
            )
    categories = [{"id": index, "name": name} for index, name in enumerate(OBSTACLES)]
    content = {"info": {"description": "model-labelled"}, "categories": categories, "images": images}
    (given.out / "annotations.json").write_text(json.dumps(content | {"annotations": annotations}))
    sure = [entry["category_id"] for entry in annotations if not entry["iscrowd"]]
    print(f"{len(images)} images, {len(sure)} boxes, {sure.count(PERSON)} of them people")


if __name__ == "__main__":
    main()

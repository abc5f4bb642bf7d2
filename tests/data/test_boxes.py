import json

import cv2
import numpy as np
import pytest

from edgekit.data.boxes import read_coco, read_yolo
from edgekit.runtime.errors import InputError

NAMES = ["person", "kite", "car"]


def coco(folder):
    annotations = [{"image_id": 1, "category_id": i, "bbox": [10 * i, 0, 10, 10]} for i in range(3)]
    categories = [{"id": i, "name": name} for i, name in enumerate(NAMES)]
    content = {"images": [{"id": 1, "file_name": "a.png"}], "categories": categories}
    (folder / "boxes.json").write_text(json.dumps(content | {"annotations": annotations}))
    return read_coco, folder / "boxes.json"


def yolo(folder):
    (folder / "classes.txt").write_text("\n".join(NAMES))
    (folder / "a.txt").write_text("".join(f"{i} {(i + 0.5) / 4} 0.5 0.25 1\n" for i in range(3)))
    return read_yolo, folder


@pytest.mark.parametrize("form", [coco, yolo])
def test_a_model_of_some_of_the_categories_is_scored_on_those(form, tmp_path):
    image, notes = tmp_path / "a.png", []
    cv2.imwrite(str(image), np.zeros((10, 40, 3), np.uint8))
    read, labels = form(tmp_path)
    truths, _ = read([image], labels, {"classes": ["Car", "person"], "class_count": 2}, notes)
    assert truths[image].classes.tolist() == [1, 0]
    assert truths[image].boxes.tolist() == [[0, 0, 10, 10], [20, 0, 30, 10]]
    assert "'kite'" in notes[0]
    # A class with no category may be one of the others, under another name.
    with pytest.raises(InputError, match="not among the model's classes"):
        read([image], labels, {"classes": ["automobile", "person"], "class_count": 2}, notes)

import json

import numpy as np
import pytest
from PIL import Image

import edgekit
from edgekit.data.classes import read_classes
from edgekit.runtime.errors import InputError
from tests.projects import RGB, as_stored, project, quarters, save, solid, write_project

NAMES = {"classes": ["red", "green", "dark blue"]}
TWO_CLASSES = ("float[1,1,8,12] out", "out = ReduceMean<axes=[1]>(image)")


def answers(folder, task, **settings):
    labelled = project(folder, task, val="images", **settings).val
    return {file.name: truth for file, truth in zip(labelled.samples.files, labelled.truths(), strict=True)}


def scores(folder, task, **settings):
    return edgekit.eval(config=write_project(folder, task, val="images", **settings)).scores


def images(folder, *names):
    for name in names:
        save(folder / "images" / name, solid(0, 16, 24))


# Classes


@pytest.mark.parametrize(
    ("folders", "output", "ids"),
    [
        (["0002", "0"], None, [2, 0]),
        (["Dark_Blue", "red"], NAMES, [2, 0]),
        (["cafe\u0301"], {"classes": ["a", "caf\xe9", "c"]}, [1]),
        (["cat", "ant", "bee"], None, [2, 0, 1]),
        (["n00000003"], {"classes": ["n00000001 a", "n00000002 b", "n00000003 c"]}, [2]),
    ],
)
def test_class_folders_keep_the_models_ids(tmp_path, folders, output, ids):
    images(tmp_path, *(f"{name}/more/{index}.png" for index, name in enumerate(folders)))
    assert answers(tmp_path, "classify", output=output) == {f"{i}.png": c for i, c in enumerate(ids)}


@pytest.mark.parametrize(
    ("folders", "output", "message"),
    [
        (["ant", "cat"], None, r"has 2 classes \(ant, cat\) and the model has 3"),
        (["red", "pink"], NAMES, "1 of 2 classes are not among the model's: 'pink'"),
        (["1", "2", "3"], None, "ids are 0 to 2, but the labels use 1 more: 3"),
        (["train", "val", "test"], None, "splits, not classes"),
    ],
)
def test_class_ids_never_shift_silently(tmp_path, folders, output, message):
    images(tmp_path, *(f"{name}/a.png" for name in folders))
    with pytest.raises(InputError, match=message):
        answers(tmp_path, "classify", output=output)


@pytest.mark.parametrize(
    "text",
    [
        "red\ngreen\ndark blue\n\n",
        "\ufeff# mine\r\n2: dark blue\r\n0: red\r\n1: green",
        "0,red\n1,green\n2,dark blue",
    ],
)
def test_class_lists(tmp_path, text):
    (tmp_path / "c.txt").write_text(text, encoding="utf-8")
    assert read_classes(tmp_path / "c.txt") == NAMES["classes"]


@pytest.mark.parametrize("content", [["a", "b"], {"1": "b", "0": "a"}, {"b": 1, "a": 0}])
def test_class_lists_in_json(tmp_path, content):
    (tmp_path / "c.json").write_text(json.dumps(content))
    assert read_classes(tmp_path / "c.json") == ["a", "b"]


# CSV


@pytest.mark.parametrize(
    "text",
    [
        "1.png,2\n2.png,1\n",
        "\ufeffMy labels\r\n\r\nFile;Class\r\n1.PNG;2\r\n;\r\n2.png;1\r\n",
        "label\tpath\nDark blue\tC:\\data\\1.png\ngreen\tC:\\data\\2.png",
        'id,author,label\n1,"Smith, J",2.0\n2,,1.0',
        ",file,kind\n0,1.png,2\n1,2.png,1",
        "1.png 2\n2.png   1",
    ],
)
def test_class_tables_as_people_save_them(tmp_path, text):
    images(tmp_path, "1.png", "2.png")
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    assert answers(tmp_path, "classify", labels="t.csv", output=NAMES) == {"1.png": 2, "2.png": 1}


@pytest.mark.parametrize(
    "text", ["file,x,y,z,note\na.png,1.5,-2,3e2,fine", "a.png;1,5;-2;300", 'a.png,"1,5",\N{MINUS SIGN}2,300']
)
def test_number_tables_as_people_save_them(tmp_path, text):
    images(tmp_path, "a.png")
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    assert answers(tmp_path, "regress", labels="t.csv")["a.png"].tolist() == [1.5, -2, 300]


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("classify", "a.png,0\na.png,1", "2 different labels for"),
        ("classify", "file,p,q\na.png,0,1", "Head the class column `label`"),
        ("classify", "z.png,0", "names none of the images"),
        ("regress", "a.png;1,5;1.200;3", "'1.200' .* is not a plain number"),
        ("regress", "a.png,1,2", "2 columns of numbers.*predicts 3"),
        ("regress", 'a.png,"1,234",2,3', "'1,234' .* is not a plain number"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, task, text, message):
    images(tmp_path, "a.png")
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        answers(tmp_path, task, labels="t.csv")


def test_images_without_labels_and_labels_without_images_are_counted_and_named(tmp_path, caplog):
    images(tmp_path, "a.png", "b.png", "c.png")
    (tmp_path / "t.csv").write_text("file,label\ngone.png,1\na.png,0\nb.png,\n")
    result = scores(tmp_path, "classify", labels="t.csv")
    assert result.notes == [
        "Labels without an image, left out (1): gone.png.",
        "Images without a label, left out (2 of 3): b.png, c.png.",
    ]
    assert caplog.messages == result.notes and result.value == 100


# Masks


def indexed(mask, colours):
    image = Image.fromarray(mask)
    image.putpalette(colours.tobytes())
    return image


@pytest.mark.parametrize(
    ("name", "mask", "data"),
    [
        ("a.png", quarters(), {}),
        ("a_mask.PNG", quarters().astype(np.uint16), {}),
        ("a.jpg.png", np.dstack([quarters()] * 3), {}),
        ("a.png", indexed(quarters(), RGB), {}),
        ("a.png", indexed(2 - quarters(), RGB[::-1]), {"palette": RGB.tolist()}),
        ("a.bmp", RGB[quarters()], {"palette": RGB.tolist()}),
    ],
)
def test_masks_in_every_form_give_the_same_ids(tmp_path, name, mask, data):
    images(tmp_path, "a.jpg")
    save(tmp_path / "labels" / name, mask)
    assert np.array_equal(answers(tmp_path, "segment", **data)["a.jpg"], quarters())


@pytest.mark.parametrize("mark", [np.uint8(1), np.uint8(255), np.True_, np.array([128, 0, 0], np.uint8)])
def test_a_two_class_mask_may_mark_with_any_one_value(tmp_path, mark):
    images(tmp_path, "a.png", "b.png")
    for name, marked in (("a", quarters() == 1), ("b", quarters() == 9)):
        save(tmp_path / f"labels/{name}.png", np.multiply.outer(marked, mark))
    found = answers(tmp_path, "segment", model=TWO_CLASSES)
    assert np.array_equal(found["a.png"], quarters() == 1) and not found["b.png"].any()


def test_255_is_unlabelled_where_other_masks_show_the_ids(tmp_path):
    images(tmp_path, "a.png", "b.png")
    save(tmp_path / "labels/a.png", (quarters() == 1) * np.uint8(255))
    save(tmp_path / "labels/b.png", (quarters() == 1) * np.uint8(1))
    assert np.unique(answers(tmp_path, "segment", model=TWO_CLASSES)["a.png"]).tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (quarters() * 7, r"use 2 more: 7 \(in .*a\.png\), 14 .*\[data\] ignore"),
        (RGB[quarters()], r"3 colours that stand for no class: \[30, 210, 40\].*\[data\] palette"),
        (quarters(16, 16), "is 24x16, but its label is for a 16x16 image"),
    ],
)
def test_masks_that_do_not_fit_are_refused(tmp_path, mask, message):
    images(tmp_path, "a.png")
    save(tmp_path / "labels/a.png", mask)
    with pytest.raises(InputError, match=message):
        answers(tmp_path, "segment")


def test_equal_names_pair_by_folder_and_masks_may_be_smaller(tmp_path):
    for label in (0, 2):
        save(tmp_path / f"images/walk{label}/1.png", solid(label, 16, 24))
        save(tmp_path / f"labels/walk{label}/1.png", np.full((8, 12), label, np.uint8))
    result = scores(tmp_path, "segment")
    assert (result.value, result.notes) == (100, [])


@pytest.mark.parametrize("drawn", ["upright", "as stored", "with its own tag"])
def test_masks_line_up_with_exif_rotated_images(tmp_path, drawn):
    for turn in range(2, 9):
        save(tmp_path / f"images/{turn}.jpg", as_stored(RGB[quarters()], turn), turn)
        mask = quarters() if drawn == "upright" else as_stored(quarters(), turn)
        save(tmp_path / f"labels/{turn}.png", mask, turn if drawn == "with its own tag" else None)
    assert scores(tmp_path, "segment").per_image.tolist() == [100] * 7


# Boxes


def write_coco(folder, categories, boxes, size=(16, 24)):
    content = {
        "images": [{"id": 5, "file_name": "a.jpg", "height": size[0], "width": size[1]}],
        "categories": [{"id": number, "name": name} for number, name in categories.items()],
        "annotations": [{"image_id": 5, "category_id": c, "bbox": box} for c, box in boxes],
    }
    (folder / "c.json").write_text(json.dumps(content))
    return "c.json"


@pytest.mark.parametrize(
    ("categories", "output"),
    [
        ({90: "c", 1: "a", 7: "b"}, None),
        ({7: "Green"}, NAMES),
        ({0: "colours", 1: "dark blue", 2: "red", 7: "green"}, NAMES),
        ({1: "red", 7: "verdant", 9: "dark blue"}, NAMES),
    ],
)
def test_coco_categories_map_by_name_or_by_rising_id(tmp_path, categories, output):
    images(tmp_path, "a.jpg")
    labels = write_coco(tmp_path, categories, [(7, [1, 2, 3, 4])])
    truth = answers(tmp_path, "detect", labels=labels, output=output)["a.jpg"]
    assert (truth.classes.tolist(), truth.boxes.tolist()) == ([1], [[1, 2, 4, 6]])


@pytest.mark.parametrize(
    ("categories", "box", "message"),
    [
        ({7: "b"}, [1, 2, 3, 4], "has 1 categories and the model has 3 classes"),
        ({1: "a", 2: "b", 3: "c"}, [1, 2, 3, 4], "1 category ids that it does not list: 7"),
        ({1: "a", 7: "b", 9: "c"}, [1, 2, -3, 4], "negative size"),
        ({1: "a", 7: "b", 9: "c"}, [1, 2], "is not COCO JSON"),
    ],
)
def test_coco_files_that_do_not_fit_are_refused(tmp_path, categories, box, message):
    images(tmp_path, "a.jpg")
    with pytest.raises(InputError, match=message):
        answers(tmp_path, "detect", labels=write_coco(tmp_path, categories, [(7, box)]))


@pytest.mark.parametrize(
    ("size", "box"), [((16, 24), [0, 0, 12, 8]), ((24, 16), [0, 12, 8, 12]), ((32, 48), [0, 0, 24, 16])]
)
def test_boxes_line_up_with_a_rotated_image_however_it_was_labelled(tmp_path, size, box):
    save(tmp_path / "images/a.jpg", as_stored(RGB[quarters()], 6), 6)
    labels = write_coco(tmp_path, {1: "a", 2: "b", 3: "c"}, [(2, box)], size)
    assert scores(tmp_path, "detect", labels=labels).value == pytest.approx(100)


@pytest.mark.parametrize(
    "text",
    ["1 0.25 0.25 0.5 0.5", "\n1.0\t0,25\t0,25\t0,5\t0,5\r\n", "1,.25,.25,.5,.5", "1 0 0 .5 0 .5 .5 0 .5"],
)
def test_yolo_text_as_people_save_it(tmp_path, text):
    images(tmp_path, "a.jpg")
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/a.txt").write_text(text)
    truth = answers(tmp_path, "detect")["a.jpg"]
    assert (truth.classes.tolist(), truth.boxes.tolist()) == ([1], [[0, 0, 12, 8]])


def test_an_image_without_a_yolo_file_counts_as_empty(tmp_path):
    images(tmp_path, "a.jpg", "b.jpg")
    (tmp_path / "images/b.txt").write_text("0 0.25 0.25 0.5 0.5")
    (tmp_path / "images/classes.txt").write_text("green")
    result = scores(tmp_path, "detect", output=NAMES)
    assert result.details["per_class"] == {"green": pytest.approx(50)}  # the box in a.jpg is a false alarm
    assert result.notes == ["Images without a label file, scored as empty (1): a.jpg."]


@pytest.mark.parametrize(
    ("text", "message"),
    [("3 .5 .5 .1 .1", r"use 1 more: 3 \(in .*a\.txt"), ("\n1 6 4 12 8", r"a\.txt, line 2.*fractions")],
)
def test_bad_yolo_text_is_refused_with_its_place(tmp_path, text, message):
    images(tmp_path, "a.jpg")
    (tmp_path / "images/a.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        answers(tmp_path, "detect")


def test_ready_boxes_with_other_ids_are_not_matched_by_order(tmp_path):
    images(tmp_path, "a.jpg")
    body = "b = Constant<value=float[1,1,6]{0,0,6,4,0.9,2}>() m = ReduceMax<keepdims=0>(image) z = Sub(m, m) "
    settings = {"model": ("float[1,1,6] out", body + "out = Add(b, z)")}
    settings["labels"] = write_coco(tmp_path, {1: "a", 2: "b"}, [(2, [0, 0, 12, 8])])
    with pytest.raises(InputError, match=r"predicts class 2, but .* has 2 classes"):
        scores(tmp_path, "detect", **settings)
    found = scores(tmp_path, "detect", output={"classes": ["background", "a", "b"]}, **settings)
    assert found.value == pytest.approx(100)

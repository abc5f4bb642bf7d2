"""Class lists and label tables as spreadsheets and NumPy save them."""

import pytest

from edgekit import InputError
from edgekit.data.classes import class_ids, read_classes
from edgekit.data.tables import Table
from tests.projects import save, solid


@pytest.mark.parametrize(
    "text",
    [
        "id,name\n0,cat\n1,road sign\n2,dog\n",
        "\ufeffsep=;\r\nOur classes;\r\n;\r\nClass Name;ID;Remarks\r\n"
        "dog;2;\r\ncat;0;checked\r\nroad sign;1.0;\r\n",
        ',label\n0,"cat"\n1,"road sign"\n2,"dog"\n,\n',
        "Class name\ncat\nroad sign\ndog\n",
        "Classes\n0 cat\n1 road sign\n2 dog\n",
        "```\ncat\nroad sign\ndog\n```\n",
    ],
)
def test_a_class_table_gives_the_plain_list(tmp_path, text):
    (tmp_path / "classes.csv").write_bytes(text.encode())
    assert read_classes(tmp_path / "classes.csv") == ["cat", "road sign", "dog"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("id,name\n1,cat\n2,dog", "ids 1, 2.*from 0"), ("id,name\n0,cat\n0,dog", "an id of its own")],
)
def test_ids_that_cannot_be_the_models_are_refused(tmp_path, text, cause):
    (tmp_path / "classes.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_classes(tmp_path / "classes.csv")


def test_ids_with_an_exponent_are_ids_and_a_stray_cell_is_named(tmp_path):
    assert class_ids(["2.000e+00", "1E+01"], None, 11, tmp_path, []) == {"2.000e+00": 2, "1E+01": 10}
    with pytest.raises(InputError, match="but for '#DIV/0!'"):
        class_ids(["0", "1", "#DIV/0!"], None, 3, tmp_path, [])


def test_named_values_find_their_columns(tmp_path):
    image = save(tmp_path / "a.png", solid(0))
    (tmp_path / "labels.csv").write_text("Speed,file,frame,angle\n2.5,a.png,7,-1\n")
    found = Table([image], tmp_path / "labels.csv").numbers(2, [], ["angle", "speed"])
    assert found[image].tolist() == [-1, 2.5]

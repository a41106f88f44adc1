import numpy as np
import pytest

from tosmith import FileError, InputError
from tosmith.data.labels import read_labels, read_names
from tosmith.ir import TensorSpec


@pytest.fixture
def saved(tmp_path):
    def save(text, suffix=".txt"):
        (path := tmp_path / f"labels{suffix}").write_bytes(text.encode())
        return path

    return save


def for_model(path, classes):
    return read_labels(path, {"y": TensorSpec(np.dtype("f"), (1, classes))}).names


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".txt", "1. red\n2. sea green\n3. blue"),
        (".txt", "blue 2\nred 0\nsea green 1"),
        (".txt", "blue: 3\nred: 1\nsea green: 2"),
        (".txt", "2: 'blue',\n0: 'red',\n1: \"sea green\","),
        (".txt", "id name\n2 blue\n0 red\n1 sea green"),
        (".txt", '"red",\n"sea green",\n"blue"'),
        (".txt", "red, sea green, blue\n"),
        (".txt", "{2: 'blue',\r\n 0: 'red',\r\n 1: 'sea green'}"),
        (".txt", '["red",\n"sea green",\n"blue"]'),
        (".py", "# colours\nCLASSES = (\n    'red',\n    'sea green',\n    'blue',\n)\n"),
        (".json", '["red", "sea green", "blue"]'),
        (".json", '{"2": "blue", "0": "red", "1": "sea green"}'),
        (".json", '{"blue": 2, "red": 0, "sea green": 1}'),
        (".json", '{"hidden_size": 8, "id2label": {"0": "red", "1": "sea green", "2": "blue"}}'),
        (
            ".json",
            '{"categories": [{"supercategory": "cold", "id": 3, "name": "blue"},'
            '{"id": 1, "name": "red"}, {"id": 2, "name": "sea green"}]}',
        ),
        (".csv", 'index,mid,display_name\n0,/m/09,red\n2,/m/0y,blue\n1,/m/0a,"sea green"\n'),
        (".csv", "Farbe;Nr\r\nblue;2\r\n;\r\nred;0\r\nsea green;1\r\n"),
        (".csv", "name,count\nred,1\nsea green,70\nblue,5"),
        (".csv", "label\nred\nsea green\nblue"),
        (".csv", '"2","blue"\n"0","red"\n"1","sea green"'),
        (".csv", "Colours,\n,\nindex,name\n2,blue\n0,red\n1,sea green"),
        (".tsv", "\tname\n0\tred\n1\tsea green\n2\tblue"),
        (".yaml", "path: data\nnames:\n  0: red\n  1: sea green # or teal\n  2: blue\nnc: 3\n"),
        (".yaml", "names:\n- red\n- sea green\n- blue\n"),
        (".yaml", "nc: 3\nnames: ['red', 'sea green',\n  'blue']\n"),
        (
            ".pbtxt",
            "item {\n name: '/m/0y'\n id: 3\n display_name: 'blue'\n}\n"
            'item { id: 1 display_name: "red" }\nitem { id: 2 display_name: "sea green" }',
        ),
    ],
)
def test_every_form_gives_the_same_names(saved, suffix, text):
    assert read_names(saved(text, suffix)) == {0: "red", 1: "sea green", 2: "blue"}


@pytest.mark.parametrize(
    "names",
    [
        ["1 star", "2 stars", "3 stars"],
        ["2 Stars", "1 Star", "0 Stars"],
        ["1 person", "2 people", "3 people"],
        ["1 day", "3 weeks", "6 months"],
        ["20 km/h", "30 km/h", "stop"],
        ["stage 2", "stage 0", "stage 1"],
        ["Airbus 320", "Boeing 737", "Dash 8"],
        ["background class", "digit 0", "digit 1"],
        ["stage: 2", "stage: 0", "stage: 1"],
        ["[0, 10)", "[10, 20)"],
        ["3", "1", "2"],
        ["0.5", "1.5", "2.5"],
        ["1:1", "4:3", "16:9"],
        ["0 - 9", "10 - 19", "20 - 29"],
        ["[PAD]", "label", "[MASK]"],
        ["(", '"', ",", ")"],
        ["label", "name", "class"],
        ["n01440764 tench, Tinca tinca", "n01443537 goldfish, Carassius auratus"],
    ],
)
def test_numbers_and_marks_may_be_part_of_the_names(saved, names):
    assert for_model(saved("\n".join(names)), len(names)) == dict(enumerate(names))


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".txt", "0 10\n1 20\n2 5"),
        (".txt", "10 0\n20 1\n5 2"),
        (".json", "[10, 20, 5]"),
        (".json", '{"0": 10, "1": 20, "2": 5}'),
        (".json", '{"10": 0, "20": 1, "5": 2}'),
    ],
)
def test_names_may_be_numbers(saved, suffix, text):
    assert read_names(saved(text, suffix)) == {0: "10", 1: "20", 2: "5"}


def test_imagenets_class_index_keeps_its_synsets(saved):
    path = saved('{"0": ["n01440764", "tench"], "1": ["n01443537", "goldfish"]}', ".json")
    assert read_names(path) == {0: "n01440764 tench", 1: "n01443537 goldfish"}


@pytest.mark.parametrize(("classes", "places"), [(5, [0, 1, 4]), (6, [1, 2, 5]), (3, [0, 1, 2])])
def test_the_model_says_what_becomes_of_gaps_in_the_ids(saved, classes, places):
    names = for_model(saved("1: person\n2: bicycle\n5: plane"), classes)
    assert names == dict(zip(places, ["person", "bicycle", "plane"], strict=True))


def test_gaps_are_not_closed_where_two_orders_could_be_meant(saved):
    with pytest.raises(InputError, match="5 labels, from 'person' to 'plane'"):
        for_model(saved("5: plane\n1: person\n2: bicycle"), 3)


@pytest.mark.parametrize(
    ("suffix", "text", "words"),
    [
        (".txt", "0: cat\n1: dog\n1: bird", "class 1 is both 'dog' and 'bird'"),
        (".txt", "1 2\n2 0\n0 1", "either number"),
        (".txt", "{2: 'blue',\n 0: 'red,\n 1: 'green'}", "missing quote"),
        (".txt", "{'cat', 'dog'}", "must be a list"),
        (".json", '{"0": 1, "1": 2, "2": 0}', "either number"),
        (".json", '{"0": "cat", "1": null}', "must be text"),
        (".json", '{"model_type": "vit"}', "id2label"),
        (".csv", "id,name\n2,blue\n0,red\n,green", "'id' must hold class numbers"),
        (".json", "[]", "no labels"),
        (".csv", "id,english,latin\n0,cat,felis\n1,dog,canis", "call one of them 'name'"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(saved, suffix, text, words):
    with pytest.raises(FileError, match=words):
        read_names(saved(text, suffix))

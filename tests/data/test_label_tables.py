import csv
import io
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from autocnn.data import DataError, load, load_for_evaluation

pytestmark = pytest.mark.filterwarnings("error")
LABELS = {"part_1/001.png": "cat", "part_1/002.png": "dog, big", "part_2/003.png": "007", "part_2/é 4.png": "cat"}
ROWS = [list(row) for row in LABELS.items()]


def write(path, rows, start="", **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    path.write_bytes((start + text.getvalue()).encode())


def labels_of(root, data):
    return {Path(f).relative_to(root).as_posix(): data.classes[label] for f, label in zip(data.files, data.labels)}


@pytest.fixture
def root(tree):
    return tree(LABELS)


@settings(
    derandomize=True, deadline=None, max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    spell=st.sampled_from(
        [
            str,
            lambda name: Path(name).name,
            lambda name: Path(name).stem,
            lambda name: Path(name).stem.lstrip("0"),
            lambda name: "C:\\Photos\\" + name.replace("/", "\\").upper(),
            lambda name: " ./" + name.replace("é", "e\u0301"),
        ]
    ),
    header=st.sampled_from([None, ["file", "label"], ["Image ID", "Breed"], ["Datei", "Klasse"]]),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    flags=st.sets(st.sampled_from(["mark", "title", "gaps", "swapped", "index", "trailing"])),
)
def test_a_table_reads_the_same_however_it_was_saved(root, spell, header, delimiter, ending, quoting, flags):
    rows = [[spell(name), label] for name, label in ROWS]
    if header:
        rows.insert(0, header)
    if "swapped" in flags:
        rows = [row[::-1] for row in rows]
    if "index" in flags:
        rows = [[number, *row] for number, row in zip(["", 0, 1, 2, 3] if header else range(4), rows)]
    if "trailing" in flags:
        rows = [[*row, ""] for row in rows]
    if "gaps" in flags:
        rows = [each for row in rows for each in (row, [""] * len(row), [])]
    if "title" in flags:
        rows.insert(0, ["Pets of March 2024"])
    start = "\ufeff" if "mark" in flags else ""
    write(root / "labels.csv", rows, start, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    assert labels_of(root, load(root, test_fraction=0).train) == LABELS


def test_a_table_elsewhere_and_a_column_by_choice(root, tmp_path_factory):
    table = tmp_path_factory.mktemp("elsewhere") / "sheet.csv"
    write(table, [["photo", "age", "kind"], *([name, 3, label] for name, label in ROWS)])
    with pytest.raises(DataError, match="is the label 'age' or 'kind'"):
        load(root, labels=table)
    data = load(root, labels=table, label_column="kind")
    again = load_for_evaluation(root, data.classes, data.preprocessing, labels=table, label_column=2)
    assert labels_of(root, again) == LABELS


def test_one_hot_columns_and_a_column_of_splits(root):
    marks = [[1, 0, "train"], [0, 1, "Training"], [1, 0, "valid"], [0, 1, "test"]]
    write(root / "data.csv", [["filename", "ant", "bee", "split"], *([name, *row] for name, row in zip(LABELS, marks))])
    data = load(root)
    assert [part.labels.tolist() for part in (data.train, data.validation, data.test)] == [[0, 1], [0], [1]]
    assert data.classes == ["ant", "bee"]


def test_a_competitions_folder(tree):
    root = tree("train/1.png train/2.png test/1.png test/2.png")
    write(root / "train.csv", [["id", "label"], [1, 2], [2, 1]])
    write(root / "sample_submission.csv", [["id", "label"], [1, 0], [2, 0]])
    with pytest.warns(UserWarning, match="submission"), pytest.warns(UserWarning, match="test: 2 files are left out"):
        assert labels_of(root, load(root).train) == {"train/1.png": "2", "train/2.png": "1"}
    (root / "sample_submission.csv").unlink()
    write(root / "test.csv", [["id", "label"], [1, 1], [2, 1]])
    assert labels_of(root, load(root).test) == {"test/1.png": "1", "test/2.png": "1"}


def test_unlisted_pictures_are_named_and_missing_ones_are_broken(root):
    write(root / "labels.csv", [ROWS[0], [ROWS[1][0], ""], *ROWS[2:], ["gone.png", "cat"]])
    with pytest.warns(UserWarning, match="002.png is left out: not labelled in labels.csv"):
        with pytest.raises(DataError, match="gone.png: cannot be read"):
            load(root)
        with pytest.warns(UserWarning, match="gone.png"):
            assert len(load(root, test_fraction=0, skip_broken=True).train) == 3


def test_a_table_beside_class_folders(tree):
    root = tree("cat/1.png cat/2.png dog/3.png")
    write(root / "index.csv", [["file", "width", "kind"], ["1.png", 4, "cat"], ["3.png", 4, "dog"]])
    assert load(root, test_fraction=0).train.labels.tolist() == [0, 0, 1]
    write(root / "index.csv", [["file", "dx"], ["1.png", "nv"], ["3.png", "mel"]])
    with pytest.raises(DataError, match="is the label 'dx', or are the folders cat, dog"):
        load(root)
    write(root / "index.csv", [["file", "label"], ["1.png", "cat"], ["2.png", "dog"], ["3.png", "dog"]])
    with pytest.raises(DataError, match="line 3: .*'dog' here, but a 'cat' by its folder"):
        load(root)
    assert load(root, labels=root / "index.csv", test_fraction=0).train.labels.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file,label\n001.png,cat\n001.png,dog\n", "line 3: .*another label or split in labels.csv, line 2"),
        (b"file,label\n001.png,dog, big\n", "line 2: the row has 3 cells"),
        (b"file,label\n001.png,cat\n,dog\n", "line 3: the row names no file"),
        (b"file,label\n001.png,#N/A\n", "line 2: the label is '#N/A'"),
        (b'file,label\n001.png,"cat\n002.png,dog\n003.png,dog\n', "line 2: a quotation mark"),
        (b"file,label\n001.png,caf\xe9\n", "line 2: not UTF-8"),
        (b"file,label,split\n001.png,cat,train\n002.png,cat,later\n", "line 3: the split 'later'"),
        (b"file,label\n001.png,cat\ntwin.png,cat\n", "line 3: 'twin.png' could be"),
        (b"file,label\n001.png,\n", "has no column of labels"),
        (b"file,label\nother.jpg,cat\n", "names none of the pictures"),
    ],
)
def test_bad_tables(root, tree, content, message):
    tree("part_1/twin.png part_2/twin.png")
    (root / "labels.csv").write_bytes(content)
    with pytest.raises(DataError, match=f"labels.csv.*{message}"):
        load(root)


def test_a_list_of_the_classes_is_no_table_of_labels(tree):
    root = tree("0/0.png 0/1.png 1/2.png 1/3.png")
    write(root / "labels.csv", [["id", "name"], [0, "stop"], [1, "give way"]])
    assert load(root, test_fraction=0).train.labels.tolist() == [0, 0, 1, 1]


def test_a_class_may_sound_like_a_split(tree):
    root = tree(["test tube/1.png", "flask/2.png"])
    write(root / "labels.csv", [["1.png", "test tube"], ["2.png", "flask"]])
    assert len(load(root).train) == 2


def test_labels_that_look_alike_are_pointed_out(root):
    write(root / "labels.csv", zip(["1.0", "2.0", "3.0", "é 4"], ["cat", "a", "A", "Cat"]))
    with pytest.warns(UserWarning, match="line 4: 'Cat' and 'cat' are two classes"):
        assert load(root).classes == ["A", "Cat", "a", "cat"]


@pytest.mark.parametrize("name", ["labels.xlsx", "annotations.json", "metadata.jsonl"])
def test_labels_in_another_format_are_not_passed_over(root, name):
    (root / name).write_text('{"001.png": "cat"}', "utf-8")
    with pytest.raises(DataError, match=f"{name}: .*save it as CSV"):
        load(root)


@pytest.mark.parametrize("headings", [["width", "height"], ["Author", "Source URL"]])
def test_notes_about_the_files_do_not_rival_the_class_folders(tree, headings):
    root = tree("cat/1.png cat/2.png dog/3.png")
    write(root / "metadata.csv", [["file", *headings], ["1.png", 4, 5], ["3.png", 6, 7]])
    with pytest.warns(UserWarning, match="metadata.csv is left out"):
        assert load(root).classes == ["cat", "dog"]


def test_class_folders_keep_their_names_beside_a_table_that_numbers_them_and_lists_a_deleted_picture(tree):
    root = tree("cat/1.png cat/2.png dog/3.png")
    write(root / "labels.csv", [["file", "label"], ["1.png", 1], ["2.png", 1], ["3.png", 0], ["4.png", 0]])
    with pytest.warns(UserWarning, match="lists 1 files that do not exist, such as .*4.png"):
        assert load(root).classes == ["cat", "dog"]


def test_a_table_that_calls_every_class_by_one_name_is_not_believed(tree):
    root = tree("cat/1.png dog/2.png")
    write(root / "results.csv", [["file", "label"], ["1.png", "cat"], ["2.png", "cat"]])
    with pytest.raises(DataError, match="line 3: .*'cat' here, but a 'dog' by its folder"):
        load(root)


@pytest.mark.parametrize("header", ["id,image", "id,image_id", "no,photo", "no,id", "nr,bild"])
def test_row_numbers_are_not_taken_for_numbered_pictures(tree, header):
    root = tree([f"img/{number}.png" for number in range(4)])
    rows = [[row, row ^ 1, "cat" if row % 2 else "dog"] for row in range(4)]
    write(root / "labels.csv", [[*header.split(","), "label"], *rows])
    if header == "nr,bild":
        with pytest.raises(DataError, match="columns 0 and 1 could both name"):
            load(root)
    else:
        found = labels_of(root, load(root, test_fraction=0).train)
        assert found == {f"img/{number}.png": "dog" if number % 2 else "cat" for number in range(4)}


@pytest.mark.parametrize("marks", [("FALSE", "TRUE"), ("", "1")])
def test_a_column_of_ticks_for_each_class(root, marks):
    classes = sorted(set(LABELS.values()))
    rows = [[file, *(marks[label == name] for name in classes)] for file, label in LABELS.items()]
    write(root / "labels.csv", [["file", *classes], *rows])
    assert labels_of(root, load(root, test_fraction=0).train) == LABELS

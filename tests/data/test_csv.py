import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autocnn.data import DataError, csv_text, load, load_for_evaluation, load_for_prediction

PIXELS = [f"pixel{n}" for n in range(16)]
HEADER = ["label", *PIXELS]


def text(rows, delimiter=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **{"lineterminator": "\n"} | options).writerows(rows)
    return out.getvalue()


@pytest.fixture
def rows(images, labels):
    return np.column_stack([labels, images.reshape(12, 16)]).tolist()


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="set.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return saved


def label_last(rows):
    return [[*row[1:], row[0]] for row in rows]


FORMS = {
    "clean": lambda r: text([HEADER, *r]),
    "no header": text,
    "semicolons": lambda r: text([HEADER, *r], ";"),
    "tabs": lambda r: text(r, "\t"),
    "aligned with spaces": lambda r: "".join("".join(f"{cell:5}" for cell in row) + "\n" for row in r),
    "byte-order mark": lambda r: "\ufeff" + text(r),
    "CRLF": lambda r: text([HEADER, *r], lineterminator="\r\n"),
    "CR": lambda r: text([HEADER, *r], lineterminator="\r"),
    "empty rows": lambda r: text([[], HEADER, [""] * 17, *r[:5], [], ["  "], *r[5:], [""] * 17]),
    "title": lambda r: text([["Digits; set 2, 2024"] + [""] * 16, ["Rows", 12], [], HEADER, *r]),
    "title without a header": lambda r: text([["My digits"], *r]),
    "title with a stray quote": lambda r: 'Scans at 5" wide\n' + text([HEADER, *r]),
    "sep line": lambda r: "sep=;\n" + text([HEADER, *r], ";"),
    "label last": lambda r: text(label_last([["Class", *PIXELS], *r])),
    "label last under any name": lambda r: text(label_last([["Ziffer", *PIXELS], *r])),
    "label in the middle": lambda r: text([[*row[1:10], row[0], *row[10:]] for row in [HEADER, *r]]),
    "columns sorted by name": lambda r: text(zip(*sorted(zip(HEADER, *r)))),
    "quoted": lambda r: text([HEADER, *r], quoting=csv.QUOTE_ALL),
    "padded": lambda r: text([HEADER, *r]).replace(",", " , "),
    "trailing delimiter": lambda r: text([[*row, ""] for row in r]),
    "empty first column": lambda r: text([["", *row] for row in r]),
    "pandas index": lambda r: text([["", *HEADER], *([n, *row] for n, row in enumerate(r))]),
    "pandas numbered columns": lambda r: text([["label", *range(16)], *r]),
    "pandas numbered, label last": lambda r: text(label_last([["label", *range(16)], *r])),
    "id and notes": lambda r: text([["id", *HEADER, "note"], *([7, *row, 'a, "b"\nc' * row[0]] for row in r)]),
    "only the label is headed": lambda r: text([["label"], *r]),
    "repeated header": lambda r: text([HEADER, *r[:6], HEADER, *r[6:]]),
    "comments": lambda r: "# " + text([HEADER, *r]) + "# the end\n",
    "savetxt": lambda r: text([[f"{cell:.18e}" for cell in row] for row in r]),
    "decimal commas": lambda r: text([[row[0], *(p / 255 for p in row[1:])] for row in r], ";").replace(".", ","),
    "no final newline": lambda r: text(r).rstrip(),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_samples_as_a_clean_file(saved, rows, images, labels, form):
    data = load(saved(FORMS[form](rows)), test_fraction=0)
    np.testing.assert_allclose(data.train.batch()[0], images[:, None] / np.float32(255), atol=1e-7, strict=True)
    assert (data.train.labels.tolist(), data.classes) == (labels.tolist(), ["0", "1", "2"])


@settings(derandomize=True, deadline=None, max_examples=120)
@given(
    names=st.lists(st.sampled_from(["0", "7", "12", "cat", "T-shirt, top", 'a"b', "#", "权重", "x;y"]), min_size=1),
    shape=st.sampled_from([(2, 2, 1), (3, 3, 1), (2, 2, 3), (8, 8, 1)]),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    flags=st.sets(st.sampled_from(["header", "mark", "title", "gaps", "last"])),
    seed=st.integers(0, 99),
)
def test_any_mix_of_forms(tmp_path_factory, names, shape, delimiter, ending, quoting, flags, seed):
    x = np.random.default_rng(seed).integers(2, 256, (len(names), *shape))
    rows = [[name, *image.ravel().tolist()] for name, image in zip(names, x)]
    if flags & {"header", "last"}:
        rows.insert(0, ["label", *(f"p{n}" for n in range(x[0].size))])
    rows = label_last(rows) if "last" in flags else rows
    rows = [["Pictures, March 2024"]] * ("title" in flags) + rows
    rows = [each for row in rows for each in ([row, []] if "gaps" in flags else [row])]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(
        ("\ufeff" * ("mark" in flags) + text(rows, delimiter, lineterminator=ending, quoting=quoting)).encode()
    )
    data = load(path, test_fraction=0)
    assert [data.classes[label] for label in data.train.labels] == names
    assert np.array_equal(np.rint(data.train.batch()[0] * 255), x.transpose(0, 3, 1, 2))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    row=st.integers(0, 7),
    column=st.integers(1, 9),
    cells=st.sampled_from([[], [1, 2], [""], ["x"], ["nan"], ["inf"], ["1e99"], [256], [-3], [-1], ["1_0"], ["1 2"]]),
    header=st.booleans(),
)
def test_any_bad_cell_is_refused_with_its_line(tmp_path_factory, row, column, cells, header):
    rows = [[n % 2, *range(50, 140, 10)] for n in range(8)]
    rows[row][column : column + 1] = cells
    path = tmp_path_factory.getbasetemp() / "bad.csv"
    path.write_text(text([HEADER[:10]] * header + rows))
    with pytest.raises(DataError, match=f"bad.csv, line {row + 1 + header}: "):
        load(path)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda r: "", "no samples"),
        (lambda r: text([HEADER]), "no samples"),
        (lambda r: "<!DOCTYPE html>\n", "web page"),
        (lambda r: text(r).encode("utf-16"), "line 1: not UTF-8"),
        (lambda r: text([*r, ["é", *r[0][1:]]]).encode("cp1252"), "line 13: not UTF-8"),
        (lambda r: text([HEADER, r[0], ["", *r[1][1:]]]), "line 3: the label is empty"),
        (lambda r: text([HEADER, ["N/A", *r[1][1:]]]), "line 2: the label is 'N/A'"),
        (lambda r: text([HEADER, [0.5, *r[1][1:]]]), "line 2: the label 0.5"),
        (lambda r: text([r[0][:2], *r]), "line 1: the row has 2 cells"),
        (lambda r: text([HEADER, ["cat"], *r]), "line 2: the row has 1 cell"),
        (lambda r: text([["cat"] + [""] * 16, *r]).replace("cat", "2"), "line 1: "),
        (lambda r: text(r) + '"cat,1,2\n' + text(r), "line 13: "),
        (lambda r: text(row[:-1] for row in [HEADER, *r]), "line 1: 15 columns of pixels"),
        (lambda r: text([["a", "b", *PIXELS], *([1, *row] for row in r)]), "is the label 'a' or 'b'"),
        (lambda r: text([[*PIXELS, "pixel16"], *r]), "17 columns of pixels"),
        (lambda r: text(label_last(r)), "last column"),
        (lambda r: text([[0, *row[2:], row[0]] for row in r]), "last column"),
    ],
)
def test_bad_files(saved, rows, form, message):
    with pytest.raises(DataError, match=f"set.csv.*{message}"):
        load(saved(form(rows)))


@pytest.mark.parametrize("side", [4, 7, 26, 28])  # 7x7 and 26x26 are also a label and a colour picture
@pytest.mark.parametrize("header", [None, "pixel{}", "{}"])
def test_pixels_alone_never_lose_a_column(saved, side, header):
    x = np.random.default_rng(0).integers(0, 256, (3, side * side))
    heading = [[header.format(n) for n in range(side * side)]] if header and (header != "{}" or side > 4) else []
    path = saved(text(heading + x.tolist()))
    with pytest.raises(DataError, match="has no labels"):
        load(path)
    data = load_for_prediction(path, {"shape": [1, side, side], "pixel_range": [0, 255]})
    assert np.array_equal(np.rint(data.batch()[0] * 255).reshape(3, -1), x)
    assert data.files[0] == f"{path}:{len(heading) + 1}"


def test_options_settle_what_the_file_leaves_open(saved, rows, labels):
    assert (
        load(saved(text(label_last(rows))), label_column=-1, test_fraction=0).train.labels.tolist() == labels.tolist()
    )
    assert load(saved(text(row[:-1] for row in [HEADER, *rows])), size=(3, 5)).train.shape == (1, 3, 5)
    assert load(saved("label,1x1,1x2,1x3,2x1,2x2,2x3\n1,9,8,7,6,5,4")).train.shape == (1, 2, 3)
    data = load(saved("1,0,1000,500,0"), pixel_range=(0, 1000))
    for again in (data.train, load_for_evaluation(saved("1,0,1000,500,0"), data.classes, data.preprocessing)):
        assert again.batch()[0].ravel().tolist() == [0, 1, 0.5, 0]


@pytest.mark.parametrize("names", [["7", "007", "100", "1E2"], ["1", "+1", "01", "1e0", "true"], ["-0", "0", "٠"]])
def test_labels_are_text(saved, rows, names):
    data = load(saved(text([HEADER, *([name, *row[1:]] for name, row in zip(names, rows))])))
    assert [data.classes[label] for label in data.train.labels] == names and len(data.classes) == len(names)


def test_a_label_spelled_as_a_float_and_as_a_whole_number_is_refused(saved, rows):
    with pytest.raises(DataError, match="line 13: are the labels 0 and 0.0 one class or two"):
        load(saved(text([*rows, ["0.0", *rows[0][1:]]])))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", [2, 10, 150, 300, 1000])
@pytest.mark.parametrize("levels", [2, 17, 256])
def test_any_number_of_classes_in_the_first_column(saved, classes, levels):
    x, y = np.random.default_rng(0).integers(0, levels, (2000, 16)), np.arange(2000) % classes
    assert np.array_equal(load(saved(text(np.column_stack([y, x]))), test_fraction=0).train.labels, y)


@pytest.mark.parametrize("classes", [2, 10, 150, 300])
def test_classes_in_an_unnamed_last_column_are_never_taken_for_pixels(saved, classes):
    x, y = np.random.default_rng(0).integers(0, 256, (2000, 16)), np.arange(2000) % classes
    with pytest.raises(DataError, match="last column"):
        load(saved(text(np.column_stack([x, y]))))


def test_colour_planes_named_in_the_header(saved):
    header = ["label", *(f"{colour}{n}" for colour in "rgb" for n in range(4))]
    x = load(saved(text([header, [0] + [255] * 4 + [0] * 8]))).train.batch()[0]
    assert x.mean(axis=(0, 2, 3)).tolist() == [1, 0, 0]


@pytest.mark.filterwarnings("ignore:.*(copies|sample_submission)")
def test_a_kaggle_folder(saved, rows, tmp_path):
    saved(text([HEADER, *rows]), "train.csv")
    saved("ImageId,Label\n1,0\n", "sample_submission.csv")
    saved(text(row[1:] for row in [HEADER, *rows]), "test.csv")
    with pytest.warns(UserWarning, match="test.csv is left out"):
        assert len(load(tmp_path).test) == 3
    saved(text([HEADER, *rows[:2]]), "test.csv")
    assert load(tmp_path).test.labels.tolist() == [0, 1]


def test_a_large_gzipped_file_whose_fractions_come_late(saved, rows, images, little_memory):
    rows[-1][-1] = 0.5
    x = load(saved(gzip.compress(text(rows).encode()), "set.csv.gz"), test_fraction=0).train.batch()[0]
    np.testing.assert_allclose(x.ravel() * 255, [*images.ravel()[:-1], 0.5], rtol=1e-6)


def test_an_endless_line_is_refused(saved, monkeypatch):
    monkeypatch.setattr(csv_text, "MAX_LINE", 100)
    with pytest.raises(DataError, match="line 1: .*limit of 100"):
        load(saved("1," * 500))

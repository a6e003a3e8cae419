"""Observations and count tables, as people save and type them."""

from pathlib import Path

import numpy as np
import pytest

from truedraw.compare.files import read_counts, read_data

SHARED = Path(__file__).parents[4] / "shared" / "data"


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return tmp_path / "data.csv"

    return write


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("1.5\n-2.05\n3\n", None),
        ("1,5\n-2,05\n3,0\n", None),
        ("1.5\r\n\r\n−2.05\r\n3", None),
        ("1.5 -2.05\n3\n", None),
        ("1,5 -2,05\n3\n", None),
        ("1.5, -2.05,\n3\n", None),
        ("1.5, -2.05, 3", None),
        ("1,5;-2,05;3", None),
        ("# two words\n1.5 -2.05\n3\n", None),
        ("My weights in 2024\n\n1.5 -2.05\n3\n", None),
        ("1.5\n-2.05 3\n", "all"),
        ("x\n1,5\n-2,05\n3\n", None),
        ("body weight\n1.5\n-2.05\n3\n", None),
        ('Weights\n""\nx\n1.5\n-2.05\n3\n', None),
        ("Survey 2024\nx\n1.5\n-2.05\n3\n", None),
        ('"","x"\n"1",1.5\n"2",-2.05\n"3",3\n', None),
        ('"x"\n"1" 1.5\n"2" -2.05\n"3" 3\n', None),
        ('"x"\n"1" 1,5\n"2" -2,05\n"3" 3\n', None),
        (",0\n0,1.5\n1,-2.05\n2,3.0\n", None),
        ("ID\tx\n1\t1.5\n2\t-2.05\n3\t3\n", None),
        ('who,x\n"Li, A",1.5\nO\'Neil,-2.05\nBo B,3\n', None),
        ("Title;;\n;;\nage;Weight;note\n30;1,5;\n;-2,05;ill\n41;3;\n", "weight"),
        ("age,weight\nNA,1.5\n35,-2.05\n41,3\n", "2"),
        ("9 1.5\n8 -2.05\n7 3\n", "2"),
    ],
)
def test_observations(write, text, column):
    assert read_data(write(text), column).tolist() == [1.5, -2.05, 3.0]


def test_all_takes_a_rectangle_row_by_row(write):
    for text in "4 2\n3 1\n", ",a,b\n1,4,2\n2,3,1\n":
        assert read_data(write(text), "all").tolist() == [4, 2, 3, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("4 2\n3 1\n", "no header; .*--column all"),
        ("a,b\n4,2\n3,1\n", r"\(a, b\); .*--column NAME"),
        ("age,mass\n30,5 kg\n40,6 kg\n", "--column NAME"),
        ("NA\n1.5\n", "line 1, column 1: 'NA' is missing"),
        ("x\n1.5\n\ninf\n", "line 4, column x: 'inf'"),
        ('x\n1.5\n""\n2.5\n', "line 3, column x: an empty cell"),
        ("1.5,,2.5\n3.5\n", "line 1, column 2: an empty cell"),
        ("x\n?\n1.5\n2.5\n", "line 2"),
        ("about 1.5\n2.5\n3.5\n", "line 1"),
        ("1.5x\n2.5\n3.5\n", "line 1"),
        ("1 2 3\n4 5\n6 7 8\n", "line 2: 2 cells"),
        ("1,5\n2,5\n", "decimal comma or two numbers"),
        ("x\n987\n1,234\n", "line 3.*thousands separator"),
        ("a;x\nu;987\nv;1.234\n", "line 3.*thousands separator"),
        ("a;x\nu;1,5\nv;2,5\nw;2.5\n", "line 4.*mixes commas and points"),
        ("0\n1.5\n2.5\n", "column numbers or values"),
        ("who,x\na,1\nb,2\nTotal,3\n", "line 4.*summary row"),
    ],
)
def test_unclear_observations_are_refused(write, text, message):
    with pytest.raises(ValueError, match=f"data.csv.*{message}"):
        read_data(write(text))


def test_unknown_column(write):
    with pytest.raises(ValueError, match=r"'c'; give --column .* a, b"):
        read_data(write("a,b\n4,2\n"), "c")


@pytest.mark.parametrize(
    ("text", "label", "labels"),
    [
        ("a,b\n3,0\n1,4\n", None, None),
        (",a,b\n1,3,0\n2,1,4\n", None, None),
        (",a,b\nu,3,0\nv,1,4\n", None, None),
        ("id,a,b\n1,3,0\n2,1,4\n", None, None),
        ("a,b,Total\n3,0,3\n1,4,5\n", None, None),
        ("a,b,label,remark\n3,0,7,ok\n1,4,7,ok\n", None, [7, 7]),
        ("a,b,id\n3,0,7\n1,4,7\n", None, [7, 7]),
        ('a;b;Class\n3,0;0;7,0\n1;4;"8"\n', None, [7, 8]),
        ("id,a,b,digit\n11,3,0,7.0\n15,1,4,8.0\n", None, [7, 8]),
        ("kind,a,b\ncat,3,0\ndog,1,4\n", None, ["cat", "dog"]),
        ("a,b,label\n3,0,7.0\n1,4,other\n", None, ["7", "other"]),
        ("a,b,ill\n3,0,TRUE\n1,4,false\n", None, ["True", "False"]),
        ("a,k,b\n3,5,0\n1,6,4\n", "K", [5, 6]),
        ("a,k,b\n3,5,0\n1,6,4\n", "2", [5, 6]),
        ("kind,a,b\ncat,3,0\ndog,1,4\n", "none", None),
    ],
)
def test_count_tables(write, text, label, labels):
    table = read_counts(write(text), label)
    assert table.counts.to_dict("list") == {"a": [3, 1], "b": [0, 4]}
    assert (None if table.labels is None else table.labels.tolist()) == labels


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("3,0,4", ["V1", "V2", "V3"]),
        ("3\n0\n4\n", ["V1", "V2", "V3"]),
        ("y\n3\n0\n4\n", ["V1", "V2", "V3"]),
        ("x y z\n3 0 4\n", ["x", "y", "z"]),
        ("colour,seen\nr,3\ng,0\nb,4\n", ["r", "g", "b"]),
        ('"","face","Freq"\n"1","2",3\n"2","4",0\n"3","6",4\n', ["2", "4", "6"]),
    ],
)
def test_one_row_of_counts(write, text, names):
    table = read_counts(write(text))
    assert table.counts.to_numpy().tolist() == [[3, 0, 4]]
    assert list(table.counts.columns) == names
    assert table.labels is None


def test_numbered_header_is_not_a_row_of_counts(write):
    table = read_counts(write("0,1,label\n3,0,7\n1,4,7\n"))
    assert table.counts.to_dict("list") == {"0": [3, 1], "1": [0, 4]}
    assert read_counts(write("0,1,2,3,4\n3,0,4,1,1\n")).counts.shape == (1, 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n3,0\n1,4\n", "needs a column of labels.*--label"),
        ("a,b,class,group\n3,0,1,1\n1,4,1,1\n", "class, group; choose with --label"),
        ("a,b,y\n3,0,1\n1,-4,1\n", "line 3, column b: '-4' is not a count"),
        ("a,b,y\n3,0.5,1\n1,4,1\n", "line 2, column b: '0.5' is not a count"),
        ("a,b,y\n3,0,cat\n1,4,Cat\n", "line 3, column y: 'Cat' differs .* letter case"),
        ("a,b,y\n3,NA,1\n1,4,1\n", "line 2, column b: 'NA' is not a count"),
        ("a,b,y\n3,0,1\n1,4,\n", "line 3, column y: an empty cell is a missing label"),
    ],
)
def test_unclear_counts_are_refused(write, text, message):
    with pytest.raises(ValueError, match=f"data.csv.*{message}"):
        read_counts(write(text), labelled=True)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the outside sample files")
def test_real_files():
    assert read_data(SHARED / "normal100.txt").mean() == pytest.approx(5.089332, abs=1e-6)
    digits = read_counts(SHARED / "digits-train.csv", labelled=True)
    assert digits.counts.shape == (3822, 64)
    assert np.bincount(digits.labels).tolist() == [375, 389, 380, 389, 387, 376, 377, 387, 380, 382]


def test_row_numbers_never_stand_in_for_the_data(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text(",x\n0,True\n1,True\n2,False\n")
    assert read_data(path).tolist() == [1, 1, 0]
    for text, said in (
        ('"","w"\n"1","2.9kg"\n"2","0.4kg"\n"3","3kg"\n', "2.9kg"),
        ("c(2.9, 0.4, 3.8)\n", "2.9"),
    ):
        path.write_text(text)
        with pytest.raises(ValueError, match=said):
            read_data(path)


@pytest.mark.parametrize("size", [5, 10, 11, 15, 1000])
@pytest.mark.parametrize("kind", ["normal", "binary", "rising"])
def test_a_vector_as_r_writes_it(write, kind, size):
    x = np.random.default_rng(size).normal(size=size)
    cells = [f"{v:.7g}" for v in {"normal": x, "binary": x > 0, "rising": np.sort(x)}[kind]]
    text = "".join(" ".join(cells[i : i + 5]) + "\n" for i in range(0, size, 5))
    assert read_data(write(text)).tolist() == list(map(float, cells))


@pytest.mark.parametrize(("means", "form"), [([0, 0, 0, 0, 9], ".3f"), (0, ".18e")])
def test_five_columns_that_r_did_not_write(write, means, form):
    rows = np.random.default_rng(1).normal(means, size=(40, 5))
    with pytest.raises(ValueError, match="5 columns"):
        read_data(write("".join(" ".join(format(v, form) for v in row) + "\n" for row in rows)))

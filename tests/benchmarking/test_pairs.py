"""Reading LFW's format and tables of pairs."""

import pytest

from faceage.benchmarking.pairs import read_pairs
from faceage.errors import FaceageError

HEAD = "path_a,path_b,same"


@pytest.fixture
def read(tmp_path):
    def read(text, name="pairs.csv"):
        (tmp_path / name).write_text(text)
        return read_pairs(tmp_path / name)

    return read


def test_lfws_format(read):
    listed = read("2\t1\r\nAl_B\t1\t12\r\nAl_B\t1\tCy\t3\r\nDi 2 3\nDi 2 Ed 1\n\n", "pairs.txt")
    assert listed.pairs[["path_a", "path_b", "same", "fold"]].to_numpy().tolist() == [
        ["Al_B/Al_B_0001.jpg", "Al_B/Al_B_0012.jpg", True, "0"],
        ["Al_B/Al_B_0001.jpg", "Cy/Cy_0003.jpg", False, "0"],
        ["Di/Di_0002.jpg", "Di/Di_0003.jpg", True, "1"],
        ["Di/Di_0002.jpg", "Ed/Ed_0001.jpg", False, "1"],
    ]
    subjects = listed.dataset.images["subject"].to_numpy()
    assert len(subjects) == 6
    assert subjects[listed.positions()[1]].tolist() == ["Al_B", "Cy", "Di", "Ed"]


def test_a_table_in_lfws_order_gets_lfws_folds(read):
    labels = [1, 1, 1, 0, 0, 0] * 10
    listed = read("\n".join([HEAD, *(f"a{at},b{at},{same}" for at, same in enumerate(labels))]))
    assert listed.pairs["fold"].astype(int).tolist() == [at // 6 for at in range(60)]


def test_subjects_come_from_folders_only_where_these_fit_the_labels(read):
    rows = "x/1,x/2,TRUE\nx/2,x/3,1\nx/1,y/1,false\n"
    listed = read(f"{HEAD}\n{rows}")
    assert listed.named
    assert listed.dataset.images["subject"].tolist() == list("xxxy")
    listed = read(f"{HEAD}\n{rows.replace('y/1', 'x/4')}")
    assert not listed.named
    assert listed.dataset.images["subject"].factorize()[0].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.txt", "", "does not start with"),
        ("p.txt", "10 300\nA 1 2\n", "announces 6,000 pairs, and has 1"),
        ("p.txt", "1\nA 1 x\nA 1 B 2 3\n", "rows 2, 3: it is neither"),
        ("p.csv", "a,b,label\n1,2,1\n", "no column named path_a"),
        ("p.csv", f"{HEAD}\na,b,2\nc,c,1\nd,,0\n", "(?s)row 4: path_b.*row 2: same.*row 3: an im"),
        ("p.csv", f"{HEAD}\na,b,1\n", "both genuine and impostor"),
        ("p.csv", f"{HEAD},fold\na,b,1,0\na,c,0,0\n", "at least 2 folds"),
        ("p.csv", f"{HEAD},subject_a,subject_b\na,b,1,x,x\nc,d,1,x,y\na,e,0,z,y\n", "(?s)4.*3"),
    ],
)
def test_faults_are_named(read, name, text, message):
    with pytest.raises(FaceageError, match=message):
        read(text, name)

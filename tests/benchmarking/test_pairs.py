"""Reading pair lists in the forms in which they circulate."""

import gzip

import pandas as pd
import pytest

from faceage.benchmarking.pairs import read_pairs
from faceage.errors import FaceageError

HEAD = "path_a,path_b,same"


@pytest.fixture
def read(tmp_path):
    def read(text, name="pairs.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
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


NAMES = ["Al_B", "Cy-D", "Di_Jr", "Ed"]
# The subjects and image numbers of four genuine pairs, and then of four impostor pairs.
PAIRS = [(name, 1, name, 2) for name in NAMES] + [
    (NAMES[at - 1], 1, NAMES[at], 2) for at in range(4)
]
LFW_LINES = [f"{a} {i} {j}" if a == b else f"{a} {i} {b} {j}" for a, i, b, j in PAIRS]
ROWS = [(f"{a}/{a}_{i:04d}.jpg", f"{b}/{b}_{j:04d}.jpg", int(a == b)) for a, i, b, j in PAIRS]


def lines(form, labels=(0, 1)):
    return "".join(form.format(a=a, b=b, same=labels[same]) + "\n" for a, b, same in ROWS)


FORMS = {
    "one_fold.txt": "\n".join(["4", *LFW_LINES]),
    "uncounted.txt": "\r\n".join(LFW_LINES).replace(" ", "\t"),
    "kaggle.csv": "name,imagenum1,imagenum2,\n" + ",\n".join(LFW_LINES).replace(" ", ","),
    "labeled.csv": "".join(f"{a},{i},{b},{j},{int(a == b)}\n" for a, i, b, j in PAIRS),
    "label_last.txt": lines("{a} {b} {same}"),
    "trials.txt": lines("{a} {b} {same}", ("nontarget", "target")),
    "minus_one.txt": lines("{a} {b} {same}", (-1, 1)),
    "label_first.txt": "# label, then files\n" + lines("{same} {a} {b}"),
    "quoted.csv": lines('"{a}","{b}",{same}', (False, True)),
    "powershell.txt": lines("{a}\t{b}\t{same}").encode("utf-16"),
    "cplfw.txt": lines("{a} {same}\r\n{b} {same}"),
    "usual.csv": "img1,img2,label,age_gap\n" + lines("{a},{b},{same},12").replace("/", "\\"),
    "titled.csv": f"Our pairs, 2024\n\n{HEAD}\n" + lines("{a},{b},{same}"),
    "packed.txt.gz": gzip.compress(lines("{a} {b} {same}").encode()),
    "usual.txt": "Is same;Image A;Image B\n" + lines("{same};{a};{b}"),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_pairs(read, name):
    listed = read(FORMS[name], name)
    assert list(map(tuple, listed.pairs[HEAD.split(",")].to_numpy())) == ROWS
    assert listed.named
    assert listed.pairs["subject_b"].tolist() == NAMES * 2


def test_a_dataframe_is_a_list_too():
    listed = read_pairs(pd.DataFrame(ROWS, columns=["file_x", "file_y", "issame"]))
    assert list(map(tuple, listed.pairs[HEAD.split(",")].to_numpy())) == ROWS


def test_calfws_numbers_are_folds_and_its_file_names_hold_the_subjects(read):
    numbers = [1, 1, 2, 2, 0, 0, 0, 0]
    text = "".join(
        f"{a}_{i:04d}.jpg {n}\n{b}_{j:04d}.jpg {n}\n"
        for (a, i, b, j), n in zip(PAIRS, numbers, strict=True)
    )
    pairs = read(text, "pairs_CALFW.txt").pairs
    assert pairs["same"].tolist() == [True] * 4 + [False] * 4
    assert pairs["fold"].tolist() == list("11221122")
    assert pairs["subject_b"].tolist() == NAMES * 2


def test_agedbs_file_names_hold_the_subjects_and_spaces(read):
    al, older, cy = "7_Al B _31_m.jpg", "8_Al B_64_m.jpg", "9_Cy, D_31_f.jpg"
    pairs = read(f"{al} {older} 1\n{cy} {al} 0\n" * 2, "pairs.txt").pairs
    assert pairs["path_a"].tolist()[:2] == [al, cy]
    assert pairs["subject_a"].tolist()[:2] == ["Al B", "Cy, D"]


def test_lfws_lines_find_crops_that_are_not_in_lfws_layout(read, tmp_path):
    (tmp_path / "Al_B_0001.png").touch()
    assert read(FORMS["one_fold.txt"], "p.txt").pairs["path_b"].iloc[3] == "Ed_0002.png"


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
        ("p.txt", "", "is empty"),
        ("p.txt", "10 300\nA 1 2\n", "announces 6,000 pairs, and has 1"),
        ("p.txt", "2\nA 1 x\nA 1 2\nA 1 B\n", "rows 2, 4: it is not NAME I J"),
        ("p.txt", "a.jpg b.jpg\n", "not a pair list: row 1 is 'a.jpg b.jpg'"),
        ("p.txt", "a.jpg 1\nb.jpg 1\nc.jpg 0\n", "3 lines in all"),
        ("p.txt", "a.jpg 1\nb.jpg 1\nc.jpg 2\nd.jpg 3\n", "row 3: the pair's next line"),
        ("p.txt", "a.jpg b.jpg 1\na.jpg c.jpg 7\n", "row 2: same"),
        ("p.txt", "A 1 B 2 1\nA 1 A 2 1\nA 1 C 1 0\n", "row 1: the label disagrees"),
        ("p.txt", "a/1.jpg a/2.jpg 0\na/1.jpg a/3.jpg 0\na/1.jpg b/1.jpg 1\n", "the opposite"),
        ("p.csv", "img1,img2,differ\na.jpg,b.jpg,1\n", "no column named same"),
        ("p.csv", "img1,img2,label,match\na.jpg,b.jpg,1,0\n", "no column named same"),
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

"""Selection rules, by hand and on FG-NET."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceage.commands.check import check
from faceage.datasets.layouts import FGNet
from faceage.datasets.manifest import Frame
from faceage.datasets.protocols import (
    ADULTS,
    ALL,
    MSP,
    PCSO,
    Selection,
    in_order,
    training_subjects,
)
from faceage.datasets.statistics import statistics


def images(text):
    return Frame(pd.read_csv(io.StringIO(text), dtype=str)).load(None).images


def one_subject(column, values):
    return images(
        f"path,subject,{column}\n" + "".join(f"{n},s,{v}\n" for n, v in enumerate(values))
    )


def kept(protocol, table):
    return protocol.select(Selection(table)).images["path"].tolist()


def test_the_earliest_image_is_enrolled_and_ties_break_by_path():
    assert kept(ALL, images("path,subject,age\nz,s,30\nb,s,20\na,s,20\nalone,t,5")) == [
        "a",
        "b",
        "z",
    ]


def test_adults_drops_only_images_known_to_be_of_children():
    table = images(
        "path,subject,date,birth_date\n"
        "eve,s,2018-03-09,2000-03-10\nbirthday,s,2018-03-10,\nlater,s,2020-01-01,\n"
        "u1,u,2001-01-01,\nu2,u,2002-01-01,"
    )
    assert kept(ADULTS, table) == ["birthday", "later", "u1", "u2"]


def test_months_and_years_are_the_calendars():
    dates = ["2001-02-01", "2001-02-28", "2001-03-01", "2001-03-30", "2003-01-01", "2006-02-01"]
    assert kept(MSP, one_subject("date", dates)) == ["0", "2", "4", "5"]
    assert kept(PCSO, one_subject("date", dates)) == []
    assert kept(MSP, one_subject("date", [*dates[:-1], "2006-01-31"])) == []


def test_whole_year_ages_keep_one_image_each():
    assert kept(MSP, one_subject("age", [17, 20, 20, 21, 22, 25])) == ["1", "3", "4", "5"]


def test_lapses_come_from_dates_before_ages():
    table = images(
        "path,subject,date,age\na,s,2000-01-01,20\nb,s,2004-01-01,23\nc,t,,30\nd,t,2000-01-01,32"
    )
    assert in_order(table)["lapse_years"].tolist() == [0, 4, 0, 2]


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(16 * 24, 28 * 24)), min_size=1, max_size=40),
    st.randoms(),
)
def test_any_selection_obeys_its_rules_in_any_row_order(rows, random):
    table = images(
        "path,subject,age\n" + "".join(f"{n},{s},{age / 24}\n" for n, (s, age) in enumerate(rows))
    )
    selection = MSP.select(Selection(table))
    for _, ages in selection.images.groupby("subject")["age"]:
        assert len(ages) >= 4
        assert ages.min() >= 18
        assert np.ptp(ages) >= 5 - 1e-9
        assert np.diff(ages).min() >= 1 / 12 - 1e-9
    assert len(selection.images) + selection.table()["images"].sum() == len(table)
    assert kept(MSP, table.sample(frac=1, random_state=random.randrange(99))) == kept(MSP, table)


def test_table_1_by_hand():
    table = images("path,subject,age,gender\na,s,20,f\nb,s,22,f\nc,s,30,f\nd,t,40,m\ne,t,46,m")
    assert list(statistics(in_order(table)).values()) == pytest.approx(
        [5, 2, 2.5, 3, 6, 8, 10, 31.6, 20, 46, 50, 50]
    )


def test_the_training_share_depends_only_on_the_ids_and_the_seed():
    subjects = pd.Series([f"s{n % 50}" for n in range(200)])
    chosen = training_subjects(subjects, 0.3, seed=0)
    assert len(chosen) == 15
    assert (
        chosen
        == training_subjects(subjects[::-1][:60], 0.3, seed=0)
        != training_subjects(subjects, 0.3, seed=1)
    )


@pytest.mark.parametrize(
    ("protocol", "expected"), [(ALL, [1002, 82]), (ADULTS, [357, 59]), (MSP, [311, 41])]
)
def test_fgnet(real_data, cache, protocol, expected):
    table = check(FGNet(real_data / "FGNET"), protocol=protocol, cache=cache.root).statistics
    assert table.loc[["Images", "Subjects"], "Selected"].tolist() == expected
    assert table.loc["Oldest age (years)", "All"] == 69

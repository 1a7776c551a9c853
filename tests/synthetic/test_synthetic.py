import datetime
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby, pairwise

import cv2
import numpy as np
import pytest

from faceage.synthetic.cohort import sittings
from faceage.synthetic.drawing import photograph


def histories(subjects, seed):
    return [list(rows) for _, rows in groupby(sittings(subjects, seed), lambda s: s.subject)]


def enrollments(subjects, seed):
    return [history[0] for history in histories(subjects, seed)]


def years(start, end):
    return (end - start).days / 365.25


def test_the_seed_decides_the_cohort():
    assert sittings(5, seed=0) == sittings(5, seed=0)
    assert not set(sittings(5, seed=0)) & set(sittings(5, seed=1))


def test_a_larger_cohort_extends_a_smaller_one():
    assert histories(12, seed=3)[:4] == histories(4, seed=3)


def test_histories_follow_the_date_rules():
    cohort = histories(500, seed=0)
    assert [history[0].subject for history in cohort] == [f"s{k:04d}" for k in range(500)]
    assert {len(history) for history in cohort} == {5, 6, 7, 8, 9}
    for history in cohort:
        first, last = history[0], history[-1]
        assert datetime.date(1995, 1, 1) <= first.date < last.date <= datetime.date(2025, 12, 31)
        assert 18 <= years(first.birth_date, first.date) <= 50
        assert 6 <= years(first.date, last.date) <= 16
        assert last.lapse_years == pytest.approx(years(first.date, last.date))
        assert all((later.date - earlier.date).days >= 31 for earlier, later in pairwise(history))
        assert len({(s.birth_date, s.gender, s.race) for s in history}) == 1
        assert all(0 <= s.quality <= 100 for s in history)


def test_groups_differ_in_geometry_and_not_in_skin_tone():
    cohort = enrollments(400, seed=0)
    in_b = [s.race == "B" for s in cohort]
    faces = [s.person.appearance(0) for s in cohort]
    assert np.corrcoef(in_b, [face.traits["nose_y"] for face in faces])[0, 1] > 0.4
    assert abs(np.corrcoef(in_b, [sum(face.skin) for face in faces])[0, 1]) < 0.15


def test_photographs_are_the_same_on_every_call_and_thread():
    cohort = sittings(2, seed=0)
    serial = np.stack([photograph(s) for s in cohort])
    with ThreadPoolExecutor(4) as pool:
        threaded = np.stack(list(pool.map(photograph, cohort)))
    assert serial.shape == (len(cohort), 192, 160, 3)
    assert serial.dtype == np.uint8
    np.testing.assert_array_equal(serial, threaded)


def test_lower_quality_is_less_sharp():
    def sharpness(sitting):
        gray = cv2.cvtColor(photograph(sitting), cv2.COLOR_RGB2GRAY).astype(np.float32)
        denoised = cv2.GaussianBlur(gray, (0, 0), 1.5)  # grain would pass for detail
        return cv2.Laplacian(denoised, cv2.CV_32F).std() / gray.std()

    for sitting in enrollments(6, seed=0):
        poor, fair, good = (sharpness(replace(sitting, quality=q)) for q in (30, 60, 95))
        assert poor < fair < good


def test_pixel_distance_grows_with_lapse():
    for sitting in enrollments(6, seed=0):
        enrolled = photograph(sitting).astype(float)
        distances = [
            np.linalg.norm(photograph(replace(sitting, lapse_years=lapse)) - enrolled)
            for lapse in (0, 1, 4, 9, 16)
        ]
        assert all(nearer < farther for nearer, farther in pairwise(distances))

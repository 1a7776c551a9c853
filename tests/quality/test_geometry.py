import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from faceage.quality.measures import frontalness, geometric_quality

HEAD = np.array([[-0.5, 0, 0], [0.5, 0, 0], [0, 0.572, 0.5], [-0.4, 1.155, 0], [0.4, 1.155, 0]])
ANGLES = st.floats(-70, 70)


def seen(yaw=0, pitch=0, roll=0, size=60):
    turn = Rotation.from_euler("yxz", [yaw, pitch, roll], degrees=True)
    return size * turn.apply(HEAD)[None, :, :2] + 100


@settings(derandomize=True, deadline=None)
@given(ANGLES, ANGLES, ANGLES, st.floats(5, 500))
def test_frontalness_is_the_squared_cosine_of_the_angle_to_the_camera(yaw, pitch, roll, size):
    cosine = np.cos(np.radians(yaw)) * np.cos(np.radians(pitch))
    assert frontalness(seen(yaw, pitch, roll, size)) == pytest.approx([cosine**2])


def test_quality_by_hand():
    assert geometric_quality(seen()) == pytest.approx([86.466], abs=1e-3)
    assert geometric_quality(seen(yaw=60)) == pytest.approx([63.212 / 4], abs=1e-3)


@pytest.mark.filterwarnings("error")
def test_missing_landmarks_give_nan_and_collapsed_ones_zero():
    landmarks = np.stack([np.full((5, 2), np.nan), np.ones((5, 2))])
    np.testing.assert_array_equal(geometric_quality(landmarks), [np.nan, 0])

"""The five-point warp, against transforms that are known."""

import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from faceage.datasets.dataset import Status
from faceage.errors import FaceageError
from faceage.faces.crop import TEMPLATES, Crop, Surround, similarity
from faceage.faces.decode import decode, face_record

TEMPLATE = TEMPLATES["five_points"] * 112


def linear(scale, angle):
    return scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def photo_of(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    return decode(file.getvalue())


def centers(width, height):
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1) + 0.5


@given(st.floats(0.05, 20), st.floats(-3.1, 3.1), st.floats(-900, 900), st.floats(-900, 900))
def test_a_known_transform_is_recovered(scale, angle, x, y):
    points = (TEMPLATE - [x, y]) @ np.linalg.inv(linear(scale, angle)).T
    expected = np.column_stack([linear(scale, angle), [x, y]])
    np.testing.assert_allclose(similarity(points, TEMPLATE), expected, atol=1e-7)


@given(st.integers(0, 999), st.sampled_from([1, -1]))
def test_noisy_or_mirrored_points_get_umeyamas_solution(seed, mirror):
    points = TEMPLATE * [mirror, 1] + np.random.default_rng(seed).normal(0, 5, (5, 2))
    source, target = points - points.mean(axis=0), TEMPLATE - TEMPLATE.mean(axis=0)
    u, singular, vt = np.linalg.svd(target.T @ source)
    signs = np.array([1, np.linalg.det(u @ vt)])
    turn = (u * signs) @ vt * (singular @ signs) / (source**2).sum()
    expected = np.column_stack([turn, TEMPLATE.mean(axis=0) - turn @ points.mean(axis=0)])
    np.testing.assert_allclose(similarity(points, TEMPLATE), expected, atol=1e-8)


@pytest.mark.parametrize(("scale", "angle"), [(1, 0), (0.6, 0.5), (2.3, -0.7), (4.4, 3)])
@pytest.mark.parametrize(
    ("crop", "shift"), [(Crop(112, 112, "five_points"), 0.5), (Surround(144, 144, margin=32), 16)]
)
def test_the_warp_puts_each_landmark_on_the_template(crop, shift, scale, angle):
    landmarks = (TEMPLATE - 56) @ linear(scale, angle).T + [310, 280]
    distances = np.linalg.norm(centers(640, 600)[:, :, None] - landmarks, axis=-1).min(axis=-1)
    spots = (255 * np.exp(-((distances / scale / 3) ** 2))).round().astype(np.uint8)
    cut = crop.cut(photo_of(spots), face_record(Status.OK, [0, 0, 640, 600], landmarks))[..., 0]
    grid = centers(crop.width, crop.height)
    for point in TEMPLATE + shift:
        near = cut * (np.linalg.norm(grid - point, axis=-1) < 9)
        np.testing.assert_allclose(np.tensordot(near, grid, 2) / near.sum(), point, atol=0.05)


@pytest.mark.parametrize("side", [112, 224])
def test_a_crop_is_insightfaces_to_the_edge(side):
    """InsightFace fits landmarks, counted from pixel centers, and calls a plain `warpAffine`."""
    noise = np.random.default_rng(0).integers(256, size=(90, 80, 3), dtype=np.uint8)
    pixels = cv2.GaussianBlur(noise, (0, 0), 1.5)
    landmarks = (TEMPLATE - 56) @ linear(0.9, 0.3).T + [40, 45]
    matrix, _ = cv2.estimateAffinePartial2D(landmarks, TEMPLATE * side / 112)
    expected = cv2.warpAffine(pixels, matrix, (side, side), borderValue=0)
    assert not expected[0, 0].any()
    face = face_record(Status.OK, [0, 0, 80, 90], landmarks + 0.5)
    cut = Crop(side, side, "five_points").cut(photo_of(pixels), face)
    np.testing.assert_allclose(cut.astype(int), expected, atol=1)


def test_an_image_that_is_already_cropped_is_given_a_gray_surround():
    cut = Surround(21, 31, margin=5).cut(
        photo_of(np.zeros((9, 9), np.uint8)), face_record(Status.OK)
    )
    expected = np.full((31, 21, 3), 128)
    expected[2:28, 2:18] = 0
    np.testing.assert_array_equal(cut, expected)
    with pytest.raises(FaceageError, match="five_points"):
        Surround(align="box")

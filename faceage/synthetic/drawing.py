"""Draw a face, and photograph it."""

from dataclasses import dataclass

import cv2
import numpy as np

from faceage.synthetic.cohort import Appearance, Color, Sitting, mix

WIDTH, HEIGHT = 160, 192
ORIGIN_X, ORIGIN_Y = (WIDTH - 1) / 2, 86.0
# A row and a column, so that a curve costs one row and only the finished shape a whole image.
X = np.arange(WIDTH, dtype=np.float32)[None, :] - ORIGIN_X
Y = np.arange(HEIGHT, dtype=np.float32)[:, None] - ORIGIN_Y
SIDE = np.abs(X)  # a shape drawn on SIDE appears on both halves of the face

Coordinate = np.ndarray | float


def bell(offset: np.ndarray, sd: Coordinate) -> np.ndarray:
    """A Gaussian of height 1."""
    # The cap keeps the tails, and their products, out of slow denormal arithmetic.
    return np.exp(-0.5 * np.minimum(np.square(offset / sd), 30))


def inside(distance: np.ndarray, softness: float = 1.0) -> np.ndarray:
    """Coverage from 0 to 1, given the distance inward from a shape's edge."""
    return np.clip(distance / softness + 0.5, 0, 1)


def between(top: Coordinate, bottom: Coordinate, softness: float = 1.0) -> np.ndarray:
    """Coverage of the region between two curves y(x); none where they meet or cross."""
    return np.maximum(inside(Y - top, softness) - inside(Y - bottom, softness), 0)


def arch(offset: np.ndarray, half_width: float) -> np.ndarray:
    """A parabola of height 1, and 0 beyond `half_width`."""
    return np.maximum(1 - np.square(offset / half_width), 0)


def stretch(grid: np.ndarray) -> np.ndarray:
    """Interpolate a coarse grid smoothly over the canvas."""
    return cv2.resize(grid, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def paint(image: np.ndarray, coverage: np.ndarray, color: Color, tone: Coordinate = 1.0) -> None:
    """Blend `color` times `tone` into a (3, HEIGHT, WIDTH) image, in place."""
    rows = np.flatnonzero(coverage.max(axis=1) > 0.002)
    if rows.size:
        band = slice(rows[0], rows[-1] + 1)
        image[:, band] *= 1 - coverage[band]
        image[:, band] += np.array(color, np.float32)[:, None, None] * (coverage * tone)[band]


INK = (0.07, 0.05, 0.05)
EYE_WHITE = (0.90, 0.88, 0.85)
LIP_RED = (0.58, 0.20, 0.22)
SKULL_HEIGHT = 61.0
RELIEF_PIXELS = 1.2
COMPLEXION_CONTRAST = 0.14


@dataclass(frozen=True)
class Styling:
    """What a subject changes from one day to the next."""

    smile: float  # pixels by which the corners of the mouth rise
    eye_opening: float  # 1 is the subject's usual
    shirt: Color
    backdrop: Color


def draw(face: Appearance, styling: Styling) -> tuple[np.ndarray, np.ndarray]:
    """Color (3, HEIGHT, WIDTH) from 0 to 1, and depth (HEIGHT, WIDTH) in pixels, nearer higher."""
    rng = np.random.default_rng(face.texture_seed)
    strands = 1 + 0.13 * stretch(rng.standard_normal((7, WIDTH // 2), np.float32))
    pores = stretch(rng.standard_normal((HEIGHT // 3, WIDTH // 3), np.float32))
    radius = _head_radius(face)
    head = inside((1 - radius) * face.traits["face_width"])
    skin_tone = (
        (1 + COMPLEXION_CONTRAST * _over_face(face.complexion))
        * (1 + (0.004 + 0.014 * face.wrinkles) * pores)
        * (1 - _creases(face))
    )

    image = np.empty((3, HEIGHT, WIDTH), np.float32)
    image[:] = np.array(styling.backdrop)[:, None, None]
    hair = _hair_outline(face)
    _paint_body(image, face, styling, hair, strands)
    paint(image, head, face.skin, skin_tone)
    _paint_eyes(image, face, styling.eye_opening)
    _paint_nose_and_mouth(image, face, styling.smile)
    fringe = hair * inside(_hairline(face) - Y, softness=2.5)
    paint(image, fringe, face.hair, strands)

    dome = 26 * np.sqrt(np.maximum(1 - np.square(radius), 0))
    # A wider blur above the brows hides the rim of the skull, which would show through the hair.
    crown = inside(-Y - 25, softness=40)
    dome = (1 - crown) * cv2.GaussianBlur(dome, (0, 0), 1.0) + crown * cv2.blur(dome, (15, 15))
    depth = dome + inside(8 * (0.92 - radius)) * _relief(face)
    return image, depth


def _head_radius(face: Appearance) -> np.ndarray:
    """A superellipse: 0 between the eyes and 1 on the outline."""
    traits = face.traits
    height = np.abs(Y) / np.where(Y > 0, traits["chin_y"], SKULL_HEIGHT).astype(np.float32)
    power = traits["jaw_squareness"]
    return ((SIDE / traits["face_width"]) ** power + height**power) ** (1 / power)


def _over_face(field: np.ndarray) -> np.ndarray:
    """Spread a field over the face alone, so that no control point is spent on the backdrop."""
    side, top, bottom = 32, 40, 32
    size = (WIDTH - 2 * side, HEIGHT - top - bottom)
    patch = cv2.resize(field, size, interpolation=cv2.INTER_CUBIC)
    return cv2.copyMakeBorder(patch, top, bottom, side, side, cv2.BORDER_REPLICATE)


def _relief(face: Appearance) -> np.ndarray:
    traits = face.traits
    nose_y, nose_width = traits["nose_y"], traits["nose_width"]
    ridge = np.interp(Y, [-8, nose_y - 3, nose_y + 3], [0, 1, 0]).astype(np.float32)
    nose = ridge * bell(X, 0.55 * nose_width)
    wings = bell(SIDE - 0.8 * nose_width, 2.4) * bell(Y - nose_y + 1.5, 2.6)
    sockets = bell(SIDE - traits["eye_x"], 9) * bell(Y + 1, 6)
    cheeks = bell(SIDE - 24, 10) * bell(Y - 18, 10)
    lips = bell(X, 0.7 * traits["mouth_width"]) * bell(Y - traits["mouth_y"], 5)
    chin = bell(X, 10) * bell(Y - traits["chin_y"] + 9, 5)
    return (
        traits["nose_depth"] * (nose + 0.3 * wings)
        + traits["cheek_depth"] * cheeks
        + 2 * (lips + chin)
        - 3.5 * sockets
        + RELIEF_PIXELS * _over_face(face.relief)
    )


def _creases(face: Appearance) -> np.ndarray:
    """The share of light lost in the eye sockets, under the nose and in wrinkles."""
    traits = face.traits
    across_eye, below_nose = SIDE - traits["eye_x"], Y - traits["nose_y"]
    sockets = bell(across_eye, 9) * bell(Y + 2, 5)
    under_nose = bell(X, 0.8 * traits["nose_width"]) * bell(below_nose - 2, 2)
    bags = bell(across_eye, 6) * bell(Y - 5 - 4 * arch(across_eye, 11), 1)
    fold_x = traits["nose_width"] + 3 + 11 * np.tanh(below_nose / 14 + 0.1)
    folds = bell(SIDE - fold_x, 1.3) * bell(below_nose - 9, 7)
    furrows = bell(np.sin(0.55 * (Y + 0.004 * X**2)), 0.4) * bell(Y + 27, 5) * bell(X, 18)
    lines = 0.16 * bags + 0.2 * folds + 0.17 * furrows
    return 0.2 * sockets + 0.2 * under_nose + 0.04 * folds + face.wrinkles * lines


def _hair_outline(face: Appearance) -> np.ndarray:
    half_width = face.traits["face_width"] + 4 + face.hair_end_y / 12
    dome = np.sqrt(arch(X, half_width))
    return between(-14 - (SKULL_HEIGHT - 6) * dome, face.hair_end_y - 12 + 22 * dome) * inside(
        half_width - SIDE
    )


def _hairline(face: Appearance) -> np.ndarray:
    traits = face.traits
    temples = 40 * (SIDE / traits["face_width"]) ** 5
    sweep = 0.2 * np.abs(X - traits["parting_x"]) - 3
    return np.minimum(traits["hairline_y"] + temples + sweep, -2)


def _paint_body(
    image: np.ndarray, face: Appearance, styling: Styling, hair: np.ndarray, strands: np.ndarray
) -> None:
    width, chin_y = face.traits["face_width"], face.traits["chin_y"]
    paint(image, hair, face.hair, 0.9 * strands)
    neck = inside(0.56 * width + 0.02 * np.maximum(Y - 62, 0) ** 2 - SIDE) * inside(Y - 20)
    chin_shadow = 0.85 - 0.3 * bell(Y - chin_y + 0.02 * X**2, 9)
    paint(image, neck * inside(0.8 * width - SIDE), face.skin, chin_shadow)
    shoulders = np.maximum(70 + 0.0042 * X**2, 70 + 21 * np.sqrt(arch(X, 0.65 * width)))
    paint(image, inside(Y - shoulders), styling.shirt)
    if face.hair_end_y < 20:
        from_ear = np.square((SIDE - width - 0.5) / 5.5) + np.square((Y - 10) / 11)
        paint(image, inside(3 * (1 - from_ear)), face.skin, 0.7 + 0.2 * np.minimum(from_ear, 1))


def _paint_eyes(image: np.ndarray, face: Appearance, opening: float) -> None:
    traits = face.traits
    across = SIDE - traits["eye_x"]
    lid = opening * traits["eye_height"] * arch(across, traits["eye_width"])
    eye = between(-lid, 0.8 * lid)
    from_pupil = np.sqrt(across**2 + (Y + 0.3) ** 2)
    paint(image, eye, mix(EYE_WHITE, face.skin, 0.25))
    paint(image, eye * inside(3.9 - from_pupil), face.iris)
    lashes = between(-lid - 1.5 * np.sqrt(arch(across, traits["eye_width"] + 1)), -lid)
    paint(image, np.maximum(eye * inside(1.8 - from_pupil), 0.9 * lashes), INK)
    glint = bell(np.abs(X + 1.2) - traits["eye_x"], 0.6) * bell(Y + 1.3, 0.6)
    paint(image, 0.8 * eye * glint, EYE_WHITE)

    bow = arch(across - 1, 13)
    brow_y = traits["brow_y"] + traits["brow_arch"] * (0.6 - bow) + traits["brow_slope"] * across
    weight = traits["brow_weight"] * np.sqrt(bow)
    brows = between(brow_y - weight, brow_y + weight, softness=2)
    paint(image, 0.85 * brows, mix(face.hair, INK, 0.55))


def _paint_nose_and_mouth(image: np.ndarray, face: Appearance, smile: float) -> None:
    traits = face.traits
    nostrils = bell(SIDE - 0.55 * traits["nose_width"], 1.8) * bell(Y - traits["nose_y"] - 0.5, 1)
    shadow = mix(face.skin, INK, 0.8)
    paint(image, 0.8 * nostrils, shadow)

    bow = arch(X, traits["mouth_width"] + 0.5 * smile)
    seam_y = traits["mouth_y"] + smile * (bow - 0.7)
    upper = traits["lip_height"] * bow * (0.9 - 0.25 * bell(X, 2))
    lips = between(seam_y - upper, seam_y + 1.2 * traits["lip_height"] * bow**0.8, softness=1.5)
    paint(image, lips, mix(face.skin, LIP_RED, 0.5), 0.8 + 0.2 * inside(Y - seam_y))
    paint(image, 0.8 * bell(Y - seam_y, 0.7) * np.minimum(4 * bow, 1), shadow)


BACKDROP_RANGE = ((0.44, 0.54, 0.65), (0.53, 0.57, 0.54))
AMBIENT_LIGHT = 0.56


def photograph(sitting: Sitting) -> np.ndarray:
    """The sitting's portrait: uint8 RGB, (HEIGHT, WIDTH, 3), the same on every call."""
    rng = np.random.default_rng(sitting.seed)
    flaw = 1 - sitting.quality / 100
    color, depth = draw(sitting.person.appearance(sitting.lapse_years), _styling(rng))
    lit = cv2.merge(list(color * _light(depth, flaw, rng)))
    return _record(_pose(lit, depth, flaw, rng), flaw, rng)


def _styling(rng: np.random.Generator) -> Styling:
    red, green, blue = (rng.uniform(0.15, 0.5) + rng.uniform(-0.1, 0.1, 3)).tolist()
    return Styling(
        smile=rng.uniform(0, 2.5),
        eye_opening=rng.uniform(0.9, 1.1),
        shirt=(red, green, blue),
        backdrop=mix(*BACKDROP_RANGE, rng.uniform()),
    )


def _light(depth: np.ndarray, flaw: float, rng: np.random.Generator) -> np.ndarray:
    """Lambertian shading under one lamp, which strays from above the lens as quality falls."""
    lamp_x = rng.uniform(-1, 1) * (0.05 + 0.7 * flaw)
    lamp_y = -0.35 + rng.uniform(-1, 1) * (0.05 + 0.15 * flaw)
    slope_y, slope_x = np.gradient(depth)
    facing = (1 - lamp_x * slope_x - lamp_y * slope_y) / np.sqrt(
        (1 + slope_x**2 + slope_y**2) * (1 + lamp_x**2 + lamp_y**2)
    )
    exposure = 1.04 - flaw * rng.uniform(0.1, 0.4)
    return exposure * (AMBIENT_LIGHT + (1 - AMBIENT_LIGHT) * np.maximum(facing, 0))


def _pose(
    image: np.ndarray, depth: np.ndarray, flaw: float, rng: np.random.Generator
) -> np.ndarray:
    """Turn, tilt and frame the head; a small turn shifts each point in proportion to its depth."""
    yaw, pitch, roll = (rng.uniform(-1, 1, 3) * [0.14, 0.08, 0.15] * (0.1 + 1.5 * flaw)).tolist()
    shift_x, shift_y = rng.uniform(-4, 4, 2).tolist()
    zoom = rng.uniform(0.96, 1.08)
    cos, sin = float(np.cos(roll)) / zoom, float(np.sin(roll)) / zoom
    source_x = cos * X + (sin * Y + ORIGIN_X + shift_x)
    source_y = cos * Y - (sin * X - ORIGIN_Y - shift_y)
    nearness = _sample(depth, source_x, source_y)
    return _sample(image, source_x - yaw * nearness, source_y - pitch * nearness)


def _sample(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _record(image: np.ndarray, flaw: float, rng: np.random.Generator) -> np.ndarray:
    """Blur in the lens, then noise in the sensor."""
    blurred = cv2.GaussianBlur(image, (0, 0), 0.3 + 2.4 * flaw**1.5)
    grain = (0.003 + 0.035 * flaw**2) * rng.standard_normal((HEIGHT, WIDTH), np.float32)
    return np.clip(255 * (blurred + cv2.merge([grain] * 3)) + 0.5, 0, 255).astype(np.uint8)

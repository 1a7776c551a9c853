"""The drawn people: how each looks, how they age, and when they are photographed."""

import datetime
from dataclasses import dataclass

import numpy as np

Color = tuple[float, float, float]


@dataclass(frozen=True)
class Trait:
    """How one measurement of the face is distributed in the cohort."""

    mean: float
    sd: float
    varies_in: str = "AB"  # the groups in which it tells subjects apart
    group_gap: float = 0.0  # B minus A
    gender_gap: float = 0.0  # male minus female
    per_decade: float = 0.0


# Lengths are pixels from the point between the eyes; widths are measured from the midline.
TRAITS = {
    "face_width": Trait(46.0, 1.1, group_gap=2.0, gender_gap=1.0, per_decade=0.3),
    "chin_y": Trait(66.5, 1.6, "A", group_gap=-2.5, gender_gap=2.0, per_decade=0.4),
    "jaw_squareness": Trait(2.15, 0.11, "B", gender_gap=0.25, per_decade=0.04),
    "hairline_y": Trait(-42.5, 2.2, gender_gap=-2.0, per_decade=-1.5),
    "parting_x": Trait(0.0, 12.0),
    "eye_x": Trait(18.2, 0.3),
    "eye_width": Trait(8.3, 0.6, "A"),
    "eye_height": Trait(3.9, 0.45, "A", gender_gap=-0.4, per_decade=-0.1),
    "brow_y": Trait(-12.0, 1.5, "A", group_gap=-2.0, gender_gap=1.2),
    "brow_arch": Trait(2.4, 0.9, "A", group_gap=-1.2),
    "brow_slope": Trait(0.0, 0.1, "A"),
    "brow_weight": Trait(2.0, 0.45, "A", gender_gap=0.8),
    "nose_y": Trait(23.0, 1.7, "B", group_gap=2.0, per_decade=0.2),
    "nose_width": Trait(7.8, 1.0, "B", gender_gap=0.8),
    "nose_depth": Trait(9.0, 1.5),
    "mouth_y": Trait(41.0, 1.6, "B", per_decade=0.2),
    "mouth_width": Trait(15.5, 1.7, "B", group_gap=-2.0),
    "lip_height": Trait(4.2, 0.7, "B", gender_gap=-0.9, per_decade=-0.2),
    "cheek_depth": Trait(2.5, 1.0, per_decade=-0.2),
}
MUTED_SPREAD = 0.4  # share of a trait's SD left in a group that it does not vary in
FIELD_SHAPE = (11, 9)  # control points of the relief and complexion fields
MIRRORED_SHARE = 0.5  # share of a field's variance that both halves of the face have in common
LATENT_SIZE = len(TRAITS) + 4 * FIELD_SHAPE[0] * FIELD_SHAPE[1]

SKIN_RANGE = ((0.90, 0.74, 0.63), (0.50, 0.34, 0.25))
HAIR_RANGE = ((0.09, 0.07, 0.07), (0.50, 0.35, 0.19))
IRIS_RANGE = ((0.24, 0.14, 0.08), (0.20, 0.29, 0.31))
GRAY_HAIR = (0.68, 0.67, 0.66)


@dataclass(frozen=True, eq=False)
class Appearance:
    """A subject's face on one day, before pose, light and expression."""

    traits: dict[str, float]
    relief: np.ndarray  # FIELD_SHAPE, -1 to 1
    complexion: np.ndarray  # FIELD_SHAPE, -1 to 1
    skin: Color
    hair: Color
    iris: Color
    hair_end_y: float
    wrinkles: float  # 0 to 1
    texture_seed: int


@dataclass(frozen=True)
class Person:
    """Everything about a subject's looks that is fixed for life."""

    seed: int
    gender: str
    race: str
    enroll_age: float
    drift_per_year: float

    def appearance(self, lapse_years: float) -> Appearance:
        """The face `lapse_years` after enrollment."""
        rng = np.random.default_rng(self.seed)
        age = self.enroll_age + lapse_years
        enrolled, destination = rng.standard_normal((2, LATENT_SIZE))
        # A rotation keeps the variance, so old faces are no odder than young ones, and its cosine
        # is the correlation with the enrolled face, which therefore falls linearly.
        kept = max(1 - self.drift_per_year * lapse_years, 0.0)
        latent = kept * enrolled + np.sqrt(1 - kept**2) * destination
        deviations, fields = np.split(latent, [len(TRAITS)])
        relief, complexion = (_mirrored(*pair) for pair in fields.reshape(2, 2, *FIELD_SHAPE))
        graying = np.clip((age - rng.uniform(32, 52)) / 30, 0, 1)
        return Appearance(
            traits={
                name: self._measure(trait, deviation, age)
                for (name, trait), deviation in zip(TRAITS.items(), deviations, strict=True)
            },
            relief=relief,
            complexion=complexion,
            skin=mix(*SKIN_RANGE, rng.uniform()),
            hair=mix(mix(*HAIR_RANGE, rng.uniform() ** 2), GRAY_HAIR, graying),
            iris=mix(*IRIS_RANGE, rng.uniform() ** 2),
            hair_end_y=rng.uniform(35, 85) if self.gender == "female" else rng.uniform(-4, 8),
            wrinkles=float(np.clip((age - rng.uniform(22, 34)) / 35, 0, 1)),
            texture_seed=int(rng.integers(2**63)),
        )

    def _measure(self, trait: Trait, deviation: float, age: float) -> float:
        spread = trait.sd * (1.0 if self.race in trait.varies_in else MUTED_SPREAD)
        return float(
            trait.mean
            + spread * np.clip(deviation, -2.5, 2.5)  # farther out, features collide
            + trait.group_gap * (0.5 if self.race == "B" else -0.5)
            + trait.gender_gap * (0.5 if self.gender == "male" else -0.5)
            + trait.per_decade * (age - 40) / 10
        )


def mix(start: Color, end: Color, share: float) -> Color:
    """The color `share` of the way from `start` to `end`."""
    red, green, blue = (float(a + share * (b - a)) for a, b in zip(start, end, strict=True))
    return red, green, blue


def _mirrored(common: np.ndarray, lopsided: np.ndarray) -> np.ndarray:
    symmetric = (common + common[:, ::-1]) / np.sqrt(2)
    field = np.sqrt(MIRRORED_SHARE) * symmetric + np.sqrt(1 - MIRRORED_SHARE) * lopsided
    return np.tanh(field).astype(np.float32)  # unbounded, the extremes would look like bruises


DAYS_PER_YEAR = 365.25
FIRST_DAY = datetime.date(1995, 1, 1)
LAST_DAY = datetime.date(2025, 12, 31)
MIN_GAP_DAYS = 31
DRIFT_PER_YEAR = 0.02  # the median subject's yearly loss of correlation with the enrolled face
DRIFT_LOG_SD = 0.3


@dataclass(frozen=True)
class Sitting:
    """One photograph of one subject, not yet drawn."""

    subject: str
    date: datetime.date
    birth_date: datetime.date
    gender: str
    race: str  # "A" or "B": abstract groups that differ in geometry alone
    quality: float  # 0 to 100; lower is blurrier, noisier, worse lit and more off-pose
    lapse_years: float  # since the subject's first sitting
    person: Person
    seed: int  # of the day's pose, light, expression and clothes


def sittings(subjects: int, seed: int) -> list[Sitting]:
    """Every sitting, by subject and then date; a larger cohort extends a smaller one."""
    return [sitting for number in range(subjects) for sitting in _history(number, seed)]


def _history(number: int, seed: int) -> list[Sitting]:
    rng = np.random.default_rng([seed, number])
    days = _days_since_enrollment(rng)
    latest_start = (LAST_DAY - FIRST_DAY).days - days[-1]
    enrolled = FIRST_DAY + datetime.timedelta(days=int(rng.integers(latest_start + 1)))
    age_days = int(rng.integers(18 * 366, 50 * 365))
    person = Person(
        seed=int(rng.integers(2**63)),
        gender=str(rng.choice(["female", "male"])),
        race=str(rng.choice(["A", "B"])),
        enroll_age=age_days / DAYS_PER_YEAR,
        drift_per_year=DRIFT_PER_YEAR * rng.lognormal(sigma=DRIFT_LOG_SD),
    )
    return [
        Sitting(
            subject=f"s{number:04d}",
            date=enrolled + datetime.timedelta(days=day),
            birth_date=enrolled - datetime.timedelta(days=age_days),
            gender=person.gender,
            race=person.race,
            quality=round(100 * rng.beta(5, 2), 1),
            lapse_years=day / DAYS_PER_YEAR,
            person=person,
            seed=int(rng.integers(2**63)),
        )
        for day in days
    ]


def _days_since_enrollment(rng: np.random.Generator) -> list[int]:
    """5 to 9 days that span 6 to 16 years and lie at least a month apart."""
    count = int(rng.integers(5, 10))
    span = int(rng.integers(6 * 366, 16 * 365))
    slack = span - (count - 1) * MIN_GAP_DAYS
    offsets = [0, *np.sort(rng.integers(slack + 1, size=count - 2)), slack]
    return [int(offset) + visit * MIN_GAP_DAYS for visit, offset in enumerate(offsets)]

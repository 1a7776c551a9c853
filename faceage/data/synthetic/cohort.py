"""Who is in the synthetic cohort, and when each of them was photographed."""

import datetime
from dataclasses import dataclass

import numpy as np

from faceage.data.synthetic.appearance import Person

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

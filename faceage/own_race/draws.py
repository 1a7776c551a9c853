"""Which images train, are enrolled and are searched for in each seeded draw."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceage.own_race.settings import OrbDesign


@dataclass(frozen=True)
class Draw:
    """Row numbers, each (groups, subjects). `enrolled` and `probes` have the same subjects."""

    training: np.ndarray
    enrolled: np.ndarray
    probes: np.ndarray
    seed: int  # of the random space

    @property
    def blended(self) -> np.ndarray:
        """As many training images as one group has, taken from the groups in turn."""
        return self.training.T.ravel()[: self.training.shape[1]]


def make_draws(images: pd.DataFrame, design: OrbDesign, seed: int) -> list[Draw]:
    """From a pool in order. The first draws are the same however many follow."""
    groups = [rows for _, rows in images.groupby("group")]
    histories = [
        (rows.index.to_numpy(), rows.groupby("subject", sort=False).size().to_numpy())
        for rows in groups
    ]
    draws = []
    for number in range(design.draws):
        rng = np.random.default_rng([seed, number])
        roles = zip(*(_roles(*history, design, rng) for history in histories), strict=True)
        training, enrolled, probes = map(np.array, roles)
        draws.append(Draw(training, enrolled, probes, int(rng.integers(2**63))))
    return draws


def rows_used(draws: list[Draw]) -> pd.Index:
    parts = [rows.ravel() for d in draws for rows in (d.training, d.enrolled, d.probes)]
    return pd.Index(np.unique(np.concatenate(parts)))


def _roles(
    rows: np.ndarray, counts: np.ndarray, design: OrbDesign, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """One group's images: any one of each training subject, the first and a later of each test."""
    starts = counts.cumsum() - counts
    test = rng.choice(np.flatnonzero(counts > 1), design.test_subjects, replace=False)
    others = np.setdiff1d(np.arange(len(counts)), test)
    train = rng.choice(others, design.training_subjects, replace=False)
    return (
        rows[starts[train] + rng.integers(counts[train])],
        rows[starts[test]],
        rows[starts[test] + rng.integers(1, counts[test])],
    )

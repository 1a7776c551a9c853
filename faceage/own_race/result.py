"""The experiment's result: routing, identification, and what any gain is due to."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faceage.datasets.dataset import Status
from faceage.errors import Caution, require
from faceage.extraction.extractor import Faces
from faceage.faces.crop import Crop, Surround
from faceage.own_race import page
from faceage.own_race.design import OrbDesign, sizes
from faceage.own_race.intervals import Intervals
from faceage.own_race.searches import BLENDED, CURVES, EFFECTS, EVERYONE, OWN, Searches
from faceage.page.blocks import Page
from faceage.results import Record, Result, Run, frame, record_cautions
from faceage.settings import checked
from faceage.stats.bootstrap import Estimate
from faceage.stats.rates import lapse_bins
from faceage.storage.atomic import require_unchanged

BY_GROUP = ("router", "identification", "effects")  # `results.json` has their totals in `overall`
EIGENFACES = "eigenfaces.npy"
CEILING = 0.95  # two rates above this have under 5 points in which to differ


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnRaceExperiment(Result):
    """What `orb` found. Tables by `group` end with "All groups", and have `low` and `high`.

    Args:
        router: The `accuracy` of each way to route a probe to its group.
        identification: The `rate` and `mean_rank` for each `space`, `gallery` and `routing`.
        effects: The paired `difference` between two of those rates, for each `effect`.
        effects_by_lapse: The same over all groups, by lapse. Empty without dates or ages.
        cmc: The `rate` at each `rank`, for the conditions that the report draws.
        groups: Each group's `images` and `subjects`, and how many were `testable` and `tested`.
        selection: The `images` and `subjects` that each `rule` left out.
        images: Each image's `path`, `subject`, `status`, and why it was `left_out`.
        design, faces: The settings.
        data, synthetic, data_cautions: The data's name, whether it is drawn, and its faults.
        interval_draws: How many draws the intervals used. None in a run of release 0.1.0.
        eigenfaces: Pictures of the first draw's spaces, or None if the run may not hold faces.

    Example:
        >>> experiment = faceage.Run(saved / "own_race").result
        >>> experiment.figures
        ['attribution', 'cmc', 'by_lapse']
    """

    router: pd.DataFrame
    identification: pd.DataFrame
    effects: pd.DataFrame
    effects_by_lapse: pd.DataFrame
    cmc: pd.DataFrame
    groups: pd.DataFrame
    selection: pd.DataFrame
    images: pd.DataFrame
    design: OrbDesign
    faces: Faces
    data: str
    synthetic: bool
    data_cautions: Sequence[Caution]
    interval_draws: int | None
    eigenfaces: np.ndarray | None

    def effect(self, name: str, group: str = EVERYONE) -> Estimate:
        """A difference in identification: `gallery`, `space`, `routing`, `total` or a control."""
        return _look_up(self.effects, "difference", effect=name, group=group)

    def rate(self, space: str, gallery: str, routing: str, group: str = EVERYONE) -> Estimate:
        """The share of probes identified. The paper's system is "own", "own", "predicted"."""
        condition = {"space": space, "gallery": gallery, "routing": routing}
        return _look_up(self.identification, "rate", **condition, group=group)

    @property
    def pooled_gallery(self) -> int:
        """The number of subjects enrolled in a draw, over all groups."""
        return len(self.groups) * self.design.test_subjects

    @property
    def cautions(self) -> list[Caution]:
        """What a reader must know before quoting the result."""
        cautions = []
        if self.design.shuffle_labels:
            text = (
                "The group labels were shuffled among subjects. This is a negative control, and "
                "its groups are not those of the data."
            )
            cautions.append(Caution("shuffled_labels", text))
        if min(self.rate(*OWN).value, self.rate(*BLENDED).value) > CEILING:
            text = (
                f"Both spaces find over {CEILING:.0%} of probes, which leaves little room for a "
                "difference. Lower orb.rank, or raise orb.test_subjects."
            )
            cautions.append(Caution("ceiling", text))
        if self.interval_draws and (fixed := self._groups_with_fixed_trainers()):
            text = (
                f"Some subjects of {', '.join(fixed)} train every draw, so the intervals cannot "
                "allow for their luck and may be too narrow. Lower orb.training_subjects."
            )
            cautions.append(Caution("fixed_trainers", text))
        if self.effects_by_lapse.empty:
            text = "The images have no dates or ages, so these results say nothing about aging."
            cautions.append(Caution("no_lapse", text))
        return [*cautions, *self.data_cautions]

    def _groups_with_fixed_trainers(self) -> list[str]:
        """Those that need all their subjects in each draw, and have some who are never tested."""
        design, groups = self.design, self.groups.set_index("group")
        all_needed = groups["subjects"] == design.test_subjects + design.training_subjects
        return list(groups.index[all_needed & (groups["testable"] < groups["subjects"])])

    def plot(self, name: str, ax: Axes | None = None) -> Figure:
        if name == "cmc" and ax is not None:
            return page.cmc_in_place_of(ax, self)
        return super().plot(name, ax)

    def summary(self) -> list[str]:
        return page.summary(self)

    def page(self) -> Page:
        return page.report(self)

    def listings(self) -> dict[str, pd.DataFrame]:
        return {"cmc": self.cmc}

    def write_data(self, folder: Path) -> None:
        self.images.to_parquet(folder / "images.parquet", index=False)
        if self.eigenfaces is not None:
            np.save(folder / EIGENFACES, self.eigenfaces)

    def config(self) -> Record:
        return {"orb": self.design, "faces": self.faces}

    def record(self) -> Record:
        tables = {name: getattr(self, name) for name in BY_GROUP}
        return {
            "headline": page.headline(self),
            "attribution": page.attribution(self),
            **record_cautions(self.cautions),
            "data": self.data,
            "synthetic": self.synthetic,
            "data_cautions": [asdict(caution) for caution in self.data_cautions],
            "counts": {
                **self.groups[["images", "subjects", "tested"]].sum().to_dict(),
                "failed_images": (self.images["status"] != Status.OK).sum(),
                "draws": self.design.draws,
                "probes": self.design.draws * self.pooled_gallery,
            },
            "interval_draws": self.interval_draws,
            "groups": self.groups,
            "selection": self.selection,
            **{name: rows[rows["group"] != EVERYONE] for name, rows in tables.items()},
            "overall": {
                name: rows[rows["group"] == EVERYONE].drop(columns="group")
                for name, rows in tables.items()
            },
            "effects_by_lapse": self.effects_by_lapse,
        }

    @classmethod
    def read(cls, run: Run[Any]) -> Self:
        record, design = run.results, run.config["orb"]
        kind = Surround if design["crop"]["_target_"].endswith(".Surround") else Crop
        design = design | {"crop": checked(design["crop"], kind, "orb.crop")}
        router, identification, effects = (
            frame(record[name] + [{"group": EVERYONE} | row for row in record["overall"][name]])
            for name in BY_GROUP
        )
        eigenfaces = None
        if (run.folder / EIGENFACES).exists():
            require_unchanged(run.folder, EIGENFACES)
            eigenfaces = np.load(run.folder / EIGENFACES)
        return cls(
            router=router.astype({"neighbors": "Int64"}),
            identification=identification,
            effects=effects,
            effects_by_lapse=frame(record["effects_by_lapse"]),
            cmc=run.table("cmc"),
            groups=frame(record["groups"]),
            selection=frame(record["selection"]),
            images=run.table("images"),
            design=checked(design, OrbDesign, "orb"),
            faces=checked(run.config["faces"], Faces, "faces"),
            data=record["data"],
            synthetic=record["synthetic"],
            data_cautions=[Caution(**caution) for caution in record.get("data_cautions", [])],
            interval_draws=record.get("interval_draws"),
            eigenfaces=eigenfaces,
        )


def _look_up(table: pd.DataFrame, value: str, **levels: str) -> Estimate:
    for name, level in levels.items():
        known = list(table[name].unique())
        require(level in known, f"There is no {name} {level!r}. There are: {', '.join(known)}.")
        table = table[table[name] == level]
    return Estimate(*table[[value, "low", "high"]].iloc[0].tolist())


def tabulate(
    searches: Searches, intervals: Intervals, pool: pd.DataFrame, design: OrbDesign
) -> dict[str, pd.DataFrame]:
    """The tables about the searches, each under its name in `OwnRaceExperiment`."""
    reported = searches.probes[searches.probes["draw"] < design.draws]
    labels, lapse = searches.by_draw("group"), searches.by_draw("lapse_years")
    tested = reported.groupby("group")["subject"].nunique()
    groups = [({"group": name}, labels == name) for name in tested.index]
    groups.append(({"group": EVERYONE}, np.ones(labels.shape, bool)))
    router, identification, cmc = [], [], []
    for group, chosen in groups:
        for rule in searches.correctly_routed:
            accuracy = intervals.rate(searches.routed(rule, chosen))
            router.append(group | rule._asdict() | _columns("accuracy", accuracy))
        for condition, ranking in searches.rankings.items():
            identified = intervals.rate(ranking.hits(design.rank, chosen))
            mean_rank = intervals.mean(ranking.mean_ranks(chosen))
            columns = _columns("rate", identified) | mean_rank.named("mean_rank")
            identification.append(group | condition._asdict() | columns)
    for condition in CURVES:
        for rank in range(1, design.test_subjects + 1):
            for group, chosen in groups:
                identified = intervals.rate(searches.rankings[condition].hits(rank, chosen))
                columns = _columns("rate", identified)
                cmc.append(group | condition._asdict() | {"rank": rank} | columns)
    by_lapse = [
        (span, (span["lapse_from"] <= lapse) & (lapse < span["lapse_to"]))
        for span, _ in lapse_bins(reported.dropna(subset="lapse_years"))
    ]
    return {
        "groups": sizes(pool).assign(tested=tested).reset_index(),
        "router": pd.DataFrame(router).astype({"neighbors": "Int64"}),
        "identification": pd.DataFrame(identification),
        "effects": _effects(searches, intervals, groups, design.rank),
        "effects_by_lapse": _effects(searches, intervals, by_lapse, design.rank),
        "cmc": pd.DataFrame(cmc),
    }


def _effects(
    searches: Searches,
    intervals: Intervals,
    subsets: Sequence[tuple[Mapping[str, object], np.ndarray]],
    rank: int,
) -> pd.DataFrame:
    rows = []
    for labels, chosen in subsets:
        for name in EFFECTS:
            difference = intervals.mean(searches.effect(name, rank, chosen))
            rows.append({**labels, "effect": name} | _columns("difference", difference))
    return pd.DataFrame(rows)


def _columns(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, "low": estimate.low, "high": estimate.high}

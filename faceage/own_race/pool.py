"""The subjects that the experiment draws from."""

import numpy as np
import pandas as pd

from faceage.data.protocol import Selection
from faceage.data.timeline import in_order
from faceage.errors import require
from faceage.matchers.race_groups import chosen_groups, subject_groups
from faceage.own_race.settings import OrbDesign


def select(images: pd.DataFrame, design: OrbDesign, failed: pd.Series | None = None) -> Selection:
    """The pool, each subject's enrolled image first, with `group`. It is large enough to draw from.

    Subjects with one image stay, since they can train a space.
    """
    images = images.assign(group=subject_groups(images))
    groups = chosen_groups(images["group"], design.groups, "orb.groups")
    design.router.require_room(len(groups))
    pool = Selection(images).without(~images["group"].isin(groups), "subject is in no chosen group")
    if design.gender:
        require("gender" in images, "orb.gender needs a gender column.")
        genders = in_order(images).groupby("subject")["gender"].transform("first").fillna("")
        wanted = design.gender.lower()
        other = ~genders.str.lower().isin([wanted, wanted[0]])  # "male" is also written "M"
        pool = pool.without(other, f"subject is not known to be {design.gender}")
    if failed is not None:
        pool = pool.without(failed, "image is unusable")
    pool = Selection(in_order(pool.images), pool.removals)
    if design.enroll_age:
        require(images["age"].notna().any(), "orb.enroll_age needs ages, or dates and birth dates.")
        youngest, oldest = design.enroll_age
        age = pool.images.groupby("subject")["age"].transform("first", skipna=False)
        outside = ~age.between(youngest, oldest + 1, "left")
        pool = pool.without(outside, f"subject was not enrolled at age {youngest} to {oldest}")
    _require_enough(pool, groups, design)
    return pool


def sizes(images: pd.DataFrame) -> pd.DataFrame:
    """By group: `images`, `subjects`, and those with a second image, who are `testable`."""
    counts = images.groupby(["group", "subject"]).size()
    table = pd.DataFrame({"images": counts, "subjects": 1, "testable": counts > 1})
    return table.groupby("group").sum()


def shuffled(images: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Deal the labels out again among subjects, keeping each group's `sizes` in subjects."""
    rng, by_subject = np.random.default_rng(seed), images.groupby("subject")["group"]
    labels = by_subject.first().groupby(by_subject.size() > 1)
    dealt = labels.transform(lambda some: rng.permutation(some.to_numpy()))
    return images.assign(group=images["subject"].map(dealt))


def _require_enough(pool: Selection, groups: list[str], design: OrbDesign) -> None:
    test, total = design.test_subjects, design.test_subjects + design.training_subjects
    found = sizes(pool.images).reindex(groups, fill_value=0)
    short = found[(found["subjects"] < total) | (found["testable"] < test)]
    lines = [
        f"Each group needs {total} subjects: {test} with two or more images to test, and "
        f"{design.training_subjects} others to train on.",
        *(
            f"  {group} has {row['subjects']}, {row['testable']} of them with two or more images."
            for group, row in short.iterrows()
        ),
        *(f"  Left out, {r.rule}: {len(r.rows):,} images" for r in pool.removals if len(r.rows)),
        "Add subjects, name the larger groups in orb.groups=[...], or lower orb.test_subjects or "
        "orb.training_subjects.",
    ]
    require(short.empty, "\n".join(lines))

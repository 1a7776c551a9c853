"""`faceage check`: validate a data set and give its statistics."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from faceage.data.dataset import Source
from faceage.data.protocol import ADULTS, Protocol, Selection
from faceage.data.statistics import statistics
from faceage.data.tables import name_rows
from faceage.data.timeline import has_time, in_order, require_time
from faceage.report.numbers import UNKNOWN, statistic
from faceage.storage.cache import Cache


@dataclass(frozen=True)
class Checked:
    """Deb et al.'s Table 1 for all the images and for those selected, and what else was found."""

    statistics: pd.DataFrame
    selection: pd.DataFrame
    notes: list[str]

    def __str__(self) -> str:
        table = self.statistics.to_string(float_format=statistic, na_rep=UNKNOWN)
        removed = [
            f"  {rule}: {images:,} images, {subjects:,} subjects"
            for rule, images, subjects in self.selection.itertuples(index=False)
        ]
        rules = "\n".join(["Removed by the protocol, before any face is detected:", *removed])
        return "\n\n".join([table, rules, *self.notes])

    def _repr_html_(self) -> str:
        return self.statistics.to_html(float_format=statistic, na_rep=UNKNOWN)


def check(data: Source, *, protocol: Protocol = ADULTS, cache: Path | None = None) -> Checked:
    """Read the data set, and say what the protocol would keep. No model runs."""
    dataset, notes = data.load(Cache.at(cache)), []
    images = dataset.images
    if has_time(images):
        require_time(images)
    else:
        notes.append(
            "The images have no date or age, so they can train a matcher but not show aging."
        )
    if len(missing := images.index[[not file.is_file() for file in dataset.files()]]):
        notes.append(f"No such file in {name_rows(missing)} ({images.at[missing[0], 'path']!r}).")
    selection = protocol.select(Selection(images))
    table = pd.DataFrame({"All": pd.Series(statistics(in_order(images)))})
    table["Selected"] = pd.Series(statistics(selection.images), dtype=float)
    return Checked(table, selection.table(), notes)

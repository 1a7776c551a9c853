"""From a formula and the genuine table to a model's design matrices."""

from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import FormulaicError

from faceage.errors import FaceageError, require
from faceage.stats.formulas import MOST_TERMS, CheckedFormula, parse

QUALITIES = ["enroll_quality", "probe_quality", "quality"]
ROWS_AT_ONCE = 1 << 17  # of a trend's grid


def variables(genuine: pd.DataFrame) -> pd.DataFrame:
    """What formulas may name: `lapse`, quality in SDs, and text as alphabetical factors."""
    table = genuine.assign(lapse=genuine["lapse_years"])
    numbers = table.select_dtypes("number").columns
    # The two images share one scale, on which a subject's enrollment counts once.
    for names in (["enroll_quality", "probe_quality"], ["quality"]):
        if names := [name for name in names if name in numbers]:
            enrolled = table.drop_duplicates("subject")
            images = pd.concat([(enrolled if n == "enroll_quality" else table)[n] for n in names])
            table[names] = (table[names] - images.mean()) / (images.std() or 1)
    for name in table.columns:
        if name.startswith("probe_") and name.removeprefix("probe_") not in table:
            table[name.removeprefix("probe_")] = table[name]
    return table


@dataclass(frozen=True)
class Design:
    """The rows that have every variable, and the matrices of fixed and random effects."""

    rows: pd.DataFrame
    fixed: ModelSpec
    random: ModelSpec

    @classmethod
    def build(cls, table: pd.DataFrame, fixed: str, random: str, min_group: int) -> "Design":
        """Raise `FaceageError` with the reason if the table cannot support the model."""
        formulas = parse(fixed), parse(random)
        used = sorted(formulas[0].columns | formulas[1].columns)
        _require_columns(table, used)
        rows = table[list(dict.fromkeys(["subject", "score", "lapse", *used]))].dropna()
        require(
            rows["subject"].nunique() > 1, "it needs at least two subjects with all of its columns"
        )
        for name in used:
            require(rows[name].nunique() > 1, f"{name} has only one value")
        levels = {
            name: sorted(rows[name].unique(), key=_alphabetical)
            for name in used
            if name in formulas[0].as_labels or not pd.api.types.is_numeric_dtype(rows[name])
        }
        _require_large_groups(rows, formulas[0], list(levels), min_group)
        width = formulas[0].least_width({name: len(values) for name, values in levels.items()})
        require(width <= MOST_TERMS, f"it has more than {MOST_TERMS} terms")
        for name, values in levels.items():
            rows[name] = pd.Categorical(rows[name], values)
        try:
            with np.errstate(all="ignore"):
                matrices = [f.formula.get_model_matrix(rows, na_action="raise") for f in formulas]
        except (FormulaicError, ValueError, TypeError) as error:
            raise FaceageError(str(error).partition("\n")[0]) from error
        require(np.isfinite(matrices[0]).all(axis=None), "a term is infinite in some rows")
        require(matrices[0].shape[1], "it has no terms")
        require(matrices[0].shape[1] <= MOST_TERMS, f"it has more than {MOST_TERMS} terms")
        return cls(rows, *(matrix.model_spec for matrix in matrices))

    @property
    def terms(self) -> list[str]:
        """Names such as `intercept`, `lapse` and `lapse:gender[male]`."""
        names = self.fixed.column_names
        return ["intercept" if name == "Intercept" else name.replace("[T.", "[") for name in names]

    @property
    def factors(self) -> list[str]:
        """The variables that are labels."""
        return list(self.rows.select_dtypes("category"))

    def matrices(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """X and Z for these rows."""
        try:
            with np.errstate(all="ignore"):
                x, z = (
                    spec.get_model_matrix(rows, na_action="ignore").to_numpy(float)
                    for spec in (self.fixed, self.random)
                )
        except FormulaicError as error:
            cause = str(error).partition("\n")[0]
            raise FaceageError(f"it cannot be followed from 0 to 100 years: {cause}") from error
        return x, z

    def cells(self, min_group: int = 1) -> pd.DataFrame:
        """Each combination of levels that enough subjects have, with its `share` of the rows."""
        if not self.factors:
            return pd.DataFrame({"share": [1.0]})
        subjects = self.rows.groupby(self.factors, observed=True)["subject"]
        shares = subjects.size()[subjects.nunique() >= min_group] / len(self.rows)
        return shares.rename("share").reset_index()

    def along(self, lapses: np.ndarray, cells: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """X and Z at these lapses, averaged over the cells, at mean quality and mean covariates."""
        means = self.rows.select_dtypes("number").mean()
        x = z = np.zeros(1)
        step = max(1, ROWS_AT_ONCE // len(lapses))
        for start in range(0, len(cells), step):
            part = cells.iloc[start : start + step]
            grid = part.merge(pd.DataFrame({"lapse": lapses}), how="cross")
            for name, mean in means.drop(["score", "lapse"]).items():
                if name in ("age", "probe_age", "lapse_years"):  # these run with the lapse
                    mean += grid["lapse"] - means["lapse"]
                grid[name] = 0.0 if name in QUALITIES else mean
            weights = part["share"].to_numpy() / cells["share"].sum()
            own_x, own_z = (
                np.tensordot(weights, matrix.reshape(len(part), len(lapses), -1), 1)
                for matrix in self.matrices(grid)
            )
            x, z = x + own_x, z + own_z
        return x, z


def _require_columns(table: pd.DataFrame, names: list[str]) -> None:
    absent = [name for name in names if name not in table or table[name].isna().all()]
    if absent:
        close = get_close_matches(absent[0], table.columns.difference(names), 1, cutoff=0.8)
        close = close or get_close_matches(absent[0], ["lapse"], 1)
        hint = f" (did you mean {close[0]}?)" if close else ""
        raise FaceageError(f"the data has no {' or '.join(absent)}{hint}")


def _require_large_groups(
    rows: pd.DataFrame, formula: CheckedFormula, labels: list[str], min_group: int
) -> None:
    """No term may be an estimate for a few people. A number with two values makes groups too."""
    two_valued = [name for name in formula.columns - {"lapse"} if rows[name].nunique() == 2]
    groupings = {
        tuple(sorted({name for factor in term for name in factor.columns} & {*labels, *two_valued}))
        for term in formula.terms
    }
    for names in sorted(groupings - {()}, key=lambda names: (len(names), names)):
        require(
            rows.groupby(list(names))["subject"].nunique().min() >= min_group,
            f"{' by '.join(names)} has groups of fewer than {min_group} subjects",
        )


def _alphabetical(level: str | float) -> str | float:
    return level.casefold() if isinstance(level, str) else level

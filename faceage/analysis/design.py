"""From a formula and the genuine table to a model's design matrices."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.errors import FormulaicError

from faceage.errors import FaceageError, require

QUALITIES = ["enroll_quality", "probe_quality"]
MOST_TERMS = 60


def parse(formula: str) -> Formula:
    """The right-hand side of a model, such as `lapse + I(lapse**2) + enroll_age`."""
    try:
        require("~" not in formula and "|" not in formula, "give the fixed effects only")
        return Formula(formula)
    except (FormulaicError, FaceageError, SyntaxError) as error:
        cause = str(error).partition("\n")[0]
        raise FaceageError(f"The formula {formula!r} cannot be read: {cause}") from error


def variables(genuine: pd.DataFrame) -> pd.DataFrame:
    """What formulas may name: `lapse`, quality in SDs, and text as alphabetical factors."""
    table = genuine.assign(lapse=genuine["lapse_years"])
    if set(QUALITIES) <= set(table):
        enrolled = table.drop_duplicates("subject")["enroll_quality"]
        images = pd.concat([enrolled, table["probe_quality"]])
        table[QUALITIES] = (table[QUALITIES] - images.mean()) / (images.std() or 1)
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
        used = sorted({str(v) for text in (fixed, random) for v in parse(text).required_variables})
        # The parser cannot see into stateful transforms such as center().
        used = sorted({*used, *re.findall(r"\b(?:center|scale|poly|bs|cr)\((\w+)", fixed)})
        absent = [name for name in used if name not in table or table[name].isna().all()]
        require(not absent, f"the data has no {' or '.join(absent)}")
        rows = table[list(dict.fromkeys(["subject", "score", "lapse", *used]))].dropna()
        require(
            rows["subject"].nunique() > 1, "it needs at least two subjects with all of its columns"
        )
        coded = re.findall(r"\bC\(\s*(\w+)", fixed)  # numbers that the formula takes for labels
        for name in used:
            require(rows[name].nunique() > 1, f"{name} has only one value")
            if name in coded or not pd.api.types.is_numeric_dtype(rows[name]):
                sizes = rows.groupby(name)["subject"].nunique()
                tiny = ", ".join(f"{k} ({n})" for k, n in sizes[sizes < min_group].head(5).items())
                cause = f"{name} has groups of fewer than {min_group} subjects"
                require(not tiny, f"{cause}: {tiny}" if name in ("gender", "race") else cause)
                rows[name] = pd.Categorical(rows[name], sorted(sizes.index, key=_alphabetical))
        try:
            with np.errstate(all="ignore"):
                matrices = [
                    parse(f).get_model_matrix(rows, na_action="raise") for f in (fixed, random)
                ]
        except (FormulaicError, ValueError) as error:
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

    def cells(self) -> pd.DataFrame:
        """Each combination of factor levels that occurs, with its `share` of the comparisons."""
        if not self.factors:
            return pd.DataFrame({"share": [1.0]})
        shares = self.rows.groupby(self.factors, observed=True).size() / len(self.rows)
        return shares.rename("share").reset_index()

    def along(self, lapses: np.ndarray, cells: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """X and Z at these lapses, averaged over the cells, at mean quality and mean covariates."""
        means = self.rows.select_dtypes("number").mean()
        grid = cells.merge(pd.DataFrame({"lapse": lapses}), how="cross")
        for name, mean in means.drop(["score", "lapse"]).items():
            if name in ("age", "probe_age", "lapse_years"):  # these run with the lapse
                mean += grid["lapse"] - means["lapse"]
            grid[name] = 0.0 if name in (*QUALITIES, "quality") else mean
        x, z = (
            np.average(matrix.reshape(len(cells), len(lapses), -1), 0, cells["share"])
            for matrix in self.matrices(grid)
        )
        return x, z


def _alphabetical(level: str | float) -> str | float:
    return level.casefold() if isinstance(level, str) else level

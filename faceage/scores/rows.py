"""Checks of a score table's rows: are they comparisons, and can their columns be true?"""

import numpy as np
import pandas as pd

from faceage.datasets.manifest import OLDEST
from faceage.datasets.protocols import YEAR, calendar_years
from faceage.scores.columns import CONVERTERS, DATES, NUMBERS
from faceage.tables.cells import BLANK, InputTable

# Labels of a row that sums up others. The first kind may stand many times, as subtotals do.
TOTAL = r"(?:(?:.*\s)?(?:sub ?)?totals?|average|avg|mean|median|gesamt\w*|summe|mittelwert|moyenne)"
STATISTIC = r"(?:.*\s)?(?:sum|count|average|mean)|variance|minimum|maximum|all(?: \w+s)?|overall"
STATISTIC += r"|summary|sd|std|st(?:d|andard)?\.? ?(?:dev\w*|err\w*)|\d\d%"
AFTER_LABEL = r"(?: scores?| ?\(.*\))?[.:]?"
NAME_OR_STATISTIC = ["min", "max", "n", "se", "var"]
RUN = 10  # rows that follow one another twice by no chance
IMAGES = [[f"enroll_{name}", f"probe_{name}"] for name in ("sha256", "path", "key")]


def are_summaries(labels: pd.Series) -> pd.Series:
    """Whether each label is that of a summary. One that could be a name must be among the last."""
    counts = labels.value_counts()
    words = pd.Series(counts.index, counts.index, "str").str.lower()
    once = words[counts == 1]
    sure = labels.isin(words.index[words.str.fullmatch(TOTAL + AFTER_LABEL)])
    sure |= labels.isin(once.index[once.str.fullmatch(f"(?:{STATISTIC}){AFTER_LABEL}")])
    doubtful = labels.isin(once.index[once.str.rstrip(".:").isin(NAME_OR_STATISTIC)])
    at_the_end = (sure | doubtful).iloc[::-1].cummin().iloc[::-1]
    return sure | (at_the_end & (at_the_end.sum() > 1))


def _sums_up_its_table(table: InputTable) -> pd.Series:
    """Whether each row is the last, its subject's only one, and has a statistic of those above.

    Whatever its label, such a row has the mean of two columns. `Max` or `Min` needs only its score.
    """
    cells = table.cells
    is_last = pd.Series(cells.index == cells.index[-1], cells.index)
    label = cells["subject"].iloc[-1]
    if len(cells) <= RUN or (cells["subject"] == label).sum() != 1:
        return is_last & False
    numbers = cells.filter(["score", *NUMBERS]).astype("str")
    numbers = numbers.apply(lambda text: pd.to_numeric(text.str.replace(",", "."), errors="coerce"))
    numbers = numbers.loc[:, numbers.iloc[-1].notna() & (numbers.nunique() > 1)]
    statistic = label.lower().rstrip(".:")
    is_named = statistic in ("min", "max")
    above = numbers.iloc[:-1].agg(statistic if is_named else "mean") if numbers.size else np.nan
    is_close = (numbers.iloc[-1] - above).abs() <= 1e-3 * numbers.std()
    return is_last & bool(is_close.all() and len(is_close) >= (1 if is_named else 2))


def reject_summaries(table: InputTable) -> None:
    """Note the rows that sum up others, or that are only a heading."""
    subjects = table.cells["subject"]
    summary = are_summaries(subjects) | _sums_up_its_table(table)
    table.reject(summary, "the row sums up the others", "subject", "Delete it.")
    if table.cells.columns.isin(["lapse_years", "probe_age", "probe_date"]).any():
        alone = subjects.notna() & (table.cells.count(axis=1) == 1) & ~summary
        table.reject(alone, "the row has nothing but a subject", "subject", "Delete it.")


def reject_strays_among_impostors(table: InputTable, rows: pd.DataFrame) -> None:
    """Note summaries, and images against themselves, in a table that names no subjects."""
    for name in table.cells.columns.drop("score")[:1]:
        table.reject(
            are_summaries(table.cells[name]), "the row sums up the others", name, "Delete it."
        )
    table.reject(same_images(rows), "an image is compared with itself", fix="Delete the row.")


def reject_repeats(table: InputTable, rows: pd.DataFrame) -> None:
    """Note rows that were pasted in again. Coarse scores repeat by chance, but not like this."""
    scored = rows[rows["score"].notna()]
    if scored["score"].is_unique:
        return
    counters = [
        n
        for n in scored.columns.difference(list(CONVERTERS))
        if (scored[n].dtype == float) and (scored[n].diff().dropna() == 1).all()
    ]
    hashes = pd.util.hash_pandas_object(scored.drop(columns=counters), index=False)
    first_scores = scored["score"][~hashes.duplicated()]
    shares = scored["score"].map(first_scores.value_counts())
    kinds, _ = pd.factorize(
        hashes[shares <= max(2, len(first_scores) / 10)]
    )  # not a saturated score
    if not len(kinds):
        return
    _, firsts, counts = np.unique(kinds, return_index=True, return_counts=True)
    repeated = firsts[kinds] != np.arange(len(kinds))
    in_step = repeated & (np.diff(firsts[kinds], prepend=-2) == 1)
    has_run = np.convolve(in_step, np.ones(RUN), "full").max() >= RUN
    is_multiplied = np.gcd.reduce(counts) > 1 and len(counts) >= RUN
    is_fine = first_scores.nunique() > 0.9 * len(first_scores) and (first_scores % 1 > 0).any()
    is_frequent = is_fine and repeated.sum() >= max(RUN // 2, len(kinds) / 10)
    if has_run or is_multiplied or is_frequent or _names_images(scored):
        wrong = hashes.duplicated().reindex(rows.index, fill_value=False)
        fix = "Was the table pasted in twice? Delete the repeats."
        table.reject(wrong, "the row repeats an earlier one", "score", fix)


def _names_images(rows: pd.DataFrame) -> bool:
    """Whether two columns name each comparison's images, and are no placeholders."""
    return any(
        rows[probe].nunique() > max(1, len(rows) / 100)
        and not rows[probe].equals(rows["subject"])
        and rows[[enrolled, probe]].notna().all(axis=None)
        for enrolled, probe in IMAGES
        if enrolled in rows and probe in rows
    )


def folders(paths: pd.Series) -> pd.Series:
    """The name of the folder that holds each path, where it has one."""
    return paths.str.extract(r"([^/\\]+)[/\\][^/\\]+$", expand=False)


def same_images(rows: pd.DataFrame) -> pd.Series:
    """The rows that name one image on both sides, with scores that are higher for more alike.

    Equal names may also be two images that are numbered alike. So their scores must stand out.
    """
    for enrolled, probe in IMAGES:
        if enrolled in rows and probe in rows:
            same = (rows[enrolled] == rows[probe]) & ~rows[probe].str.lower().isin(BLANK)
            own, others = rows["score"][same], rows["score"][~same]
            are_numbers = rows[probe][same].str.isdigit().all()
            lead = own.median() - others.quantile(0.95)
            if same.any() and (
                probe == "probe_sha256" or lead > 0 or (lead == 0 and not are_numbers)
            ):
                return same
    return pd.Series(False, rows.index)


def self_comparisons(rows: pd.DataFrame) -> pd.Series:
    """`same_images`, or else all the rows with a lapse of 0, if just those have the top score."""
    if (same := same_images(rows)).any():
        return same
    scores = rows["score"][np.isfinite(rows["score"])]
    at_top = (rows["score"] - scores.max()).abs() <= 1e-4 * max(
        abs(scores.max()), scores.max() - scores.min()
    )
    no_lapse = rows["lapse_years"] == 0
    is_no_chance = no_lapse.sum() > 1 or (scores.max() % 1 == 0 and (scores % 1 > 0).any())
    return no_lapse & (no_lapse.equals(at_top) and is_no_chance and not no_lapse.all())


def with_time(rows: pd.DataFrame, table: InputTable) -> pd.DataFrame:
    """Fill in `lapse_years` and the ages from whichever columns give them, if these agree."""
    known = rows.reindex(columns=["score", *NUMBERS])
    enrolled, probed, born = (pd.to_datetime(c) for _, c in rows.reindex(columns=DATES).items())
    enroll_year, probe_year, birth_year = map(calendar_years, (enrolled, probed, born))
    dated = ((probed - enrolled) / YEAR).round(9)
    aged = (known["probe_age"] - known["enroll_age"]).round(9)
    lapse = known["lapse_years"].fillna(dated).fillna(aged)
    if lapse.notna().any():
        table.reject(lapse.isna() & known["score"].notna(), "there is no lapse")
        table.reject(lapse > OLDEST, f"the lapse is over {OLDEST} years. Is it in days or months?")
        table.reject(lapse < 0, "the probe comes before the enrollment")
    by_birth = (enroll_year - birth_year).round(6)
    age = known["enroll_age"].fillna(by_birth).fillna(known["probe_age"] - lapse)
    table.reject((age < 0) | (age > OLDEST), f"the age at enrollment is not between 0 and {OLDEST}")

    # A stated number may be rounded to whole years, and the first of January may stand for a year.
    slack = 1.01 + ((enroll_year % 1 == 0) | (probe_year % 1 == 0) | (birth_year % 1 == 0))
    for name, other, source, more in (
        ("lapse_years", dated, "the two dates", 0),
        ("lapse_years", aged, "the two ages", 1),
        ("probe_age", known["enroll_age"] + dated, "the other age and the dates", 0),
        ("enroll_age", by_birth, "the dates", 0),
        ("probe_age", probe_year - birth_year, "the dates", 0),
    ):
        fix = (
            f"If it is not in years, set it aside with data.columns.unused={table.spelling(name)}."
        )
        wrong = (known[name] - other).abs() > slack + more
        table.reject(wrong, f"{name} contradicts {source}", name, fix)
    probe_age = known["probe_age"].fillna(age + lapse)
    too_old = (probe_age > OLDEST) & (age <= OLDEST) & (lapse <= OLDEST)
    table.reject(too_old, f"the age at the probe is over {OLDEST}. Is the lapse in months?")
    times = {"lapse_years": lapse, "enroll_age": age, "probe_age": probe_age}
    return rows.drop(columns=DATES, errors="ignore").assign(**times)


def reject_impossible_ranks(rows: pd.DataFrame, table: InputTable) -> None:
    """Note a rank that no search gives."""
    rank, gallery = (column for _, column in rows.reindex(columns=["rank", "gallery"]).items())
    rank = rank.where(rows["score"].notna())  # a failure's may be a code too
    fix = "If the best is 0, add 1 to every rank."
    table.reject((rank < 1) | (rank % 1 > 0), "rank is not a whole number from 1", "rank", fix)
    table.reject(rank > gallery, "rank is past the size of the gallery", "rank")

"""Run the commands of docs/results.md, print its tables, and copy its figures.

Run it in a folder that holds FGNET, lfw_groups, agedb_genuine.csv, casia.pt, mbf.espdl and
dlib-models. Finished runs are kept, so remove runs/results to measure afresh.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from faceage.aging.answer import period_text
from faceage.aging.archive import read_periods
from faceage.compensation.wording import NAMES, label, leading
from faceage.page.blocks import ranged
from faceage.page.numbers import count, digits, interval, percent, points
from faceage.results import SWEEP_TABLE, Run
from faceage.stats.bootstrap import Estimate

OUT = Path("runs/results")
PROTOCOLS = ["adults", "msp", "all"]
FGNET, LFW = "data=fgnet data.path=FGNET", "data.path=lfw_groups/manifest.csv"
NETWORKS = {
    "facenet": "matcher.weights=casia.pt",
    "mobilefacenet": "matcher=mobilefacenet matcher.weights=mbf.espdl",
}
WHO = {"adults": "", "all": " protocol=all protocol.pairs=all analysis.fmr=[0.01]"}
STEPS = {
    "orb-lfw": f"train matcher=orb {LFW}",
    "matchers": f"evaluate -m {FGNET} matcher=facenet,dlib,eigenfaces,cnn,orb "
    "matchers.facenet.weights=casia.pt matchers.dlib.weights=dlib-models "
    f"matchers.orb.weights={OUT.as_posix()}/orb-lfw",
    **{name: f"evaluate {FGNET} matcher.weights=casia.pt protocol={name}" for name in PROTOCOLS},
    "mobilefacenet": f"evaluate {FGNET} matcher=mobilefacenet matcher.weights=mbf.espdl",
    **{
        f"remedies-{name}-{who}": f"remedies {FGNET} {matcher}{keys}"
        for who, keys in WHO.items()
        for name, matcher in NETWORKS.items()
    },
    "agedb": "analyze scores=agedb_genuine.csv",
    "orb": f"orb {LFW} orb.groups=[Black,White]",
}
COMMANDS = {name: f"{words} out={OUT.as_posix()}/{name}" for name, words in STEPS.items()}
FIGURES = {
    "results-fgnet.png": "adults/figures/rejections.png",
    "results-mobilefacenet.png": "mobilefacenet/figures/rejections.png",
    "results-remedies.png": "remedies-facenet-all/figures/remedies.png",
    "results-matchers.png": "matchers/comparison/figures/rejections.png",
}

Results = dict[str, Any]


def rate(entry: Results, name: str) -> str:
    return interval(entry[name], entry[f"{name}_low"], entry[f"{name}_high"], percent)


def fall(results: Results) -> str:
    slope = results["models"]["B_T"]["slope"]
    return interval(-slope["value"], -slope["high"], -slope["low"], "{:.3f}".format)


def period(results: Results) -> str:
    first = read_periods(results["reenrollment"]).iloc[0]
    return period_text(Estimate(*first[["years", "low", "high"]]), first["status"])


def counted(name: str) -> Callable[[Results], str]:
    return lambda results: count(results["counts"][name])


RATES: dict[str, Callable[[Results], str]] = {
    "FNMR at FMR 0.1%": lambda results: rate(results["operating_points"][0], "fnmr"),
    "EER": lambda results: percent(results["eer"]),
    "Rank 1": lambda results: rate(results["identification"]["overall"], "rank_1"),
    "Fall, SD a year": fall,
    "Re-enrollment, years": period,
}
DETAILS: dict[str, Callable[[Results], str]] = {
    "Images": counted("images"),
    "Subjects": counted("subjects"),
    "Genuine pairs": counted("genuine"),
    "Impostor pairs": counted("impostor"),
    "Threshold": lambda results: digits(results["operating_points"][0]["threshold"]),
    **RATES,
}


def figures(runs: dict[str, Run], cells: dict[str, Callable[[Results], str]]) -> pd.DataFrame:
    """A row per run."""
    rows = [[cell(run.results) for cell in cells.values()] for run in runs.values()]
    return pd.DataFrame(rows, [f"`{name}`" for name in runs], list(cells))


def by_lapse(run: Run) -> pd.DataFrame:
    first = run.results["operating_points"][0]["fmr"]
    rows = {
        f"{row['lapse_from']:g} to {row['lapse_to']:g}": {
            "Pairs (subjects)": f"{row['trials']} ({row['subjects']})",
            "FNMR at FMR 0.1%": rate(row, "fnmr"),
        }
        for row in run.results["fnmr_by_lapse"]
        if row["fmr"] == first
    }
    return pd.DataFrame(rows).T


def remedies(who: str) -> pd.DataFrame:
    """A row per remedy, in one order for both matchers."""
    columns = {}
    for name in NETWORKS:
        result = Run(OUT / f"remedies-{name}-{who}").result
        rows = leading(result, result.remedies)
        rows = rows.assign(place=rows["remedy"].map(list(NAMES).index)).sort_values(
            ["place", "every_years"]
        )
        rows.index = list(map(label, rows["remedy"], rows["every_years"]))
        change = rows.apply(ranged("difference", partial(points, decimals=1, signed=True)), axis=1)
        columns[f"`{name}` rejects"] = rows["rejected"].map(percent)
        columns[f"`{name}`, change in points"] = change.mask(rows["remedy"] == "none", "")
        columns[f"`{name}`, FMR at the old threshold"] = rows["fmr_at_old_threshold"].map(percent)
    return pd.DataFrame(columns)


def show(corner: str, table: pd.DataFrame) -> None:
    lines = [[corner, *table.columns], ["---"] * (1 + table.shape[1]), *table.itertuples()]
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--figures", type=Path, default=Path(__file__).parents[1] / "docs/images")
    options = parser.parse_args()
    for name, line in COMMANDS.items():
        words = line.split()
        if options.cache and words[0] != "analyze":
            words.append(f"cache={options.cache}")
        if "-m" in words or not (OUT / name).exists():  # a sweep skips its own finished jobs
            subprocess.run([sys.executable, "-m", "faceage", *words], check=True, stdout=sys.stderr)

    jobs = pd.read_csv(OUT / "matchers" / SWEEP_TABLE).set_index("run")["folder"]
    matchers = {str(name): Run(OUT / "matchers" / folder) for name, folder in jobs.items()}
    comparison = Run(OUT / "matchers/comparison")
    protocols = {name: Run(OUT / name) for name in PROTOCOLS}
    modern = {"mobilefacenet": Run(OUT / "mobilefacenet"), "facenet": protocols["adults"]}
    show("`matcher=`", figures(modern, RATES))
    show("Lapse, years", by_lapse(modern["mobilefacenet"]))
    show("`protocol=`", figures(protocols, DETAILS).T)
    show("Lapse, years", by_lapse(protocols["adults"]))
    show("`matcher=`", figures(matchers, RATES))
    for who in WHO:
        show("Remedy", remedies(who))
    print(matchers["facenet"].results["counts"], comparison.results["headline"], sep="\n")
    print(comparison.table("differences").query("run == 'dlib'").to_string())
    print(Run(OUT / "agedb").table("parameters").to_string())
    print(Run(OUT / "orb").results["headline"], Run(OUT / "orb").results["attribution"], sep="\n")
    for name, run in (protocols | matchers | {"agedb": Run(OUT / "agedb")}).items():
        print(f"\n{name}:", run.result.summary()[:2], *run.results["cautions"], sep="\n  ")
    for name, source in FIGURES.items():
        shutil.copy(OUT / source, options.figures / name)


if __name__ == "__main__":
    main()

"""faceage's jobs in `benchmark.py`, and the program that runs any one job, its own or a peer's.

A job imports what it needs, and returns a function that does the work and gives its findings.
"""

import json
import sys
import time

import numpy as np

from scripts import peers

FORMULAS = ["lapse", "lapse * (gender + race)", "lapse * enroll_quality * probe_quality"]


def faceage_threshold(file, device):
    import pandas as pd

    from faceage.matchers.contract import VectorMatcher
    from faceage.scores import screening  # noqa: F401 (so that torch counts among the imports)
    from faceage.scores.impostors import summarize
    from faceage.scores.pairs import AllPairs
    from faceage.scores.scorer import scorer

    vectors = np.load(file)

    def work():
        subjects = pd.Series(np.arange(len(vectors)) // peers.IMAGES_EACH)
        found = summarize(AllPairs(subjects, scorer(VectorMatcher(), vectors, device)), peers.FMR)
        return {"threshold": found.tail.tally.threshold(peers.FMR)}

    return work


def faceage_read(impostors, genuine):
    from faceage.scores.supplied import read_scores
    from faceage.tables import Reading

    def work():
        keys = {"format": "auto", "distance": False, "failure_score": None, "reading": Reading()}
        return {"rows": read_scores(genuine, impostors, **keys).impostors.pairs}

    return work


def paper_sized_scores():
    from faceage.stats.design import variables
    from tests.simulated import genuine_scores

    table = genuine_scores(18_007, fewest=4, most=10)
    return variables(table.assign(race=table["race"].replace("c", "a")))


def faceage_fits(replicates):
    import pandas as pd

    from faceage.aging.fits import Fit
    from faceage.stats.bootstrap import Resamples

    table = paper_sized_scores()

    def work():
        resamples = Resamples.draw(pd.Index(table["subject"]), int(replicates), 0)
        models = [Fit.of(table, formula, resamples) for formula in FORMULAS]
        fits = sum(int(model.replicates.converged.sum()) for model in models)
        return {"fits": fits, "deviance": models[-1].deviance}

    return work


if __name__ == "__main__":
    job = (vars(peers) | globals())[sys.argv[1]](*sys.argv[2:])
    start = time.perf_counter()
    print(json.dumps(job() | {"work_seconds": time.perf_counter() - start}))

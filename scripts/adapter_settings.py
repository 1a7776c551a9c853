"""Choose the age adapter's shrinkage on the synthetic cohort, so that no real data decides it.

    python -m scripts.adapter_settings FACENET.pt MOBILEFACENET.espdl

For each matcher, each shrinkage is fitted on 80 drawn subjects and judged on 120, five times.
The table has the share of all genuine pairs that is rejected at FMR 1%.
"""

import sys
import tempfile

import numpy as np
import pandas as pd

import faceage
from faceage.matchers.age_adapter import AgeAdapter, Sums, directions

SHRINKAGES = [0.03, 0.1, 0.3, 1, 3, 10]


def rejected(vectors: np.ndarray, subject: np.ndarray) -> float:
    scores, same = vectors @ vectors.T, subject[:, None] == subject
    threshold = np.quantile(scores[~same], 0.99)
    return float((scores[np.triu(same, 1)] < threshold).mean())


def main(facenet: str, mobilefacenet: str) -> None:
    rows = []
    for matcher in (faceage.FaceNet(facenet), faceage.MobileFaceNet(mobilefacenet)):
        with tempfile.TemporaryDirectory() as folder:
            result = faceage.embed(faceage.Synthetic(200), matcher, out=f"{folder}/run").result
        usable = (result.images["status"] == "ok").to_numpy()
        vectors, ages = result.embeddings[usable], result.images["age"].to_numpy()[usable]
        subject = pd.factorize(result.images["subject"][usable])[0]
        for seed in range(5):
            seen = np.random.default_rng(seed).permutation(200)[subject] < 80
            sums = Sums.of(vectors[seen], ages[seen], subject[seen])
            tried = {s: AgeAdapter.fit(sums, s)(vectors[~seen], ages[~seen]) for s in SHRINKAGES}
            tried["none"] = directions(vectors[~seen])
            rates = {name: rejected(own, subject[~seen]) for name, own in tried.items()}
            rows.append({"matcher": result.matcher_name} | rates)
    table = pd.DataFrame(rows).groupby("matcher").mean()
    print(
        pd.concat([table, table.mean().to_frame("Mean").T]).to_string(float_format="{:.1%}".format)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])

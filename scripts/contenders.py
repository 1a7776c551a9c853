"""The timed jobs of `benchmark.py`, ours and the peers'. Each runs in a process of its own.

A job imports what it needs, and returns a function that does the work and gives its findings.
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

FMR, DIMENSIONS = 1e-3, 512
FORMULAS = ["lapse", "lapse * (gender + race)", "lapse * enroll_quality * probe_quality"]


def faceage_embed(fgnet, weights, device):
    import faceage.extraction.predict  # noqa: F401 (so that Lightning counts among the imports)
    from faceage import FaceNet, FGNet, embed

    def work():
        with tempfile.TemporaryDirectory() as scratch:
            run = embed(
                FGNet(fgnet), FaceNet(weights), out=f"{scratch}/out", cache=scratch, device=device
            )
            return {"faces": run.result.counts["images"]}

    return work


def facenet_pytorch_embed(fgnet, weights, device, smallest):
    """One image at a time through MTCNN on a CPU. On a GPU, padded to a square and batched."""
    import torch
    from facenet_pytorch import MTCNN, InceptionResnetV1
    from PIL import Image, ImageOps

    def load(files):
        images = [Image.open(file).convert("RGB") for file in files]
        return images if device == "cpu" else [ImageOps.pad(image, (512, 512)) for image in images]

    @torch.inference_mode()
    def work():
        detector = MTCNN(margin=14, min_face_size=int(smallest), device=device)
        network = InceptionResnetV1(device=device).eval()
        network.load_state_dict(torch.load(weights))
        files, faces = sorted(Path(fgnet, "images").iterdir()), 0
        size, workers = (32, 0) if device == "cpu" else (64, 16)
        for images in torch.utils.data.DataLoader(
            files, size, collate_fn=load, num_workers=workers
        ):
            boxes = (
                [detector.detect(image)[0] for image in images]
                if device == "cpu"
                else detector.detect(images)[0]
            )
            crops = [
                detector.extract(image, box, None)
                for image, box in zip(images, boxes, strict=True)
                if box is not None
            ]
            faces += len(network(torch.stack(crops).to(device)).cpu())
        return {"faces": faces}

    return work


def _vectors(images):
    import numpy as np

    vectors = np.random.default_rng(0).standard_normal((int(images), DIMENSIONS), np.float32)
    vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, None]
    subject = np.arange(len(vectors)) // 8
    return vectors, subject, (len(vectors) ** 2 - int((np.bincount(subject) ** 2).sum())) // 2


def faceage_threshold(images, device):
    import pandas as pd

    from faceage.matchers.embeddings import Embeddings
    from faceage.scores import screening  # noqa: F401 (so that torch counts among the imports)
    from faceage.scores.impostors import summarize
    from faceage.scores.pairs import AllPairs
    from faceage.scores.scorer import scorer

    before = _peak_megabytes()
    vectors, subject, pairs = _vectors(images)

    def work():
        found = summarize(
            AllPairs(pd.Series(subject), scorer(Embeddings("vectors.npy"), vectors, device)), FMR
        )
        return {
            "pairs": pairs,
            "threshold": found.tail.tally.threshold(FMR),
            "megabytes": _peak_megabytes() - before,
        }

    return work


def peer_threshold(images, peer):
    import numpy as np

    vectors, subject, pairs = _vectors(images)

    def impostors():
        return (vectors @ vectors.T)[subject[:, None] < subject]

    if peer == "faiss":
        import faiss

        def threshold():
            index = faiss.IndexFlatIP(DIMENSIONS)
            index.add(vectors)
            radius = np.quantile(vectors[:1000] @ vectors[1000:3000].T, 1 - 1.5 * FMR)
            starts, scores, others = index.range_search(vectors, float(radius))
            rows = np.repeat(subject, np.diff(starts).astype(int))
            return np.sort(scores[rows < subject[others]])[-int(FMR * pairs)]

    elif peer == "score-analysis":
        from score_analysis import Scores

        def threshold():
            return Scores(pos=[1.0], neg=impostors()).threshold_at_fpr(FMR)

    elif peer == "scikit-learn":
        from sklearn.metrics import roc_curve

        def threshold():
            rates, _, levels = roc_curve(np.arange(pairs + 1) == 0, np.r_[1, impostors()])
            return levels[np.searchsorted(rates, FMR) - 1]

    else:

        def threshold():
            return np.quantile(impostors(), 1 - FMR)

    return lambda: {"pairs": pairs, "threshold": float(threshold())}


def _scores():
    from faceage.stats.design import variables
    from tests.simulated import genuine_scores

    table = genuine_scores(18_007, fewest=4, most=10)
    return variables(table.assign(race=table["race"].replace("c", "a")))


def faceage_fits(replicates):
    import pandas as pd

    from faceage.aging.fits import Fit
    from faceage.stats.bootstrap import Resamples

    table = _scores()

    def work():
        resamples = Resamples.draw(pd.Index(table["subject"]), int(replicates), 0)
        models = [Fit.of(table, formula, resamples) for formula in FORMULAS]
        fits = sum(int(model.replicates.converged.sum()) for model in models)
        return {"fits": fits, "deviance": models[-1].deviance}

    return work


def mixedlm_rs_fits(replicates):
    """Only the fits are timed, of the whole table: drawing and relabeling would come on top."""
    from mixedlm_rs import mixedlm

    table = _scores()
    table["y"] = (table["score"] - table["score"].mean()) / table["score"].std()
    table["subject"] = table["subject"].factorize()[0]

    def work():
        fits = [
            mixedlm(f"y ~ {formula}", table, "subject", re_formula="~lapse").fit(reml=False)
            for formula in FORMULAS
            for _ in range(int(replicates))
        ]
        return {"fits": len(fits), "deviance": -2 * fits[-1].llf}

    return work


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    job = globals()[sys.argv[1]](*sys.argv[2:])
    start = time.perf_counter()
    print(json.dumps(job() | {"seconds": time.perf_counter() - start}))

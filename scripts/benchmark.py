"""Time each stage beside its fastest peers, in one run, on the CPU and on a GPU if there is one.

Run from the repository's root, after `pip install ".[peers]"`:
    python -m scripts.benchmark --fgnet FOLDER --weights FACENET.pt
"""

import argparse
import json
import os
import subprocess
import sys
import time

import pandas as pd

PAPER_IMAGES, PEER_IMAGES = 147_784, 20_000


def timed(name: str, job: str, *arguments: object, repeats: int = 1) -> dict:
    """The fastest of a job's runs. `process_seconds` adds starting Python and the imports."""
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")
    }
    command, runs = [sys.executable, "-m", "scripts.contenders", job, *map(str, arguments)], []
    for _ in range(repeats):
        start = time.perf_counter()
        output = subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL)
        runs.append(
            {"name": name, **json.loads(output), "process_seconds": time.perf_counter() - start}
        )
    return min(runs, key=lambda run: run["process_seconds"])


def report(title: str, runs: list[dict], work: str) -> None:
    """Print each contender's rate, and its ratio to that of the fastest peer."""
    table = pd.DataFrame(runs).set_index("name")
    peers = ~table.index.str.startswith("faceage")
    table["per_second"] = table[work] / table["seconds"]
    table["ratio"] = table["per_second"] / table["per_second"][peers].max()
    if work == "faces":  # the same job for all, so whole processes compare too
        table["process_ratio"] = table["process_seconds"][peers].min() / table["process_seconds"]
    print(f"\n{title}\n{table.to_string(float_format='{:,.6g}'.format, na_rep='')}", flush=True)


def extraction(options: argparse.Namespace, device: str) -> None:
    given = options.fgnet, options.weights, device
    runs = [
        timed("faceage", "faceage_embed", *given, repeats=options.repeats),
        timed(
            "facenet-pytorch, min_face_size=100",
            "facenet_pytorch_embed",
            *given,
            100,
            repeats=options.repeats,
        ),
    ]
    report(f"FG-NET files to FaceNet embeddings, on {device}", runs, "faces")


def thresholds(options: argparse.Namespace, device: str) -> None:
    runs = [
        timed(f"faceage, {n:,} images", "faceage_threshold", n, device)
        for n in (PAPER_IMAGES, PEER_IMAGES)
    ]
    runs += [
        timed(peer, "peer_threshold", PEER_IMAGES, peer)
        for peer in ("faiss", "score-analysis", "numpy")
    ]
    runs.append(timed("scikit-learn, 6,000 images", "peer_threshold", 6000, "scikit-learn"))
    report(
        f"The exact threshold at FMR 0.1%, on {device}; peers on the CPU, {PEER_IMAGES:,} images",
        runs,
        "pairs",
    )


def fits(options: argparse.Namespace, device: str) -> None:
    if device == "cpu":
        runs = [timed("faceage", "faceage_fits", 1000), timed("mixedlm-rs", "mixedlm_rs_fits", 10)]
        report("Fits of B_T, C_GR and Q_T to 18,007 subjects", runs, "fits")


def main() -> None:
    import torch

    stages = {stage.__name__: stage for stage in (extraction, thresholds, fits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fgnet", required=True)
    parser.add_argument("--weights", required=True)
    parser.add_argument("--stages", nargs="+", choices=stages, default=list(stages))
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    for device in ["cpu", *["cuda"] * torch.cuda.is_available()]:
        for name in options.stages:
            stages[name](options, device)


if __name__ == "__main__":
    main()

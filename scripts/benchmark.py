"""Time each stage beside its fastest peers, in one run, on the CPU and on a GPU if there is one.

Run from the repository's root, after `pip install ".[peers]"`:
    python -m scripts.benchmark --data FOLDER --facenet FACENET.pt

The folder holds `FGNET/`, `lfw_groups/`, and `weights/` with YuNet and MobileFaceNet, the latter as
`.espdl` and as ONNX. Every contender is a process of its own, on the same input, with nothing
cached. `seconds` is the whole process, and `work_seconds` leaves out its imports.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import faceage
from faceage.matchers.contract import unit
from faceage.storage.cache import Cache
from scripts.time_commands import vectors as save_study
from tests import simulated

PAPER_IMAGES, FILES, IMPOSTOR_ROWS = 147_784, 5000, 10_000_000
Contender = Callable[[], dict]


def timed(words: list[object], kernels: str | None = None) -> tuple[float, bytes]:
    """The seconds and the output of Python with these words, and perhaps OpenBLAS's `kernels`."""
    variables = {key: value for key, value in os.environ.items() if "OPENBLAS_" not in key}
    variables |= {"OPENBLAS_CORETYPE": kernels} if kernels else {}
    start = time.perf_counter()
    command = [sys.executable, *map(str, words)]
    output = subprocess.check_output(command, env=variables, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start, output


def job(*words: object, kernels: str | None = None) -> Contender:
    """A job of `contenders.py` or `peers.py`."""

    def run() -> dict:
        seconds, output = timed(["-m", "scripts.contenders", *words], kernels)
        return {"seconds": seconds, **json.loads(output)}

    return run


def command(*words: object, findings: Callable[[Path], dict] = lambda _: {}) -> Contender:
    """A `faceage` command, with what `findings` reads from its run folder."""

    def run() -> dict:
        with tempfile.TemporaryDirectory() as folder:
            places = f"out={folder}/run", f"cache={folder}/cache"
            seconds, _ = timed(["-m", "faceage", *words, *places])
            return {"seconds": seconds, **findings(Path(folder, "run"))}

    return run


def race(title: str, contenders: dict[str, Contender], repeats: int) -> None:
    """Let them take turns. Print each one's best run, and its speed over the fastest peer's."""
    runs = [{"name": name, **run()} for _ in range(repeats) for name, run in contenders.items()]
    table = pd.DataFrame(runs).sort_values("seconds").groupby("name").head(1).set_index("name")
    for column in table.columns.intersection(["seconds", "work_seconds"]):
        each = table[column] / table.get("fits", 1)
        table[column.replace("seconds", "ratio")] = each.drop("faceage").min() / each
    print(f"\n{title}\n{table.to_string(float_format='{:,.6g}'.format, na_rep='')}", flush=True)


def copies(rows: pd.DataFrame, folder: Path, count: int) -> Path:
    """A manifest of so many files, which go through `rows` again and again."""
    folder.mkdir(exist_ok=True)
    rows = rows.iloc[np.arange(count) % len(rows)]
    paths = [folder / f"{number}.jpg" for number in range(count)]
    for source, path in zip(rows["path"], paths, strict=True):
        path.write_bytes(source.read_bytes() + path.name.encode())  # or it would be a duplicate
    rows.assign(path=paths).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def listed(source: object, scratch: Path) -> pd.DataFrame:
    dataset = source.load(Cache(scratch))
    return dataset.images[["subject", "age"]].assign(path=dataset.files()).reset_index(drop=True)


def adults_fnmr(rows: pd.DataFrame, embeddings: Path) -> dict:
    """At FMR 0.1%, against each adult's first photograph. A failure is a rejection."""
    adults = rows[rows["age"] >= 18].sort_values(["subject", "age"])
    if adults.empty:
        return {}
    directions, who = unit(np.load(embeddings)[adults.index]), adults["subject"].factorize()[0]
    scores, first = directions @ directions.T, np.searchsorted(who, who)
    threshold = np.nanquantile(scores[who[:, None] < who], 0.999)
    probes = np.flatnonzero(first != np.arange(len(who)))
    return {"adults_fnmr": 1 - (scores[first[probes], probes] >= threshold).mean()}


def mobilefacenet(options: argparse.Namespace, device: str, scratch: Path) -> None:
    espdl, yunet, onnx = (
        next(options.data.glob(f"weights/{name}"))
        for name in ("*.espdl", "*yunet*.onnx", "mbf*.onnx")
    )

    def on(name: str, source: object) -> None:
        rows, theirs = listed(source, scratch), scratch / "peer.npy"
        manifest = copies(rows, scratch / name, FILES)
        peer = job("yunet_and_onnx", manifest, yunet, onnx, theirs)
        ours = command(
            *("embed", f"data.path={manifest}", f"device={device}"),
            *("matcher=mobilefacenet", f"matcher.weights={espdl}"),
            findings=lambda run: adults_fnmr(rows, run / "embeddings.npy"),
        )
        contenders = {
            "faceage": ours,
            "YuNet and ONNX Runtime": lambda: peer() | adults_fnmr(rows, theirs),
        }
        race(
            f"{FILES:,} files of {name} to MobileFaceNet, on {device}", contenders, options.repeats
        )

    on("FG-NET", faceage.FGNet(options.data / "FGNET"))
    on("LFW", faceage.Manifest(options.data / "lfw_groups/manifest.csv"))


def facenet(options: argparse.Namespace, device: str, scratch: Path) -> None:
    rows = listed(faceage.FGNet(options.data / "FGNET"), scratch)
    manifest, weights = copies(rows, scratch / "once", len(rows)), options.facenet
    contenders = {
        "faceage": command(
            "embed", f"data.path={manifest}", f"matcher.weights={weights}", f"device={device}"
        ),
        "facenet-pytorch": job("facenet_pytorch", manifest, weights, device),
    }
    race(f"FG-NET's files to FaceNet, on {device}", contenders, options.repeats)


def thresholds(options: argparse.Namespace, device: str, scratch: Path) -> None:
    for images in (20_000, PAPER_IMAGES):
        file, rng = scratch / "random.npy", np.random.default_rng(0)
        np.save(file, unit(rng.standard_normal((images, 512), np.float32)))
        contenders = {
            "faceage": job("faceage_threshold", file, device),
            "numpy": job("numpy_threshold", file),
        }
        if images < PAPER_IMAGES:  # its own OpenBLAS may not know the CPU, so each kind is tried
            for kernels in (None, *options.kernels):
                contenders[f"faiss, {kernels or 'default'}"] = job(
                    "faiss_threshold", file, kernels=kernels
                )
        race(f"The threshold of {images:,} images, on {device}", contenders, options.repeats)


def study(options: argparse.Namespace, device: str, scratch: Path) -> None:
    save_study(scratch, PAPER_IMAGES)
    np.save(file := scratch / "vectors.npy", unit(np.load(file)))
    words = f"data.path={scratch}/manifest.csv", "matcher=embeddings", f"matcher.path={file}"
    contenders = {
        "faceage": command("evaluate", *words, f"device={device}"),
        "numpy, one threshold": job("numpy_threshold", file),
    }
    race(
        f"The whole study of {PAPER_IMAGES:,} embeddings, on {device}", contenders, options.repeats
    )


def impostors(options: argparse.Namespace, device: str, scratch: Path) -> None:
    genuine, rng = simulated.genuine_scores(2000), np.random.default_rng(0)
    genuine.to_csv(scratch / "genuine.csv", index=False)
    names, first = pa.array(genuine["subject"].unique()), rng.integers(2000, size=IMPOSTOR_ROWS)
    second = (first + rng.integers(1, 2000, IMPOSTOR_ROWS)) % 2000
    table = pa.table({"subject_a": names.take(first), "subject_b": names.take(second)})
    table = table.append_column("score", [rng.normal(0.1, 0.1, IMPOSTOR_ROWS).round(6)])
    for columns in (table.column_names, ["score"]):
        file = scratch / "impostors.csv"
        csv.write_csv(table.select(columns), file, csv.WriteOptions(quoting_style="none"))
        contenders = {
            "faceage": job("faceage_read", file, scratch / "genuine.csv"),
            "pyarrow": job("pyarrow_read", file),
        }
        race(f"{IMPOSTOR_ROWS:,} rows of {', '.join(columns)}", contenders, options.repeats)


def fits(options: argparse.Namespace, device: str, scratch: Path) -> None:
    contenders = {"faceage": job("faceage_fits", 1000), "mixedlm-rs": job("mixedlm_rs_fits", 10)}
    race("Fits of B_T, C_GR and Q_T to 18,007 subjects; the ratios are per fit", contenders, 1)


def main() -> None:
    import torch

    on_any_device = [mobilefacenet, facenet, thresholds, study]
    stages = {stage.__name__: stage for stage in (*on_any_device, impostors, fits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--facenet", type=Path, required=True)
    parser.add_argument("--stages", nargs="+", choices=stages, default=list(stages))
    parser.add_argument("--repeats", type=int, default=2)
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    kernels = ["Haswell", "SkylakeX"] if has_avx512 else []
    parser.add_argument("--kernels", nargs="*", default=kernels, help="OpenBLAS's, to try in faiss")
    options = parser.parse_args()
    for device in ["cpu", *["cuda"] * torch.cuda.is_available()]:
        for stage in map(stages.get, options.stages):
            if device == "cpu" or stage in on_any_device:
                with tempfile.TemporaryDirectory() as scratch:
                    stage(options, device, Path(scratch))


if __name__ == "__main__":
    main()

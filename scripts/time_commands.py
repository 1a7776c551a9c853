"""Time whole commands, with their peak memory, on inputs from 20 images to the paper's size.

Run from the repository's root:
    python -m scripts.time_commands --fgnet FOLDER --weights FACENET.pt --espdl FILE [--only WORD]
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from PIL import Image

from faceage.datasets.layouts import FGNet
from faceage.storage.cache import Cache
from tests import simulated

API = "from faceage import *; evaluate(Manifest({!r}), FaceNet({!r}), cache='cache', out='api')"

MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(f"{time.perf_counter() - start:7.1f} s {megabytes:7,.0f} MB")
"""


def photographs(fgnet: Path, folder: Path, name: str) -> str:
    """Write a manifest made from FG-NET, and return the words that study it."""
    rows = FGNet(fgnet).load(Cache(folder)).images[["path", "subject", "age"]]
    rows = rows.assign(path=[str(fgnet / path) for path in rows["path"]])
    if name in ("20", "12mp"):
        rows = rows[rows["age"] >= 18].groupby("subject").head(5).head(20 if name == "20" else 100)
    if name in ("tenfold", "12mp") and not (folder / f"{name}.csv").exists():
        copies = range(10 if name == "tenfold" else 1)
        rows = pd.concat(rows.assign(subject=rows["subject"] + f"-{n}") for n in copies)
        sources, rows["path"] = rows["path"].tolist(), [f"{name}-{n}.jpg" for n in range(len(rows))]
        for number, (source, path) in enumerate(zip(sources, rows["path"], strict=True)):
            if name == "12mp":
                Image.open(source).resize((3000, 4000)).save(folder / path, quality=92)
            else:  # bytes after a JPEG's end make it another file to the cache
                (folder / path).write_bytes(Path(source).read_bytes() + str(number).encode())
    if not (folder / f"{name}.csv").exists():
        rows.to_csv(folder / f"{name}.csv", index=False)
    return f"data.path={name}.csv"


def vectors(folder: Path, rows: int) -> str:
    """So many embeddings, about 8.2 of a subject, with two genders and two races."""
    subjects = round(rows / 8.207)
    table = simulated.genuine_scores(subjects, fewest=5, most=10)
    spare = table[table["subject"].duplicated()].sample(
        len(table) + subjects - rows, random_state=0
    )
    table = table.drop(spare.index)
    table = table.assign(score=table["score"] - 0.35, race=table["race"].replace("c", "a"))
    simulated.save_embeddings(folder, table, dimensions=512)
    return "data.path=manifest.csv matcher=embeddings matcher.path=vectors.npy"


def cases(fgnet: Path, weights: Path, espdl: Path, folder: Path) -> Iterator[tuple[str, object]]:
    """Each name, with a function that makes its input and gives its command."""
    facenet = f"matcher.weights={weights} cache=cache"

    def study(command: str, data: str, rest: str = facenet) -> object:
        return lambda: f"{command} {photographs(fgnet, folder, data)} {rest}"

    yield "--help", lambda: "--help"
    yield "check, FG-NET", study("check", "fgnet", "")
    yield "evaluate, 20 images", study("evaluate", "20")
    yield "evaluate, FG-NET", study("evaluate", "fgnet", f"{facenet}-fgnet")
    yield "evaluate, FG-NET, cached", study("evaluate", "fgnet", f"{facenet}-fgnet out=cached")
    yield "remedies, FG-NET, cached", study("remedies", "fgnet", f"{facenet}-fgnet")
    yield "analyze, FG-NET's scores", lambda: "analyze scores=cached/genuine.parquet"
    yield "compare, two FG-NET runs", lambda: "compare runs=[cached,cached]"
    yield "evaluate, FG-NET, eigenfaces", study("evaluate", "fgnet", "matcher=eigenfaces cache=pca")
    yield "evaluate, FG-NET, cnn", study("evaluate", "fgnet", "matcher=cnn cache=cnn")
    mobile = f"matcher=mobilefacenet matcher.weights={espdl}"
    yield "evaluate, 20 images, mobilefacenet", study("evaluate", "20", f"{mobile} cache=few")
    yield "evaluate, FG-NET, mobilefacenet", study("evaluate", "fgnet", f"{mobile} cache=mobile")
    yield (
        "evaluate, FG-NET, quality=rqs",
        study("evaluate", "fgnet", f"{mobile} quality=rqs cache=rqs"),
    )
    timm = "matcher=torch matcher.module=timm/resnet18.a1_in1k cache=timm"
    yield "embed, FG-NET, timm's ResNet-18", study("embed", "fgnet", timm)
    yield "train, FG-NET, eigenfaces", study("train", "fgnet", "matcher=eigenfaces cache=train-pca")
    yield "train, FG-NET, cnn", study("train", "fgnet", "matcher=cnn cache=train-cnn")
    tuning = f"experiment=finetune_mobilefacenet matcher.backbone.pretrained={espdl} cache=tuned"
    yield "train, FG-NET, fine-tuning MobileFaceNet", study("train", "fgnet", tuning)
    if (lfw := fgnet.parent / "lfw_groups").is_dir():
        yield (
            "benchmark, 1,200 LFW pairs",
            lambda: f"benchmark pairs={lfw}/pairs.csv {mobile} cache=lfw",
        )
        yield "orb, 2,490 LFW images", lambda: f"orb data.path={lfw}/manifest.csv cache=orb"
    yield "embed, FG-NET", study("embed", "fgnet", f"{facenet}-embed")
    yield "embed, FG-NET tenfold", study("embed", "tenfold")
    yield (
        "evaluate, FG-NET tenfold, templates cached",
        study("evaluate", "tenfold", f"{facenet} quality=geometry"),
    )
    yield "embed, 100 images of 12 megapixels", study("embed", "12mp")
    yield "evaluate in Python, FG-NET", lambda: ["-c", API.format("fgnet.csv", str(weights))]
    yield "demo", lambda: "demo cache=demo"
    yield "remedies, 147,784 embeddings", lambda: f"remedies {vectors(folder, 147_784)}"
    for rows in (147_784, 500_000):
        yield (
            f"evaluate, {rows:,} embeddings",
            lambda rows=rows: f"evaluate {vectors(folder, rows)}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fgnet", type=Path, required=True)
    parser.add_argument("--weights", type=Path, required=True)
    parser.add_argument("--espdl", type=Path, required=True)
    parser.add_argument("--only", default="", help="time only the cases with this in their name")
    parser.add_argument("--skip", help="and leave out those with this")
    options = parser.parse_args()
    files = [path.resolve() for path in (options.fgnet, options.weights, options.espdl)]
    with tempfile.TemporaryDirectory() as scratch:
        for name, make in cases(*files, Path(scratch)):
            if options.only not in name or (options.skip and options.skip in name):
                continue
            words = make()
            words = ["-m", "faceage", *words.split()] if isinstance(words, str) else words
            # A child inherits its parent's peak memory, so a small process starts and measures it.
            command = [sys.executable, "-c", MEASURE, sys.executable, *words]
            measured = subprocess.run(command, cwd=scratch, text=True, stdout=subprocess.PIPE)
            print(f"{name:<46}{measured.stdout.rstrip() or 'failed'}", flush=True)


if __name__ == "__main__":
    main()

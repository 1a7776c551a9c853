"""Measure how well turned scans are righted, and what that costs on upright photographs.

    OMP_NUM_THREADS=1 python -m scripts.turned_photographs FGNET WEIGHTS [UPRIGHT_MANIFEST ...]

WEIGHTS are FaceNet's, or MobileFaceNet's if the file ends in .espdl.

FG-NET's adults are saved in each quarter turn with no EXIF, as a scanner would save them. One is
righted if its cosine with the upright photograph is over 0.9, and wrongly accepted if it has the
status ok and a lower cosine.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import faceage
from faceage.datasets.dataset import Source
from faceage.extraction.results import Embedded
from faceage.faces.decode import decode
from faceage.faces.detect import Detector
from faceage.matchers.network import NetworkMatcher
from faceage.networks.fast_paths import fast_precision
from faceage.storage.cache import Cache

SAME = 0.9  # cosine
BATCH = 16


def matcher_of(weights: str | Path) -> NetworkMatcher:
    kind = faceage.MobileFaceNet if Path(weights).suffix == ".espdl" else faceage.FaceNet
    return kind(str(weights))


def embedded(data: Source, weights: str | Path) -> Embedded:
    """The templates, with nothing cached."""
    with tempfile.TemporaryDirectory() as folder:
        places = {"out": Path(folder, "run"), "cache": Path(folder, "cache")}
        return faceage.embed(data, matcher_of(weights), device="cpu", **places).result


def in_every_turn(files: list[Path], weights: str | Path) -> pd.DataFrame:
    """A row per file and turn (`lying`), with its `status`, `face_turn` and `cosine`."""
    with tempfile.TemporaryDirectory() as folder:
        rows = []
        for number, file in enumerate(files):
            for lying in (0, 90, 180, 270):  # counterclockwise
                path = f"{number}_{lying}.jpg"
                image = Image.open(file).convert("RGB").rotate(lying, expand=True)
                image.save(Path(folder, path), quality=95)
                rows.append({"path": path, "subject": f"s{number}", "lying": lying})
        pd.DataFrame(rows).to_csv(Path(folder, "scans.csv"), index=False)
        result = embedded(faceage.Manifest(Path(folder, "scans.csv")), weights)
    units = result.embeddings / np.linalg.norm(result.embeddings, axis=1, keepdims=True)
    cosine = (units * units[::4].repeat(4, axis=0)).sum(axis=1)
    return result.images.assign(cosine=cosine).query("lying > 0")


def seconds(files: list[Path], weights: str) -> pd.DataFrame:
    """Processor time until the `faces` and the `templates` are had, by `faces.turn`.

    The two settings take turns on each batch, so a change in the machine's speed affects both.
    """
    matcher = replace(matcher_of(weights), precision=fast_precision("cpu"))
    extract, rows = matcher.extractor("cpu"), []
    detectors = [(turn, Detector("cpu", turn=turn)) for turn in (False, True)]
    for at in range(0, len(files), BATCH):
        detectors.reverse()
        for turn, detect in detectors:
            start = time.process_time()
            photos = [decode(file.read_bytes()) for file in files[at : at + BATCH]]
            faces = detect(photos)
            detected = time.process_time()
            extract(np.array(list(map(matcher.crop.cut, photos, faces))))
            rows.append((turn, detected - start, time.process_time() - start))
    times = pd.DataFrame(rows[2:], columns=["turn", "faces", "templates"])  # the first two warm up
    return times.groupby("turn").sum()


def main(fgnet_folder: str, weights: str, *manifests: str) -> None:
    fgnet = faceage.FGNet(fgnet_folder)
    dataset = fgnet.load(Cache.at(None))
    adults = pd.Series(dataset.files())[dataset.images["age"].to_numpy() >= 18].tolist()
    scans = in_every_turn(adults, weights)
    accepted, same = scans["status"] == "ok", scans["cosine"] > SAME
    print(
        f"Of {len(scans):,} turned scans, {same.sum():,} are righted ({same.mean():.1%}), "
        f"{(accepted & ~same).sum():,} are wrongly accepted ({(accepted & ~same).mean():.1%}), "
        f"and {(~accepted).sum():,} have no face."
    )
    for data in (fgnet, *map(faceage.Manifest, manifests)):
        turns = embedded(data, weights).images["face_turn"]
        print(
            f"{data.path}: {(turns != 0).sum()} of {len(turns):,} upright photographs are turned."
        )
        times = seconds(data.load(Cache.at(None)).files(), weights)
        for stage, (without, with_turns) in times.items():
            print(
                f"  From files to {stage}: {with_turns:.1f} s, and {without:.1f} s with "
                f"faces.turn=false, a ratio of {with_turns / without:.2f}."
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

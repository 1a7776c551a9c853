"""Put vectors that come with paths or subjects in the order of the manifest."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from faceage.errors import FaceageError, require
from faceage.matchers.vectors import Contents
from faceage.tables.cells import name_rows

Parts = tuple[str, ...]  # of a path


def in_manifest_order(
    vectors: np.ndarray, contents: Contents, images: pd.DataFrame, absent_failed: bool
) -> np.ndarray:
    """A vector for each row of `images`, by path. With no paths, the subjects must agree."""
    source, paths = contents.source, images["path"]
    if not (match := _matches(paths, contents.labels)):
        _require_same_subjects(contents, images)
        return vectors
    names, found = match

    def refuse(wrong: Iterable[bool], cause: str) -> None:
        rows = paths[np.fromiter(wrong, bool)]
        require(
            rows.empty,
            f"In the manifest's {name_rows(rows.index)} ({next(iter(rows), '')!r}), {cause}",
        )

    refuse(
        (len({vectors[row].tobytes() for row in rows}) > 1 for rows in found),
        f"the path fits several vectors of {source}. Keep one per image, with its whole path.",
    )
    chosen = pd.Series([rows[0] if rows else -1 for rows in found], paths.index)
    claims = paths.map(_parts).groupby(chosen).transform("nunique")
    refuse(
        (claims > 1) & (chosen >= 0),
        f"different paths fit one vector of {source}, whose paths are such as {str(names[0])!r}. "
        "Give each vector its whole path.",
    )
    refuse(
        (chosen < 0) & (not absent_failed),
        f"the path has no vector in {source}. Remove those rows. Or if the matcher failed on the "
        "images, pass matcher.absent=failure",
    )
    ordered = vectors[chosen.to_numpy()]
    ordered[chosen < 0] = np.nan
    return ordered


def _require_same_subjects(contents: Contents, images: pd.DataFrame) -> None:
    """With no path to go by, a column that repeats the manifest's subjects vouches for the order.

    It does not if another gives each row a name of its own, which may be an image's.
    """
    labels, subjects = contents.labels, images["subject"].to_numpy(str)
    agreeing = [name for name, values in labels.items() if np.array_equal(values, subjects)]
    others = [name for name in labels if name not in agreeing]
    distinct = [name for name in others if len(set(labels[name])) == len(labels[name])]
    if unexplained := distinct or ([] if agreeing else others):
        name = unexplained[0]
        raise FaceageError(
            f"{contents.source} names its rows in {name}, such as {str(labels[name][0])!r}. These "
            f"are neither the manifest's paths, such as {images['path'].iloc[0]!r}, nor its "
            "subjects in order. Give each vector its image's path. Or if they are in the "
            "manifest's order, pass matcher.in_order=true"
        )


def _matches(
    paths: pd.Series, labels: dict[str, np.ndarray]
) -> tuple[np.ndarray, list[list[int]]] | None:
    """The label that fits the most paths, and for each path the places where it does.

    Only if none fits any are suffixes ignored, and then the folder that all of either side share:
    the vectors may be of crops, as `aligned/ada/1.png` is of `raw/ada/1.jpg`. A number is never
    taken for a file's name without its suffix, since it may be a row's or a subject's.
    """
    ours = list(map(_parts, paths))
    theirs = {label: list(map(_parts, names)) for label, names in labels.items()}
    worded = {label for label, names in labels.items() if not np.char.isdecimal(names).all()}
    for loosened in (list, _without_suffixes, _without_shared_folder):
        ours, theirs = loosened(ours), {label: loosened(each) for label, each in theirs.items()}
        found = {label: _by_ending(ours, each) for label, each in theirs.items()}
        best = max(found, key=lambda label: sum(map(bool, found[label])), default=None)
        if best is not None and any(found[best]):
            return labels[best], found[best]
        theirs = {label: each for label, each in theirs.items() if label in worded}
    return None


def _by_ending(ours: list[Parts], theirs: list[Parts]) -> list[list[int]]:
    """A name fits a path if they are equal, or else if one is the other with leading folders."""
    whole, endings = defaultdict(list), defaultdict(list)
    for place, parts in enumerate(theirs):
        whole[parts].append(place)
        for start in range(1, len(parts)):
            endings[parts[start:]].append(place)

    def fitting(parts: Parts) -> list[int]:
        shorter = (whole.get(parts[start:]) for start in range(1, len(parts)))
        return whole.get(parts) or endings.get(parts) or next(filter(None, shorter), [])

    return list(map(fitting, ours))


def _parts(path: str) -> Parts:
    tidy = unicodedata.normalize("NFC", path.strip()).replace("\\", "/")
    return tuple(posixpath.normpath(tidy).split("/"))


def _without_suffixes(paths: list[Parts]) -> list[Parts]:
    return [(*parts[:-1], re.sub(r"\.[A-Za-z]\w{1,3}$", "", parts[-1])) for parts in paths]


def _without_shared_folder(paths: list[Parts]) -> list[Parts]:
    depth = 0
    while all(len(parts) > depth + 1 and parts[depth] == paths[0][depth] for parts in paths):
        depth += 1
    return [parts[depth:] for parts in paths]

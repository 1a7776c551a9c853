"""A folder of photographs for each subject, dated by EXIF: `data=folders`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from PIL import ExifTags, Image

from faceage.data.dataset import Dataset, Population
from faceage.data.dates import YEARS
from faceage.data.faults import fault
from faceage.data.listing import listed
from faceage.storage.cache import Cache


@dataclass(frozen=True)
class Folders:
    """Each folder in `path` is a subject, and holds their images at any depth."""

    path: Path
    population: str | None = None

    def load(self, cache: Cache) -> Dataset:
        root = Path(self.path).expanduser()
        population = Population.of(self.population, root)
        dataset = listed(root, _row, "the user's folders", population, "SUBJECT/photo.jpg")
        undated = dataset.images["date"].isna()
        if undated.all():
            return dataset
        lacking = fault(undated, "EXIF gives no date of capture", "undated")
        return replace(dataset, faults=(*dataset.faults, *lacking))


def _row(path: str, file: Path) -> dict | None:
    subject, inside, _ = path.partition("/")
    return {"subject": subject, "date": _taken(file)} if inside else None


def _taken(file: Path) -> str | None:
    """Only DateTimeOriginal counts: the other tags date a scan or an edit."""
    with suppress(Exception), Image.open(file) as image:  # damaged EXIF raises errors of any type
        text = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        taken = datetime.fromisoformat(
            text.strip("\0 ")[:19].replace(":", "-", 2 * (text[4] == ":"))
        )
        return taken.isoformat() if taken.year in YEARS else None
    return None

"""When a photograph was taken, by its EXIF."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from PIL import ExifTags, Image
from pillow_heif import register_heif_opener

from faceage.tables.dates import YEARS

# EXIF's own form is 2004:03:25 12:00:00, with blanks for what is unknown. Cameras write others.
MOMENT = re.compile(
    r"""(?P<year>\d{4}) [:/.-]\ ? (?P<month>\d\d?) [:/.-]\ ? (?P<day>\d\d?)
    (?: [\ T:]+ (?P<hour>\d\d?) [:.]\ ? (?P<minute>\d\d?)
        (?: [:.]\ ? (?P<second>\d\d?) (?:\.\d+)? )?
        \ * (?P<half>[AP]M)? \ * (?: Z | UTC | GMT )? (?: [+-]\d\d (?: :?\d\d )? )?
    )? [\ :]*""",
    re.VERBOSE | re.IGNORECASE,
)

register_heif_opener()


def capture_text(file: Path) -> str:
    """The file's DateTimeOriginal, or "" if it is absent or blank. Other tags date an edit."""
    with suppress(Exception), Image.open(file) as image:  # damaged EXIF raises errors of any type
        value = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        text = value.decode("latin-1") if isinstance(value, bytes) else value
        text = text.partition("\0")[0].strip()  # EXIF's text ends at a zero byte
        return text if text.strip("0: ") else ""
    return ""


def capture_time(text: str) -> datetime | None:
    """The local time that the whole of the text gives, or None if any part is unknown."""
    if not (match := MOMENT.fullmatch(text)):
        return None
    year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
    if hour == 24:  # some Android phones count a day's hours as 24, 1, 2 ... 23
        hour = 0
    if match["half"] and hour <= 12:
        hour = hour % 12 + (12 if match["half"].upper() == "PM" else 0)
    try:
        return datetime(year, month, day, hour, minute, second) if year in YEARS else None
    except ValueError:
        return None

"""A report as blocks, written as one self-contained page with its figures and tables beside it."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from faceage import __version__
from faceage.report.export import write_csv, write_latex
from faceage.report.style import RC

DPI = 160


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Caution:
    """Something that a reader must know before quoting a number."""

    text: str


@dataclass(frozen=True)
class Plot:
    """Saved as `figures/NAME.png` and `.pdf`. The caption says how to read it."""

    name: str
    caption: str
    draw: Callable[[], Figure]


@dataclass(frozen=True)
class Table:
    """`values` are saved in full as `tables/NAME.csv`; `shown` is the page's and LaTeX's text."""

    name: str
    caption: str
    values: pd.DataFrame
    shown: pd.DataFrame

    @property
    def is_wide(self) -> bool:
        """Whether the intervals must go under their values to fit the page."""
        return bool(self.shown.map(lambda cell: len(str(cell))).max().sum() > 100)


@dataclass(frozen=True)
class Photos:
    """Rows of uint8 pictures, each with its label."""

    caption: str
    rows: list[list[tuple[np.ndarray, str]]]


Block = Text | Caution | Plot | Table | Photos


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """The headline is the answer in a sentence. The first section follows it with no title."""

    title: str
    headline: str
    sections: Sequence[Section]
    banner: str = ""


def write_page(page: Page, folder: Path) -> None:
    """Write `report.html`, `figures/` and `tables/`."""
    figures, tables = folder / "figures", folder / "tables"
    for subfolder in (figures, tables):
        subfolder.mkdir(exist_ok=True)
    pictures = {}
    for block in (block for section in page.sections for block in section.blocks):
        if isinstance(block, Plot):
            pictures[block.name] = _data_url(_save(block, figures), "png")
        elif isinstance(block, Table):
            write_csv(block.values, tables / f"{block.name}.csv")
            write_latex(block.shown, tables / f"{block.name}.tex")

    loader = jinja2.PackageLoader("faceage.report")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"kind": lambda block: type(block).__name__, "jpeg": _jpeg}
    html = pages.get_template("page.html").render(page=page, pictures=pictures, version=__version__)
    (folder / "report.html").write_text(html, "utf-8")


def _save(plot: Plot, folder: Path) -> bytes:
    with mpl.rc_context(RC):  # type: ignore[arg-type]
        figure = plot.draw()
        figure.savefig(folder / f"{plot.name}.png", dpi=DPI)
        figure.set_layout_engine("none")  # the layout is done, and is half the cost of a drawing
        figure.savefig(folder / f"{plot.name}.pdf", dpi=300)
    return (folder / f"{plot.name}.png").read_bytes()


def _jpeg(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=88)
    return _data_url(file.getvalue(), "jpeg")


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"

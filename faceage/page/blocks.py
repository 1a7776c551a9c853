"""A report as blocks, written as one self-contained page with its figures and tables beside it."""

import base64
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from faceage import __version__
from faceage.errors import Caution
from faceage.page.numbers import Format, digits, interval

if TYPE_CHECKING:  # matplotlib is slow to import, and some commands draw nothing
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.gridspec import SubplotSpec

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"} | {"*": "{*}"}
# Text with apostrophes before such a mark gets one more too, so that `read_csv` can undo it.
FORMULA = r"'*[=+\-@\t\r]"
LABELS = ["subject", "by", "group", "run", "baseline", "model", "path", "label", "folder"]


def inert(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""

    def guard(cell: object) -> object:
        return "'" + cell if isinstance(cell, str) and re.match(FORMULA, cell) else cell

    text = table.select_dtypes(exclude=["number", "bool", "datetime"])
    guarded = {name: column.astype(object).map(guard) for name, column in text.items()}
    return table.assign(**guarded).rename(columns=guard)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table in which text stays text, even in a spreadsheet."""
    path.parent.mkdir(exist_ok=True)
    inert(table).to_csv(path, index=False)


def read_csv(path: Path) -> pd.DataFrame:
    """The table that `write_csv` wrote. A label such as 007 or 3.10 stays text."""

    def unguard(cell: object) -> object:
        return cell[1:] if isinstance(cell, str) and re.match(f"'{FORMULA}", cell) else cell

    table = pd.read_csv(
        path, dtype=dict.fromkeys(LABELS, "str"), keep_default_na=False, na_values=[""]
    )
    for name in table.select_dtypes("str"):
        table[name] = table[name].map(unguard).astype("str")
    return table.rename(columns=unguard)


def write_latex(table: pd.DataFrame, path: Path) -> None:
    """A booktabs `tabular`. pandas' own escaping would leave < and [ to be misread."""

    def escape(cell: object) -> str:
        return str(cell).translate(str.maketrans(LATEX))

    columns = "l" + "r" * (table.shape[1] - 1)
    table.map(escape).rename(columns=escape).to_latex(path, index=False, column_format=columns)


DPI = 160
SYNTHETIC = (
    "These faces are synthetic: drawn by code, and aged by a rule. The figures say nothing about "
    "real people."
)


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str


@dataclass(frozen=True)
class Plot:
    """A figure, saved as `figures/NAME.png` and `.pdf`. The caption says how to read it.

    `draw` is given a list of empty panels, in `shape` rows and columns. Whatever it labels goes in
    one legend.
    """

    name: str
    caption: str
    draw: Callable[[list["Axes"]], None]
    shape: tuple[int, int] = (1, 1)
    height: float = 4.0  # inches
    share_y: bool = False

    def figure(self, ax: "Axes | None" = None) -> "Figure":
        """Draw in a new figure of the report's style, or in the place of the user's `ax`."""
        import matplotlib as mpl

        from faceage.page import style

        if ax is None:
            with mpl.rc_context(style.RC):  # type: ignore[arg-type]
                figure = style.NotebookFigure((style.WIDTH, self.height), layout="constrained")
                grid = figure.subplots(*self.shape, sharey=self.share_y, squeeze=False)
                self.draw(list(grid.flat))
                style.legend(figure, figure.axes)
            return figure

        theirs, panels = cast("Figure", ax.get_figure()), [ax]
        if self.shape != (1, 1):
            place = cast("SubplotSpec", ax.get_subplotspec()).subgridspec(*self.shape)
            panels = list(place.subplots(sharey=self.share_y, squeeze=False).flat)
            ax.remove()
        with mpl.rc_context({"text.parse_math": False}):
            self.draw(panels)
            labeled = [panel for panel in panels if panel.get_legend_handles_labels()[0]]
            if labeled:
                labeled[0].legend(fontsize="small")
        return theirs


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
    """Blocks under a title. One with no blocks is left out."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """The headline is the answer in a sentence. The first section follows it with no title."""

    title: str
    headline: str
    sections: Sequence[Section]
    banner: str = ""

    @property
    def blocks(self) -> list[Block]:
        """Those of all the sections, in order."""
        return [block for section in self.sections for block in section.blocks]


def write_page(page: Page, folder: Path) -> None:
    """Write `report.html`, `figures/` and `tables/`."""
    figures, tables = folder / "figures", folder / "tables"
    for subfolder in (figures, tables):
        subfolder.mkdir(exist_ok=True)
    pictures = {}
    for block in page.blocks:
        if isinstance(block, Plot):
            pictures[block.name] = _data_url(_save(block, figures), "png")
        elif isinstance(block, Table):
            write_csv(block.values, tables / f"{block.name}.csv")
            write_latex(block.shown, tables / f"{block.name}.tex")

    loader = jinja2.PackageLoader("faceage.page")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"kind": lambda block: type(block).__name__, "jpeg": _jpeg}
    html = pages.get_template("page.html").render(page=page, pictures=pictures, version=__version__)
    (folder / "report.html").write_text(html, "utf-8")


def _save(plot: Plot, folder: Path) -> bytes:
    import matplotlib as mpl

    from faceage.page import style

    with mpl.rc_context(style.RC):  # type: ignore[arg-type]
        figure = plot.figure()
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


Cell = Callable[[pd.Series], str]  # from a row of values to one cell's text


def column(name: str, write: Callable[..., str] = str) -> Cell:
    """A cell that shows one column, as `write` formats it."""
    return lambda row: write(row[name])


def ranged(name: str, write: Format = digits) -> Cell:
    """A value with its interval, from the columns NAME, NAME_low and NAME_high."""
    return lambda row: interval(row[name], row[f"{name}_low"], row[f"{name}_high"], write)


def lapses(row: pd.Series) -> str:
    """A cell that shows a bin of lapse."""
    return f"{row['lapse_from']:g} to {row['lapse_to']:g}"


def table(name: str, caption: str, values: pd.DataFrame, cells: dict[str, Cell]) -> list[Table]:
    """A table with a column per cell writer, or none at all if there are no values."""
    shown = [{head: cell(row) for head, cell in cells.items()} for _, row in values.iterrows()]
    return [Table(name, caption, values, pd.DataFrame(shown))] if shown else []

"""What a command computes, a `Result`, and the folder that it is saved in, a `Run`."""

import base64
import html
import json
import math
import pkgutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd
import yaml

from faceage import __version__
from faceage.errors import Caution, FaceageError, require
from faceage.page.blocks import Page, Plot, Table, read_csv, write_csv, write_page
from faceage.settings import describe, settings
from faceage.storage.atomic import naming_damage, require_unchanged
from faceage.storage.keys import LIBRARIES, versions
from faceage.storage.output import RESULTS, Output, claimed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMAT = 1
SWEEP_TABLE = "runs.csv"
# A run's class of result is that of the first of these keys that its `results.json` has.
RESULT_CLASSES = {
    "adapter_for": "TrainedAdapter",
    "remedies": "Remedies",
    "differences": "Comparison",
    "models": "Study",
    "router": "OwnRaceExperiment",
    "folds": "Benchmark",
    "seconds": "Embedded",  # or `Trained`, if the folder has a model
}
Record = dict[str, Any]  # the content of `results.json` or `config.yaml`
R = TypeVar("R", bound="Result")


@settings("report")
class Report:
    """What a run writes besides its usual files.

    Args:
        faces: Put faces in the page: example photographs, or for `orb` the mean faces.
        bob: Export every score of `evaluate` as bob's CSV.

    Example:
        >>> faceage.Report(faces=True)
        Report(faces=True, bob=False)
    """

    faces: bool = False
    bob: bool = False


class Result(ABC):
    """The answer of a command. Computing one writes and draws nothing.

    Example:
        >>> result = faceage.study(scores)
        >>> result.figures[0], result.tables[0]
        ('band_B_T', 'parameters')
    """

    @abstractmethod
    def summary(self) -> list[str]:
        """The paragraphs that the terminal shows: the answer, and then what qualifies it."""

    @abstractmethod
    def record(self) -> Record:
        """The content of `results.json`."""

    @classmethod
    @abstractmethod
    def read(cls, run: "Run[Any]") -> Self:
        """The result that a run folder holds. `run.result` calls this."""

    def page(self) -> Page | None:
        """The report, with its figures not yet drawn, or None for a result that has none."""
        return None

    def listings(self) -> dict[str, pd.DataFrame]:
        """Tables that are saved in `tables/` but are not on the page."""
        return {}

    def write_data(self, folder: Path) -> None:  # noqa: B027 (not every result has any)
        """Write the files that `read` needs besides `results.json`."""

    def config(self) -> Record:
        """The settings that belong in `config.yaml`, as the run decided them."""
        return {}

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        return list(self._plots())

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        return list(self._tables())

    def plot(self, name: str, ax: "Axes | None" = None) -> "Figure":
        """Draw one of the report's figures.

        Args:
            name: One of `figures`.
            ax: Where to draw, in a figure of your own. Several panels divide its place.

        Returns:
            The matplotlib figure, to restyle or save.

        Example:
            >>> faceage.study(scores).plot("band_B_T").axes[0].get_xlabel()
            'Years since enrollment'
        """
        plots = self._plots()
        require(name in plots, f"There is no figure {name!r}. There are: {', '.join(plots)}.")
        return plots[name].figure(ax)

    def table(self, name: str) -> pd.DataFrame:
        """One of the report's tables, in full precision.

        Args:
            name: One of `tables`.

        Example:
            >>> faceage.study(scores).table("decay")["model"].tolist()
            ['B_T']
        """
        tables = self._tables()
        require(name in tables, f"There is no table {name!r}. There are: {', '.join(tables)}.")
        return tables[name].copy()

    def save(self, folder: str | PathLike[str] | None = None) -> "Run[Self]":
        """Write the run folder, with the report.

        Args:
            folder: A new or empty folder. By default, a new one under `runs/`.

        Returns:
            The saved run.

        Example:
            >>> faceage.study(scores).save("mine").report.exists()
            True
        """
        with new_run(type(self).__name__.lower(), {"out": folder}) as run:
            return run.save(self)

    def __str__(self) -> str:
        return "\n\n".join(self.summary())

    def _repr_html_(self) -> str:
        """For Jupyter: the answer, and the first figure."""
        shown = "".join(f"<p>{html.escape(line)}</p>" for line in str(self).splitlines() if line)
        for name in self.figures[:1]:
            picture = base64.b64encode(self.plot(name)._repr_png_()).decode()  # type: ignore[attr-defined]
            shown += f'<img src="data:image/png;base64,{picture}" width="640">'
        return shown

    def _plots(self) -> dict[str, Plot]:
        blocks = page.blocks if (page := self.page()) else []
        return {block.name: block for block in blocks if isinstance(block, Plot)}

    def _tables(self) -> dict[str, pd.DataFrame]:
        blocks = page.blocks if (page := self.page()) else []
        shown = {block.name: block.values for block in blocks if isinstance(block, Table)}
        return shown | self.listings()


class Run(Generic[R]):
    """A finished run's folder. Opening one runs no code from it.

    Args:
        folder: What a command wrote, in this release or an earlier one.
        result: The result, if it is at hand. Otherwise it is read when first needed.

    Example:
        >>> folder = faceage.study(scores).save("mine").folder
        >>> run = faceage.Run(folder)
        >>> run.results["counts"]["subjects"], type(run.result).__name__
        (30, 'Study')
    """

    def __init__(self, folder: str | PathLike[str], result: R | None = None) -> None:
        self.folder = Path(folder).expanduser()
        self.summary = result.summary() if result else []  # the answer, then what qualifies it
        self._result = result

    @property
    def result(self) -> R:
        """The typed result, such as a `Study`."""
        if self._result is None:
            with naming_damage(self.folder):
                name = next(name for key, name in RESULT_CLASSES.items() if key in self.results)
                if name == "Embedded" and (self.folder / "model.json").exists():
                    name = "Trained"
                self._result = pkgutil.resolve_name(f"faceage:{name}").read(self)
        return self._result

    @cached_property
    def results(self) -> Record:
        """`results.json`."""
        require(
            (self.folder / RESULTS).is_file(),
            f"{self.folder} is not a whole run folder: it has no {RESULTS}.",
        )
        with naming_damage(self.folder / RESULTS):
            results = json.loads((self.folder / RESULTS).read_bytes())
            require(
                results["format"] <= FORMAT,
                f"{self.folder} is from a newer faceage. Upgrade to open it.",
            )
        with naming_damage(self.folder):
            require_unchanged(self.folder, RESULTS)
        return results

    @cached_property
    def config(self) -> Record:
        """`config.yaml`: the settings as resolved, and the libraries' versions."""
        with naming_damage(self.folder / "config.yaml"):
            config = yaml.safe_load((self.folder / "config.yaml").read_bytes())
            if not isinstance(config, dict) or "versions" not in config:  # which comes last
                raise ValueError("it is cut short")
        if isinstance(config.get("format"), str):  # release 0.1.0 gave two things this key
            config |= {"format": 1, "score_format": config["format"]}
        return config

    @property
    def report(self) -> Path:
        """The path of `report.html`."""
        return self.folder / "report.html"

    def table(self, name: str) -> pd.DataFrame:
        """Read a stored table: `genuine`, `images`, or the name of any file in `tables/`."""
        files = [*self.folder.glob("*.parquet"), *self.folder.glob("tables/*.csv")]
        path = next((file for file in files if file.stem == name), None)
        if path is None:
            known = ", ".join(sorted(file.stem for file in files)) or "none"
            raise FaceageError(f"{self.folder} has no table {name!r}. It has: {known}.")
        with naming_damage(path):
            if path.suffix == ".csv":
                return read_csv(path)
            require_unchanged(self.folder, path.name)
            return pd.read_parquet(path)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def __str__(self) -> str:
        where = f"Report: {self.report}" if self.report.exists() else f"Saved in {self.folder}"
        return "\n\n".join([*self.summary, where])

    def _repr_html_(self) -> str:
        return f"{self.result._repr_html_()}<p>Saved in {html.escape(str(self.folder))}</p>"


@dataclass
class NewRun:
    """A command's claim on its folder, with what it will record there besides the result."""

    output: Output
    config: Record
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Record how long the block takes, under this name in `results.json`."""
        start = time.perf_counter()
        yield
        self.seconds[stage] = round(time.perf_counter() - start, 3)

    def save(self, result: R) -> Run[R]:
        """Write the result and its report, and move them into place."""
        with self.output.draft() as draft:
            with self.timed("report"):
                if page := result.page():
                    write_page(page, draft)
                for name, rows in result.listings().items():
                    write_csv(rows, draft / "tables" / f"{name}.csv")
                result.write_data(draft)
            record = {"format": FORMAT, **result.record(), "seconds": self.seconds}
            text = json.dumps(_plain(record), indent=1, ensure_ascii=False)
            (draft / RESULTS).write_text(text + "\n", "utf-8")
            made_with = {"faceage": __version__, **versions(LIBRARIES)}
            config = {"format": FORMAT, **describe(self.config | result.config())}
            text = yaml.safe_dump(
                _plain(config | {"versions": made_with}), sort_keys=False, allow_unicode=True
            )
            (draft / "config.yaml").write_text(text, "utf-8")
        return Run(self.output.folder, result)


@contextmanager
def new_run(command: str, arguments: Mapping[str, Any]) -> Iterator[NewRun]:
    """Claim the folder `arguments["out"]` for a command that was called with these arguments."""
    config = describe(dict(arguments))
    with claimed(arguments["out"], command) as output:
        yield NewRun(output, config)


def frame(rows: list[Record] | None) -> pd.DataFrame:
    """A table of `results.json` as a DataFrame again, with NaN for null."""
    return pd.DataFrame(rows).fillna(np.nan).infer_objects()


def record_cautions(cautions: list[Caution]) -> Record:
    """The cautions as `results.json` holds them: the sentences, and their codes beside them."""
    return {"cautions": list(map(str, cautions)), "caution_codes": [c.code for c in cautions]}


def read_cautions(results: Record) -> list[Caution]:
    """The cautions of a `results.json`. Those of release 0.1.0 have the code `uncoded`."""
    texts = results.get("cautions", [])
    return list(map(Caution, results.get("caution_codes", ["uncoded"] * len(texts)), texts))


def _plain(value: Any) -> Any:
    """As JSON can hold it: a table as its rows, and NaN and infinity as null."""
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""Run the jobs of `-m` each in a folder of its own, and end with their table and comparison."""

import json
import os
import re
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path, PurePath
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_class
from omegaconf import OmegaConf

from faceage.cli.config import CONFIGS
from faceage.cli.job import built, prepare, settings_of
from faceage.cli.launchers import LEASE_KEYS
from faceage.cli.summary import conclude, set_aside, stamp
from faceage.cli.terminal import ctrl_c_as_interrupt, show
from faceage.cli.words import SWEEP_FLAGS, parsed, quoted
from faceage.errors import FaceageError, require
from faceage.results import Run
from faceage.storage.atomic import atomic, is_whole
from faceage.storage.keys import settings_digest
from faceage.storage.output import is_being_filled, is_vacant

PLACEMENT = ("launcher", "hydra/launcher", "hydra.launcher", "cache", "loader")  # change no result
JOBS = ".jobs"  # the folder of Hydra's and the launcher's own files, and of the jobs' records


@dataclass(frozen=True)
class Sweep:
    """Launchers send this to other processes, so jobs report back through files."""

    command: str
    words: list[str]
    folder: Path
    attempt: str

    @classmethod
    def plan(cls, command: str, words: list[str]) -> "Sweep":
        """The same words give the same folder, which is how a second run finds the first's work."""
        require(command not in ("check", "compare", "demo"), f"faceage {command} takes no -m.")
        outs = [parsed(word).value() for word in words if word.startswith("out=")]
        words = [word for word in words if word not in SWEEP_FLAGS and not word.startswith("out=")]
        name = settings_digest(sorted(word for word in words if not word.startswith(PLACEMENT)))[:8]
        folder = Path(str(outs[-1]) if outs else f"runs/{command}-sweep-{name}").expanduser()
        require(
            (folder / JOBS).is_dir() or is_vacant(folder),
            f"out={folder} already exists and is not a sweep's folder. Name another, or remove it.",
        )
        return cls(command, words, folder, uuid.uuid4().hex[:12])

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out of the folder. If no job ever started there, it is left as it was."""
        busy = f"Another run is writing to out={self.folder}. Wait for it, or name another folder."
        require(not is_being_filled(self.folder), busy)
        is_new, lock = not self.folder.exists(), FileLock(self.folder / JOBS / "sweep.lock")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.folder / JOBS).mkdir(mode=0o700, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise FaceageError(busy) from None
        try:
            yield
        finally:
            lock.release()
            with suppress(OSError):
                Path(lock.lock_file).unlink(missing_ok=True)
                (self.folder / JOBS).rmdir()
                if is_new:
                    self.folder.rmdir()

    def launches(self) -> list[list[str]]:
        """The overrides for each start of the launcher.

        A launcher leases the same to all its jobs, so jobs with other devices get another start.
        """
        choices = []
        for word in self.words:
            key = word.partition("=")[0]
            if key in LEASE_KEYS and parsed(word).is_sweep_override():
                choices.append([f"{key}={value}" for value in parsed(word).sweep_string_iterator()])
            else:
                choices.append([word])
        place = f"hydra.sweep.dir={quoted(self.folder.resolve() / JOBS)}"
        return [[*words, place] for words in product(*choices)]

    def task(self, launch: int) -> Callable[[Any], float]:
        """The plain function that Hydra calls for each job of one launch."""
        return lambda config: self.run_job(config, launch)

    def run_job(self, config: Any, launch: int) -> float:
        """Run or skip one job, and note how it ended. Return the figure for a search."""
        hydra, figure = HydraConfig.get(), float("-inf")
        swept, number = self._swept(hydra), [launch, hydra.job.num]
        record: dict[str, Any] = {"number": number, "run": _label(swept), "settings": swept}
        record["label"] = _label(self._without_file_names(swept))
        try:
            with ctrl_c_as_interrupt():
                run, record["status"] = self._run(config, record["run"])
            record["folder"] = run.folder.name
            figure = figure if run.results.get("validation") is None else run.results["validation"]
            show(f"{record['run']}: {record['status']}")
        except Exception as error:  # one job's fault must not cost the others
            if not isinstance(error, FaceageError | OSError):
                traceback.print_exc()
            record |= {"status": "failed", "error": str(error) or type(error).__name__}
            show(f"{record['run']}: failed. {record['error']}")
        with atomic(
            Path(hydra.sweep.dir) / self.attempt / f"{launch}-{hydra.job.num}.json"
        ) as draft:
            draft.write_text(json.dumps(record), "utf-8")
        return figure

    def records(self) -> list[dict[str, Any]]:
        files = (self.folder / JOBS / self.attempt).glob("*.json")
        return sorted((json.loads(file.read_bytes()) for file in files), key=lambda r: r["number"])

    def conclude(self, *, lost: bool = False) -> str:
        summary = conclude(self.folder, self.records())
        return summary + "\n\nThe launcher lost a job. Run the sweep again to finish it." * lost

    def require_success(self) -> None:
        failed = [record["run"] for record in self.records() if record["status"] == "failed"]
        require(
            not failed,
            f"These jobs failed: {'; '.join(failed)}. Mend them and repeat the command: finished "
            "jobs are not run again.",
        )

    def _run(self, config: Any, label: str) -> tuple[Run, str]:
        function, node = prepare(self.command), settings_of(config)
        if "hold_out" in node and self._trains_any(config):
            node["hold_out"] = True
        settings = built(function, node)
        require(
            "trainer" not in settings or not settings["trainer"].launcher,
            "Under srun or torchrun every process would run the whole sweep. Give each job its own "
            "devices instead, with launcher=slurm, or run one job without -m.",
        )
        name = re.sub(r"[^\w.=-]+", "_", label).strip("_")[:80]
        run = Run(
            Path(HydraConfig.get().sweep.dir).parent / f"{name}-{stamp(self.command, settings)}"
        )
        if is_whole(run.folder):
            return run, "skipped"
        if not is_vacant(run.folder):
            show(f"{label}: its folder is damaged, so it moves to earlier/ and the job runs again.")
            set_aside([run.folder])
        return function(**settings | {"out": run.folder}), "done"

    def _axes(self) -> dict[str, Any]:
        """The swept keys, from the command line and from an experiment file."""
        listed = [
            f"{key}={value}"
            for key, value in (HydraConfig.get().sweeper.get("params") or {}).items()
        ]
        overrides = [parsed(word) for word in (*listed, *self.words) if "=" in word]
        return {o.key_or_group: o for o in overrides if o.is_sweep_override()}

    def _swept(self, hydra: Any) -> dict[str, str]:
        own = {
            word.partition("=")[0].lstrip("+"): word.partition("=")[2]
            for word in hydra.overrides.task
        }
        return {key: own[key].strip("'\"") for key in self._axes() if key in own}

    def _without_file_names(self, swept: dict[str, str]) -> dict[str, str]:
        """The swept values, with each that names a file replaced by its place in the sweep."""
        shown = dict(swept)
        for key, value in swept.items():
            if key != "name" and not _is_group(key) and _is_file(value):
                values = [v.strip("'\"") for v in self._axes()[key].sweep_string_iterator()]
                shown[key] = f"file {values.index(value) + 1}"
        return shown

    def _trains_any(self, config: Any) -> bool:
        """Whether some job fits its matcher, so that all must leave out the same subjects."""
        from faceage.matchers.trainable import TrainableMatcher

        if "matcher" not in (axes := self._axes()):
            return False
        for name in axes["matcher"].sweep_string_iterator():
            matcher: Any = OmegaConf.load(CONFIGS / "matcher" / f"{name}.yaml")
            given = OmegaConf.select(config, f"matchers.{name}.weights") or any(
                word.startswith("matcher.weights=") for word in self.words
            )
            if (
                matcher.get("weights", "") is None
                and not given
                and issubclass(get_class(matcher["_target_"]), TrainableMatcher)
            ):
                return True
        return False


def _is_group(key: str) -> bool:
    return "." not in key and (CONFIGS / key).is_dir()


def _is_file(value: str) -> bool:
    return not re.fullmatch(r"[\d.]+", value) and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111 (any text may be here)


def _label(swept: dict[str, str]) -> str:
    """Short enough for a legend or a folder's name."""
    names = [
        value if _is_group(key) else f"{key.rpartition('.')[2]}={PurePath(value).name}"
        for key, value in swept.items()
    ]
    first, *others = names or ["job"]
    return f"{first} ({', '.join(others)})" if others else first

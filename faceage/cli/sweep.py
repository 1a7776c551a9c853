"""Run the jobs of `-m` each in a folder of its own, and end with their table and comparison."""

import json
import re
import traceback
import uuid
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_class
from omegaconf import OmegaConf

from faceage.cli.job import prepare, settings_of
from faceage.cli.terminal import show
from faceage.cli.words import SWEEP_FLAGS, parsed, quoted
from faceage.commands.stamps import stamp
from faceage.commands.sweeping import conclude
from faceage.config import CONFIGS, arguments
from faceage.errors import FaceageError, require
from faceage.report.run_folder import Run
from faceage.storage.atomic import atomic
from faceage.storage.digests import settings_digest

PLACEMENT = ("launcher", "hydra/launcher", "hydra.launcher", "cache", "loader")  # change no result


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
            (folder / ".jobs").is_dir() or not folder.exists() or not any(folder.iterdir()),
            f"out={folder} already exists and is not a sweep's folder. Name another, or remove it.",
        )
        return cls(command, words, folder, uuid.uuid4().hex[:12])

    def overrides(self) -> list[str]:
        """Hydra's and the launcher's own files go under `.jobs`."""
        return [*self.words, f"hydra.sweep.dir={quoted(self.folder.resolve() / '.jobs')}"]

    def run_job(self, config: Any) -> float:
        """Run or skip one job, and note how it ended. Return the figure for a search."""
        hydra, figure = HydraConfig.get(), float("-inf")
        swept = self._swept(hydra)
        record: dict[str, Any] = {"number": hydra.job.num, "run": _label(swept), "settings": swept}
        try:
            run, record["status"] = self._run(config, record["run"])
            record["folder"] = run.folder.name
            figure = figure if run.results.get("validation") is None else run.results["validation"]
            show(f"{record['run']}: {record['status']}")
        except Exception as error:  # one job's fault must not cost the others
            if not isinstance(error, FaceageError | OSError):
                traceback.print_exc()
            record |= {"status": "failed", "error": str(error) or type(error).__name__}
            show(f"{record['run']}: failed. {record['error']}")
        with atomic(Path(hydra.sweep.dir) / self.attempt / f"{hydra.job.num}.json") as draft:
            draft.write_text(json.dumps(record), "utf-8")
        return figure

    def records(self) -> list[dict[str, Any]]:
        files = (self.folder / ".jobs" / self.attempt).glob("*.json")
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
        settings = arguments(function, node)
        require(
            "trainer" not in settings or not settings["trainer"].launcher,
            "Under srun or torchrun every process would run the whole sweep. Give each job its own "
            "devices instead, with launcher=slurm, or run one job without -m.",
        )
        name = re.sub(r"[^\w.=-]+", "_", label).strip("_")[:80]
        run = Run(
            Path(HydraConfig.get().sweep.dir).parent / f"{name}-{stamp(self.command, settings)}"
        )
        if (run.folder / "results.json").exists():
            return run, "skipped"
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


def _label(swept: dict[str, str]) -> str:
    """Short enough for a legend, and with no folder in it, since it goes in the report."""
    names = [
        value
        if "." not in key and (CONFIGS / key).is_dir()
        else f"{key.rpartition('.')[2]}={PurePath(value).name}"
        for key, value in swept.items()
    ]
    first, *others = names or ["job"]
    return f"{first} ({', '.join(others)})" if others else first

"""Run the jobs of `-m` each in a folder of its own, and end with their table and comparison."""

import json
import re
import time
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path, PurePath
from tempfile import mkdtemp

import pandas as pd
from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

import faceage
from faceage.cli import config
from faceage.cli.config import Arguments, is_group
from faceage.cli.overrides import SWEEP_FLAGS, alternatives, is_path, parsed, quoted
from faceage.cli.terminal import ctrl_c_as_interrupt, show
from faceage.errors import FaceageError, require
from faceage.extraction.extractor import Extractor
from faceage.matchers.contract import ImageMatcher
from faceage.matchers.onnx import Onnx, model_digest
from faceage.matchers.torch_module import TorchMatcher
from faceage.matchers.trainable import TrainableMatcher
from faceage.page.blocks import write_csv
from faceage.results import SWEEP_TABLE, Record, Run
from faceage.settings import describe
from faceage.storage.atomic import atomic, is_whole
from faceage.storage.cache import Cache
from faceage.storage.keys import LIBRARIES, content_digest, settings_digest, versions
from faceage.storage.output import BUSY, is_being_filled, is_vacant

PLACEMENT = ("launcher", "hydra/launcher", "hydra.launcher", "cache", "loader")  # change no result
JOBS = ".jobs"  # the folder of Hydra's and the launcher's own files, and of the jobs' records
LEASE_KEYS = ("device", "trainer.devices")  # what a launcher's lease depends on
RESUMED = ("evaluate", "train", "embed", "orb", "analyze", "remedies")  # their inputs are known
SHOWN = ["run", "status", "subjects", "fnmr", "slope", "validation", "accuracy"]  # in the terminal


@dataclass
class Job:
    """How a job ended: the start of its row in `runs.csv`."""

    number: list[int]  # of the launch, and within it
    run: str
    swept: dict[str, str]
    label: str  # `run` with no file's name in it
    status: str = "failed"
    folder: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class Sweep:
    """The jobs of one command line. They may run in other processes, so they report in files."""

    command: str
    overrides: list[str]
    folder: Path
    axes: dict[str, list[str]]  # the values of each swept key
    hold_out: bool  # some job fits its matcher, so all must leave out the same subjects
    attempt: str

    @classmethod
    def plan(cls, command: str, overrides: list[str]) -> "Sweep":
        """Check the keys, and name the folder so that the same command finds its earlier work."""
        require(command not in ("check", "compare", "demo"), f"faceage {command} takes no -m.")
        outs = [parsed(word).value() for word in overrides if word.startswith("out=")]
        overrides = [w for w in overrides if w not in SWEEP_FLAGS and not w.startswith("out=")]
        name = settings_digest(sorted(w for w in overrides if not w.startswith(PLACEMENT)))[:8]
        folder = Path(str(outs[-1]) if outs else f"runs/{command}-sweep-{name}").expanduser()
        require(
            (folder / JOBS).is_dir() or is_vacant(folder),
            f"out={folder} already exists and is not a sweep's folder. Name another, or remove it.",
        )
        sweeper = config.compose(command, [alternatives(w)[0] for w in overrides]).hydra.sweeper
        listed = [f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()]
        axes, samples = {}, []  # the samples cover each choice of a group, and one of the rest
        for word in (*listed, *overrides):
            key, options = word.partition("=")[0].lstrip("+"), alternatives(word)
            if options != [word]:
                axes[key] = [_value(option) for option in options]
            samples.append(options if is_group(key) else options[:1])
        trains = False
        for sample in product(*samples):
            composed = config.compose(command, list(sample))
            trains |= any(map(_needs_training, config.all_keys(command, composed)))
        return cls(command, overrides, folder, axes, trains and "matcher" in axes, uuid.uuid4().hex)

    def run(self) -> None:
        """Launch the jobs, and then write their table and comparison."""
        with self.claimed():
            try:
                for number, overrides in enumerate(self.launches()):
                    task = lambda job, number=number: self._run_job(job, number)  # noqa: E731 (Hydra takes no partial)
                    config.launch(self.command, ["--multirun", *overrides], task)
            except Exception:
                if self._jobs():  # those that finished stand
                    self._conclude()
                    show("\nThe launcher lost a job. Run the sweep again to finish it.")
                raise
            self._conclude()
        failed = [job.run for job in self._jobs() if job.status == "failed"]
        require(
            not failed,
            f"These jobs failed: {'; '.join(failed)}. Mend them and repeat the command: finished "
            "jobs are not run again.",
        )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out of the folder. If no job ever started there, it is left as it was."""
        busy = BUSY.format(self.folder)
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
        parts = [
            alternatives(word) if word.partition("=")[0] in LEASE_KEYS else [word]
            for word in self.overrides
        ]
        place = f"hydra.sweep.dir={quoted(self.folder.resolve() / JOBS)}"
        return [[*overrides, place] for overrides in product(*parts)]

    def _run_job(self, composed: DictConfig, launch: int) -> float:
        """Run or skip one job, and note how it ended. Returns the figure for a search."""
        hydra, validation = HydraConfig.get(), None
        own = {word.partition("=")[0].lstrip("+"): _value(word) for word in hydra.overrides.task}
        swept = {key: own[key] for key in self.axes if key in own}
        job = Job([launch, hydra.job.num], _label(swept), swept, _label(self._anonymous(swept)))
        try:
            with ctrl_c_as_interrupt():
                run, status = self._run_or_skip(composed, job.run)
            validation = run.results.get("validation")
            job.status, job.folder = status, run.folder.name
            show(f"{job.run}: {status}")
        except Exception as error:  # one job's fault must not cost the others
            if not isinstance(error, FaceageError | OSError):
                traceback.print_exc()
            job.error = str(error) or type(error).__name__
            show(f"{job.run}: failed. {job.error}")
        with atomic(Path(hydra.sweep.dir, self.attempt, f"{launch}-{hydra.job.num}.json")) as draft:
            draft.write_text(json.dumps(asdict(job)), "utf-8")
        return float("-inf") if validation is None else validation

    def _run_or_skip(self, composed: DictConfig, label: str) -> tuple[Run, str]:
        config.search_working_folder()  # this may be a launcher's process
        arguments = config.job_arguments(self.command, composed)
        if self.hold_out and "hold_out" in arguments:
            arguments["hold_out"] = True
        require(
            "trainer" not in arguments or not arguments["trainer"].launcher,
            "Under srun or torchrun every process would run the whole sweep. Give each job its own "
            "devices instead, with launcher=slurm, or run one job without -m.",
        )
        name = re.sub(r"[^\w.=-]+", "_", label).strip("_")[:80]  # well within a file name's limit
        sweep_folder = Path(HydraConfig.get().sweep.dir).parent
        folder = sweep_folder / f"{name}-{job_key(self.command, arguments)}"
        if is_whole(folder):
            return Run(folder), "skipped"
        if not is_vacant(folder):
            show(f"{label}: its folder is damaged, so it moves to earlier/ and the job runs again.")
            _set_aside([folder])
        return config.function_of(self.command)(**arguments | {"out": folder}), "done"

    def _anonymous(self, swept: dict[str, str]) -> dict[str, str]:
        """The swept values, with each that names a file replaced by its place in the sweep."""
        shown = dict(swept)
        for key, value in swept.items():
            is_number = re.fullmatch(r"[\d.]+", value)
            if key != "name" and not is_group(key) and not is_number and is_path(value):
                shown[key] = f"file {self.axes[key].index(value) + 1}"
        return shown

    def _jobs(self) -> list[Job]:
        files = (self.folder / JOBS / self.attempt).glob("*.json")
        return sorted((Job(**json.loads(f.read_bytes())) for f in files), key=lambda j: j.number)

    def _conclude(self) -> None:
        """Write and show the table of all jobs and, if they are studies, their comparison."""
        rows: list[Record] = []
        runs: list[Run] = []
        for job in self._jobs():
            row = {"run": job.run, **job.swept, "status": job.status, "label": job.label}
            rows.append(row | {"folder": job.folder, "error": job.error})
            if job.folder:
                runs.append(Run(self.folder / job.folder))
                rows[-1] |= _figures(runs[-1].results)
        table, comparison = pd.DataFrame(rows), self.folder / "comparison"
        _set_aside([self.folder / SWEEP_TABLE, comparison])  # they may be of other jobs
        with atomic(self.folder / SWEEP_TABLE) as draft:
            write_csv(table, draft)
        shown = table[table.columns.intersection(SHOWN, sort=False)]
        show("\n" + shown.to_string(index=False, float_format="{:.4g}".format, na_rep=""))
        show(f"\nTable: {self.folder / SWEEP_TABLE}")
        if len(runs) > 1 and (runs[0].folder / "genuine.parquet").exists():
            try:
                compared = faceage.compare(
                    [self.folder], out=comparison, seed=runs[0].config["seed"]
                )
                show(f"\n{compared}")
            except FaceageError as error:
                show(f"\nThere is no comparison. {error}")


def job_key(command: str, settings: Arguments) -> str:
    """A digest of a job's settings and of every file that it reads, so that no skip is stale."""
    if command not in RESUMED:
        return uuid.uuid4().hex[:10]
    described = describe({k: v for k, v in settings.items() if k not in ("out", "cache", "loader")})
    if isinstance(matcher := settings.get("matcher"), ImageMatcher):
        described["matcher"] = matcher.identity()
    # A data set's folder may hold anything, this sweep included. Its images are hashed below.
    inputs = [content_digest(described[key], folders=key != "data") for key in sorted(described)]
    if isinstance(matcher, Onnx) and (model := Path(matcher.weights).expanduser()).is_file():
        inputs.append(model_digest(model))  # its tensors may be in other files
    if isinstance(matcher, TorchMatcher):  # its settings only name the network's code
        inputs.append(
            settings_digest(matcher.prepared(Cache.at(settings["cache"]), "cpu").fingerprint())
        )
    if hasattr(settings.get("data"), "load"):
        cache = Cache.at(settings["cache"])
        images = Extractor(settings["data"].load(cache), cache).images
        inputs.append(images.drop(columns="file").to_csv())
    return settings_digest(versions(LIBRARIES), command, described, inputs)[:10]


def _set_aside(paths: list[Path]) -> None:
    """Move those of these files and folders that exist into `earlier/` beside them."""
    if old := [path for path in paths if path.exists()]:
        earlier = old[0].parent / "earlier"
        earlier.mkdir(exist_ok=True)
        place = mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=earlier)
        for path in old:
            path.rename(Path(place, path.name))


def _figures(results: Record) -> Record:
    """A run's headline numbers, at its first FMR that has a threshold."""
    figures = dict(results.get("counts", {}))
    for key in ("validation", "accuracy", "eer"):
        if isinstance(results.get(key), float):
            figures[key] = results[key]
    points = results.get("operating_points", [])
    figures |= next((point for point in points if point.get("threshold") is not None), {})
    for entry in results.get("reenrollment", [])[:1]:
        figures |= {"reenrollment": entry["years"], "reenrollment_group": entry["group"]}
        figures |= {f"reenrollment_{part}": entry[part] for part in ("low", "high", "status")}
    if model := results.get("models", {}).get("B_T"):
        slope = model["slope"]
        figures |= {"slope": slope["value"], "slope_low": slope["low"], "slope_high": slope["high"]}
        for name, key in (("model_reenrollment", "reenrollment"), ("tolerated_99", "tolerated")):
            for entry in model[key]:
                if entry["fmr"] == figures.get("fmr") and entry.get("coverage", 0.99) == 0.99:
                    figures[name] = entry["years"]
                    figures |= {f"{name}_{part}": entry[part] for part in ("low", "high", "status")}
    return figures


def _needs_training(key: config.Key) -> bool:
    """Whether this key is the missing weights of a trainable matcher."""
    if key.name != "matcher.weights" or key.value:
        return False
    return isinstance(key.owner, type) and issubclass(key.owner, TrainableMatcher)


def _value(override: str) -> str:
    return override.partition("=")[2].strip("'\"")


def _label(swept: dict[str, str]) -> str:
    """Short enough for a legend or a folder's name."""
    names = [
        value if is_group(key) else f"{key.rpartition('.')[2]}={PurePath(value).name}"
        for key, value in swept.items()
    ]
    first, *others = names or ["job"]
    return f"{first} ({', '.join(others)})" if others else first

"""`faceage orb`: the own-race-bias experiment and its controls."""

from pathlib import Path

from faceage.datasets.dataset import Source, Status
from faceage.errors import require
from faceage.extraction.extractor import Extractor, Faces, Loader
from faceage.own_race.design import OrbDesign, find_faces, make_draws, select, shuffled
from faceage.own_race.intervals import Intervals, draws_needed
from faceage.own_race.page import eigenface_pictures
from faceage.own_race.result import OwnRaceExperiment, tabulate
from faceage.own_race.searches import pixel_vectors, search, trained_spaces
from faceage.results import Report, Run, new_run
from faceage.settings import Seed, checks_arguments
from faceage.storage.cache import Cache


@checks_arguments
def orb(
    data: Source,
    *,
    orb: OrbDesign = OrbDesign(),
    report: Report = Report(),
    faces: Faces = Faces(),
    loader: Loader = Loader(),
    out: str | Path | None = None,
    cache: str | Path | None = None,
    seed: Seed = 0,
    device: str = "auto",
) -> Run[OwnRaceExperiment]:
    """Run Ricanek et al.'s own-race-bias experiment, with the controls that test its claim.

    Args:
        data: The images, with a `race` column. Dates and ages are optional.
        orb: The design of the experiment. ORB is own-race bias, not OpenCV's keypoints.
        report, faces, loader, out, cache, seed, device: As in `evaluate`.

    Returns:
        The saved run, whose `result` is an `OwnRaceExperiment`.

    Example:
        >>> sizes = {"test_subjects": 2, "training_subjects": 3, "components": 2, "rank": 1}
        >>> design = faceage.OrbDesign(**sizes, draws=2, router=faceage.Routing(3, 2, 1))
        >>> run = faceage.orb(faceage.Synthetic(10), orb=design, faces=faceage.Faces(cropped=True))
        >>> run.result.effect("space")
        Estimate(value=..., low=..., high=...)
    """
    with new_run("orb", locals()) as run:
        require(not report.bob, "faceage orb exports no scores. Use faceage evaluate matcher=orb.")
        with run.timed("data"):
            dataset = data.load(Cache.at(cache))
            select(dataset.images, orb)  # too few subjects are refused before detection
        with run.timed("faces"):
            extractor = Extractor(dataset, Cache.at(cache), faces, loader, device)
            status, faults = find_faces(extractor)
            pool = select(dataset.images, orb, status != Status.OK)
            images = shuffled(pool.images, seed) if orb.shuffle_labels else pool.images
            draws = make_draws(images, orb, seed, draws_needed(images, orb))
            vectors = pixel_vectors(extractor, draws, orb)
        with run.timed("searches"):
            searches = search(images, vectors, draws, orb)
        with run.timed("analysis"):
            listing = dataset.images[["path", "subject"]].assign(status=status)
            eigenfaces = None
            if report.faces or dataset.synthetic:
                spaces = trained_spaces(draws[0], vectors, orb.components)
                eigenfaces = eigenface_pictures(spaces, orb)
            experiment = OwnRaceExperiment(
                **tabulate(searches, Intervals.of(images, draws, orb), images, orb),
                selection=pool.table(),
                images=listing.assign(left_out=pool.reasons()).reset_index(drop=True),
                design=orb,
                faces=faces,
                data=dataset.name,
                synthetic=dataset.synthetic,
                data_cautions=[*dataset.cautions(), *(fault.counted() for fault in faults)],
                interval_draws=len(draws),
                eigenfaces=eigenfaces,
            )
        run.config["device"] = extractor.device
        return run.save(experiment)

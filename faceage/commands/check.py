"""`faceage check`: validate a data set and give its statistics."""

from pathlib import Path

from faceage.datasets.dataset import Source, fault_table
from faceage.datasets.manifest import load_despite_faults
from faceage.datasets.protocols import ADULTS, Protocol
from faceage.datasets.statistics import Checked
from faceage.errors import require
from faceage.extraction.extractor import file_faults
from faceage.page.blocks import write_csv
from faceage.settings import checks_arguments
from faceage.storage.atomic import atomic
from faceage.storage.cache import Cache


@checks_arguments
def check(
    data: Source,
    *,
    protocol: Protocol = ADULTS,
    faults: str | Path | None = None,
    cache: str | Path | None = None,
) -> Checked:
    """Report every fault of a data set, and say what the protocol would keep. No model runs.

    Args:
        faults: A new CSV file in which to list every faulty row.
        data, protocol, cache: As in `evaluate`.

    Returns:
        The statistics and the faults. A fault that would stop a study is raised instead.

    Example:
        >>> print(faceage.check(faceage.Synthetic(6)).notes)
        []
    """
    dataset, stop = load_despite_faults(data, Cache.at(cache))
    all_faults = [*file_faults(dataset), *dataset.faults]
    if faults:
        path = Path(faults).expanduser()
        require(not path.exists(), f"faults={path} already exists. Name a new file.")
        with atomic(path) as draft:
            write_csv(fault_table(dataset.images, all_faults), draft)
    return Checked.of(dataset, all_faults, protocol, stop)

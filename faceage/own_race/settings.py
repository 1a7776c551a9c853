"""The design of the own-race-bias experiment."""

from dataclasses import dataclass, field

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers.pixels import Pixels
from faceage.matchers.router import Routing

PAPER_NEIGHBORS = (1, 3, 5)


@dataclass(frozen=True)
class OrbDesign:
    """The paper's protocol by default. Numbers of subjects are per group and draw."""

    groups: list[str] | None = None
    gender: str | None = None
    enroll_age: list[int] | None = None  # the youngest and oldest, in completed years
    test_subjects: int = 30
    rank: int = 3
    draws: int = 50
    training_subjects: int = 60
    components: int = 30
    threshold_sds: float = 2.0
    shuffle_labels: bool = False
    router: Routing = field(default_factory=Routing)
    crop: Crop = field(default_factory=lambda: Crop(100, 110, "eyes"))
    pixels: Pixels = field(default_factory=lambda: Pixels("stretch"))

    def __post_init__(self) -> None:
        require(self.draws >= 1, "orb.draws must be at least 1.")
        require(
            1 <= self.rank < self.test_subjects,
            f"orb.rank must be at least 1 and below orb.test_subjects, {self.test_subjects}.",
        )
        require(
            1 <= self.components < self.training_subjects,
            "orb.components must be at least 1 and below orb.training_subjects, "
            f"{self.training_subjects}.",
        )
        require(
            2 <= self.router.exemplars <= self.training_subjects,
            "orb.router.exemplars must be at least 2 and at most orb.training_subjects, "
            f"{self.training_subjects}.",
        )
        require(self.threshold_sds >= 0, "orb.threshold_sds cannot be negative.")
        ages = self.enroll_age
        require(
            ages is None or (len(ages) == 2 and ages[0] <= ages[1]),
            "orb.enroll_age takes the youngest and the oldest age, as in [20,35].",
        )

    @property
    def neighbors(self) -> list[int]:
        """The votes that are scored: the paper's, and the one that routes."""
        possible = {count for count in PAPER_NEIGHBORS if count <= self.router.exemplars}
        return sorted(possible | {self.router.neighbors})

"""How many devices a command uses, and which of their processes this is."""

import os
from dataclasses import dataclass

from faceage.errors import require

# The variables in which each launcher gives the number of processes, and this one's rank.
LAUNCHERS = {"torchrun": ("WORLD_SIZE", "RANK"), "srun": ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")}


@dataclass(frozen=True)
class Devices:
    """`devices` on each of `num_nodes` machines, with one process for each."""

    devices: int = 1
    num_nodes: int = 1

    def __post_init__(self) -> None:
        require(self.devices >= 1, "trainer.devices must be at least 1.")
        require(self.num_nodes >= 1, "trainer.num_nodes must be at least 1.")

    @property
    def processes(self) -> int:
        return self.devices * self.num_nodes

    @property
    def launcher(self) -> str | None:
        """`srun` or `torchrun` if it has started the processes, and None if faceage is to."""
        if self.processes == 1:
            return None
        for name, (size, rank) in LAUNCHERS.items():
            if (started := int(os.environ.get(size, 1))) > 1 and rank in os.environ:
                require(
                    started == self.processes,
                    f"{name} started {started} processes, but trainer.devices times "
                    f"trainer.num_nodes is {self.processes}. Make them equal.",
                )
                return name
        require(
            self.num_nodes == 1,
            f"trainer.num_nodes={self.num_nodes} needs srun or torchrun to start the command "
            f"{self.processes} times.",
        )
        return None

    @property
    def rank(self) -> int:
        """Which copy of the command this is. Only copy 0 writes results."""
        return int(os.environ[LAUNCHERS[self.launcher][1]]) if self.launcher else 0

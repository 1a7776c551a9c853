"""A logger that kills its own process at a known step, as a scheduler or a power cut would."""

import os
import signal

from lightning.pytorch.loggers import CSVLogger


class FatalLogger(CSVLogger):
    def log_metrics(self, metrics, step=None):
        if str(step) == os.environ.get("DIE_AT_STEP"):
            os.kill(os.getpid(), signal.SIGKILL)

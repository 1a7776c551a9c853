"""Extraction on several devices, with a process for each that Lightning starts or joins."""

from collections.abc import Iterable

from lightning.pytorch import LightningModule

from faceage.devices import Devices
from faceage.extraction.extractor import ExtractionState, Faces, Loader
from faceage.extraction.predict import predict
from faceage.training.trainer import lightning_context, make_trainer


def predict_on_all(
    state: ExtractionState, faces: Faces, loader: Loader, device: str, devices: Devices
) -> None:
    """Fill in what `state` lacks.

    Each process saves its own share to the cache, so nothing is gathered, padded or reordered.
    """
    with lightning_context():
        trainer = make_trainer(device, devices)
        trainer.predict(_Share(state, faces, loader), return_predictions=False)
    state.refresh()


class _Share(LightningModule):
    """Its one step is a process's whole share."""

    def __init__(self, state: ExtractionState, faces: Faces, loader: Loader) -> None:
        super().__init__()
        self._state, self._faces, self._loader = state, faces, loader

    def predict_dataloader(self) -> Iterable[int]:
        return range(1)

    def predict_step(self, _: int) -> None:
        strategy = self.trainer.strategy
        device, processes = str(strategy.root_device), self.trainer.world_size
        predict(self._state, self._faces, self._loader, device, self.global_rank, processes)
        strategy.barrier()

"""Max pooling for inference. On a CPU, torch's own spends most of its time on the indices."""

import torch
from torch import Tensor, nn


def with_fast_pooling(module: nn.Module) -> nn.Module:
    """Replace the module's own unpadded `MaxPool2d` children, with the same results."""
    for name, child in module.named_children():
        if isinstance(child, nn.MaxPool2d) and child.padding == 0:
            setattr(module, name, _Pool(child))
    return module


class _Pool(nn.Module):
    def __init__(self, pool: nn.MaxPool2d) -> None:
        super().__init__()
        assert isinstance(pool.kernel_size, int) and isinstance(pool.stride, int)
        self.size, self.stride, self.ceil = pool.kernel_size, pool.stride, pool.ceil_mode

    def forward(self, x: Tensor) -> Tensor:
        for axis in (2, 3):
            count = 1 + (x.shape[axis] - self.size + self.ceil * (self.stride - 1)) // self.stride
            before = (slice(None),) * axis
            first, *others = (
                x[*before, at :: self.stride][*before, :count] for at in range(self.size)
            )
            x = first.clone(memory_format=torch.channels_last)
            for other in others:
                part = x[*before, : other.shape[axis]]  # the last window may be cut short
                torch.maximum(part, other, out=part)
        return x

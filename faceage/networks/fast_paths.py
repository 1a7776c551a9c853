"""Faster ways to run a network, each checked against the plain way, and exact float32."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from faceage.networks.mobilefacenet import Bottleneck


@contextmanager
def full_float32() -> Iterator[None]:
    """Turn off TF32 and its like for the block, in all threads, and then restore the settings.

    cuDNN rounds float32 to 10 bits by default, which moves face boxes by pixels.
    """
    backends: Any = torch.backends
    with ExitStack() as restore:
        if hasattr(backends.cudnn, "conv"):  # from torch 2.9; the older flags may then raise
            operations = [backends.cudnn.conv, backends.cuda.matmul]
            operations += [backends.mkldnn.conv, backends.mkldnn.matmul]
            for operation in operations:
                restore.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
                operation.fp32_precision = "ieee"
        else:
            restore.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            backends.cudnn.allow_tf32 = False
        # Products also have an older setting, which torch requires to agree with the newer.
        with suppress(RuntimeError):
            before = torch.get_float32_matmul_precision()
            restore.callback(torch.set_float32_matmul_precision, before)
        torch.set_float32_matmul_precision("highest")
        yield


def succeeds(trial: Callable[[], object]) -> bool:
    """Whether a trial of torch's private operators runs and returns true.

    They may be missing, changed or unsupported in any release and on any device. Every use of one
    is behind such a trial, and has a public way to fall back on.
    """
    try:
        return bool(trial())
    except Exception:
        return False


def fast_precision(device: str) -> Literal["float32", "bfloat16", "float16"]:
    """The precision in which this device runs a network fastest."""
    if torch.device(device).type != "cpu":
        return "float16"
    return "bfloat16" if succeeds(lambda: torch.cpu._is_avx512_bf16_supported()) else "float32"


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
            overhang = self.stride - 1 if self.ceil else 0
            count = 1 + (x.shape[axis] - self.size + overhang) // self.stride
            before = (slice(None),) * axis
            first, *others = (
                x[*before, at :: self.stride][*before, :count] for at in range(self.size)
            )
            x = first.clone(memory_format=torch.channels_last)
            for other in others:
                part = x[*before, : other.shape[axis]]  # the last window may be cut short
                torch.maximum(part, other, out=part)
        return x


USUAL_BATCH = 16  # the weights are laid out for it, and work for any


def can_fuse(dtype: torch.dtype) -> bool:
    """Whether this torch fuses one of FaceNet's blocks on this CPU, with the same result."""
    from facenet_pytorch.models.inception_resnet_v1 import Block35

    def build() -> nn.Module:
        return fold_batch_norms(Block35(scale=1.0).eval())

    return _agrees(build, lambda block: fused(block.to(dtype)), dtype)


def _agrees(
    build: Callable[[], nn.Module], fuse: Callable[[nn.Module], nn.Module], dtype: torch.dtype
) -> bool:
    """Whether a random block of 256 channels gives the same result once it is fused in `dtype`."""

    @torch.inference_mode()
    def trial() -> bool:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            block = build()
            features = torch.randn(2, 256, 5, 5).contiguous(memory_format=torch.channels_last)
        expected = block(features)
        block = fuse(block.to(memory_format=torch.channels_last))
        tolerance = max(1e-4, 10 * torch.finfo(dtype).eps)
        close = torch.allclose(block(features.to(dtype)).float(), expected, tolerance, tolerance)
        return close and torch.cpu._is_avx2_supported()

    return succeeds(trial)


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """Merge each batch norm into the convolution before it, and rectify in place."""
    for module in list(network.modules()):
        if isinstance(module, nn.ReLU):
            module.inplace = True
        conv, norm = getattr(module, "conv", None), getattr(module, "bn", None)
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            module.conv, module.bn = nn.utils.fuse_conv_bn_eval(conv, norm), nn.Identity()
    return network


def fused(module: nn.Module) -> nn.Module:
    """The network for inference alone. Its batch norms must be folded, and its dtype final."""
    if isinstance(conv := getattr(module, "conv", None), nn.Conv2d):
        return _Convolution(conv)
    for name, child in with_fast_pooling(module).named_children():
        setattr(module, name, fused(child))
    return _Residual(module) if hasattr(module, "scale") else module


class _Convolution(nn.Module):
    def __init__(self, conv: nn.Conv2d, scale: float = 1.0) -> None:
        super().__init__()
        assert conv.bias is not None
        self.weight, self.bias = conv.weight * scale, conv.bias * scale
        self.geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        self._packed: Tensor | None = None

    def operands(self, x: Tensor) -> tuple:
        if self._packed is None:
            shape = [USUAL_BATCH, *x.shape[1:]]
            self._packed = torch.ops.mkldnn._reorder_convolution_weight(
                self.weight, *self.geometry, shape
            )
        return self._packed, self.bias, *self.geometry

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise(x, *self.operands(x), "relu", [], "")


class _Residual(nn.Module):
    """relu(x + scale * conv(branches(x))), written over x."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.branches = [child for name, child in block.named_children() if "branch" in name]
        self.merge = _Convolution(block.conv2d, block.scale)
        self.activation = "relu" if hasattr(block, "relu") else None

    def forward(self, x: Tensor) -> Tensor:
        y = torch.cat([branch(x) for branch in self.branches], dim=1)
        add = torch.ops.mkldnn._convolution_pointwise_.binary
        return add(x, y, *self.merge.operands(y), "add", 1.0, self.activation, [], None)


PART_BYTES = 16  # MobileFaceNet's images at once, times a number's size: more outgrow the cache


def tuned_mobilefacenet(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    """MobileFaceNet, from float32 to `dtype`, for inference alone."""
    in_onednn = partial(InOneDnn, dtype=dtype)
    if not _agrees(lambda: Bottleneck(256, 256, 256, stride=1), in_onednn, dtype):
        return network.to(dtype)
    *stages, output = network.children()
    *convolutions, flatten, linear = output.children()
    maps = in_onednn(nn.Sequential(*stages, *convolutions))
    return nn.Sequential(maps, flatten, linear.to(dtype))


class InOneDnn(nn.Module):
    """Convolutions and PReLUs, run on a few images at a time in oneDNN's own tensors.

    Its PReLU is three times as fast as torch's.
    """

    def __init__(self, layers: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.layers, self.at_once = _packed(layers, dtype), PART_BYTES // dtype.itemsize

    def forward(self, x: Tensor) -> Tensor:
        parts = (part.contiguous().to_mkldnn() for part in x.split(self.at_once))
        return torch.cat([self.layers(part).to_dense() for part in parts])


def _packed(module: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Lay out each kernel once, and leave its bias in float32.

    bfloat16 holds Espressif's 8-bit kernels exactly. Rounding the biases would double the error.
    """
    if isinstance(module, nn.Conv2d):
        convolution = _OneDnnConvolution(module)
        convolution.weight = convolution.weight.to(dtype)
        return convolution
    for name, child in module.named_children():
        setattr(module, name, _packed(child, dtype))
    return module.to(dtype)


class _OneDnnConvolution(_Convolution):
    def forward(self, x: Tensor) -> Tensor:
        return torch.mkldnn_convolution(x, *self.operands(x))

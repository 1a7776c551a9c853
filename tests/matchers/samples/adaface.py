"""IResNet-18 with random weights and batch-norm statistics, saved as CVLface's models are."""

import torch
from safetensors.torch import save_file

from faceage.networks.architectures import IResNet


def random_folder(folder):
    torch.manual_seed(0)
    network = IResNet(18)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            module.momentum = None
        if isinstance(module, torch.nn.BatchNorm2d | torch.nn.PReLU):
            torch.nn.init.uniform_(module.weight, 0.3, 0.9)
    with torch.no_grad():
        network(torch.rand(4, 3, 112, 112) * 2 - 1)
    folder.mkdir(exist_ok=True)
    state = {f"model.net.{key}": tensor for key, tensor in network.state_dict().items()}
    save_file(state, folder / "model.safetensors")
    return folder


def overrides(folder):
    return [f"matcher.weights={random_folder(folder)}"]

"""MobileFaceNet with random weights, as a checkpoint."""

import torch

from faceage.networks.mobilefacenet import MobileNetwork


def random_network():
    torch.manual_seed(0)
    network = MobileNetwork()
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d):  # torch's default lets the biases drown the image
            torch.nn.init.kaiming_normal_(module.weight, a=0.6)
        if isinstance(module, torch.nn.PReLU):
            torch.nn.init.uniform_(module.weight, 0.3, 0.9)
    return network.eval().requires_grad_(False)


def overrides(folder):
    torch.save(random_network().state_dict(), folder / "random.pt")
    return [f"matcher.weights={folder / 'random.pt'}"]

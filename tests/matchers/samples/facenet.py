"""FaceNet with random weights and batch-norm statistics, which the real test weights lack."""

import torch
from facenet_pytorch import InceptionResnetV1


def random_network():
    torch.manual_seed(0)
    network = InceptionResnetV1()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(module.weight, 0.7, 1.3)
            torch.nn.init.normal_(module.bias, 0, 0.2)
            module.momentum = None
    with torch.no_grad():
        network(torch.randn(8, 3, 160, 160) * torch.rand(8, 3, 1, 1) + torch.randn(8, 3, 1, 1) / 2)
    return network.eval()


def overrides(folder):
    torch.save(random_network().state_dict(), folder / "random.pt")
    return [f"matcher.weights={folder / 'random.pt'}"]

"""A user's small network, named by its import path, with a checkpoint of random weights."""

import torch
from torch import nn


class Tiny(nn.Module):
    def __init__(self, colors=3, width=4):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(colors, width, 8, 8), nn.BatchNorm2d(width)
        self.dropout = nn.Dropout()

    def forward(self, pixels):
        features = self.dropout(self.norm(self.conv(pixels)))
        return features.view(len(features), -1)  # which fails with channels last


def random_network(**arguments):
    torch.manual_seed(1)
    network = Tiny(**arguments)
    network.norm.running_var.uniform_(0.5, 2)
    return network


def overrides(folder):
    torch.save(random_network(width=2).state_dict(), folder / "tiny.pt")
    return [
        f"matcher.module={__name__}.Tiny",
        "matcher.arguments.width=2",
        f"matcher.weights={folder / 'tiny.pt'}",
    ]

"""The papers' networks in plain PyTorch, layer by layer as they are described."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock, ResNet, conv1x1


def block(inputs: int, outputs: int, pool: bool = True, leak: float = 0) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.LeakyReLU(leak, inplace=True) if leak else nn.ReLU(inplace=True),
        nn.MaxPool2d(2) if pool else nn.Identity(),
    )


def conv4(width: int = 64, pools: int = 4, leak: float = 0) -> nn.Sequential:
    blocks = (block(width if i else 3, width, i < pools, leak) for i in range(4))
    return nn.Sequential(*blocks)


def flat_length(network: nn.Module, size: int) -> int:
    return network(torch.zeros(2, 3, size, size))[0].numel()


def resnet10() -> nn.Module:
    network = ResNet(BasicBlock, [1, 1, 1, 1])
    network.fc = nn.Identity()
    return network


def fan_feature_path(size: int, length: int) -> nn.Module:
    path = nn.Sequential(nn.Conv2d(3, 16, 7, 2, 3), nn.BatchNorm2d(16), nn.ReLU(True))
    path.extend([BasicBlock(16, 16), BasicBlock(16, 16)])
    for inputs, outputs in pairwise((16, 32, 64, 256)):
        shortcut = nn.Sequential(conv1x1(inputs, outputs, 2), nn.BatchNorm2d(outputs))
        path.append(BasicBlock(inputs, outputs, 2, shortcut))
        path.append(BasicBlock(outputs, outputs))
    side = path(torch.zeros(2, 3, size, size)).shape[-1]
    path.extend([nn.AvgPool2d(min(4, side), stride=1), nn.Flatten()])
    return path.append(nn.Linear(flat_length(path, size), length))


def fan_bias_path() -> nn.Module:
    path = nn.Sequential()
    for inputs, outputs in pairwise((3, 16, 16, 16, 64)):
        path.extend([nn.Conv2d(inputs, outputs, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(2)])
    return path.append(nn.Flatten())


def dense(inputs: int, outputs: int) -> nn.Sequential:
    layers = nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.LeakyReLU()
    return nn.Sequential(*layers)


class GraphRound(nn.Module):
    def __init__(self, inputs: int, update: nn.Module) -> None:
        super().__init__()
        hidden = (dense(*pair) for pair in pairwise((inputs, 192, 192, 96, 96)))
        self.edge = nn.Sequential(*hidden, nn.Linear(96, 1))
        self.update = update

    def forward(self, nodes: Tensor) -> Tensor:
        graphs, count, _ = nodes.shape
        differences = (nodes[:, :, None] - nodes[:, None]).abs()
        logits = self.edge(differences.flatten(0, 2)).view(graphs, count, count)
        adjacency = (logits - 1e8 * torch.eye(count)).softmax(-1)
        both = torch.cat([nodes, adjacency @ nodes], dim=-1)
        return self.update(both.flatten(0, 1)).view(graphs, count, -1)

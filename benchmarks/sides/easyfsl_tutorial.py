"""Train Conv4 on CIFAR-FS by the recipe of easyfsl's episodic training tutorial.

That is SGD on 5-way 5-shot episodes of 10 queries, with its default augmentation. The
clock stops while we test, and the images are already in memory.
"""

import random
from typing import Any

import torch
from easyfsl.datasets.default_configs import IMAGENET_NORMALIZATION, default_transform
from easyfsl.methods import PrototypicalNetworks
from easyfsl_tasks import task_loader
from job import job, reply, seconds
from literal_networks import conv4
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms import Normalize

from fsl_core import Evaluator, Protocol, load
from fsl_core.methods import ProtoNet

EPOCHS = 200
TASKS_AN_EPOCH = 500
EPOCHS_BETWEEN_TESTS = 2
WORKERS = 1


class Photos(torch.utils.data.Dataset):
    def __init__(self) -> None:
        data = load("cifar-fs", "train")
        self.images = [Image.fromarray(pixels) for pixels in data.images.numpy()]
        self.labels = data.labels.tolist()
        self.transform = default_transform(32, training=True)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(self.images[index]), self.labels[index]

    def __len__(self) -> int:
        return len(self.labels)

    def get_labels(self) -> list[int]:
        return self.labels


def accuracies(network: nn.Module) -> list[float]:
    """Score the network on the test episodes that score ours."""
    backbone = nn.Sequential(Normalize(**IMAGENET_NORMALIZATION), network)
    evaluator = Evaluator(ProtoNet(backbone), load("cifar-fs", "test"), "cpu")
    return [evaluator(Protocol(shots=k, episodes=2000)).accuracy for k in (1, 5)]


def to_accuracy() -> list[dict[str, Any]]:
    random.seed(0)
    torch.manual_seed(0)
    network = nn.Sequential(conv4(), nn.Flatten())
    model = PrototypicalNetworks(network)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [120, 160], 0.1)
    loader = task_loader(Photos(), TASKS_AN_EPOCH, queries=10, workers=WORKERS)

    def train_an_epoch() -> None:
        for support, labels, queries, truth, _ in loader:
            optimizer.zero_grad()
            model.process_support_set(support, labels)
            nn.functional.cross_entropy(model(queries), truth).backward()
            optimizer.step()
        schedule.step()

    curve = []
    spent = 0.0
    for epoch in range(1, EPOCHS + 1):
        spent += seconds(train_an_epoch)
        out_of_time = spent > job["limit"]
        if epoch % EPOCHS_BETWEEN_TESTS and not out_of_time:
            continue
        found = accuracies(network)
        steps = epoch * TASKS_AN_EPOCH
        curve.append({"steps": steps, "seconds": round(spent, 1), "accuracy": found})
        reached = all(own >= aim for own, aim in zip(found, job["target"], strict=True))
        if reached or out_of_time:
            break
    return curve


reply({"curve": to_accuracy()})

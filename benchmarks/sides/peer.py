"""One measurement of easyfsl, used as its tutorials use it. Prints JSON."""

import ctypes
import json
import statistics
import sys
import time
from itertools import pairwise
from typing import Any

import torch
from easyfsl.datasets import FeaturesDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate, predict_embeddings
from torch import nn
from torch.utils.data import DataLoader, Sampler
from torchvision import datasets, transforms

# easyfsl 1.5.0 passes Sampler an argument that torch has since removed.
Sampler.__init__ = lambda self, data_source=None: None
job = json.loads(sys.argv[1])


class Folder(datasets.ImageFolder):
    def get_labels(self) -> list[int]:
        return self.targets


def conv4() -> nn.Module:
    layers = [
        layer
        for inputs in (3, 64, 64, 64)
        for layer in (
            nn.Conv2d(inputs, 64, 3, 1, 1),
            nn.BatchNorm2d(64),
            nn.ReLU(),
            nn.MaxPool2d(2),
        )
    ]
    network = nn.Sequential(*layers, nn.Flatten())
    return (
        network.to(memory_format=torch.channels_last) if job.get("tuned") else network
    )


def images() -> Folder:
    resize = transforms.Resize((job["size"], job["size"]))
    return Folder(job["folder"], transforms.Compose([resize, transforms.ToTensor()]))


def tasks(data: Any, count: int, workers: int) -> DataLoader:
    sampler = TaskSampler(
        data, n_way=5, n_shot=5, n_query=job.get("queries", 15), n_tasks=count
    )
    collate = sampler.episodic_collate_fn
    return DataLoader(
        data, batch_sampler=sampler, num_workers=workers, collate_fn=collate
    )


def train() -> float:
    model, stamps = PrototypicalNetworks(conv4()), []
    optimizer = torch.optim.Adam(model.parameters())
    # The spare episodes keep the workers as busy during the last timed steps as in a
    # long run.
    loader = tasks(images(), job["steps"] + 5, job["workers"])
    for _, (support, labels, queries, truth, _) in zip(
        range(job["steps"]), loader, strict=False
    ):
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=bool(job.get("mixed"))):
            model.process_support_set(support, labels)
            loss = nn.functional.cross_entropy(model(queries), truth)
        loss.backward()
        optimizer.step()
        stamps.append(time.perf_counter())
    return statistics.median(b - a for a, b in pairwise(stamps[2:]))


def usual_test() -> float:
    model, loader = (
        PrototypicalNetworks(conv4()),
        tasks(images(), job["episodes"], job["workers"]),
    )
    started = time.perf_counter()
    evaluate(model, loader, "cpu", use_tqdm=False)
    return time.perf_counter() - started


def score(features: FeaturesDataset) -> None:
    evaluate(
        PrototypicalNetworks(),
        tasks(features, job["episodes"], 0),
        "cpu",
        use_tqdm=False,
    )


def cached_test() -> float:
    started = time.perf_counter()
    loader = DataLoader(images(), batch_size=job["batch"], num_workers=job["workers"])
    score(
        FeaturesDataset.from_dataframe(
            predict_embeddings(loader, conv4().eval(), "cpu")
        )
    )
    return time.perf_counter() - started


def features_only() -> float:
    labels = images().targets
    features = torch.randn(len(labels), 64 * (job["size"] // 16) ** 2)
    data, started = (
        FeaturesDataset(labels, features, sorted(set(labels))),
        time.perf_counter(),
    )
    score(data)
    return time.perf_counter() - started


if job.get("allocator"):
    for option, value in [(-1, 2**31 - 1), (-4, 0)]:
        ctypes.CDLL(None).mallopt(option, value)
print(json.dumps({"seconds": globals()[job["task"]]()}))

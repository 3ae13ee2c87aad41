"""One measurement of easyfsl's ProtoNet, used as its tutorials use it."""

import ctypes
import statistics
import time
from itertools import islice, pairwise

import torch
from easyfsl.datasets import FeaturesDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.utils import evaluate, predict_embeddings
from easyfsl_tasks import task_loader
from job import QUERIES, job, reply, seconds
from literal_networks import conv4
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


class Folder(datasets.ImageFolder):
    def get_labels(self) -> list[int]:
        return self.targets


def images() -> Folder:
    resize = transforms.Resize((job["size"], job["size"]))
    return Folder(job["folder"], transforms.Compose([resize, transforms.ToTensor()]))


def train() -> float:
    network = nn.Sequential(conv4(), nn.Flatten())
    if job.get("tuned"):
        network.to(memory_format=torch.channels_last)
        for option, value in [(-1, 2**31 - 1), (-4, 0)]:  # Keep freed memory.
            ctypes.CDLL(None).mallopt(option, value)
    model = PrototypicalNetworks(network)
    optimizer = torch.optim.Adam(model.parameters())
    # Spare episodes keep the workers as busy in the last steps as in a long run.
    loader = task_loader(images(), job["steps"] + 5, job["queries"], job["workers"])
    stamps = []
    for support, labels, queries, truth, _ in islice(loader, job["steps"]):
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=bool(job.get("mixed"))):
            model.process_support_set(support, labels)
            loss = nn.functional.cross_entropy(model(queries), truth)
        loss.backward()
        optimizer.step()
        stamps.append(time.perf_counter())
    return statistics.median(b - a for a, b in pairwise(stamps[2:]))


def cached_test() -> float:
    """Its faster way to test: embed every image once, and then draw the episodes."""

    def from_files() -> None:
        network = nn.Sequential(conv4(), nn.Flatten()).eval()
        loader = DataLoader(images(), batch_size=16, num_workers=job["workers"])
        table = predict_embeddings(loader, network, "cpu")
        features = FeaturesDataset.from_dataframe(table)
        tasks = task_loader(features, job["episodes"], QUERIES)
        evaluate(PrototypicalNetworks(), tasks, "cpu", use_tqdm=False)

    return seconds(from_files)


reply({"seconds": globals()[job["task"]]()})

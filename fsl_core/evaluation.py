"""The one evaluator: embed each image once, then score episodes in batches."""

import copy
import hashlib
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm.auto import tqdm

from .data import ImageSet, as_input
from .devices import pick_device, spare_bytes
from .errors import FewShotError, OutOfTime, choose
from .methods import Method
from .results import Protocol, Result
from .samplers import EpisodeSampler, task_generator
from .storage import load_tensors, save_tensors

SAVE_SECONDS = 30


class Evaluator:
    """Scores a frozen copy of a method on one set of images, under any number of protocols.

    With `exact`, a GPU computes in true float32 and so gives the CPU's figures.
    """

    def __init__(
        self,
        method: Method,
        data: ImageSet,
        device: str | torch.device | None = None,
        exact: bool = True,
    ) -> None:
        self.device, self.data, self.exact = pick_device(device), data, exact
        self.method = copy.deepcopy(method).to(self.device).eval()
        # A CPU is fastest on pieces that fit its cache, and a GPU on large ones.
        self._piece = 2**22 if self.device.type == "cpu" else 2**27
        self._shape = self._embed(torch.arange(1)).shape[1:]
        fits = 4 * len(data) * self._shape.numel() <= spare_bytes(self.device)
        self._store = torch.empty(len(data), *self._shape, device=self.device) if fits else None
        self._known = torch.zeros(len(data), dtype=torch.bool)

    @contextmanager
    def _inference(self) -> Iterator[None]:
        flags = torch.backends.cudnn.flags(enabled=True, allow_tf32=not self.exact)
        with torch.no_grad(), flags:
            yield

    def _embed(self, rows: Tensor) -> Tensor:
        first_layer_values = 64 * self.data.images.shape[1] ** 2
        pieces = rows.split(max(1, self._piece // first_layer_values))
        with self._inference():
            batches = (as_input(self.data.images[piece].to(self.device)) for piece in pieces)
            return torch.cat([self.method.embed(images) for images in batches])

    def features(self, rows: Tensor) -> Tensor:
        """Return the embeddings of these rows. They are kept if the whole set's fit in memory."""
        if self._store is None:
            needed, positions = rows.unique(return_inverse=True)
            return self._embed(needed)[positions]
        for new in rows[~self._known[rows]].unique().split(4096):
            if len(new):
                self._store[new], self._known[new] = self._embed(new), True
        return self._store[rows]

    def _score(self, sampler: EpisodeSampler, variant: str, start: int, count: int) -> Tensor:
        """Return each episode's count of right answers and its loss, as (count, 2)."""
        adapt = choose("variant", variant, self.method.variants())
        sizes = [sampler.ways * sampler.shots, sampler.ways * sampler.queries]
        support, queries = self.features(sampler.draw(start, count)[0]).split(sizes, dim=1)
        labels, truth = sampler.labels.to(self.device).split(sizes)
        generators = [task_generator(sampler.seed, i) for i in range(start, start + count)]
        with self._inference():
            scores = adapt(support, labels, sampler.ways, generators)(queries)
        if scores.isnan().any():
            raise FewShotError(f"{type(self.method).__name__} gave NaN scores on {self.data.name}.")
        losses = F.cross_entropy(scores.mT, truth.expand(count, -1), reduction="none").mean(1)
        return torch.stack([(scores.argmax(-1) == truth).sum(1), losses], dim=1).cpu()

    def __call__(
        self,
        protocol: Protocol,
        variant: str = "default",
        progress: Path | None = None,
        deadline: float = math.inf,
    ) -> Result:
        """Return the result of one protocol.

        With a `progress` folder, which must belong to this method's weights, finished episodes
        are saved there and are not scored again. `deadline` is a `time.monotonic` value.
        """
        ways, shots, queries = protocol.ways, protocol.shots, protocol.queries
        sampler = EpisodeSampler(self.data, ways, shots, queries, protocol.seed)
        identity = episodes_hash(sampler, protocol.episodes)
        file = progress / f"{identity}-{variant}.safetensors" if progress else None
        done = [torch.empty(0, 2)]
        if file and file.exists():
            done = [load_tensors(file, "Delete it to score those episodes again.")[0]["scored"]]
        first, saved_at = len(done[0]), time.monotonic()
        values_per_task = len(sampler.labels) * self._shape.numel()
        at_once = min(max(1, self._piece // values_per_task), 500)
        with tqdm(total=protocol.episodes, initial=first, unit="task", leave=False, delay=2) as bar:
            for start in range(first, protocol.episodes, at_once):
                count = min(at_once, protocol.episodes - start)
                done.append(self._score(sampler, variant, start, count))
                bar.update(count)
                now, finished = time.monotonic(), start + count == protocol.episodes
                if file and (finished or now > min(deadline, saved_at + SAVE_SECONDS)):
                    save_tensors(file, {"scored": torch.cat(done)}, {})
                    saved_at = now
                if now > deadline and not finished:
                    raise OutOfTime(f"Stopped after {start + count} test episodes.")
        correct, losses = torch.cat(done).double().numpy().T
        name, loss = self.data.name, round(float(losses.mean()), 6)
        return Result(name, self.data.hash, variant, protocol, identity, loss, correct.astype(int))


def episodes_hash(sampler: EpisodeSampler, episodes: int) -> str:
    """Return a fingerprint of the images in the first `episodes` episodes and of their roles."""
    summary = hashlib.sha256(f"{sampler.data.hash} {sampler.ways} {sampler.shots}".encode())
    for start in range(0, episodes, 1000):
        rows, _ = sampler.draw(start, min(1000, episodes - start))
        summary.update(rows.numpy().astype("<i8").tobytes())
    return summary.hexdigest()[:16]


def evaluate(
    method: Method,
    data: ImageSet,
    ways: int = 5,
    shots: int = 1,
    queries: int = 15,
    episodes: int = 600,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> Result:
    """Return a method's accuracy on seeded episodes of `data`. The method is left as it is."""
    return Evaluator(method, data, device)(Protocol(ways, shots, queries, episodes, seed))

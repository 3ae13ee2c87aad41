"""The one evaluator: embed each image once, then score episodes in batches."""

import copy
import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from .cuda import true_float32
from .data import ImageSet, as_input
from .devices import pick_device, spare_bytes
from .errors import FewShotError, OutOfTime
from .limits import MAX_EPISODES, MAX_SEED, MIN_EPISODES, require_within
from .methods import Method
from .ranks import ALONE, Rank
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
        self._piece = 2**22 if self.device.type == "cpu" else 2**25
        self._shape = self._embed(torch.arange(1)).shape[1:]
        fits = 4 * len(data) * self._shape.numel() <= spare_bytes(self.device)
        self._store = torch.empty(len(data), *self._shape, device=self.device) if fits else None
        self._known = torch.zeros(len(data), dtype=torch.bool)

    @contextmanager
    def _inference(self) -> Iterator[None]:
        with torch.no_grad(), true_float32(self.device) if self.exact else nullcontext():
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
        return self._store.index_select(0, rows.flatten().to(self.device)).unflatten(0, rows.shape)

    def _score(self, sampler: EpisodeSampler, start: int, count: int) -> dict[str, Tensor]:
        """Return, for each variant, every episode's right answers and loss, as (count, 2)."""
        sizes = [sampler.ways * sampler.shots, sampler.ways * sampler.queries]
        support_rows, query_rows = sampler.draw(start, count)[0].split(sizes, dim=1)
        order = sampler.query_order(start, count)
        rows = torch.cat([support_rows, query_rows.gather(1, order)], dim=1)
        support, queries = self.features(rows).split(sizes, dim=1)
        labels, truth = sampler.labels.split(sizes)
        labels, truth = labels.to(self.device), truth[order].to(self.device)
        generators = [task_generator(sampler.seed, i) for i in range(start, start + count)]
        with self._inference():
            scorers = self.method.variants(support, labels, sampler.ways, generators)
            return {name: self._mark(score(queries), truth) for name, score in scorers.items()}

    def _mark(self, scores: Tensor, truth: Tensor) -> Tensor:
        if scores.isnan().any():
            raise FewShotError(f"{type(self.method).__name__} gave NaN scores on {self.data.name}.")
        losses = F.cross_entropy(scores.mT, truth, reduction="none")
        return torch.stack([(scores.argmax(-1) == truth).sum(1), losses.mean(1)], dim=1).cpu()

    def _score_all(
        self,
        sampler: EpisodeSampler,
        episodes: range,
        file: Path | None,
        deadline: float,
        save_gap: float,
    ) -> dict[str, Tensor]:
        """Return `_score`'s marks for a range of episodes, keeping those finished in `file`."""
        # One table, filled in place. Small pieces kept between the large batches would stop the
        # allocator from reusing their memory, which then grows by gigabytes.
        table: dict[str, Tensor] = defaultdict(lambda: torch.zeros(len(episodes), 2))
        known, saved_at = 0, time.monotonic()
        if file and file.exists():
            # Another process may just have finished this test, and removed the file.
            with suppress(FewShotError):
                saved, info = load_tensors(file, "")
                table, known = {name: saved[name] for name in info["variants"]}, info["finished"]
        gap = max(save_gap, SAVE_SECONDS)
        values_per_task = len(sampler.labels) * self._shape.numel()
        at_once = min(max(1, min(self._piece, 2**24) // values_per_task), 500)
        with tqdm(total=len(episodes), initial=known, unit="task", leave=False, delay=2) as bar:
            for start in episodes[known::at_once]:
                count = min(at_once, episodes.stop - start)
                for name, marks in self._score(sampler, start, count).items():
                    table[name][known : known + count] = marks
                known += count
                bar.update(count)
                now, finished = time.monotonic(), start + count == episodes.stop
                worth_saving = finished and gap < math.inf
                if file and (worth_saving or now > min(deadline, saved_at + gap)):
                    save_tensors(file, table, {"variants": list(table), "finished": known})
                    saved_at = now
                if now > deadline and not finished:
                    raise OutOfTime(f"Stopped after scoring {start + count} episodes.")
        return dict(table)

    def variants(
        self,
        protocol: Protocol,
        progress: Path | None = None,
        deadline: float = math.inf,
        rank: Rank = ALONE,
        save_gap: float = 0.0,
    ) -> dict[str, Result]:
        """Return the result of each of the method's variants under one protocol.

        With a `progress` folder, which must belong to this method's weights, finished episodes
        are saved there and are not scored again. `deadline` is a `time.monotonic` value. With a
        `rank`, every process scores its share and gets the whole result.
        """
        require_within("number of episodes", protocol.episodes, MIN_EPISODES, MAX_EPISODES)
        require_within("seed", protocol.seed, 0, MAX_SEED)
        ways, shots, queries = protocol.ways, protocol.shots, protocol.queries
        sampler = EpisodeSampler(self.data, ways, shots, queries, protocol.seed)
        identity, mine = episodes_hash(sampler, protocol.episodes), rank.share(protocol.episodes)
        name = f"test-{identity}-{mine.start}-{mine.stop}.safetensors"
        file = progress / name if progress else None
        scored = self._score_all(sampler, mine, file, deadline, save_gap)
        shares = [share for share in rank.gather(scored) if share]
        done = {name: torch.cat([share[name] for share in shares]) for name in shares[0]}
        data, results = self.data, {}
        source = f"{data.name}/{data.split}" if data.split in ("train", "val") else data.name
        for name, marks in done.items():
            correct, loss = marks[:, 0].long().numpy(), round(float(marks[:, 1].double().mean()), 6)
            results[name] = Result(source, data.hash, name, protocol, identity, loss, correct)
        return results

    def __call__(self, protocol: Protocol) -> Result:
        """Return the method's result under one protocol."""
        return self.variants(protocol)["default"]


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

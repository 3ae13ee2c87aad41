"""Test a method on the best device, in one process or several, with stops."""

import math
import time
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from ..errors import FewShotError, OutOfTime
from ..evaluation import EpisodeScorer, Marks, episodes_hash
from ..imageset import ImageSet
from ..limits import MAX_EPISODES, MAX_SEED, MIN_EPISODES, require_within
from ..methods import Method
from ..results import Protocol, Result
from ..samplers import EpisodeSampler
from ..system.cuda import true_float32
from ..system.devices import pick_device, spare_bytes
from ..system.ranks import ALONE, Rank
from ..system.storage import load_tensors, save_tensors

SAVE_SECONDS = 30


class Evaluator(EpisodeScorer):
    """Scores a frozen copy of a method on one set of images, under any number of
    protocols.

    With `exact`, a GPU computes in true float32 and so gives the CPU's figures.
    """

    def __init__(
        self,
        method: Method,
        data: ImageSet,
        device: str | torch.device | None = None,
        exact: bool = True,
    ) -> None:
        self.exact = exact
        device = pick_device(device)
        super().__init__(method, data, device, spare_bytes(device))

    def _precision(self) -> AbstractContextManager[None]:
        return true_float32(self.device) if self.exact else nullcontext()

    def features(self, rows: Tensor) -> Tensor:
        """Return the embeddings of these rows.

        They are kept if the whole set's fit in memory.
        """
        with self._precision():
            return super().features(rows)

    def _score_all(
        self,
        sampler: EpisodeSampler,
        episodes: range,
        file: Path | None,
        deadline: float,
        save_gap: float,
    ) -> Marks:
        """Return the marks of a range of episodes, keeping those finished in `file`."""
        # One table, filled in place. Small pieces kept between the large batches would
        # stop the allocator from reusing their memory, which then grows by gigabytes.
        table: Marks = defaultdict(lambda: torch.zeros(len(episodes), 2))
        known = 0
        if file and file.exists():
            # Another process may just have finished this test, and removed the file.
            with suppress(FewShotError):
                saved, info = load_tensors(file, "")
                table = {name: saved[name] for name in info["variants"]}
                known = info["finished"]
        gap = max(save_gap, SAVE_SECONDS)
        saved_at = time.monotonic()
        at_once = self.episodes_at_once(sampler)
        bar = tqdm(
            total=len(episodes), initial=known, unit="task", leave=False, delay=2
        )
        with bar, self._precision():
            for start in episodes[known::at_once]:
                count = min(at_once, episodes.stop - start)
                for name, marks in self.score(sampler, start, count).items():
                    table[name][known : known + count] = marks
                known += count
                bar.update(count)
                now = time.monotonic()
                finished = known == len(episodes)
                worth_saving = finished and gap < math.inf
                if file and (worth_saving or now > min(deadline, saved_at + gap)):
                    save_tensors(
                        file, table, {"variants": list(table), "finished": known}
                    )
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

        With a `progress` folder, which must belong to this method's weights, finished
        episodes are saved there and are not scored again. `deadline` is a
        `time.monotonic` value. With a `rank`, every process scores its share and gets
        the whole result.
        """
        require_within(
            "number of episodes", protocol.episodes, MIN_EPISODES, MAX_EPISODES
        )
        require_within("seed", protocol.seed, 0, MAX_SEED)
        shape = protocol.ways, protocol.shots, protocol.queries
        sampler = EpisodeSampler(self.data, *shape, protocol.seed)
        identity = episodes_hash(sampler, protocol.episodes)
        mine = rank.share(protocol.episodes)
        name = f"test-{identity}-{mine.start}-{mine.stop}.safetensors"
        file = progress / name if progress else None
        scored = self._score_all(sampler, mine, file, deadline, save_gap)
        shares = [share for share in rank.gather(scored) if share]
        marks = {
            name: torch.cat([share[name] for share in shares]) for name in shares[0]
        }
        return self.results(marks, protocol, identity)

    def __call__(self, protocol: Protocol) -> Result:
        """Return the method's result under one protocol."""
        return self.variants(protocol)["default"]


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
    """Return a method's accuracy on seeded episodes of `data`.

    The method is left as it is.
    """
    return Evaluator(method, data, device)(
        Protocol(ways, shots, queries, episodes, seed)
    )

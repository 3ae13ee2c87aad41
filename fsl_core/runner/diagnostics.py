"""Measurements beyond accuracy that a recipe can ask for.

Each returns plain JSON values.
"""

import copy
import json
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from ..augment import shrink
from ..errors import OutOfTime
from ..imageset import ImageSet, as_input
from ..jobs.evaluator import Evaluator
from ..methods import Method, class_means
from ..recipes import Recipe
from ..results import Protocol, Result, mean_and_interval
from ..samplers import EpisodeSampler
from ..system.cuda import seeded
from ..system.storage import atomic
from ..training.objective import Objective
from ..training.stage import Stage


@dataclass(frozen=True)
class TrainedRun:
    """A trained method, with the images of its training, validation and test."""

    recipe: Recipe
    method: Method
    train: ImageSet
    val: ImageSet
    test: ImageSet
    device: torch.device
    progress: Path | None = None
    deadline: float = math.inf

    def score(self, evaluator: Evaluator, protocol: Protocol, case: str) -> Result:
        """Return the result of one named case.

        It can stop at the deadline, and carry on later.
        """
        folder = self.progress / case if self.progress else None
        return evaluator.variants(protocol, folder, self.deadline)["default"]


def _convolution_backward(
    gradient: torch.Size,
    images: torch.Size,
    filters: torch.Size,
    *rest: Any,
    **named: Any,
) -> int:
    """Each gradient costs what the convolution did. torch's count ignores groups."""
    of_images, of_filters, _ = rest[-1]
    return 2 * gradient.numel() * filters[1:].numel() * (of_images + of_filters)


def operations(
    method: Method, data: ImageSet, stage: Stage, device: torch.device
) -> int:
    """Count the mean step's floating-point operations in convolutions and matrix
    products.
    """
    objective = Objective(copy.deepcopy(method), stage, data).to(device).train()
    rows = stage.sampler(data, 0).draw(0, 1)[0][0]
    images = as_input(data.images[rows].to(device))
    classes = data.labels[rows].to(device)
    phases = Counter(stage.phase(step, images.shape[-1]) for step in range(stage.steps))
    total = 0
    for phase, steps in phases.items():
        phase.freeze(objective.method)
        batch = shrink(images, phase.image_size)
        formulas = {torch.ops.aten.convolution_backward: _convolution_backward}
        counter = FlopCounterMode(display=False, custom_mapping=formulas)
        with counter, seeded(0, device):
            objective(batch, classes)["loss"].backward()
        total += steps * counter.get_total_flops()
    return total // stage.steps


def mean_pairwise_distance(points: Tensor) -> Tensor:
    """Return the mean distance between two different rows of (..., P, D), over all of
    `...`.
    """
    count = points.shape[-2]
    first, second = torch.triu_indices(count, count, offset=1)
    return torch.cdist(points, points)[..., first, second].mean()


def ra_terms(support: Tensor, labels: Tensor, queries: Tensor, ways: int) -> Tensor:
    """Return the mean distance between same-class queries, and that between prototypes.

    Shapes: support (T, S, D), labels (S,), and queries (T, Q, D) in class order.
    """
    within = mean_pairwise_distance(queries.unflatten(1, (ways, -1)))
    return torch.stack(
        [within, mean_pairwise_distance(class_means(support, labels, ways))]
    )


def ra(trained: TrainedRun) -> dict[str, Any]:
    """FAN's Ra for each shot count, with its interval over 5 repeats of up to 500
    episodes.
    """
    data = trained.test
    recipe = trained.recipe
    found = {}
    evaluator = Evaluator(trained.method, data, trained.device)
    ways = min(recipe.test_ways)
    for shots in recipe.test_shots:
        queries = min(30, int(data.class_sizes.min()) - shots)
        sampler = EpisodeSampler(data, ways, shots, queries, recipe.test_seed)
        labels = sampler.labels[: ways * shots].to(trained.device)
        ratios = []
        episodes = min(500, recipe.test_episodes)
        for repeat in range(5):
            totals = torch.zeros(2, device=trained.device)
            for rows in sampler.draw(repeat * episodes, episodes)[0].split(50):
                features = evaluator.features(rows).flatten(2)
                support = features[:, : len(labels)]
                rest = features[:, len(labels) :]
                totals += len(rows) * ra_terms(support, labels, rest, ways)
            ratios.append(float(totals[0] / totals[1]))
        # Student's t for 5 values is 2.776, where many values would give 1.96.
        mean, normal = mean_and_interval(np.array(ratios))
        found[str(shots)] = {
            "mean": mean,
            "ci95": normal * 2.776 / 1.96,
            "queries": queries,
        }
    return found


class FaultySupports(Evaluator):
    """Spoils the first `count` supports of each class before the method sees them.

    A support is mislabelled by taking another class's in its place, or else is replaced
    by its counterpart in `corrupted`.
    """

    protocol: Protocol
    count: int
    corrupted: Evaluator | None

    def features(self, rows: Tensor) -> Tensor:
        ways = self.protocol.ways
        shots = self.protocol.shots
        features = super().features(rows)
        for shot in range(self.count):
            places = torch.arange(ways) * shots + shot
            if self.corrupted:
                features[:, places] = self.corrupted.features(rows[:, places])
            else:
                features[:, places] = features[:, places.roll(1 + shot % (ways - 1))]
        return features


def faulty_supports(trained: TrainedRun) -> list[dict[str, Any]]:
    """Results at the most shots as 0, 1 or 2 supports a class are mislabelled or made
    noisy.
    """
    data = trained.test
    device = trained.device
    noise = torch.randint(
        256,
        data.images.shape,
        generator=torch.Generator().manual_seed(0),
        dtype=torch.uint8,
    )
    noisy = Evaluator(
        trained.method, replace(data, images=data.images // 2 + noise // 2), device
    )
    evaluator = FaultySupports(trained.method, data, device)
    last = trained.recipe.tests_on(data)[-1]
    evaluator.protocol = replace(last, episodes=min(600, last.episodes))
    cases = [
        ("clean", 0),
        *((fault, n) for fault in ("mislabelled", "noisy") for n in (1, 2)),
    ]
    results = []
    for fault, count in cases:
        evaluator.count = min(count, last.shots)
        evaluator.corrupted = noisy if fault == "noisy" else None
        result = trained.score(evaluator, evaluator.protocol, f"{count}-{fault}")
        results.append(
            replace(result, variant=fault).to_json() | {"faulty": evaluator.count}
        )
    return results


def train_gap(trained: TrainedRun) -> dict[str, Any]:
    """Results of the validation protocol on the training classes and on the validation
    classes.
    """
    results = {}
    for data in (trained.train, trained.val):
        evaluator = Evaluator(trained.method, data, trained.device)
        results[data.split] = trained.score(
            evaluator, trained.recipe.validation, "gap"
        ).to_json()
    return results


def tsne(trained: TrainedRun) -> dict[str, Any]:
    """A t-SNE map of up to 40 unit features from each of the first 5 tested classes."""
    from sklearn.manifold import TSNE

    data = trained.test
    method = trained.method
    count = min(40, int(data.class_sizes.min()))
    starts = torch.tensor(data.class_starts[:5])
    rows = (starts[:, None] + torch.arange(count)).flatten()
    # CMTL's embedding holds the pixels too, so its transfer branch stands for it.
    part = getattr(method, "transfer", method)
    features = F.normalize(
        Evaluator(part, data, trained.device).features(rows).flatten(1)
    )
    mapper = TSNE(perplexity=min(20, len(rows) - 1), random_state=0)
    points = (
        (10 * mapper.fit_transform(features.cpu().numpy()))
        .round()
        .astype(int)
        .reshape(-1, count, 2)
    )
    # One string a class keeps the record small.
    texts = [" ".join(map(str, group.flatten())) for group in points]
    return dict(zip(data.class_names, texts, strict=False))


def transform_pairs(trained: TrainedRun) -> list[dict[str, Any]]:
    """CMTL's results when its auxiliary tasks use only two of its transforms."""
    method: Any = copy.copy(trained.method)
    results = []
    if hasattr(method, "tuning"):
        for pair in combinations(method.tuning.transforms, 2):
            method.tuning = replace(method.tuning, transforms=pair)
            evaluator = Evaluator(method, trained.test, trained.device)
            for protocol in trained.recipe.tests_on(trained.test):
                name = "+".join(pair)
                result = trained.score(evaluator, protocol, name)
                results.append(replace(result, variant=name).to_json())
    return results


DIAGNOSTICS: dict[str, Callable[[TrainedRun], Any]] = {
    measure.__name__: measure
    for measure in (ra, faulty_supports, train_gap, tsne, transform_pairs)
}


def diagnose(trained: TrainedRun) -> dict[str, Any]:
    """Return the measurements that the recipe asks for, and keep each until the run is
    finished.
    """
    found: dict[str, Any] = {}
    worked = False
    for name in trained.recipe.diagnostics:
        file = trained.progress / f"{name}.json" if trained.progress else None
        if file and file.exists():
            found[name] = json.loads(file.read_bytes())
            continue
        if worked and time.monotonic() > trained.deadline:
            raise OutOfTime(f"Stopped before the diagnostic {name}.")
        found[name] = DIAGNOSTICS[name](trained)
        worked = True
        if file:
            with atomic(file) as scratch:
                scratch.write_text(json.dumps(found[name]))
    return found

"""Compare pretrained models and heads for `fsl fit`, on 5 photos of each of up to 10
classes.

Usage: python benchmarks/models.py DATA... (names or folders, as for `fsl evaluate`)
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from fsl_core import Evaluator, ImageSet, load
from fsl_core.methods import Pretrained
from fsl_core.methods.pretrained import HEADS
from fsl_core.results import mean_and_interval
from fsl_core.samplers import EpisodeSampler
from fsl_core.system.devices import describe, keep_freed_memory
from fsl_core.system.provenance import commit, versions
from fsl_core.system.storage import results_dir

MODELS = ("resnet18.a1_in1k", "vit_small_patch14_dinov2.lvd142m")
SHOTS, QUERIES, EPISODES, PER_CLASS = 5, 7, 100, 25
CPU = torch.device("cpu")


def logistic(support: Tensor, labels: Tensor, ways: int) -> Callable[[Tensor], Tensor]:
    fitted = LogisticRegression(C=100, max_iter=1000).fit(support[0], labels)
    return lambda queries: torch.from_numpy(fitted.decision_function(queries[0]))


def some_of(data: ImageSet) -> ImageSet:
    rank = torch.arange(len(data)) - torch.tensor(data.class_starts)[data.labels]
    kept = (rank < PER_CLASS) & (data.labels < 10)
    return ImageSet.from_tensors(data.images[kept], data.labels[kept], data.name)


def accuracies(data: ImageSet, features: Tensor) -> dict[str, list[float]]:
    sampler, found = EpisodeSampler(data, len(data.class_names), SHOTS, QUERIES), {}
    sizes = [sampler.ways * SHOTS, sampler.ways * QUERIES]
    labels, truth = sampler.labels.split(sizes)
    for name, head in (HEADS | {"logistic": logistic}).items():
        tasks = (
            features[rows][None].split(sizes, 1)
            for rows in sampler.draw(0, EPISODES)[0]
        )
        right = [head(s, labels, sampler.ways)(q).argmax(-1) == truth for s, q in tasks]
        estimate = mean_and_interval(np.array([each.float().mean() for each in right]))
        found[name] = [round(value, 4) for value in estimate]
    return found


def main() -> None:
    keep_freed_memory()
    sets, rows = [some_of(load(name, "unseen", 224)) for name in sys.argv[1:]], []
    for model in MODELS:
        method = Pretrained(model)
        for data in sets:
            started = time.process_time()
            features = Evaluator(method, data, CPU).features(torch.arange(len(data)))
            cost = round(1000 * (time.process_time() - started) / len(data))
            row = {"model": model, "data": data.name, "classes": len(data.class_names)}
            rows.append(
                row | {"core_milliseconds": cost, "heads": accuracies(data, features)}
            )
            print(rows[-1], flush=True)
    report = {
        "device": describe(CPU),
        "versions": versions(),
        "commit": commit(),
        "rows": rows,
    }
    report |= {
        "shots": SHOTS,
        "queries": QUERIES,
        "episodes": EPISODES,
        "per_class": PER_CLASS,
    }
    (results_dir() / "pretrained-models.json").write_text(
        json.dumps(report, indent=1) + "\n"
    )


if __name__ == "__main__":
    main()

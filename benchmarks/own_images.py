"""Measure the default `FewShotClassifier`: fit on 5 photos of each class, and predict
the rest.

Usage: python benchmarks/own_images.py DATA... (names or folders, as for `fsl evaluate`)
"""

import json
import sys
from functools import cache

import numpy as np
import torch

from fsl_core import FewShotClassifier, ImageSet, load
from fsl_core.classifier.encoder import Encoder
from fsl_core.imageset import digest
from fsl_core.results import mean_and_interval
from fsl_core.system.devices import describe, keep_freed_memory, pick_device
from fsl_core.system.provenance import commit, versions
from fsl_core.system.storage import results_dir

DRAWS, SHOTS, PER_CLASS = 20, 5, 60
FEATURES: dict[int, torch.Tensor] = {}


def embed_each_photo_once() -> None:
    """The draws share their photos and their model, so both are remembered between
    them.
    """
    embed = Encoder.embed

    def remembered(self: Encoder, pixels: list[np.ndarray]) -> torch.Tensor:
        keys = [digest(picture.tobytes()) for picture in pixels]
        if new := {
            k: p for k, p in zip(keys, pixels, strict=True) if k not in FEATURES
        }:
            FEATURES.update(zip(new, embed(self, list(new.values())), strict=True))
        return torch.stack([FEATURES[key] for key in keys])

    Encoder.embed, Encoder.named = remembered, cache(Encoder.named)


def one_draw(data: ImageSet, seed: int) -> dict[str, float]:
    generator, images, labels = (
        np.random.default_rng(seed),
        data.images.numpy(),
        data.labels.numpy(),
    )
    classes = zip(data.class_starts, data.class_sizes.clip(max=PER_CLASS), strict=True)
    shuffled = [start + generator.permutation(size) for start, size in classes]
    few, rest = (
        np.concatenate([r[part] for r in shuffled]) for part in np.s_[:SHOTS, SHOTS:]
    )

    def judged(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classifier = FewShotClassifier().fit(images[rows], labels[rows])
        chances, too_close, strange = classifier.judge_pixels(list(images[rest]))
        return classifier.classes_[chances.argmax(1)] == labels[
            rest
        ], too_close | strange

    left_out = seed % len(data.class_names)
    right, unsure = judged(few[labels[few] != left_out])
    known = labels[rest] != left_out
    return {
        "accuracy": judged(few)[0].mean(),
        "unsure_known": unsure[known].mean(),
        "unsure_left_out": unsure[~known].mean(),
        "right_if_ok": right[known & ~unsure].mean(),
        "right_if_unsure": right[known & unsure].mean(),
    }


def main() -> None:
    keep_freed_memory()
    embed_each_photo_once()
    report = {
        "device": describe(pick_device()),
        "versions": versions(),
        "commit": commit(),
    }
    report |= {"draws": DRAWS, "shots": SHOTS, "per_class": PER_CLASS, "data": {}}
    for data in (load(name, "unseen", 224) for name in sys.argv[1:]):
        draws = [one_draw(data, seed) for seed in range(DRAWS)]
        found = {
            key: mean_and_interval(np.array([d[key] for d in draws]))
            for key in draws[0]
        }
        report["data"][data.name] = {
            key: [round(x, 4) for x in e] for key, e in found.items()
        }
        print(
            data.name,
            *(f"{key}: {estimate}" for key, estimate in found.items()),
            sep="\n  ",
        )
    (results_dir() / "own-images.json").write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()

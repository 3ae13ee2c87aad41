"""Small data sets and recipes that tests share."""

import zlib
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from fsl_core import Episode, ImageSet, make_recipe

ROOT = Path(__file__).parents[1]
TINY = {
    "image_size": 16,
    "steps": 6,
    "ways": 5,
    "shots": 3,
    "queries": 2,
    "validations": 2,
    "val_episodes": 4,
    "test_episodes": 4,
    "test_queries": 2,
    "head_epochs": 3,
    "tune_steps": 2,
    "input_size": 32,
}


def tiny_recipe(method, data="glyphs", **overrides):
    recipe = make_recipe(method, data, "quick")
    return recipe.override(
        **{n: v for n, v in TINY.items() if recipe.has(n)} | overrides
    )


def flags(**overrides):
    settings = {
        n: v
        for n, v in TINY.items()
        if n not in ("head_epochs", "tune_steps", "input_size")
    }
    pairs = (settings | overrides).items()
    return [
        word
        for name, value in pairs
        for word in (f"--{name.replace('_', '-')}", str(value))
    ]


def pixels(name, size=8):
    """A picture of noise that depends on `name` alone."""
    generator = np.random.default_rng(zlib.crc32(str(name).encode()))
    return generator.integers(256, size=(size, size, 3), dtype=np.uint8)


def save_image(path, name=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(name or "/".join(path.parts[-2:]))).save(path)
    return path


def class_folders(root, classes, images=2):
    names = (
        [f"class{i:03}" for i in range(classes)]
        if isinstance(classes, int)
        else classes
    )
    for name in names:
        for number in range(images):
            save_image(root / name / f"{number}.png")
    return root


def noise_set(sizes, side=16, seed=0):
    labels = torch.repeat_interleave(torch.tensor(sizes))
    generator = torch.Generator().manual_seed(seed)
    images = torch.randint(256, (len(labels), side, side, 3), generator=generator)
    return ImageSet.from_tensors(images.byte(), labels, "noise")


def randn(*shape, seed=0):
    return torch.randn(
        shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64
    )


def episode_of(images, ways, shots):
    queries = len(images) // ways - shots
    labels = torch.cat(
        [torch.arange(ways).repeat_interleave(n) for n in (shots, queries)]
    )
    return Episode(images, labels, ways, shots)


def generators(count, first=0):
    return [torch.Generator().manual_seed(first + i) for i in range(count)]


def same_weights(first, second):
    a, b = first.state_dict(), second.state_dict()
    return a.keys() == b.keys() and all(
        torch.equal(a[name].cpu(), b[name].cpu()) for name in a
    )

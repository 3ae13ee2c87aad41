"""Fixed inputs, and what a method makes of them.

Both `make.py` and the tests use these.
"""

import copy
import zlib

import numpy as np
import torch
from PIL import Image

from fsl_core import Episode

# The run that `finished/` holds, and that `unfinished/` holds the first step of.
COMMAND = [
    *("run", "mmbogec", "--data", "shades", "--scale", "quick", "--device", "cpu"),
    *(
        "--width",
        "2",
        "--image-size",
        "16",
        "--steps",
        "6",
        "--mixed-precision",
        "false",
    ),
    *("--val-episodes", "10", "--test-episodes", "20", "--validations", "1"),
]


def uniform(name, *shape):
    bits = np.random.PCG64(zlib.crc32(name.encode())).random_raw(shape)
    return torch.tensor(np.asarray(bits) * 2.0**-64)


def write_shades(data_dir):
    """Write the runs' data.

    Unlike `glyphs` or a PNG, its bytes are the same on every machine.
    """
    for label in range(20):
        folder = data_dir / "shades" / f"class{label:02}"
        folder.mkdir(parents=True)
        pixels = 55 * uniform(f"colour{label}", 3) + 200 * uniform(
            f"noise{label}", 20, 16, 16, 3
        )
        for number, image in enumerate(pixels.byte().numpy()):
            Image.fromarray(image).save(folder / f"{number}.bmp")


def photos(count):
    return list((255 * uniform("photos", count, 16, 16, 3)).byte().numpy())


def episode(size):
    classes = torch.arange(5)
    labels = torch.cat([classes.repeat_interleave(2), classes])
    coarse = uniform("images", 15, 3, size // 4, size // 4)
    images = torch.nn.functional.interpolate(coarse, size)
    return Episode(images, labels, ways=5, shots=2)


def with_fixed_weights(method):
    """Give every parameter values that depend on its name and shape alone."""
    for name, parameter in method.double().named_parameters():
        noise = uniform(name, *parameter.shape)
        spread = 2 / parameter[0].numel() ** 0.5 if parameter.dim() > 1 else 0
        parameter.data = spread * (2 * noise - 1) if spread else noise
    return method


@torch.no_grad()
def scores(method, size):
    method, task = copy.deepcopy(method).double().eval(), episode(size)
    support, queries = task.split(method.embed(task.images))
    generators = [torch.Generator().manual_seed(0)]
    scorer = method.adapt(support[None], task.labels[:10], 5, generators)
    return scorer(queries[None])[0, :2].flatten().tolist()


def loss(method, size):
    part = copy.deepcopy(method).double().train().stage("transfer")
    return part.loss(episode(size))["loss"].item()

"""Time CMTL's 5-shot test tasks, with whichever version of fsl_core is on the path.

ResNet-10 at 128 pixels has the maps of the `standard` recipe's network at 64.
"""

import ctypes
import inspect

import torch
from job import QUERIES, SHOTS, WAYS, noise_images, reply, seconds, shares_of_time

from fsl_core import Evaluator, ImageSet, Protocol
from fsl_core.methods import CMTL

SIZE = 128
TASKS = 3
SETTINGS = {
    "transforms": ("gamma", "crop", "colour"),
    "tune_blocks": 1,
    "tune_lr": 1e-5,
    "redraw": False,
    "tune_norm": "stored",
    "mixing": "one",
}

for option, value in [(-1, 2**31 - 1), (-4, 0)]:  # Keep freed memory.
    ctypes.CDLL(None).mallopt(option, value)
known = inspect.signature(CMTL).parameters
method = CMTL(64, SIZE, **{k: v for k, v in SETTINGS.items() if k in known})
data = ImageSet.from_tensors(*noise_images(TASKS, SIZE), "noise")
evaluator = Evaluator(method, data, "cpu")
evaluator.features(torch.arange(len(data)))
protocol = Protocol(WAYS, SHOTS, QUERIES, TASKS)
each = seconds(lambda: evaluator.variants(protocol)) / TASKS

# Fitting the other branch's head is thousands of tiny calls, which swamp a profiler.
evaluator.method.transfer.head_epochs = 1
shares = shares_of_time(lambda: evaluator.variants(Protocol(WAYS, SHOTS, QUERIES, 2)))
reply({"seconds": each, "shares": shares})

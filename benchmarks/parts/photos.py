"""`predict` beside a plain timm loop, on a camera's JPEGs and on small ones.

The large files are real photos enlarged to 12 megapixels, with a sensor's grain added.
"""

import os
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from fsl_core import FewShotClassifier
from fsl_core.data.reader import read_batches
from fsl_core.system.devices import half_precision
from fsl_core.system.storage import data_dir

from .race import Job, race

SOURCE = Path(os.environ.get("PHOTOS", data_dir() / "cropdisease-sample"))
CAMERA = (4000, 3000)
SHOTS = 5
LARGE_PHOTOS = 100
# A rate needs fewer photos than an agreement of 99% does.
TIMED_PHOTOS = 48


def enlarge(file: Path, out: Path, grain: np.ndarray) -> str:
    photo = Image.open(file).convert("RGB").resize(CAMERA, Image.Resampling.BILINEAR)
    pixels = (np.asarray(photo) + grain).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(out, quality=90)
    return str(out)


def measure(scratch: Path) -> Job:
    folders = sorted(path for path in SOURCE.iterdir() if path.is_dir())
    classes = [sorted(folder.iterdir()) for folder in folders]
    labelled = [file for files in classes for file in files[:SHOTS]]
    classifier = FewShotClassifier(device="cpu")
    classifier.fit(labelled, [file.parent.name for file in labelled])
    classifier.save(scratch / "my.fsl")

    in_turns = zip(*(files[SHOTS:] for files in classes), strict=False)
    others = [file for turn in in_turns for file in turn][:LARGE_PHOTOS]
    grain = np.random.default_rng(0).normal(0, 5, (*CAMERA[::-1], 1)).astype(np.int16)
    large = [enlarge(f, scratch / f"{i}.jpg", grain) for i, f in enumerate(others)]
    small = [str(scratch / f"small-{i}.jpg") for i in range(TIMED_PHOTOS)]
    for file, out in zip(others, small, strict=False):
        Image.open(file).convert("RGB").save(out, quality=90)

    shared = {"side": "predict", "classifier": str(scratch / "my.fsl")}
    jobs = {
        "fsl_core": {"task": "ours"},
        "timm, a photo at a time": {"task": "timm_loop", "batch": 1, "workers": 0},
        "timm, with a DataLoader": {"task": "timm_loop", "batch": 16, "workers": 2},
    }
    if half_precision(torch.device("cpu")):
        jobs["fsl_core in float32"] = {"task": "ours", "float32": True}
    found = {"source": SOURCE.name}
    for name, files in (("large", large[:TIMED_PHOTOS]), ("small", small)):
        print(f"{name} photos")
        found[name] = race(jobs, shared | {"files": files})

    # Fitting reads and embeds a photo exactly, which is what prediction approximates.
    fast = classifier.predict_proba(large)
    batches = read_batches(large, classifier.encoder_.plan["size"], 16)
    features = torch.cat([classifier.encoder_.embed(pixels) for pixels in batches])
    exact = classifier.judge_features(features).probabilities
    return found | {
        "photos": len(large),
        "same_label": float((fast.argmax(1) == exact.argmax(1)).mean()),
        "largest_change": round(float(np.abs(fast - exact).max()), 4),
    }

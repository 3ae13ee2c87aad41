"""Time the prediction of some files, per photo, once the model is loaded."""

from unittest.mock import patch

import torch
from job import job, reply, seconds
from PIL import Image

MODEL = "vit_small_patch14_dinov2.lvd142m"


def ours() -> float:
    from fsl_core import FewShotClassifier
    from fsl_core.system.devices import keep_freed_memory

    keep_freed_memory()
    if job.get("float32"):  # Stand in for a CPU that lacks bfloat16.
        patch("fsl_core.classifier.encoder.half_precision", return_value=None).start()
    classifier = FewShotClassifier.load(job["classifier"], "cpu")
    classifier.predict(job["files"][:2])
    return seconds(lambda: classifier.predict(job["files"]))


@torch.no_grad()
def timm_loop() -> float:
    import timm

    model = timm.create_model(MODEL, num_classes=0, img_size=224).eval()
    config = timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224)}
    transform = timm.data.create_transform(**config)

    def read(files: list[str]) -> torch.Tensor:
        return torch.stack([transform(Image.open(f).convert("RGB")) for f in files])

    model(read(job["files"][:2]))
    loader = torch.utils.data.DataLoader(
        job["files"], job["batch"], num_workers=job["workers"], collate_fn=read
    )
    return seconds(lambda: [model(batch) for batch in loader])


reply({"seconds": globals()[job["task"]]() / len(job["files"])})

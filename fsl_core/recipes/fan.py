"""FAN's settings at each scale.

At `quick` and `standard`, all methods share the length and optimiser in scales.py, so
that comparisons are fair, and change only what is here.
`fsl list fan --scale SCALE` prints them all.
"""

from .scales import Settings, shared_settings
from .shared import FULL_SIZE, is_small, pretraining, protocol

# On miniImageNet, these do about the work of ProtoNet's run.
MOST_STEPS = 8000


def quick_or_standard(data: str, scale: str) -> Settings:
    settings = FULL_SIZE | {
        "weight_decay": 1e-4,
        "freeze_blocks": (),
        "diagnostics": "ra",
    }
    if scale == "quick":
        # On so few pixels, orthogonalising its 256-wide filters would take most of the
        # time.
        return settings | {"optimizer": "adam"}
    # The ResNet learns slowly from a plain distance, so most of its steps are
    # pre-training. That sees only the convolutions, which take any image size.
    shared = shared_settings(data, scale)
    steps = min(shared["steps"], MOST_STEPS)
    return settings | {
        "stem_stride": 1 if is_small(data, scale) else 2,
        "class_loss": 0,
        "muon_decay": 0.05,
        "pretrain.steps": steps * 9 // 10,
        "pretrain.batch_size": min(shared["ways"] * 6, 128),
        "pretrain.early_sizes": shared.get("early_sizes", ()),
        "pretrain.muon_lr": 0.05,
        "pretrain.lr": 0.01,
        "train.steps": steps // 10,
        "train.muon_lr": 0.005,
        "train.lr": 1e-3,
    }


def paper(data: str, shots: int) -> Settings:
    own = {
        "image_size": 84,
        # The paper allows more ways in training than in testing. These are ProtoNet's.
        "ways": 30 if shots == 1 else 20,
        "schedule": "cosine",
        "weight_decay": 1e-4,
        "test_episodes": 2500,
        "diagnostics": "ra",
    }
    return (
        protocol(data, shots)
        | {"steps": 20_000, "optimizer": "adam", "lr": 1e-3}
        | own
        | pretraining(data)
    )

"""FAN's settings at each scale.

`fast` gives what it changes in the settings of `quick` and `standard`, which are in
scales.py. `paper` gives its paper's training, as the chapter explains.
"""

from .scales import Settings, shared_settings
from .shared import FULL_SIZE, is_small, pretraining, protocol, shared_steps


def fast(data: str, scale: str) -> Settings:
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
    # pre-training.
    steps = shared_steps(data, scale)
    batch = shared_settings(data, scale)["ways"] * 6
    return settings | {
        "stem_stride": 1 if is_small(data, scale) else 2,
        "pretrain.steps": steps * 4 // 5,
        "pretrain.batch_size": min(batch, 128),
        "pretrain.lr": 0.01,
        "train.steps": steps // 5,
        "train.muon_lr": 0.02,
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
    # The feature path ends in a linear layer, whose output SGD at 0.1 blows up.
    adam = {
        "pretrain.optimizer": "adam",
        "pretrain.lr": 1e-3,
        "pretrain.weight_decay": 1e-4,
    }
    return protocol(data, shots, 20_000) | own | pretraining(data) | adam

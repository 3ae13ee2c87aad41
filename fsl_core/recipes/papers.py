"""The `paper` scale: each method as its authors trained it.

A function here takes the data's name and the training shots. Where a text is silent or can be read
in two ways, the method's chapter says what we chose and why.
"""

from .scales import CHARACTERS, Settings

TARGETS = ("eurosat", "cropdisease", "isic", "chestx")
# What Chen et al. 2019, and most code since, do to photographs.
AUGMENTATION = ("resized_crop", "colour", "flip")
TRAINING_IMAGES = {"cub": 5888, "caltech256": 15_000, "tieredimagenet": 448_000}


def _protocol(data: str, shots: int, steps: int) -> Settings:
    """The papers train one model for each shot count, on episodes shaped like the test's."""
    settings = {"steps": steps, "shots": shots, "test_shots": shots, "test_episodes": 600}
    # One of Omniglot's training classes holds a copy, and so has only 19 different images.
    return settings | ({"test_episodes": 1000, "queries": 5} if data == "omniglot" else {})


def _steps(data: str, epochs: int, batch_size: int) -> int:
    return epochs * TRAINING_IMAGES.get(data, 38_400) // batch_size


def _pretraining(data: str) -> Settings:
    """Meta-Baseline's length, optimiser and batch, for papers that give none of their own."""
    return {
        "pretrain.steps": _steps(data, epochs=100, batch_size=128),
        "pretrain.batch_size": 128,
        "pretrain.optimizer": "sgd",
        "pretrain.lr": 0.1,
        "pretrain.weight_decay": 5e-4,
        "pretrain.schedule": "cosine",
        "pretrain.augment": ("resized_crop", "flip"),
    }


def protonet(data: str, shots: int) -> Settings:
    # The paper gives no length. In 20,000 episodes its learning rate falls a thousandfold.
    settings = _protocol(data, shots, 20_000) | {"schedule": "halving"}
    if data in CHARACTERS:
        return settings | {"ways": 60, "queries": 5, "test_ways": (5, 20)}
    return settings | {"ways": 30 if shots == 1 else 20}


def fan(data: str, shots: int) -> Settings:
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
    adam = {"pretrain.optimizer": "adam", "pretrain.lr": 1e-3, "pretrain.weight_decay": 1e-4}
    return _protocol(data, shots, 20_000) | own | _pretraining(data) | adam


def wpnet(data: str, shots: int) -> Settings:
    # The ProtoNet that its margins imply is the usual pre-trained ResNet-12.
    return _protocol(data, shots, 20_000) | {"backbone": "resnet12"} | _pretraining(data)


def mmbogec(data: str, shots: int) -> Settings:
    stopping = {"validations": 40, "select_by": "loss", "patience": 4}
    return _protocol(data, shots, 40_000) | stopping | {"width": 64, "plain_width": 64}


def dn4(data: str, shots: int) -> Settings:
    """The defaults of ADM's code, whose length, optimiser and initialisation are MCP's."""
    tasks = 4
    epoch = 10_000 // tasks
    return _protocol(data, shots, 50 * epoch) | {
        "tasks": tasks,
        "adam_beta1": 0.5,
        "adam_beta2": 0.9,
        "schedule": "halving",
        "halve_every": 10 * epoch,
        "freeze_norm_after": epoch,
        "augment": AUGMENTATION,
        "neighbours": 1,
        "scaling": "batch_norm",
        "validations": 50,
        "test_episodes": 3000,
    }


def cmtl(data: str, shots: int) -> Settings:
    return _protocol(data, shots, 40_000) | {
        "image_size": 224,
        "augment": AUGMENTATION,
        "transfer.batch_size": 64,
        "transfer.optimizer": "sgd",
        "transfer.lr": 0.01,
        "transfer.steps": _steps(data, epochs=400, batch_size=64),
        "test_episodes": 2000,
        "targets": TARGETS,
    }


def closer_look(data: str, shots: int) -> Settings:
    """The one protocol under which Chen et al. 2019 train the episodic baselines."""
    steps = 60_000 if shots == 1 else 40_000
    return _protocol(data, shots, steps) | {"queries": 16, "augment": AUGMENTATION}


def maml(data: str, shots: int) -> Settings:
    # Four tasks a step.
    return closer_look(data, shots) | {"ways": 20, "first_order": True, "clip": 10}


def transfer(data: str, shots: int) -> Settings:
    steps = _steps(data, epochs=200 if data == "cub" else 400, batch_size=16)
    return {"batch_size": 16, "steps": steps, "augment": AUGMENTATION}

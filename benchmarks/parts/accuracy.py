"""The time to ProtoNet's published accuracy on CIFAR-FS, beside easyfsl's tutorial."""

from pathlib import Path

from .race import Job, ask

PUBLISHED = (0.555, 0.720)
# The learning rate falls to zero over a run, so each length is a run of its own.
LENGTHS = (275, 550, 1100, 1400, 2200, 3000)
# easyfsl is stopped once it has had this many times our time.
PATIENCE = 15


def measure(scratch: Path) -> Job:
    shared = {"target": PUBLISHED, "task": "to_accuracy"}
    ours = ask(shared | {"side": "our_protonet", "lengths": LENGTHS})["curve"]
    limit = PATIENCE * ours[-1]["seconds"]
    peer = ask(shared | {"side": "easyfsl_tutorial", "limit": limit})["curve"]
    return {"target": PUBLISHED, "fsl_core": ours, "easyfsl": peer}

"""Start a run from the backbone that another run trained."""

from collections.abc import Iterable
from typing import Any

from ..errors import FewShotError
from ..imageset import ImageSet
from ..methods import Method
from .records import Record


def copy_backbone(source: Record, method: Method, code: Iterable[Any]) -> None:
    """Give `method` the trained weights of `source`'s feature extractor."""
    weights = source.load_method(*code).feature_extractor().state_dict()
    target = method.feature_extractor()
    shapes = [
        {name: t.shape for name, t in w.items()} for w in (weights, target.state_dict())
    ]
    if shapes[0] != shapes[1]:
        raise FewShotError(
            f"--init names a {source['method']} run whose backbone differs from this "
            "one's. Give both the same --backbone or widths."
        )
    target.load_state_dict(weights)


def require_unseen(source: Record, tested: Iterable[ImageSet]) -> None:
    """Refuse test classes that `source` has trained or validated on."""
    for data in tested:
        seen = len(data.class_names) - len(source.unseen(data).class_names)
        if seen and data.split != "val":
            raise FewShotError(
                f"The run that --init names has seen {seen} of the test classes of "
                f"{data.name}, which would flatter the result. Start from a run on "
                "other classes."
            )


def summary(source: Record) -> dict[str, Any]:
    """Return what a record says of the run that it started from."""
    inherited = source["data"].get("init", {}).get("operations", 0)
    return {
        "weights_sha256": source["weights_sha256"],
        "operations": inherited + source["steps"] * source["operations_per_step"],
    }

"""Each method's settings below the `paper` scale and at it, and what its paper trained on."""

from collections.abc import Callable
from dataclasses import dataclass

from ..training import Stage
from . import fast, papers
from .scales import Settings

MINI = ("miniimagenet",)


@dataclass(frozen=True)
class Entry:
    """`fast(data, scale)` or `paper(data, shots)` is laid over the scale's shared settings.

    A method without `paper_data` borrows a rival's protocol, and its records never say `paper`.
    """

    fast: Callable[[str, str], Settings]
    paper: Callable[[str, int], Settings]
    paper_data: tuple[str, ...] = ()
    stages: tuple[Stage, ...] = (Stage(steps=1),)

    def settings(self, data: str, scale: str, shots: int) -> Settings:
        """Return what the method changes in a scale's shared settings."""
        return self.paper(data, shots) if scale == "paper" else self.fast(data, scale)


CATALOGUE = {
    "protonet": Entry(fast.protonet, papers.protonet, ("omniglot", *MINI)),
    "fan": Entry(fast.fan, papers.fan, (*MINI, "cifar-fs", "cub", "caltech256")),
    "wpnet": Entry(fast.protonet, papers.wpnet, (*MINI, "cub")),
    "mmbogec": Entry(fast.mmbogec, papers.mmbogec, (*MINI, "omniglot")),
    "mcp": Entry(fast.dn4, papers.dn4, (*MINI, "tieredimagenet")),
    "cmtl": Entry(
        fast.cmtl, papers.cmtl, MINI, (Stage(1, name="transfer"), Stage(1, name="metric"))
    ),
    "matching": Entry(fast.shared_only, papers.closer_look, (*MINI, "cub")),
    "relation": Entry(fast.relation, papers.closer_look, (*MINI, "cub")),
    "maml": Entry(fast.maml, papers.maml, (*MINI, "cub")),
    "baseline": Entry(fast.transfer, papers.transfer, (*MINI, "cub")),
    "baseline++": Entry(fast.transfer, papers.transfer, (*MINI, "cub")),
    "simpleshot": Entry(fast.transfer, papers.transfer),
    "dn4": Entry(fast.dn4, papers.dn4),
    "gnn": Entry(fast.gnn, papers.closer_look),
    "blend": Entry(fast.shared_only, papers.closer_look),
    "pretrained": Entry(fast.shared_only, lambda data, shots: {}, stages=()),
}

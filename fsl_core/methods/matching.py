"""Matching networks (Vinyals et al. 2016), without the full context embeddings."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn

from ..backbones import make_backbone
from ..distances import cosines
from .base import Method, Scorer


class MatchingNet(Method):
    """Spreads a query's attention over the supports, and adds it up by class."""

    replayable = True

    def __init__(
        self, backbone: str | nn.Module = "conv4", temperature: float = 0.05
    ) -> None:
        super().__init__()
        self.backbone = make_backbone(backbone)
        self.temperature = temperature

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        outside = labels != torch.arange(ways, device=labels.device)[:, None]

        def score(queries: Tensor) -> Tensor:
            similarity = cosines(support, queries) / self.temperature  # (T, Q, S)
            log_attention = similarity.log_softmax(-1).unsqueeze(-2)
            return log_attention.masked_fill(outside, -torch.inf).logsumexp(-1)

        return score

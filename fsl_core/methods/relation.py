"""The relation network (Sung et al. 2018): learn the comparison too."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ..backbones import Backbone, conv, conv4, conv_block
from ..errors import choose
from ..losses import Terms, classification
from ..samplers import Episode
from .base import Method, Scorer
from .protonet import class_means


class RelationNet(Method):
    """Scores a query and a class's mean feature map with a small network."""

    replayable = True

    def __init__(
        self, image_size: int, criterion: str = "cross_entropy", hidden: int = 8
    ) -> None:
        super().__init__()
        self.backbone = conv4(pools=2)
        # A convolution of two stacked maps is the sum of one convolution of each, so
        # the first layer runs once a map instead of once a pair.
        self.from_query = conv(64, 64)
        self.from_class = conv(64, 64)
        self.relation = Backbone(
            *list(conv_block(64, 64))[1:],
            conv_block(64, 64),
            nn.Flatten(),
            nn.Linear(64 * (image_size // 16) ** 2, hidden),
            nn.ReLU(),
            nn.Linear(hidden, 1),
        )
        self.use_mse = choose(
            "criterion", criterion, {"cross_entropy": False, "mse": True}
        )

    def embed(self, images: Tensor) -> Tensor:
        return self.backbone(images)

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        tasks = len(support)
        shape = support.shape[2:]
        means = class_means(support.flatten(2), labels, ways).reshape(-1, *shape)
        classes = self.from_class(means).unflatten(0, (tasks, 1, ways))

        def score(queries: Tensor) -> Tensor:
            pairs = (
                self.from_query(queries.flatten(0, 1)).unflatten(0, (tasks, -1, 1))
                + classes
            )
            return self.relation(pairs.flatten(0, 2)).view(tasks, -1, ways)

        return score

    def loss(self, episode: Episode) -> Terms:
        scores, labels = self.score_episode(self.embed(episode.images), episode)
        terms = classification(scores, labels)
        if self.use_mse:
            terms["loss"] = F.mse_loss(
                scores.sigmoid(), F.one_hot(labels, scores.shape[1]).float()
            )
        return terms

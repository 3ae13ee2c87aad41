"""The few-shot graph network (Garcia and Bruna 2018), with one query in each graph."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ..backbones import make_backbone, output_shape
from .base import Scorer
from .fixed_ways import FixedWays

# At test, graphs are scored this many edges at a time, which bounds the memory.
EDGES_AT_ONCE = {"cpu": 2**14, "cuda": 2**20, "mps": 2**18}


def dense(inputs: int, outputs: int) -> list[nn.Module]:
    """Return a linear layer, batch norm and leaky ReLU."""
    return [
        nn.Linear(inputs, outputs, bias=False),
        nn.BatchNorm1d(outputs),
        nn.LeakyReLU(),
    ]


class GraphRound(nn.Module):
    """Learns the edges between nodes (G, V, D), then updates each from the others."""

    def __init__(self, inputs: int, width: int, update: nn.Module) -> None:
        super().__init__()
        widths = pairwise((inputs, 2 * width, 2 * width, width, width))
        hidden = [layer for pair in widths for layer in dense(*pair)]
        self.edge = nn.Sequential(*hidden, nn.Linear(width, 1, bias=False))
        self.update = update
        # From weights centred on zero, the network spends thousands of steps finding
        # out that like goes with like. So an edge starts out weaker the more its two
        # ends differ.
        first, *later = (
            layer.weight.data for layer in self.edge if isinstance(layer, nn.Linear)
        )
        first -= 2 * first.abs().mean()
        for weight in later:
            weight += weight.abs().mean()

    def adjacency(self, nodes: Tensor) -> Tensor:
        graphs, count, _ = nodes.shape
        # An edge is the same from either end, and none is a loop, so compute each pair
        # once.
        i, j = torch.triu_indices(count, count, offset=1, device=nodes.device)
        differences = (nodes.index_select(1, i) - nodes.index_select(1, j)).abs()
        logits = nodes.new_full((graphs, count, count), -torch.inf)
        logits[:, i, j] = self.edge(differences.flatten(0, 1)).view(graphs, -1)
        return torch.maximum(logits, logits.mT).softmax(-1)

    def forward(self, nodes: Tensor) -> Tensor:
        both = torch.cat([nodes, self.adjacency(nodes) @ nodes], dim=-1)
        return self.update(both.flatten(0, 1)).unflatten(0, nodes.shape[:2])


class GNN(FixedWays):
    """Passes the supports' labels to the query along learned edges."""

    replayable = True

    def __init__(
        self,
        image_size: int,
        backbone: str | nn.Module = "conv4",
        task_ways: int = 5,
        graph_width: int = 96,
    ) -> None:
        super().__init__()
        self.backbone = make_backbone(backbone)
        self.task_ways = task_ways
        features = output_shape(self.backbone, image_size).numel()
        node = 4 * graph_width // 3
        added = graph_width // 2
        self.project = nn.Sequential(*dense(features, node)[:2])
        sizes = [node + task_ways + number * added for number in range(3)]
        self.rounds = nn.ModuleList(
            GraphRound(size, graph_width, nn.Sequential(*dense(2 * size, added)))
            for size in sizes[:2]
        )
        # Likewise, the scores start out as the neighbours' vote.
        scores = nn.Linear(2 * sizes[2], task_ways)
        scores.weight.data[:, sizes[2] + node :][:, :task_ways] += 5 * torch.eye(
            task_ways
        )
        self.readout = GraphRound(sizes[2], graph_width, scores)

    def embed(self, images: Tensor) -> Tensor:
        return self.project(super().embed(images))

    def propagate(self, nodes: Tensor) -> Tensor:
        """Return the logits (G, ways) of each graph's last node."""
        for graph_round in self.rounds:
            nodes = torch.cat([nodes, graph_round(nodes)], dim=-1)
        return self.readout(nodes)[:, -1]

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        self.require_ways(ways)
        one_hot = F.one_hot(labels, ways).to(support.dtype).expand(len(support), -1, -1)
        labelled = torch.cat([support, one_hot], dim=-1)[:, None]
        at_once = max(1, EDGES_AT_ONCE[support.device.type] // (len(labels) + 1) ** 2)

        def score(queries: Tensor) -> Tensor:
            unlabelled = F.pad(queries, (0, ways))[:, :, None]
            graphs = torch.cat(
                [labelled.expand(-1, queries.shape[1], -1, -1), unlabelled], dim=2
            )
            pieces = graphs.flatten(0, 1).split(
                queries.shape[:2].numel() if self.training else at_once
            )
            return torch.cat(list(map(self.propagate, pieces))).unflatten(
                0, queries.shape[:2]
            )

        return score

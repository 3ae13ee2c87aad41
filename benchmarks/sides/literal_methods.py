"""Methods that no library offers, in plain PyTorch: one episode at a time."""

import math
from collections.abc import Callable

import literal_networks as networks
import torch
import torch.nn.functional as F
from job import QUERIES, SHOTS, WAYS
from torch import Tensor, nn

SUPPORTS = WAYS * SHOTS
LABELS = torch.arange(WAYS).repeat_interleave(SHOTS)
TRUTH = torch.arange(WAYS).repeat_interleave(QUERIES)
ALL_LABELS = torch.cat([LABELS, TRUTH])


def class_means(support: Tensor) -> Tensor:
    return support.unflatten(0, (WAYS, SHOTS)).mean(1)


class Episodic(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.backbone: nn.Module = nn.Sequential(networks.conv4(), nn.Flatten())

    def embed(self, images: Tensor) -> Tensor:
        return self.backbone(images)

    def scores(self, support: Tensor, queries: Tensor) -> Tensor:
        return -torch.cdist(queries, class_means(support))

    def loss(self, images: Tensor) -> Tensor:
        z = self.embed(images)
        return F.cross_entropy(self.scores(z[:SUPPORTS], z[SUPPORTS:]), TRUTH)


class Matching(Episodic):
    """easyfsl's has two LSTMs, which ours leaves out, so it would be no fair peer."""

    def scores(self, support: Tensor, queries: Tensor) -> Tensor:
        attention = (20 * F.normalize(queries) @ F.normalize(support).T).softmax(1)
        return (attention @ F.one_hot(LABELS).float()).log()


class Baseline(Episodic):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.classifier = nn.Linear(networks.flat_length(self.backbone, size), WAYS)

    def loss(self, images: Tensor) -> Tensor:
        return F.cross_entropy(self.classifier(self.embed(images)), ALL_LABELS)

    @torch.enable_grad()
    def scores(self, support: Tensor, queries: Tensor) -> Tensor:
        head = nn.Linear(support.shape[1], WAYS)
        optimizer = torch.optim.SGD(head.parameters(), 0.01, 0.9, 0.9, 1e-3)
        for _ in range(100):
            for rows in torch.randperm(SUPPORTS).split(4):
                optimizer.zero_grad()
                F.cross_entropy(head(support[rows]), LABELS[rows]).backward()
                optimizer.step()
        return head(queries)


class SelfCompression(Episodic):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.backbone = networks.resnet10()
        self.class_vectors = nn.Parameter(torch.randn(WAYS, 512))

    def loss(self, images: Tensor) -> Tensor:
        z = F.normalize(self.embed(images))
        w = F.normalize(self.class_vectors)
        s = z @ w.T
        a = 3 * (s.gather(1, ALL_LABELS[:, None]) - s).abs().detach()
        moved = F.normalize(w + a[..., None] * w[ALL_LABELS, None], dim=-1)
        return F.cross_entropy(30 * (moved * z[:, None]).sum(-1), ALL_LABELS)


class GNN(Episodic):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        length = networks.flat_length(self.backbone, size)
        self.backbone.extend(networks.dense(length, 128)[:2])
        self.rounds = nn.ModuleList(
            networks.GraphRound(n, networks.dense(2 * n, 48)) for n in (133, 181)
        )
        self.readout = networks.GraphRound(229, nn.Linear(2 * 229, WAYS))

    def scores(self, support: Tensor, queries: Tensor) -> Tensor:
        labelled = torch.cat([support, F.one_hot(LABELS)], dim=1)
        copies = labelled.expand(len(queries), -1, -1)
        nodes = torch.cat([copies, F.pad(queries, (0, WAYS))[:, None]], dim=1)
        for graph_round in self.rounds:
            nodes = torch.cat([nodes, graph_round(nodes)], dim=-1)
        return self.readout(nodes)[:, -1]


class FAN(Episodic):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.bias_path = networks.fan_bias_path()
        length = networks.flat_length(self.bias_path, size)
        self.backbone = networks.fan_feature_path(size, length)

    def embed(self, images: Tensor) -> Tensor:
        return self.backbone(images) - self.bias_path(images)

    def loss(self, images: Tensor) -> Tensor:
        f = self.backbone(images)
        b = self.bias_path(images)
        z = f - b
        entropy = F.cross_entropy(self.scores(z[:SUPPORTS], z[SUPPORTS:]), TRUTH)
        offsets = f[SUPPORTS:] - class_means(f[:SUPPORTS])[TRUTH]
        return entropy / math.log(2) + F.mse_loss(b[SUPPORTS:], offsets)


class WPNet(Episodic):
    def scores(self, support: Tensor, queries: Tensor) -> Tensor:
        classes = support.unflatten(0, (WAYS, SHOTS))
        weights = torch.zeros(WAYS, SHOTS)
        for p in (1, 2, torch.inf):
            closeness = 1 / (torch.cdist(classes, classes, p).sum(-1) + 1e-8)
            weights = weights + closeness / closeness.sum(-1, keepdim=True) / 3
        return -torch.cdist(queries, (weights[..., None] * classes).sum(1)).square()

    def loss(self, images: Tensor) -> Tensor:
        support, queries = self.embed(images).split([SUPPORTS, len(TRUTH)])
        squares = torch.cdist(queries, support).square()
        same = TRUTH[:, None] == LABELS
        near = squares[same].view(len(TRUTH), -1, 1)
        far = squares[~same].view(len(TRUTH), 1, -1)
        triplet = (near - far + 10).relu().mean()
        return F.cross_entropy(self.scores(support, queries), TRUTH) + 0.1 * triplet


class DN4(Episodic):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.backbone = networks.conv4(pools=3, leak=0.2)

    def embed(self, images: Tensor) -> Tensor:
        return self.backbone(images).flatten(2).mT

    def scores(self, support: Tensor, queries: Tensor) -> Tensor:
        pools = F.normalize(support, dim=-1).reshape(WAYS, -1, support.shape[-1])
        unit = F.normalize(queries, dim=-1)
        nearest = [(unit @ pool.T).topk(3).values.mean((1, 2)) for pool in pools]
        return 30 * torch.stack(nearest, dim=1)


class MCP(DN4):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.query = nn.Linear(64, 8)
        self.key = nn.Linear(64, 8)
        self.value = nn.Linear(64, 64)
        self.gates = nn.Parameter(torch.zeros(2))

    def embed(self, images: Tensor) -> Tensor:
        x = super().embed(images)
        by_position = (self.query(x) @ self.key(x).mT).softmax(-1) @ self.value(x)
        by_channel = x @ (x.mT @ x / x.shape[1]).softmax(-1).mT
        students = x + self.gates[0] * by_position, x + self.gates[1] * by_channel
        return torch.stack(students, dim=1)

    def students(self, support: Tensor, queries: Tensor) -> list[Tensor]:
        scores = [DN4.scores(self, support[:, i], queries[:, i]) for i in (0, 1)]
        return [each.log_softmax(1) for each in scores]

    def scores(self, support: Tensor, queries: Tensor) -> Tensor:
        return torch.logaddexp(*self.students(support, queries))

    def loss(self, images: Tensor) -> Tensor:
        both = self.students(*self.embed(images).split([SUPPORTS, len(TRUTH)]))
        total = torch.zeros(())
        for own, other in (both, both[::-1]):
            kl = F.kl_div(own, other.detach(), reduction="batchmean", log_target=True)
            total = total + F.nll_loss(own, TRUTH) + kl
        return total


LITERAL: dict[str, Callable[[int], Episodic]] = {
    "matching": Matching,
    "baseline": Baseline,
    "cmtl": SelfCompression,
    "gnn": GNN,
    "fan": FAN,
    "wpnet": WPNet,
    "dn4": DN4,
    "mcp": MCP,
}

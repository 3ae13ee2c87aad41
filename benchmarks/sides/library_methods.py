"""Methods as easyfsl, higher and e2cnn offer them, on networks of our sizes."""

from collections.abc import Callable
from itertools import pairwise
from types import SimpleNamespace

import e2cnn.gspaces
import e2cnn.nn
import higher
import literal_networks as networks
import numpy as np
import torch
import torch.nn.functional as F
from e2cnn.kernels import irreps_basis, utils
from easyfsl import methods
from literal_methods import ALL_LABELS, LABELS, WAYS, Baseline, Episodic
from torch import Tensor, nn

# e2cnn 0.2.3 was written for NumPy 1, which had `tostring` and a lenient `copy=False`.
irreps_basis.R2FlipsDiscreteRotationsSolution.__hash__ = object.__hash__
utils.np = SimpleNamespace(**vars(np))
utils.np.array = lambda values, copy=True, **more: np.array(values, **more)


def easyfsl_scores(
    method: methods.FewShotClassifier, support: Tensor, queries: Tensor
) -> Tensor:
    method.process_support_set(support, LABELS)
    return method(queries)


class Relation(Episodic):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.backbone = networks.conv4(pools=2)
        relation = nn.Sequential(
            networks.block(128, 64),
            networks.block(64, 64),
            nn.Flatten(),
            nn.Linear(64 * (size // 16) ** 2, 8),
            nn.ReLU(),
            nn.Linear(8, 1),
        )
        self.method = methods.RelationNetworks(
            feature_dimension=64, relation_module=relation
        )

    def scores(self, support: Tensor, queries: Tensor) -> Tensor:
        return easyfsl_scores(self.method, support, queries)


class SimpleShot(Baseline):
    def scores(self, support: Tensor, queries: Tensor) -> Tensor:
        centre = torch.zeros(support.shape[1])
        method = methods.SimpleShot(feature_centering=centre, feature_normalization=2)
        return easyfsl_scores(method, support, queries)


class BaselinePlus(Baseline):
    """Its head takes 200 steps on all the supports, where ours takes 700 on four."""

    def loss(self, images: Tensor) -> Tensor:
        z = F.normalize(self.embed(images))
        cosines = z @ F.normalize(self.classifier.weight).T
        return F.cross_entropy(10 * cosines, ALL_LABELS)

    def scores(self, support: Tensor, queries: Tensor) -> Tensor:
        return easyfsl_scores(methods.Finetune(), support, queries)


class MAML(Episodic):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.backbone = nn.Sequential(networks.conv4(width=32), nn.Flatten())
        self.backbone.append(nn.Linear(networks.flat_length(self.backbone, size), WAYS))

    def embed(self, images: Tensor) -> Tensor:
        return images

    def scores(self, support: Tensor, queries: Tensor) -> Tensor:
        network = self.backbone.train()  # MAML normalises by the batch, in tests too.
        inner = torch.optim.SGD(network.parameters(), 0.01)
        loop = higher.innerloop_ctx(
            network, inner, copy_initial_weights=False, track_higher_grads=self.training
        )
        learning = torch.is_grad_enabled()
        with torch.enable_grad(), loop as (adapted, optimizer):
            for _ in range(3 if learning else 6):
                optimizer.step(F.cross_entropy(adapted(support), LABELS))
            with torch.set_grad_enabled(learning):
                return adapted(queries)


class MMBOGEC(Episodic):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        p4m = e2cnn.gspaces.FlipRot2dOnR2(4)
        types = [e2cnn.nn.FieldType(p4m, 3 * [p4m.trivial_repr])]
        types += [
            e2cnn.nn.FieldType(p4m, width * [p4m.regular_repr])
            for width in (8, 16, 32, 64)
        ]
        layers = []
        for inputs, outputs in pairwise(types):
            layers += [
                # The weights' values change no timing.
                e2cnn.nn.R2Conv(inputs, outputs, 3, 1, bias=False, initialize=False),
                e2cnn.nn.InnerBatchNorm(outputs),
                e2cnn.nn.ReLU(outputs, inplace=True),
                e2cnn.nn.PointwiseMaxPool(outputs, 2),
            ]
            nn.init.normal_(layers[-4].weights, std=0.1)
        self.backbone = e2cnn.nn.SequentialModule(*layers)

    def embed(self, images: Tensor) -> Tensor:
        pictures = e2cnn.nn.GeometricTensor(images, self.backbone.in_type)
        return self.backbone(pictures).tensor.flatten(1)


FROM_LIBRARIES: dict[str, Callable[[int], Episodic]] = {
    "relation": Relation,
    "simpleshot": SimpleShot,
    "baseline++": BaselinePlus,
    "maml": MAML,
    "mmbogec": MMBOGEC,
}

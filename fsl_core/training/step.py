"""One optimisation step, made fast for the device that it runs on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ..augment import augment
from ..backbones import Backbone
from ..data import as_input
from ..devices import half_precision, prefers_winograd
from ..losses import Terms
from ..methods import Method
from ..samplers import BatchSampler, EpisodeSampler
from .stage import OPTIMIZERS, Stage

WARM_UP_STEPS = 3


def _training_dtype(stage: Stage, device: torch.device) -> torch.dtype | None:
    return half_precision(device) if stage.mixed_precision else None


@contextmanager
def on_device(method: Method, stage: Stage, device: torch.device, compile: bool) -> Iterator[None]:
    """Set a method up for training on `device`; afterwards it is on the CPU, in eval mode."""
    backbones = [module for module in method.modules() if isinstance(module, Backbone)]
    method.to(device).train()
    for backbone in backbones:
        backbone.training_dtype = _training_dtype(stage, device)
        backbone.winograd = prefers_winograd(device) and not compile
        if compile:
            torch.compiler.reset()
            backbone.compile(dynamic=False)
    try:
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            yield
    finally:
        for backbone in backbones:
            backbone.training_dtype = backbone._compiled_call_impl = None
            backbone.winograd = False
        method.zero_grad()
        method.cpu().eval()


class Step:
    """Augments a batch, takes the method's loss and updates its weights."""

    def __init__(
        self,
        method: Method,
        stage: Stage,
        sampler: EpisodeSampler | BatchSampler,
        device: torch.device,
    ) -> None:
        self.method, self.stage, self.sampler = method, stage, sampler
        cuda = device.type == "cuda"
        options = {} if device.type == "mps" else {"fused": True}
        if cuda and stage.optimizer == "adam":
            options["capturable"] = True
        # A CUDA graph reads the learning rate from the card, so there it is a tensor.
        self._lr = torch.tensor(stage.lr, device=device) if cuda else None
        self.optimizer = OPTIMIZERS[stage.optimizer](
            method.parameters(),
            lr=self._lr if cuda else stage.lr,
            weight_decay=stage.weight_decay,
            **options,
        )
        # float16 needs a scaled loss, or small gradients round to zero.
        self.scaler = torch.amp.GradScaler(enabled=_training_dtype(stage, device) == torch.float16)
        # A graph replays kernels and skips all Python, which only the package's own methods are
        # known to allow. A reader's subclass runs step by step.
        self._use_graph = cuda and type(method).__module__.startswith("fsl_core.")
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0

    def _update(self, images: Tensor, labels: Tensor, noise: Tensor) -> Terms:
        batch = self.sampler.pack(augment(as_input(images), self.stage.augment, noise), labels)
        terms = self.method.loss(batch)
        self.optimizer.zero_grad()
        self.scaler.scale(terms["loss"]).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return {name: value.detach() for name, value in terms.items()}

    def __call__(self, number: int, *inputs: Tensor) -> Terms:
        """Take step `number` on one item of `feed`."""
        if self._lr is None:
            self.optimizer.param_groups[0]["lr"] = self.stage.learning_rate(number)
        else:
            self._lr.fill_(self.stage.learning_rate(number))
        self._calls += 1
        if not self._use_graph or self._calls <= WARM_UP_STEPS:
            return self._update(*inputs)
        # These networks are so small that launching their kernels takes longer than running them.
        if self._graph is None:
            self._graph, self._inputs = torch.cuda.CUDAGraph(), [x.clone() for x in inputs]
            # Other threads may be pinning the next batches meanwhile.
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._terms = self._update(*self._inputs)
        for kept, new in zip(self._inputs, inputs, strict=True):
            kept.copy_(new)
        self._graph.replay()
        return self._terms

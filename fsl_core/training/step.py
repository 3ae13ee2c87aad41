"""One optimisation step, made fast for the device that it runs on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..augment import augment, shrink
from ..backbones import Backbone
from ..data import ImageSet, as_input
from ..devices import half_precision, prefers_winograd
from ..losses import Terms
from ..methods import Method
from .objective import Objective
from .optimizers import fast_muon, make_optimizers
from .phase import Phase
from .stage import Stage

WARM_UP_STEPS = 3


def _training_dtype(stage: Stage, device: torch.device) -> torch.dtype | None:
    return half_precision(device) if stage.mixed_precision else None


@contextmanager
def on_device(method: Method, stage: Stage, device: torch.device, compile: bool) -> Iterator[None]:
    """Set a method up for training on `device`; afterwards it is on the CPU, in eval mode."""
    backbones = [module for module in method.modules() if isinstance(module, Backbone)]
    method.to(device).train()
    learning = [parameter for parameter in method.parameters() if parameter.requires_grad]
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
        for parameter in learning:
            parameter.requires_grad_()
        method.zero_grad()
        method.cpu().eval()


class Step:
    """Augments a batch, takes the method's loss and updates its weights."""

    def __init__(self, method: Method, stage: Stage, data: ImageSet, device: torch.device) -> None:
        self.method, self.stage, self.device = method, stage, device
        self.objective = Objective(method, stage, data).to(device)
        self.optimizers = make_optimizers(self.objective, stage, device)
        cuda = device.type == "cuda"
        if cuda:
            # A CUDA graph reads the learning rate from the GPU, so there it is a tensor.
            for optimizer in self.optimizers.values():
                group = optimizer.param_groups[0]
                group["lr"] = torch.tensor(group["lr"], device=device)
        # float16 needs a scaled loss, or small gradients round to zero.
        self.scaler = torch.amp.GradScaler(enabled=_training_dtype(stage, device) == torch.float16)
        # A graph replays kernels and skips all Python, which only the package's own methods are
        # known to allow. A reader's subclass runs step by step.
        self._use_graph = cuda and type(method).__module__.startswith("fsl_core.")
        if muon := self.optimizers.get("muon_lr"):
            # With a scaled loss, Python decides whether Muon steps. An older timm needs it always.
            self._use_graph &= "capturable" in muon.defaults and not self.scaler.is_enabled()
        self._graph: torch.cuda.CUDAGraph | None = None
        self._phase = Phase(image_size=0, frozen_blocks=0, frozen_norm=False)
        self._calls = 0

    def _update(self, images: Tensor, classes: Tensor, noise: Tensor) -> Terms:
        images = shrink(as_input(images), self._phase.image_size)
        images = augment(images, self.stage.augment, noise)
        terms = self.objective(images, classes)
        self.objective.zero_grad()
        self.scaler.scale(terms["loss"]).backward()
        if self.stage.clip:
            for optimizer in self.optimizers.values():
                self.scaler.unscale_(optimizer)
            nn.utils.clip_grad_value_(self.objective.parameters(), self.stage.clip)
        with fast_muon(self.stage, self.device):
            for optimizer in self.optimizers.values():
                self.scaler.step(optimizer)
        self.scaler.update()
        return {name: value.detach() for name, value in terms.items()}

    def _follow_schedules(self, number: int, full_size: int) -> None:
        for setting, optimizer in self.optimizers.items():
            group, rate = optimizer.param_groups[0], self.stage.learning_rate(number, setting)
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate
        phase = self.stage.phase(number, full_size)
        if phase != self._phase:
            phase.freeze(self.method)
            # A graph holds the kernels of one phase.
            self._phase, self._graph, self._calls = phase, None, 0

    def __call__(self, number: int, *inputs: Tensor) -> Terms:
        """Take step `number` on one item of `feed`."""
        self._follow_schedules(number, full_size=inputs[0].shape[1])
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

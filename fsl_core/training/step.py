"""One optimisation step, made fast for the device that it runs on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..augment import augment, shrink
from ..backbones import Backbone
from ..cuda import fastest_convolutions, in_use, side_stream
from ..data import ImageSet, as_input
from ..devices import half_precision, prefers_winograd
from ..losses import Terms
from ..methods import Method
from .graph import Graph, can_replay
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
        with fastest_convolutions(), side_stream(device):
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
    """Augments a batch, takes the method's loss and updates its weights.

    With `graphs`, a GPU replays the step as a CUDA graph if the method allows it.
    """

    def __init__(
        self,
        method: Method,
        stage: Stage,
        data: ImageSet,
        device: torch.device,
        graphs: bool = True,
        log: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.method, self.stage, self.device, self.log = method, stage, device, log
        self.objective = Objective(method, stage, data).to(device)
        self.optimizers = make_optimizers(self.objective, stage, device)
        # float16 needs a scaled loss, or small gradients round to zero.
        needs_scaling = _training_dtype(stage, device) == torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=needs_scaling)
        self._use_graph = graphs and device.type == "cuda" and can_replay(method)
        if muon := self.optimizers.get("muon_lr"):
            # An older timm reads the learning rate back from the GPU.
            self._use_graph &= "capturable" in muon.defaults
        if self._use_graph:
            # A CUDA graph reads the learning rate from the GPU, so there it is a tensor.
            for optimizer in self.optimizers.values():
                group = optimizer.param_groups[0]
                group["lr"] = torch.tensor(group["lr"], device=device)
        self._graph: Graph | None = None
        self._phase = Phase(image_size=0, frozen_blocks=0, frozen_norm=False)
        self._calls = 0

    def _update(self, images: Tensor, classes: Tensor, noise: Tensor) -> Terms:
        images = shrink(as_input(images), self._phase.image_size)
        images = augment(images, self.stage.augment, noise)
        terms = self.objective(images, classes)
        self.objective.zero_grad()
        self.scaler.scale(terms["loss"]).backward()
        for optimizer in self.optimizers.values():
            self.scaler.unscale_(optimizer)
        if self.stage.clip:
            nn.utils.clip_grad_value_(self.objective.parameters(), self.stage.clip)
        if muon := self.optimizers.get("muon_lr"):
            self._step_muon(muon)
        if elementwise := self.optimizers.get("lr"):
            self.scaler.step(elementwise)
        self.scaler.update()
        return {name: value.detach() for name, value in terms.items()}

    def _step_muon(self, muon: torch.optim.Optimizer) -> None:
        if self.scaler.is_enabled():
            # The scaler would skip a step that overflowed, but a graph cannot branch.
            for filters in muon.param_groups[0]["params"]:
                if filters.grad is not None:
                    filters.grad.nan_to_num_(nan=0, posinf=0, neginf=0)
        with fast_muon(self.stage, self.device):
            muon.step()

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
        if self._use_graph and self._graph is None and self._calls > WARM_UP_STEPS:
            self._capture(inputs)
        return self._graph(*inputs) if self._graph else self._update(*inputs)

    def _capture(self, inputs: tuple[Tensor, ...]) -> None:
        scaler_state = self.scaler.state_dict()
        stream = torch.cuda.current_stream(self.device) if in_use(self.device) else None
        try:
            self._graph = Graph(self._update, inputs, self.optimizers.values(), stream)
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            self.log(f"Training goes on without a CUDA graph, whose capture failed: {cause}")
            self._use_graph = False
            # A capture runs no kernel, but it may have left the scaler halfway through a step.
            self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.scaler.is_enabled())
            self.scaler.load_state_dict(scaler_state)

"""The training step, made faster with half precision and CUDA graphs."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..imageset import ImageSet
from ..losses import Terms
from ..methods import Method
from ..system.cuda import in_use
from ..training import step as plain
from ..training.stage import Stage
from .graph import Graph, can_replay
from .precision import fast_muon, training_dtype


class FastTrainer(plain.Trainer):
    """With `graphs`, a GPU replays each step as a CUDA graph if the method allows."""

    def __init__(
        self,
        method: Method,
        stage: Stage,
        data: ImageSet,
        graphs: bool = True,
        log: Callable[[str], None] = lambda message: None,
    ) -> None:
        super().__init__(method, stage, data)
        self.log = log
        # float16 needs a scaled loss, or small gradients round to zero.
        needs_scaling = training_dtype(stage, self.device) == torch.float16
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=needs_scaling)
        self._use_graph = graphs and self.device.type == "cuda" and can_replay(method)
        if muon := self.optimizers.get("muon_lr"):
            # An older timm reads the learning rate back from the GPU.
            self._use_graph &= "capturable" in muon.defaults
        # A graph reads each learning rate from one place on the GPU.
        self._rates = {
            setting: torch.zeros((), device=self.device)
            for setting in (self.optimizers if self._use_graph else ())
        }
        self._graph: Graph | None = None
        self._steps_in_phase = 0

    def follow_schedules(self, step: int) -> None:
        phase = self.phase
        super().follow_schedules(step)
        for setting, rate in self._rates.items():
            group = self.optimizers[setting].param_groups[0]
            group["lr"] = rate.fill_(group["lr"])
        if self.phase != phase:
            # A graph holds the kernels of one phase.
            self._graph = None
            self._steps_in_phase = 0

    def scaled(self, loss: Tensor) -> Tensor:
        return self.scaler.scale(loss)

    def update_weights(self) -> None:
        with fast_muon(self.stage, self.device):
            if self.scaler.is_enabled():
                self._update_from_scaled_gradients()
            else:
                super().update_weights()

    def _update_from_scaled_gradients(self) -> None:
        for optimizer in self.optimizers.values():
            self.scaler.unscale_(optimizer)
        if self.stage.clip:
            nn.utils.clip_grad_value_(self.objective.parameters(), self.stage.clip)
        if muon := self.optimizers.get("muon_lr"):
            # The scaler would skip a step that overflowed, but a graph cannot branch.
            for filters in muon.param_groups[0]["params"]:
                if filters.grad is not None:
                    filters.grad.nan_to_num_(nan=0, posinf=0, neginf=0)
            muon.step()
        if elementwise := self.optimizers.get("lr"):
            self.scaler.step(elementwise)
        self.scaler.update()

    def step(self, images: Tensor, classes: Tensor, noise: Tensor) -> Terms:
        inputs = images, classes, noise
        self._steps_in_phase += 1
        if (
            self._use_graph
            and self._graph is None
            and self._steps_in_phase > plain.WARM_UP_STEPS
        ):
            self._capture(inputs)
        return self._graph(*inputs) if self._graph else super().step(*inputs)

    def _capture(self, inputs: tuple[Tensor, ...]) -> None:
        scaler_state = self.scaler.state_dict()
        stream = torch.cuda.current_stream(self.device) if in_use(self.device) else None
        try:
            self._graph = Graph(super().step, inputs, self.optimizers.values(), stream)
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            self.log(
                f"Training goes on without a CUDA graph, whose capture failed: {cause}"
            )
            self._use_graph = False
            # A capture runs no kernel, but it may have left the scaler halfway through
            # a step.
            self.scaler = torch.amp.GradScaler(
                self.device.type, enabled=self.scaler.is_enabled()
            )
            self.scaler.load_state_dict(scaler_state)

"""Eager PyTorch in single precision: the reference for the other back ends."""

from collections.abc import Sequence

import torch

from lucc_perception.engines.interface import Engine, Model, Tensors
from lucc_perception.frames.frame import Array
from lucc_perception.networks.stage import run_stages


class TorchEngine(Engine):
    """Runs the modules themselves, on the GPU if torch finds one."""

    def __init__(self, model: Model) -> None:
        super().__init__(model.stages, model.max_batch)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._stages = [stage.to(self._device) for stage in model.load()]
        hardware = torch.cuda.get_device_name() if self._device == "cuda" else "CPU"
        self.identity = f"PyTorch {torch.__version__}, {hardware}, f32"

    def _execute(self, inputs: Tensors, outputs: Sequence[str]) -> dict[str, Array]:
        given = {name: torch.tensor(values, device=self._device) for name, values in inputs.items()}
        tensors = run_stages(self._stages, given)
        return {name: tensors[name].cpu().numpy() for name in outputs}

    def close(self) -> None:
        """Drop the modules."""
        self._stages.clear()

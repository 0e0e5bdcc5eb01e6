"""Eager PyTorch: in single precision the reference for the other back ends."""

from collections.abc import Sequence

import torch

from lucc_perception.arrays import Array
from lucc_perception.engines.interface import Model, Tensors, ThreadedEngine
from lucc_perception.networks.stage import run_stages


def torch_has_gpu() -> bool:
    """Tell whether this build of torch finds a GPU."""
    return torch.cuda.is_available()


def _sleep_until_done() -> None:
    """Wait for the GPU without spinning a core, as a copy from it would."""
    done = torch.cuda.Event(blocking=True)
    done.record()
    done.synchronize()


class TorchEngine(ThreadedEngine):
    """Runs the modules themselves, on the `gpu` if torch finds one, and there `half` if asked."""

    def __init__(self, model: Model, half: bool = False, gpu: bool = True) -> None:
        super().__init__(model.stages, model.max_batch)
        gpu = gpu and torch_has_gpu()
        self._device, self._half = "cuda" if gpu else "cpu", half and gpu
        self._wait = _sleep_until_done if gpu else None
        self._stages = [stage.to(self._device) for stage in model.load()]
        hardware = torch.cuda.get_device_name() if gpu else "CPU"
        self.identity = f"PyTorch {torch.__version__}, {hardware}, {'f16' if self._half else 'f32'}"

    def _execute(self, inputs: Tensors, outputs: Sequence[str]) -> dict[str, Array]:
        tensors = {name: torch.tensor(x, device=self._device) for name, x in inputs.items()}
        with torch.autocast(self._device, enabled=self._half):
            for stage in self._stages:
                tensors = run_stages([stage], tensors)
                self._end_stage(self._wait)
        if self._wait:
            self._wait()
        results = (tensors[name] for name in outputs)
        return {
            name: (x.float() if x.is_floating_point() else x).cpu().numpy()
            for name, x in zip(outputs, results, strict=True)
        }

    def close(self) -> None:
        """Drop the modules."""
        super().close()
        self._stages.clear()

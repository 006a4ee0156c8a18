"""CUDA graph semantics on a CPU: a replay repeats the recorded operators and runs no other code."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class OperatorRecording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if operator.namespace == "aten":
            self.calls.append((operator, args, kwargs or {}, result))
        return result

    def replay(self):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for operator, args, kwargs, recorded in self.calls:
                if operator.is_view:
                    continue
                result = operator(*args, **kwargs)
                for target, value in zip(tree_leaves(recorded), tree_leaves(result), strict=True):
                    if isinstance(target, torch.Tensor) and target is not value:
                        target.copy_(value)


class EmulatedRecorder:
    """A replacement for `CudaRecorder`."""

    synchronizes = False

    def __init__(self, device):
        pass

    def warm_up(self, step):
        return step(), self.synchronizes

    def capture(self, step):
        with OperatorRecording() as recording:
            losses = step()
        return losses, recording.replay

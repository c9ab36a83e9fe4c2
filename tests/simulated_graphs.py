"""A stand-in for CUDA graphs on a CPU: it replays torch's operations, and none of the Python.

As a real graph does, it reads and writes the same memory each time. It says nothing of streams,
of memory pools, or of what a GPU refuses to record.
"""

from contextlib import nullcontext
from unittest.mock import Mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.simulated_gpu import tensors_in
from thoraxnet.common.training.fast import cuda_graphs


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.has_run = [], False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if not operation.is_view:
            self.calls.append((operation, args, kwargs or {}, result))
        return result

    def replay(self):
        """Run the operations again. Recording ran them, which stands for the first replay."""
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for operation, args, kwargs, recorded in self.calls if self.has_run else ():
                result = operation(*args, **kwargs)
                for old, new in zip(tensors_in(recorded), tensors_in(result), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.data.copy_(new)
        self.has_run = True


def imitate_cuda_graphs(monkeypatch):
    monkeypatch.setattr(cuda_graphs, "DEVICE", "cpu")
    monkeypatch.setattr(cuda_graphs, "_has_room", lambda: True)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, *_: graph)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    for name in ("Stream", "current_stream", "graph_pool_handle"):
        monkeypatch.setattr(torch.cuda, name, Mock())

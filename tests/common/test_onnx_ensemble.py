"""An ensemble's graph, copied from that of its first model, computes what all the models do."""

import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn

from thoraxnet.common.inference.onnx_graph import Outliner, traced


class Tiny(nn.Sequential):
    in_epochs = True

    def __init__(self):
        super().__init__(nn.Conv2d(3, 1, 3), nn.BatchNorm2d(1), nn.Flatten(1, 2), nn.Sigmoid())
        self[1].running_var.uniform_(1e3, 1e4)


def test_each_model_has_its_own_weights_and_statistics():
    torch.manual_seed(0)
    squares = np.random.default_rng(0).integers(256, size=(5, 8, 8, 3), dtype=np.uint8)
    graph = Outliner([Tiny() for _ in range(3)], {"image": squares}).eval()
    proto = traced(graph, ["probability"])
    onnx.checker.check_model(proto, full_check=True)
    (found,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, graph.example)
    with torch.no_grad():
        np.testing.assert_allclose(found, graph(torch.from_numpy(squares))[0], atol=1e-5)

"""Make an ensemble's ONNX graph from one of its models' graph, by copying nodes.

Only the nodes that depend on a model's own weights are copied. All else, such as a frozen
backbone, stays in the file once, and runs once.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from thoraxnet.common.inference.onnx_predictor import LOGITS


def repeat_for_each(graph: GraphProto, models: Sequence[Mapping[str, np.ndarray]]) -> None:
    """Turn a graph that takes a model's weights as inputs into that of all the models.

    Their logits are set side by side, and any other output is averaged.
    """
    varying, nodes, repeated = set(models[0]), [], []
    for node in graph.node:
        if varying.intersection(_read_by(node)):
            varying.update(name for name in node.output if name)
            repeated.append(node)
        else:
            nodes.append(node)
    read = {name for node in repeated for name in _read_by(node)}
    for number, weights in enumerate(models):
        names = {name: f"model{number}/{name}" for name in varying}
        graph.initializer.extend(
            numpy_helper.from_array(array, names[name])
            for name, array in weights.items()
            if name in read
        )
        nodes += [_renamed(node, names, f"model{number}/{node.name}") for node in repeated]
    for output in graph.output:
        each = [f"model{number}/{output.name}" for number in range(len(models))]
        if output.name == LOGITS:
            nodes.append(helper.make_node("Concat", each, [output.name], axis=1))
            output.type.tensor_type.shape.dim[1].dim_value = len(models)
        else:
            nodes.append(helper.make_node("Mean", each, [output.name]))

    inputs = [value for value in graph.input if value.name not in varying]
    shapes = [value for value in graph.value_info if value.name not in varying]
    for field, values in {"node": nodes, "input": inputs, "value_info": shapes}.items():
        graph.ClearField(field)
        getattr(graph, field).extend(values)


def _renamed(node: NodeProto, names: Mapping[str, str], name: str) -> NodeProto:
    copy = NodeProto()
    copy.CopyFrom(node)
    copy.name = name
    copy.output[:] = [names.get(value, value) for value in node.output]
    for inner in _with_branches(copy):
        inner.input[:] = [names.get(value, value) for value in inner.input]
    return copy


def _read_by(node: NodeProto) -> list[str]:
    return [name for inner in _with_branches(node) for name in inner.input]


def _with_branches(node: NodeProto) -> Iterator[NodeProto]:
    """Yield a node, and the nodes inside it if it is a condition or a loop."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _with_branches(inner)

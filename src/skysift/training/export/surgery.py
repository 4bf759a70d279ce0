"""Changes to an ONNX graph that leave its results as they are, and make it load and run faster."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from skysift.runtime.onnx_engine import open_session

DOMAINS = ("", "com.microsoft")


def leading_to(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    """Those of the nodes, which are in running order, that `outputs` depend on."""
    kept, needed = list[NodeProto](), set(outputs)
    for node in reversed(nodes):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(filter(None, node.input))
    return kept[::-1]


def optimised(model: onnx.ModelProto) -> onnx.ModelProto:
    """As ONNX Runtime would make it on every load, unless that suits only this processor."""
    with tempfile.TemporaryDirectory() as scratch:
        open_session(model.SerializeToString(), path := Path(scratch, "optimised.onnx"))
        made = onnx.load(path)
    if any(node.domain not in DOMAINS for node in made.graph.node):
        return model
    del made.opset_import[:], made.graph.value_info[:]
    made.opset_import.extend(model.opset_import)
    return made


def ending_early(head: onnx.ModelProto, maps: Sequence[np.ndarray]) -> onnx.ModelProto:
    """A head that works out its boxes only if some score passes, which in most of a scan's windows none does.

    `maps` are any that it takes.
    """
    graph, limit = head.graph, head.graph.input[0].name
    tests = [node for node in graph.node if limit in node.input]
    if [node.op_type for node in tests] != ["Greater"]:
        return head
    scoring = leading_to(graph.node, tests[0].input[:1])
    done = {name for node in scoring for name in node.output}
    rest = [node for node in graph.node if node.output[0] not in done]
    if not any(node.op_type == "QLinearConv" for node in rest):
        return head

    names = [value.name for value in graph.output]
    feed = dict(zip((value.name for value in graph.input), [np.ones((), np.float32), *maps], strict=True))
    empty = open_session(head.SerializeToString()).run(None, feed)  # No score is above 1.

    def branch(suffix: str, nodes: list[NodeProto]) -> onnx.GraphProto:
        kinds = (helper.np_dtype_to_tensor_dtype(array.dtype) for array in empty)
        outputs = [
            helper.make_tensor_value_info(n + suffix, k, None) for n, k in zip(names, kinds, strict=True)
        ]
        return helper.make_graph(nodes, suffix, [], outputs)

    none = branch(
        ":none",
        [
            helper.make_node("Constant", [], [f"{name}:none"], value=numpy_helper.from_array(array))
            for name, array in zip(names, empty, strict=True)
        ],
    )
    some = branch(":some", rest)
    for node in some.node:
        for ends in node.input, node.output:
            ends[:] = [f"{name}:some" if name in names else name for name in ends]
    # A branch prepares only its own weights for the fast kernels.
    shared = {name for node in scoring for name in node.input}
    some.initializer.extend(tensor for tensor in graph.initializer if tensor.name not in shared)
    choice = [
        helper.make_node("ReduceMax", tests[0].input[:1], ["best"], keepdims=0),
        helper.make_node("Greater", ["best", limit], ["any"]),
        helper.make_node("If", ["any"], names, then_branch=some, else_branch=none),
    ]
    weights = [tensor for tensor in graph.initializer if tensor.name in shared]
    return helper.make_model(
        helper.make_graph([*scoring, *choice], graph.name, graph.input, graph.output, weights),
        opset_imports=head.opset_import,
        ir_version=head.ir_version,
    )

"""An exported graph with its convolutions in 8-bit integers.

ONNX Runtime's quantiser gives a feature map one scale, and rounds every sum of maps, which a MobileNet does
not survive. Here each channel has a scale of its own, folded into the weights on either side of it, and only
what a convolution reads is rounded.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from skysift.nn.grids import MEAN, STD
from skysift.runtime.onnx_engine import open_session

Feed = dict[str, np.ndarray]
HEADROOM = 1.1
"""A channel's range is this many times its peak. Objects are the outliers, so clipping costs far more than
rounding does."""
WEAKEST = 0.15
"""No channel's range is under this share of its map's widest: it may be livelier on other imagery."""
GREY = 116
"""The pixel value that stands for zero, and so pads the image."""
RUN = 4
"""The first convolution takes this many pixels of a row as one, since its kernel is slow on 3 channels."""
TO_LAST, TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
"""Where the channels go. ONNX Runtime keeps them last throughout, and drops these moves."""


class Coded(NamedTuple):
    """A uint8 map, whose channels' values are (code - zero) * steps."""

    name: str
    steps: np.ndarray
    zero: int
    means: np.ndarray
    """Of the values, per channel."""


def quantised(model: onnx.ModelProto, feeds: Iterable[Feed], until: str | None = None) -> onnx.ModelProto:
    """A copy that takes and gives what `model` does. `feeds` are inputs on which to measure ranges.

    What comes after the map `until` stays in floats.
    """
    return _Rewriter(model, feeds).rewritten(until)


def probe() -> onnx.ModelProto:
    """Each channel becomes the mean of all 32, through the largest weights that there are."""
    weights = {"one": np.float32(1), "zero": np.uint8(0), "w": np.full((32, 32, 1, 1), 127, np.int8)}
    weights |= {"step": np.float32(1 / 32 / 127), "centre": np.int8(0)}
    node = helper.make_node("QLinearConv", ["x", "one", "zero", "w", "step", "centre", "one", "zero"], ["y"])
    x, y = ([helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, (1, 32, 1, 1))] for name in "xy")
    made = [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
    graph = helper.make_graph([node], "probe", x, y, made)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 13)])


class _Rewriter:
    def __init__(self, model: onnx.ModelProto, feeds: Iterable[Feed]) -> None:
        self.model, self.nodes, self.made = model, list[NodeProto](), list[onnx.TensorProto]()
        self.weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.readers = defaultdict[str, list[NodeProto]](list)
        for node in model.graph.node:
            if node.op_type == "Identity" and node.input[0] in self.weights:
                self.weights[node.output[0]] = self.weights[node.input[0]]
            for name in node.input:
                self.readers[name].append(node)
        self.grids, self.coded = self._measured(feeds), set[str]()

    def rewritten(self, until: str | None) -> onnx.ModelProto:
        """Each map is written both as floats and as codes, and whichever nothing reads is then left out."""
        graph = self.model.graph
        for node in graph.node:
            if node.op_type == "Conv" and node.input[1] in self.weights and until not in self.coded:
                self._convolve(node)
            elif node.op_type == "Shape" and node.input[0] in self.coded:
                self._add("Shape", [self.grids[node.input[0]].name], node.output[0], **_attributes(node))
            elif node.output[0] not in self.coded:  # If it is, a convolution has done this ReLU.
                self.nodes.append(node)
        nodes, needed = list[NodeProto](), {value.name for value in graph.output}
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input)
        weights = [tensor for tensor in (*graph.initializer, *self.made) if tensor.name in needed]
        return helper.make_model(
            helper.make_graph(nodes[::-1], graph.name, graph.input, graph.output, weights),
            opset_imports=[*self.model.opset_import, helper.make_opsetid("com.microsoft", 1)],
            ir_version=self.model.ir_version,
        )

    def _measured(self, feeds: Iterable[Feed]) -> dict[str, Coded]:
        """How to code each map that a convolution reads or writes."""
        nodes, watched = self.model.graph.node, onnx.ModelProto()
        names = sorted({n for c in nodes if c.op_type == "Conv" for n in (c.input[0], self._result(c))})
        watched.CopyFrom(self.model)
        del watched.graph.output[:]
        watched.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
        session, axes = open_session(watched.SerializeToString()), (0, 2, 3)
        seen = [[(abs(x).max(axes), x.mean(axes)) for x in session.run(None, feed)] for feed in feeds]
        grids, positive = {}, {node.output[0] for node in nodes if node.op_type == "Relu"}
        for name, *rows in zip(names, *seen, strict=True):
            peaks, means = zip(*rows, strict=True)
            ranges = HEADROOM * np.max(peaks, 0)
            ranges, zero = np.maximum(ranges, WEAKEST * ranges.max() + 1e-6), 0 if name in positive else 128
            grids[name] = Coded(f"{name}:8", ranges / (255 - zero), zero, np.mean(means, 0))
        return grids

    def _result(self, conv: NodeProto) -> str:
        """The convolution's output, after its ReLU if it has one."""
        readers = self.readers[conv.output[0]]
        return (readers[0] if [node.op_type for node in readers] == ["Relu"] else conv).output[0]

    def _convolve(self, conv: NodeProto) -> None:
        weight, settings, result = self.weights[conv.input[1]], _attributes(conv), self._result(conv)
        bias = self.weights[conv.input[2]] if len(conv.input) > 2 else np.zeros(len(weight))
        target, pointwise = self.grids[result], settings["kernel_shape"] == settings["strides"] == [1, 1]
        rounded = any(node.op_type == "Conv" for node in self.readers[result])
        added = any(node.op_type == "Add" for node in self.readers[result])
        if weight.shape[1:] == (3, 3, 3) and (settings["strides"], settings["pads"]) == ([2, 2], [1] * 4):
            self._stem(weight, bias, target)
        elif pointwise and settings["group"] == 1 and result == conv.output[0] and (added or not rounded):
            return self._unrounded(self._encoded(conv.input[0]), weight, bias, result)
        else:
            self._integer(self._encoded(conv.input[0]), weight, bias, target, **settings)
        self.coded.add(result)
        codes = self._add("DequantizeLinear", [target.name, np.float32(1), np.uint8(target.zero)])
        self._add("Mul", [codes, np.float32(target.steps[:, None, None])], result)

    def _stem(self, weight: np.ndarray, bias: np.ndarray, target: Coded) -> None:
        """The first convolution, straight from the pixels. Each run of four gives two outputs."""
        weight = weight / np.reshape(STD, (3, 1, 1))
        bias = bias + (weight * (GREY - np.reshape(MEAN, (3, 1, 1)))).sum((1, 2, 3))
        wide = np.zeros((2, *weight.shape[:3], 2 * RUN))
        wide[0, ..., RUN - 1 : RUN + 2] = wide[1, ..., RUN + 1 : RUN + 4] = weight
        wide = wide.reshape(-1, 3, 3, 2, RUN).transpose(0, 4, 1, 2, 3).reshape(-1, 3 * RUN, 3, 2)

        def regrouped(rows: str, channels: int, name: str = "") -> str:
            rows = self._add("Reshape", [rows, np.array([0, 0, -1, channels], np.int64)])
            return self._add("Transpose", [rows], name, perm=TO_FIRST)

        runs = regrouped(self.model.graph.input[0].name, 3 * RUN)
        source = Coded(runs, np.ones(3 * RUN), GREY, np.zeros(3 * RUN))
        twice = target._replace(name="", steps=np.tile(target.steps, 2))
        pairs = self._integer(source, wide, np.tile(bias, 2), twice, strides=[2, 1], pads=[1, 1, 1, 0])
        regrouped(self._add("Transpose", [pairs], perm=TO_LAST), len(weight), target.name)

    def _integer(self, source: Coded, weight: np.ndarray, bias: np.ndarray, to: Coded, **shape: Any) -> str:
        codes, steps, bias = _rounded(source, weight, bias)
        scales, offsets = np.float32(steps / to.steps), np.round(bias / steps).astype(np.int32)
        inputs = [source.name, np.float32(1), np.uint8(source.zero), codes, scales, np.int8(0)]
        inputs += [np.float32(1), np.uint8(to.zero), offsets]
        return self._add("QLinearConv", inputs, to.name, **shape)

    def _unrounded(self, source: Coded, weight: np.ndarray, bias: np.ndarray, name: str) -> None:
        """A 1x1 convolution that gives floats."""
        codes, steps, bias = _rounded(source, weight, bias)
        inputs = [self._add("Transpose", [source.name], perm=TO_LAST), codes[..., 0, 0].T, np.float32(1)]
        inputs += [steps, np.uint8(source.zero), "", np.float32(bias)]
        sums = self._add("MatMulIntegerToFloat", inputs, domain="com.microsoft")
        self._add("Transpose", [sums], name, perm=TO_FIRST)

    def _encoded(self, name: str) -> Coded:
        coded = self.grids[name]
        if name not in self.coded:
            scaled = self._add("Mul", [name, np.float32(1 / coded.steps[:, None, None])])
            self._add("QuantizeLinear", [scaled, np.float32(1), np.uint8(coded.zero)], coded.name)
            self.coded.add(name)
        return coded

    def _add(self, kind: str, inputs: Sequence[Any], output: str = "", **settings: Any) -> str:
        """Append a node whose inputs are names or constants, and give its output's name."""
        names, output = [], output or f"n{len(self.nodes)}"
        for value in inputs:
            if not isinstance(value, str):
                self.made.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.made)}"))
            names.append(value if isinstance(value, str) else self.made[-1].name)
        self.nodes.append(helper.make_node(kind, names, [output], **settings))
        return output


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _rounded(source: Coded, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, ...]:
    """Int8 weights for the source's codes, each output's step, and a bias that undoes their mean error."""

    def by_weight(values: np.ndarray) -> np.ndarray:
        groups = values.reshape(-1, weight.shape[1], 1, 1)
        return groups.repeat(len(weight) // len(groups), 0)

    weight = weight * by_weight(source.steps)
    # A step is never so small that the bias overflows 32 bits.
    steps = np.maximum(abs(weight).max((1, 2, 3)) / 127, abs(bias) / 2**30 + 1e-20).astype(np.float32)
    codes = np.round(weight / steps[:, None, None, None])
    errors = (weight - codes * steps[:, None, None, None]) * by_weight(source.means / source.steps)
    return codes.astype(np.int8), steps, bias + errors.sum((1, 2, 3))

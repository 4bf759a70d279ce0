"""An exported graph with its convolutions in 8-bit integers.

ONNX Runtime's quantiser gives a feature map one scale, and rounds every sum of maps, which a MobileNet does
not survive. Here each channel has a scale of its own, folded into the weights on either side of it, and a
backbone's residual sums can stay in floats.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from skysift.nn.grids import MEAN, STD
from skysift.runtime.onnx_engine import open_session
from skysift.training.export.surgery import leading_to

Feed = dict[str, np.ndarray]
HEADROOM = 1.1
"""A channel's range is this many times its peak. Objects are the outliers, so clipping costs far more than
rounding does."""
WEAKEST = 0.15
"""No channel's range is under this share of its map's widest: it may be livelier on other imagery."""
PAIR = 127
"""The most that two neighbouring weights add up to, before rounding adds 1. Without VNNI an x86 processor
sums such a pair's products in 16 bits, which hold 128 * 255."""
GREY = 116
"""The pixel value that stands for zero, and so pads the image."""
RUN = 4
"""The first convolution takes this many pixels of a row as one, since its kernel is slow on 3 channels."""
TO_LAST, TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
"""Where the channels go. ONNX Runtime keeps them last throughout, and drops these moves."""
LAST = ":last"
"""Ends the name of a map that passes between two graphs as codes."""


class Coded(NamedTuple):
    """A uint8 map, whose channels' values are (code - zero) * steps + middles."""

    name: str
    steps: np.ndarray
    zero: int
    means: np.ndarray
    """Of the values, per channel."""
    middles: np.ndarray
    """Zeros, unless only 1x1 convolutions read it: others would pad it with the wrong value."""


class Detector(NamedTuple):
    """Two graphs, between which the maps pass as codes with their channels last."""

    trunk: onnx.ModelProto
    head: onnx.ModelProto
    trunk_giving_floats: onnx.ModelProto
    """To compare with the exact one."""


def quantised(model: onnx.ModelProto, feeds: Iterable[Feed]) -> onnx.ModelProto:
    """A copy of a backbone that takes and gives what it does. `feeds` are inputs to measure ranges on."""
    return _Rewriter(model, feeds, round_sums=False).rewritten()


def quantised_detector(trunk: onnx.ModelProto, head: onnx.ModelProto, feeds: Sequence[Feed]) -> Detector:
    maps, session = [value.name for value in head.graph.input[1:]], open_session(trunk.SerializeToString())
    strictest = {head.graph.input[0].name: np.ones((), np.float32)}
    inputs = (strictest | dict(zip(maps, session.run(maps, feed), strict=True)) for feed in feeds)
    first = _Rewriter(trunk, feeds, round_sums=False, also=maps)
    second = _Rewriter(head, inputs, round_sums=True)
    takes = {name: first.grids[name] for name in maps}
    return Detector(first.rewritten(gives=maps), second.rewritten(takes=takes), first.rewritten())


def probe() -> onnx.ModelProto:
    """Each channel becomes the mean of all 32, through the largest pairs of weights that there are."""
    half = (PAIR + 1) // 2
    weights = {"one": np.float32(1), "zero": np.uint8(0), "w": np.full((32, 32, 1, 1), half, np.int8)}
    weights |= {"step": np.float32(1 / 32 / half), "centre": np.int8(0)}
    node = helper.make_node("QLinearConv", ["x", "one", "zero", "w", "step", "centre", "one", "zero"], ["y"])
    x, y = ([helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, (1, 32, 1, 1))] for name in "xy")
    made = [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
    graph = helper.make_graph([node], "probe", x, y, made)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 13)])


class _Rewriter:
    def __init__(
        self, model: onnx.ModelProto, feeds: Iterable[Feed], round_sums: bool, also: Sequence[str] = ()
    ) -> None:
        """With `round_sums`, maps are added as codes. The maps `also` get codes though nothing reads them."""
        self.model, self.nodes, self.made = model, list[NodeProto](), list[onnx.TensorProto]()
        self.weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.readers = defaultdict[str, list[NodeProto]](list)
        for node in model.graph.node:
            if node.op_type == "Identity" and node.input[0] in self.weights:
                self.weights[node.output[0]] = self.weights[node.input[0]]
            elif node.op_type == "Constant":
                self.weights[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
            for name in node.input:
                self.readers[name].append(node)
        self.sums = self._linked() if round_sums else {}
        self.grids, self.coded = self._measured(feeds, also), set[str]()

    def rewritten(self, takes: Mapping[str, Coded] = {}, gives: Sequence[str] = ()) -> onnx.ModelProto:
        """Each map is written both as floats and as codes, and whichever nothing reads is then left out.

        The inputs in `takes` and the outputs in `gives` become codes.
        """
        graph, self.nodes, self.made, self.coded = self.model.graph, [], [], set()
        for name, coded in takes.items():
            self.grids[name] = coded
            self._add("Transpose", [name + LAST], coded.name, perm=TO_FIRST)
            self._decode(name)
        for node in graph.node:
            if node.op_type == "Conv" and node.input[1] in self.weights:
                self._convolve(node)
            elif node.output[0] in self.sums:
                (self._sum if node.op_type == "Add" else self._double)(node)
            elif node.op_type == "Shape" and node.input[0] in self.coded:
                self._add("Shape", [self.grids[node.input[0]].name], node.output[0], **_attributes(node))
            elif node.output[0] not in self.coded:  # If it is, a convolution has done this ReLU.
                self.nodes.append(node)
        for name in gives:
            self._add("Transpose", [self._encoded(name).name], name + LAST, perm=TO_LAST)

        def declared(value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
            if value.name not in (*takes, *gives):
                return value
            shape = None, None, None, len(self.grids[value.name].steps)
            return helper.make_tensor_value_info(value.name + LAST, onnx.TensorProto.UINT8, shape)

        inputs, outputs = list(map(declared, graph.input)), list(map(declared, graph.output))
        nodes = leading_to(self.nodes, [value.name for value in outputs])
        needed = {name for node in nodes for name in node.input}
        weights = [tensor for tensor in (*graph.initializer, *self.made) if tensor.name in needed]
        return helper.make_model(
            helper.make_graph(nodes, graph.name, inputs, outputs, weights),
            opset_imports=[*self.model.opset_import, helper.make_opsetid("com.microsoft", 1)],
            ir_version=self.model.ir_version,
        )

    def _linked(self) -> dict[str, list[str]]:
        """The maps that are the sum of two others, or another at twice its size; each with those others."""
        nodes, sums = self.model.graph.node, dict[str, list[str]]()
        maps = {self._result(node) for node in nodes if node.op_type == "Conv"}
        for node in nodes:
            doubles = (
                node.op_type == "Resize"
                and _attributes(node)["mode"] == b"nearest"
                and np.array_equal(self.weights.get(node.input[-1], ()), (1, 1, 2, 2))
            )
            terms = list(node.input[:1] if doubles else node.input)
            if (doubles or node.op_type == "Add") and all(name in maps or name in sums for name in terms):
                sums[node.output[0]] = terms
        return sums

    def _measured(self, feeds: Iterable[Feed], also: Sequence[str]) -> dict[str, Coded]:
        """How to code each map that a convolution or a rounded sum reads or writes."""
        nodes, watched = self.model.graph.node, onnx.ModelProto()
        convolved = {n for c in nodes if c.op_type == "Conv" for n in (c.input[0], self._result(c))}
        names = sorted({*convolved, *self.sums, *also})
        watched.CopyFrom(self.model)
        del watched.graph.output[:]
        watched.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
        session, axes = open_session(watched.SerializeToString()), (0, 2, 3)
        seen = [[(x.min(axes), x.max(axes), x.mean(axes)) for x in session.run(None, feed)] for feed in feeds]
        positive = {node.output[0] for node in nodes if node.op_type == "Relu"}
        grids, written = {}, {node.output[0] for node in nodes if node.op_type == "Conv"} - set(also)
        for name, *rows in zip(names, *seen, strict=True):
            lows, highs, means = zip(*rows, strict=True)
            low, high = np.min(lows, 0), np.max(highs, 0)
            free = name in written and self.readers[name] and all(map(_is_pointwise, self.readers[name]))
            middles = (low + high) / 2 if free else np.zeros_like(low)
            ranges = HEADROOM * np.maximum(high - middles, middles - low)
            ranges, zero = np.maximum(ranges, WEAKEST * ranges.max() + 1e-6), 0 if name in positive else 128
            grids[name] = Coded(f"{name}:8", ranges / (255 - zero), zero, np.mean(means, 0), middles)
        return grids | self._in_proportion(grids)

    def _in_proportion(self, grids: dict[str, Coded]) -> dict[str, Coded]:
        """A sum of codes takes one scale for each term. So the maps that sums link share their steps'
        proportions between channels, and each gets the finest such steps that hold its range."""
        families, changed = dict[str, set[str]](), {}
        for total, terms in self.sums.items():
            family = {total}.union(*(families.get(name, {name}) for name in terms))
            families |= dict.fromkeys(family, family)
        for name, family in families.items():
            shares = np.max([grids[other].steps / grids[other].steps.max() for other in family], 0)
            changed[name] = grids[name]._replace(steps=shares * grids[name].steps.max())
        return changed

    def _result(self, conv: NodeProto) -> str:
        """The convolution's output, after its ReLU if it has one."""
        readers = self.readers[conv.output[0]]
        return (readers[0] if [node.op_type for node in readers] == ["Relu"] else conv).output[0]

    def _convolve(self, conv: NodeProto) -> None:
        weight, settings, result = self.weights[conv.input[1]], _attributes(conv), self._result(conv)
        bias = self.weights[conv.input[2]] if len(conv.input) > 2 else np.zeros(len(weight))
        target = self.grids[result]
        others = [node for node in self.readers[result] if node.output[0] not in self.sums]
        rounded = len(others) < len(self.readers[result]) or any(node.op_type == "Conv" for node in others)
        added = any(node.op_type == "Add" for node in others)
        if weight.shape[1:] == (3, 3, 3) and (settings["strides"], settings["pads"]) == ([2, 2], [1] * 4):
            self._stem(weight, bias, target)
        elif _is_pointwise(conv) and result == conv.output[0] and (added or not rounded):
            return self._unrounded(self._encoded(conv.input[0]), weight, bias, result)
        else:
            self._integer(self._encoded(conv.input[0]), weight, bias, target, **settings)
        self._decode(result)

    def _sum(self, node: NodeProto) -> None:
        def scale(coded: Coded) -> list[Any]:
            return [np.float32(coded.steps.max()), np.uint8(coded.zero)]

        (a, b), total = map(self._encoded, node.input), self.grids[node.output[0]]
        inputs = [a.name, *scale(a), b.name, *scale(b), *scale(total)]
        self._add("QLinearAdd", inputs, total.name, domain="com.microsoft")
        self._decode(node.output[0])

    def _double(self, node: NodeProto) -> None:
        """Repeat each cell and then each row, which is many times faster than `Resize` on channels last."""
        source, name = self._encoded(node.input[0]), node.output[0]
        self.grids[name] = source._replace(name=self.grids[name].name)
        cells = self._add("Transpose", [source.name], perm=TO_LAST)
        shape = self._add("Mul", [self._add("Shape", [cells]), np.array([1, 2, 2, 1], np.int64)])
        for axis in 3, 2:
            cells = self._add("Concat", [cells, cells], axis=axis)
        self._add("Transpose", [self._add("Reshape", [cells, shape])], self.grids[name].name, perm=TO_FIRST)
        self._decode(name)

    def _decode(self, name: str) -> None:
        """Note that a map's codes are written, and write its floats."""
        coded = self.grids[name]
        self.coded.add(name)
        codes = self._add("DequantizeLinear", [coded.name, np.float32(1), np.uint8(coded.zero)])
        self._add("Mul", [codes, np.float32(coded.steps[:, None, None])], name)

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
        source = Coded(runs, np.ones(3 * RUN), GREY, np.zeros(3 * RUN), np.zeros(3 * RUN))
        twice = target._replace(name="", steps=np.tile(target.steps, 2), middles=np.tile(target.middles, 2))
        pairs = self._integer(source, wide, np.tile(bias, 2), twice, strides=[2, 1], pads=[1, 1, 1, 0])
        regrouped(self._add("Transpose", [pairs], perm=TO_LAST), len(weight), target.name)

    def _integer(self, source: Coded, weight: np.ndarray, bias: np.ndarray, to: Coded, **shape: Any) -> str:
        codes, steps, bias = _rounded(source, weight, bias - to.middles)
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


def _is_pointwise(node: NodeProto) -> bool:
    """Whether it is a plain 1x1 convolution."""
    shape = _attributes(node)
    return (
        node.op_type == "Conv" and shape["kernel_shape"] == shape["strides"] == [1, 1] and shape["group"] == 1
    )


def _spans(weight: np.ndarray) -> np.ndarray:
    """Per output, the most that a weight amounts to, alone or in a pair with its neighbour."""
    rows = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
    alone = abs(rows).max(1)
    if weight.shape[1] == 1:  # Depthwise kernels multiply in 16 bits and add in 32.
        return np.asarray(alone)
    pairs = np.add.reduceat(rows, np.arange(0, rows.shape[1], 2), 1)
    return np.asarray(np.maximum(alone, abs(pairs).max(1)))


def _rounded(source: Coded, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, ...]:
    """Int8 weights for the source's codes, each output's step, and a bias that undoes their mean error."""

    def by_weight(values: np.ndarray) -> np.ndarray:
        groups = values.reshape(-1, weight.shape[1], 1, 1)
        return groups.repeat(len(weight) // len(groups), 0)

    bias = bias + (weight * by_weight(source.middles)).sum((1, 2, 3))
    weight = weight * by_weight(source.steps)
    # A step is never so small that the bias overflows 32 bits.
    steps = np.maximum(_spans(weight) / PAIR, abs(bias) / 2**30 + 1e-20).astype(np.float32)
    codes = np.round(weight / steps[:, None, None, None])
    errors = (weight - codes * steps[:, None, None, None]) * by_weight(
        (source.means - source.middles) / source.steps
    )
    return codes.astype(np.int8), steps, bias + errors.sum((1, 2, 3))

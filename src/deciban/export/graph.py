"""Building an ONNX graph from tensors that can be added and multiplied."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np

from deciban.export.exportable import library

_OPSETS = {"": 17, "ai.onnx.ml": 3}
_IR_VERSION = 8
_OF_ML = "LabelEncoder", "TreeEnsembleRegressor"


@dataclass(frozen=True)
class Tensor:
    graph: "Graph"
    name: str

    def op(self, kind: str, *operands: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *operands, **attributes)

    __add__ = partialmethod(op, "Add")
    __sub__ = partialmethod(op, "Sub")
    __mul__ = partialmethod(op, "Mul")
    __truediv__ = partialmethod(op, "Div")
    __matmul__ = partialmethod(op, "MatMul")
    __lt__ = partialmethod(op, "Less")
    __gt__ = partialmethod(op, "Greater")
    __and__ = partialmethod(op, "And")
    __or__ = partialmethod(op, "Or")
    choose = partialmethod(op, "Where")
    """The first operand where this is true, and else the second."""

    def is_finite(self) -> "Tensor":
        return self.op("Abs") < math.inf

    def cast(self, dtype: type) -> "Tensor":
        return self.op("Cast", to=self.graph.element_type(dtype))

    def sum(self, axis: int, *, keep: bool = False) -> "Tensor":
        return self.op("ReduceSum", np.array([axis]), keepdims=int(keep))

    def with_axis(self, axis: int) -> "Tensor":
        return self.op("Unsqueeze", np.array([axis]))


class Graph:
    def __init__(self, taken: Collection[str]) -> None:
        """No name of its own is among those `taken`."""
        self.onnx, self._prefix = library("onnx"), "_"
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "_"
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def element_type(self, dtype: type) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def tensor(self, array: Any, name: str | None = None) -> Any:
        return self.onnx.numpy_helper.from_array(np.asarray(array), name)

    def input(self, name: str, dtype: type, *shape: int) -> Tensor:
        self._inputs.append(self._described(name, dtype, *shape))
        return Tensor(self, name)

    def op(self, kind: str, *operands: Any, name: str | None = None, **attributes: Any) -> Tensor:
        """An operand that is a Python number is a double, and an array keeps its type."""
        names = [x.name if isinstance(x, Tensor) else self._constant(x) for x in operands]
        name = name or f"{self._prefix}{len(self._nodes)}"
        domain = "ai.onnx.ml" if kind in _OF_ML else None
        self._nodes.append(
            self.onnx.helper.make_node(kind, names, [name], domain=domain, **attributes)
        )
        return Tensor(self, name)

    def model(self, outputs: list[tuple[Any, ...]], metadata: dict[str, str]) -> bytes:
        helper, described = self.onnx.helper, [self._described(*output) for output in outputs]
        model = helper.make_model(
            helper.make_graph(self._nodes, "deciban", self._inputs, described, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="deciban",
        )
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        name = f"{self._prefix}c{len(self._constants)}"
        number = np.float64(value) if type(value) in (int, float) else value
        self._constants.append(self.tensor(number, name))
        return name

    def _described(self, name: str, dtype: type, *shape: int) -> Any:
        return self.onnx.helper.make_tensor_value_info(
            name, self.element_type(dtype), ["rows", *shape]
        )

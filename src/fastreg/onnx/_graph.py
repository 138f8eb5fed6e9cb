"""Adding nodes to the graph that skl2onnx is building."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

from fastreg._data.vectors import Array


class Graph:
    """A tensor is known by its name. Arithmetic is in float64, as fastreg's own is: raw columns
    such as dates leave float32 too few digits."""

    def __init__(self, scope: Any, container: Any) -> None:
        self._scope, self._container = scope, container

    def node(
        self, kind: str, *inputs: str | float | Array, name: str | None = None, **attributes: Any
    ) -> str:
        """Apply an ONNX operator to tensors and constants, and return its output."""
        output = self._scope.get_unique_variable_name(kind.lower())
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        name = self._scope.get_unique_operator_name(name or kind)
        self._container.add_node(kind, names, output, name=name, **attributes)
        return output

    def as_float64(self, tensor: str) -> str:
        return self.node("Cast", tensor, to=TensorProto.DOUBLE)

    def side_by_side(self, matrices: list[str]) -> str:
        return matrices[0] if len(matrices) == 1 else self.node("Concat", *matrices, axis=1)

    def write(self, tensor: str, variable: Any) -> None:
        """Make a tensor the value of an operator's output, in the type declared for that."""
        if isinstance(variable.type, FloatTensorType):
            tensor = self.node("Cast", tensor, to=TensorProto.FLOAT)
        name = self._scope.get_unique_operator_name("Identity")
        self._container.add_node("Identity", tensor, variable.full_name, name=name)

    def _constant(self, value: float | Array) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float64)
        name = self._scope.get_unique_variable_name("constant")
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self._container.add_initializer(name, kind, array.shape, array.ravel())
        return name


def float_type(inputs: list[Any], columns: int) -> Any:
    """The type of a matrix computed from these: float64 if any of them is, or else float32, which
    is what skl2onnx's own converters expect."""
    double = any(isinstance(one.type, DoubleTensorType) for one in inputs)
    rows = inputs[0].get_first_dimension()
    return (DoubleTensorType if double else FloatTensorType)([rows, columns])

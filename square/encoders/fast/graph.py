"""Writes an ONNX graph node by node, streaming its weights to a file that ONNX Runtime can memory-map."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, defs, helper, numpy_helper

_PAGE = 4096


class Graph:
    """A value is named by a string. Any other input to a node becomes a constant."""

    def __init__(self, weights: IO[bytes]) -> None:
        self._weights = weights
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        # The name of each small constant, by its type, shape and bytes, so that equal ones are shared.
        self._small: dict[tuple[Any, ...], str] = {}

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        """A node with several outputs."""
        names = [value if isinstance(value, str) else self._constant(np.asarray(value)) for value in inputs]
        outputs = [f"{kind}{len(self._nodes)}.{i}" for i in range(count)]
        domain = "" if defs.has(kind) else "com.microsoft"
        self._nodes.append(helper.make_node(kind, names, outputs, domain=domain, **attributes))
        return outputs

    def serialise(self, example: NDArray[Any], output: str) -> bytes:
        """The model, whose one input `x` has the type and shape of `example`."""
        x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(example.dtype), example.shape)
        y = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "tower", [x], [y], self._constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())

    def _constant(self, value: NDArray[Any]) -> str:
        if value.dtype == np.float64:
            value = value.astype(np.float32)
        name = f"c{len(self._constants)}"
        if value.nbytes < 16 * _PAGE:
            known = self._small.setdefault((value.dtype, value.shape, value.tobytes()), name)
            if known == name:
                self._constants.append(numpy_helper.from_array(value, name))
            return known
        self._weights.write(bytes(-self._weights.tell() % _PAGE))  # Pads to the start of a page.
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        tensor = TensorProto(name=name, dims=value.shape, data_type=kind, data_location=TensorProto.EXTERNAL)
        place = {"location": Path(self._weights.name).name, "offset": self._weights.tell()}
        for key, entry in {**place, "length": value.nbytes}.items():
            tensor.external_data.add(key=key, value=str(entry))
        self._weights.write(value.tobytes())
        self._constants.append(tensor)
        return name

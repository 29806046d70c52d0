"""An int8 matrix product that survives a transformer's outliers, with no calibration data.

A few channels of a few tokens are far larger than the rest. A rotation, which the weights undo, spreads every
channel over its neighbours, and each token gets a scale of its own.
"""

import math

import numpy as np
from numpy.typing import NDArray

from square.data import Vectors
from square.encoders.fast.graph import Graph

# Channels that are rotated together. At 32 the rotations cost 4% of the time.
BLOCK = 32
_TINY = 1e-20


def rotation(channels: int) -> Vectors:
    """An orthogonal Hadamard block whose size divides `channels`."""
    size = math.gcd(channels, BLOCK)
    index = np.arange(size)
    hadamard = (-1.0) ** np.bitwise_count(index[:, None] & index)
    # Without these signs, an offset that all channels share would pile up in the first.
    signs = np.random.RandomState(0).choice([-1, 1], (size, 1))
    return (signs * hadamard / math.sqrt(size)).astype(np.float32)


def balance(weight: Vectors, spread: Vectors) -> Vectors:
    """A gain for each input channel that evens out its `spread` against the size of its weights."""
    norms, spread = np.linalg.norm(weight, axis=0), np.abs(spread)
    return np.sqrt((norms + 0.05 * norms.mean() + _TINY) / (spread + 0.05 * spread.mean() + _TINY))


def round_weights(weight: Vectors) -> tuple[NDArray[np.int8], Vectors]:
    """Integers, and a scale for each output row.

    AVX2 adds the products of two neighbouring inputs in 16 bits, and saturates. No two neighbouring weights
    sum to more than 128 here, so 255 times that still fits, and every CPU computes the exact product.
    """
    pairs = weight[:, :-1:2] + weight[:, 1::2]
    scales = np.maximum(np.abs(weight).max(1), np.abs(pairs).max(1)) / 127 + _TINY
    return np.rint(weight / scales[:, None]).astype(np.int8), scales


def product(graph: Graph, x: str, rows: int, weight: Vectors, bias: Vectors) -> str:
    """`x @ weight.T + bias` for normalised tokens, which can share one scale."""
    x, integers, scales = _rotate(graph, x, rows, weight)
    return graph.op("DynamicQuantizeMatMul", x, integers, scales, "", bias)


def product_by_token(graph: Graph, x: str, rows: int, weight: Vectors, bias: Vectors) -> str:
    """`x @ weight.T + bias` for tokens of any size."""
    op = graph.op
    x, integers, scales = _rotate(graph, x, rows, weight)
    peak = op("Max", op("ReduceMax", x, [1]), op("Neg", op("ReduceMin", x, [1])), _TINY)
    step = op("Mul", peak, 1 / 127)
    x = op("QuantizeLinear", x, op("Reshape", step, [rows]), np.full(rows, 128, np.uint8), axis=0)
    x = op("MatMulIntegerToFloat", x, integers, 1.0, scales, np.uint8(128))
    return op("Add", op("Mul", x, step), bias)


def _rotate(graph: Graph, x: str, rows: int, weight: Vectors) -> tuple[str, NDArray[np.int8], Vectors]:
    op, block = graph.op, rotation(weight.shape[1])
    integers, scales = round_weights((weight.reshape(-1, len(block)) @ block).reshape(weight.shape))
    x = op("Reshape", op("MatMul", op("Reshape", x, [-1, len(block)]), block), [rows, -1])
    return x, integers.T, scales

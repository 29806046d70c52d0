"""SigLIP's two towers as ONNX graphs. Each takes one image or text, so no vector depends on its batch."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from square.data import Vectors
from square.encoders.fast import quantise
from square.encoders.fast.graph import Graph
from square.encoders.fast.siglip import Siglip


def write_tower(model: Siglip, tower: str, path: Path, example: NDArray[Any], exact: bool = False) -> None:
    """Writes `vision` or `text` to `path`, and its weights beside it. `exact` keeps it in fp32."""
    with path.with_suffix(".weights").open("wb") as weights:
        graph = Graph(weights)
        builder = _Builder(model, tower, graph, exact)
        output = builder.vision() if tower == "vision" else builder.text()
        path.write_bytes(graph.serialise(example, output))


class _Builder:
    """Each method adds nodes to the graph. It takes and returns the names of values in that graph."""

    def __init__(self, model: Siglip, tower: str, graph: Graph, exact: bool) -> None:
        self.model, self.tower, self.graph, self.exact = model, tower, graph, exact
        self.op = graph.op
        self.shape = model.vision if tower == "vision" else model.text
        self.width, self.heads = self.shape.hidden_size, self.shape.num_attention_heads
        self.positions = self.tensor("embeddings.position_embedding.weight")
        self.rows = len(self.positions)

    def vision(self) -> str:
        x = self.op("Add", self.patches("x"), self.positions)
        for i in range(self.shape.num_hidden_layers):
            x = self.mlp(self.attention(x, f"encoder.layers.{i}"), f"encoder.layers.{i}")
        x = self.norm(x, "post_layernorm")
        return self.pool(x) if self.shape.vision_use_head else x

    def text(self) -> str:
        x = self.op("Add", "x", self.positions)
        for i in range(self.shape.num_hidden_layers):
            x = self.attention(x, f"encoder.layers.{i}")
            if i == self.shape.num_hidden_layers - 1:  # Only the last position is pooled.
                x, self.rows = self.op("Gather", x, [-1]), 1
            x = self.mlp(x, f"encoder.layers.{i}")
        return self.dense(self.norm(x, "final_layer_norm"), "head")

    def patches(self, pixels: str) -> str:
        op, size = self.op, self.shape.patch_size
        x = op("Transpose", op("Cast", op("Unsqueeze", pixels, [0]), to=1), perm=[0, 3, 1, 2])
        mean, std = (255 * values[:, None, None] for values in (self.model.mean, self.model.std))
        weight, bias = self.weight_and_bias("embeddings.patch_embedding")
        x = op("Conv", op("Sub", x, mean), weight / std, bias, strides=[size, size])
        return op("Transpose", op("Reshape", x, [self.width, -1]))

    def attention(self, x: str, layer: str) -> str:
        op, size = self.op, self.width // self.heads
        weight = np.concatenate([self.tensor(f"{layer}.self_attn.{part}_proj.weight") for part in "qkv"])
        bias = np.concatenate([self.tensor(f"{layer}.self_attn.{part}_proj.bias") for part in "qkv"])
        qkv = self.normed_product(x, f"{layer}.layer_norm1", weight, bias)
        by_head = op("Transpose", op("Reshape", qkv, [self.rows, -1, size]), perm=[1, 0, 2])
        queries, keys, values = self.graph.ops(3, "Split", by_head, num_outputs=3)
        shares = op("Softmax", op("FusedMatMul", queries, keys, transB=1, alpha=size**-0.5))
        mixed = op("Reshape", op("Transpose", op("MatMul", shares, values), perm=[1, 0, 2]), [self.rows, -1])
        return self.add_product(x, mixed, f"{layer}.self_attn.out_proj")

    def mlp(self, x: str, layer: str) -> str:
        hidden = self.normed_product(x, f"{layer}.layer_norm2", *self.weight_and_bias(f"{layer}.mlp.fc1"))
        return self.add_product(x, self.op("FastGelu", hidden), f"{layer}.mlp.fc2")

    def pool(self, x: str) -> str:
        """Attention with one fixed query, so keys and values need no product for each token. Stays fp32."""
        op, size = self.op, self.width // self.heads
        wq, wk, wv = self.tensor("head.attention.in_proj_weight").reshape(3, self.heads, size, self.width)
        bq, _, bv = self.tensor("head.attention.in_proj_bias").reshape(3, self.heads, size)
        query = (wq @ self.tensor("head.probe").ravel() + bq) / size**0.5
        logits = op("Gemm", np.einsum("hs,hsw->hw", query, wk), x, transB=1)
        x = op("Unsqueeze", op("MatMul", op("Softmax", logits), x), [1])
        x = op("Add", op("Reshape", op("MatMul", x, wv.transpose(0, 2, 1)), [1, -1]), bv.ravel())
        x = self.dense(x, "head.attention.out_proj")
        hidden = op("FastGelu", self.dense(self.norm(x, "head.layernorm"), "head.mlp.fc1"))
        return op("Add", x, self.dense(hidden, "head.mlp.fc2"))

    def normed_product(self, x: str, norm: str, weight: Vectors, bias: Vectors) -> str:
        if self.exact:
            return self.op("Gemm", self.norm(x, norm), weight, bias, transB=1)
        gain = quantise.balance(weight, self.tensor(f"{norm}.weight"))
        return quantise.product(self.graph, self.norm(x, norm, gain), self.rows, weight / gain, bias)

    def add_product(self, x: str, hidden: str, name: str) -> str:
        if self.exact:
            return self.op("Add", x, self.dense(hidden, name))
        product = quantise.product_by_token(self.graph, hidden, self.rows, *self.weight_and_bias(name))
        return self.op("Add", x, product)

    def dense(self, x: str, name: str) -> str:
        return self.op("Gemm", x, *self.weight_and_bias(name), transB=1)

    def norm(self, x: str, name: str, gain: Vectors | float = 1.0) -> str:
        weight, bias = self.weight_and_bias(name)
        return self.op("LayerNormalization", x, weight * gain, bias * gain, epsilon=self.shape.layer_norm_eps)

    def weight_and_bias(self, name: str) -> tuple[Vectors, Vectors]:
        return self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias")

    def tensor(self, name: str) -> Vectors:
        return self.model.tensor(f"{self.tower}_model.{name}")

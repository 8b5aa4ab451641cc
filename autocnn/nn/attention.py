"""Layers that look vectors up: by their number, or by attention."""

from typing import Any, Self

import numpy as np

from ..autograd import Tensor, as_tensor, no_grad
from ..autograd.tensor import check_device
from ..ops.spatial import unshared
from . import functional as F
from . import init
from .functional.attention import attention_bias, attention_weights
from .layers import Linear
from .module import Module
from .parameter import Parameter


class Embedding(Module):
    """A table with a trained vector for each index."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        sparse: bool = False,  # The gradient has the same values either way, and is always dense.
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        check_device(device)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else range(num_embeddings)[padding_idx]
        self.max_norm, self.norm_type = max_norm, norm_type
        self.weight = Parameter(np.zeros((num_embeddings, embedding_dim), dtype or np.float32))
        self.reset_parameters()

    @classmethod
    def from_pretrained(cls, embeddings: Any, freeze: bool = True, **options: Any) -> Self:
        weight = Parameter(embeddings, requires_grad=not freeze)
        layer = cls(*weight.shape, **options)
        layer.weight = weight
        return layer

    @no_grad()
    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight[self.padding_idx] = 0

    def forward(self, input: Any) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx, self.max_norm, self.norm_type)


class MultiheadAttention(Module):
    """Attention by several heads, between dense layers. Inputs are (L, N, E), or (N, L, E) with `batch_first`."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"num_heads={num_heads} must divide embed_dim={embed_dim}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.dropout, self.batch_first = dropout, batch_first
        projection = Linear(embed_dim, 3 * embed_dim, bias, device, dtype)  # for the query, the key and the value
        self.in_proj_weight, self.in_proj_bias = projection.weight, projection.bias
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        init.xavier_uniform_(self.in_proj_weight)
        if bias:
            init.zeros_(self.in_proj_bias)
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output and the attention's weights. Here True in a mask keeps a key out."""
        if is_causal and attn_mask is None:
            raise ValueError("is_causal only describes attn_mask, so pass that mask too")
        unbatched = np.ndim(query) == 2
        q, k, v = (self._heads(as_tensor(x), part) for part, x in enumerate((query, key, value)))
        bias = None
        if attn_mask is not None:
            bias = _barring(attn_mask, q.dtype)
            bias = bias.reshape(len(q), self.num_heads, *bias.shape[1:]) if bias.ndim == 3 else bias
        if key_padding_mask is not None:
            padding = _barring(key_padding_mask, q.dtype).reshape(len(k), 1, 1, k.shape[2])
            bias = padding if bias is None else bias + padding
        weights = F.dropout(attention_weights(q, k, bias, None), self.dropout, self.training)
        y = self.out_proj((weights @ v).swapaxes(1, 2).flatten(2))
        if need_weights and average_attn_weights:
            weights = weights.mean(axis=1)
        if unbatched:
            y, weights = y[0], weights[0]
        elif not self.batch_first:
            y = y.swapaxes(0, 1)
        return unshared(y), weights if need_weights else None

    def _heads(self, x: Tensor, part: int) -> Tensor:
        """The query, key or value through its third of the projection, as (N, heads, L, features)."""
        if x.ndim not in (2, 3):
            raise ValueError(f"MultiheadAttention needs sequences of 2 or 3 axes, not shape {x.shape}")
        x = x[None] if x.ndim == 2 else x if self.batch_first else x.swapaxes(0, 1)
        rows = slice(part * self.embed_dim, (part + 1) * self.embed_dim)
        x = F.linear(x, self.in_proj_weight[rows], None if self.in_proj_bias is None else self.in_proj_bias[rows])
        return x.reshape(*x.shape[:2], self.num_heads, self.head_dim).swapaxes(1, 2)


def _barring(mask: Any, dtype: np.dtype) -> Tensor:
    mask = as_tensor(mask)
    return attention_bias(~mask if mask.dtype == bool else mask, dtype)

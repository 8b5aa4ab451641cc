"""Looking vectors up: by their number, or by how well their keys match a query."""

from math import inf
from typing import Any

import numpy as np

from ...autograd import Tensor, as_tensor, no_grad
from ...ops.activation import softmax
from ...ops.base import cast, floating, promote
from ...ops.elementwise import where
from ...ops.spatial import unshared
from .dropping import dropout


def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
) -> Tensor:
    """The rows of `weight` at the indices. The row `padding_idx` gets no gradient.

    With `max_norm`, the rows that are read are first shortened to that norm, in `weight` itself.
    """
    indices, table = as_tensor(input), floating(weight)
    if indices.dtype.kind not in "iu" or table.ndim != 2:
        raise TypeError(
            f"embedding needs integer indices and a matrix, not {indices.dtype} and shape {table.shape}; write x.long()"
        )
    count = len(table)
    if padding_idx is not None and not -count <= padding_idx < count:
        raise ValueError(f"padding_idx={padding_idx} is not one of the {count} rows")
    indices = where(indices < 0, count, cast(indices, np.dtype(np.int64)))  # So -1 is refused, and is not the last row.
    try:
        if max_norm is not None:
            _shorten(table, indices, max_norm, norm_type)
        rows = unshared(table[indices])
    except IndexError:
        raise IndexError(f"embedding: an index is outside 0 to {count - 1}; raise num_embeddings") from None
    if padding_idx is not None:
        rows = where(indices.eq(padding_idx % count)[..., None], rows.detach(), rows)
    return rows


@no_grad()
def _shorten(table: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    rows = table[indices]
    norms = rows.norm(norm_type, -1, True)
    table[indices] = where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)


def attention_weights(query: Tensor, key: Tensor, bias: Tensor | None, scale: float | None) -> Tensor:
    """How much each query takes from each key. A query that the bias bars from every key takes nothing."""
    scores = (query * (max(query.shape[-1], 1) ** -0.5 if scale is None else scale)) @ key.swapaxes(-1, -2)
    if bias is None:
        return softmax(scores, -1)
    barred = bias.eq(-inf).all(axis=-1, keepdims=True)
    return where(barred, 0, softmax(scores + where(barred, 0, bias), -1))


def attention_bias(allowed: Any, dtype: np.dtype) -> Tensor:
    """A mask as numbers to add to the scores: 0 for True and -inf for False. Floats stay as they are."""
    allowed = as_tensor(allowed)
    if allowed.dtype.kind not in "bf":
        raise TypeError(f"an attention mask holds booleans or floats, not {allowed.dtype}; write mask.bool()")
    return cast(where(allowed, 0.0, -inf) if allowed.dtype == bool else allowed, dtype)


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ key.T / sqrt(features) + mask) @ value, on the last two axes. True in a mask lets a key in."""
    q, k, v = promote(query, key, value, to_float=True)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            "attention needs a query (..., L, E), a key (..., S, E) and a value (..., S, V), "
            f"not {q.shape}, {k.shape} and {v.shape}"
        )
    if is_causal:
        if attn_mask is not None:
            raise ValueError("give attn_mask or is_causal=True, not both")
        attn_mask = np.tri(q.shape[-2], k.shape[-2], dtype=bool)
    if enable_gqa:  # Several heads of the query share one head of the key and the value.
        k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    bias = None if attn_mask is None else attention_bias(attn_mask, q.dtype)
    return dropout(attention_weights(q, k, bias, scale), dropout_p) @ v

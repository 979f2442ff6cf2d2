"""cubecpp's kernels on any DLPack array of the CPU or of CUDA.

Nothing is copied. Work runs on the current stream of the first array's package, which also gets the
result. With `out`, the result is written there, and that is returned.
"""

from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from . import _native
from ._native import Error, ModelFile, Weights, save_weights, synchronize

__all__ = [
    "Array",
    "Error",
    "ModelFile",
    "Weights",
    "argmax",
    "attention",
    "cmake_prefix",
    "cumsum",
    "dequantize",
    "layer_norm",
    "linear",
    "matmul",
    "max",
    "mean",
    "min",
    "quantize",
    "rms_norm",
    "save_weights",
    "softmax",
    "sum",
    "synchronize",
]


class Array(Protocol):
    """An array that supports DLPack, such as NumPy's, PyTorch's or CuPy's."""

    def __dlpack_device__(self) -> Any: ...


A = TypeVar("A", bound=Array)


def _result(made: Any, out: A | None) -> A:
    return cast(A, made) if out is None else out


def cmake_prefix() -> Path:
    """Where `find_package(cube)` finds this package's library and headers."""
    return Path(_native.__file__).parent


def quantize(x: Array, scheme: str = "int4") -> Weights:
    """To `int4`, `nf4`, `nvfp4`, `mxfp4`, `mxfp8` or `fp8_block`, on the device of `x`."""
    return _native.quantize(x, scheme)


def dequantize(weights: Weights, *, out: A) -> A:
    """`out` is a contiguous array of floats, with the shape and the device of the weights."""
    _native.dequantize(weights, out)
    return out


def matmul(a: A, b: Array, *, out: A | None = None) -> A:
    """`a @ b`, for arrays of one type with two axes or more. 8 bits give 32."""
    return _result(_native.matmul(a, b, out), out)


def linear(x: A, weights: Weights, bias: Array | None = None, *, out: A | None = None) -> A:
    """`x @ weights.T + bias`. The weights are decoded as they are read."""
    return _result(_native.linear(x, weights, bias, out), out)


def attention(
    q: A,
    k: Array,
    v: Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int = 0,
    query_lengths: Array | None = None,
    key_lengths: Array | None = None,
    page_table: Array | None = None,
    out: A | None = None,
) -> A:
    """Of batch x heads x tokens x head dimension. The last query stands at the last key."""
    tables = query_lengths, key_lengths, page_table
    return _result(_native.attention(q, k, v, causal, scale, window, *tables, out), out)


def sum(x: A, axis: int = -1, *, out: A | None = None) -> A:
    """Integers give 64 bits, and a sum that does not fit is an error."""
    return _result(_native.reduce(x, _native.ReduceKind.sum, axis, out), out)


def mean(x: A, axis: int = -1, *, out: A | None = None) -> A:
    """Of floats."""
    return _result(_native.reduce(x, _native.ReduceKind.mean, axis, out), out)


def min(x: A, axis: int = -1, *, out: A | None = None) -> A:
    """NaN is ignored, unless there is nothing else."""
    return _result(_native.reduce(x, _native.ReduceKind.min, axis, out), out)


def max(x: A, axis: int = -1, *, out: A | None = None) -> A:
    """NaN is ignored, unless there is nothing else."""
    return _result(_native.reduce(x, _native.ReduceKind.max, axis, out), out)


def argmax(x: A, axis: int = -1, *, out: A | None = None) -> A:
    """The first position of the greatest, as `int64`."""
    return _result(_native.argmax(x, axis, out), out)


def cumsum(x: A, axis: int = -1, *, out: A | None = None) -> A:
    """Running sums. Integers give 64 bits."""
    return _result(_native.cumsum(x, axis, out), out)


def softmax(x: A, axis: int = -1, *, out: A | None = None) -> A:
    """`exp(x)` over its sum along the axis."""
    return _result(_native.softmax(x, axis, out), out)


def rms_norm(x: A, weight: Array | None = None, *, eps: float = 1e-5, out: A | None = None) -> A:
    """`x / sqrt(mean(x * x) + eps) * weight`, along the last axis."""
    return _result(_native.norm(x, False, weight, None, eps, out), out)


def layer_norm(
    x: A,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: float = 1e-5,
    out: A | None = None,
) -> A:
    """`rms_norm` of `x - mean(x)`, plus `bias`."""
    return _result(_native.norm(x, True, weight, bias, eps, out), out)

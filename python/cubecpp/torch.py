"""The functions as PyTorch's operators, for `torch.compile` and CUDA graphs. They have no gradients."""

# PyTorch is optional.
# mypy: disable-error-code="import-not-found, misc"

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

import cubecpp

from . import _native


def _operator(name: str, schema: str, allocate: Callable[..., Tensor], run: Any) -> Any:
    """`allocate` gives the empty result. PyTorch's own memory suits its CUDA graphs."""

    def implementation(*arguments: Any) -> Tensor:
        plain = [a.detach().resolve_neg() if isinstance(a, Tensor) else a for a in arguments]
        out = allocate(*arguments)
        run(*plain, out)
        return out

    full = f"({schema}) -> Tensor"
    made = torch.library.custom_op(f"cubecpp::{name}", implementation, mutates_args=(), schema=full)
    made.register_fake(allocate)
    return getattr(torch.ops.cubecpp, name)


def _like(x: Tensor, *_others: Any) -> Tensor:
    return x.new_empty(x.shape)


def _sums_of(x: Tensor) -> torch.dtype:
    if x.dtype.is_floating_point:
        return x.dtype
    return torch.int64 if x.dtype.is_signed else torch.uint64


def _without(x: Tensor, axis: int, dtype: torch.dtype) -> Tensor:
    return x.new_empty(x.movedim(axis, 0).shape[1:], dtype=dtype)


def _new_reduced(x: Tensor, kind: str, axis: int) -> Tensor:
    return _without(x, axis, _sums_of(x) if kind == "sum" else x.dtype)


def _new_product(a: Tensor, b: Tensor) -> Tensor:
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    wide = torch.float32 if a.dtype.is_floating_point else torch.int32
    shape = (*batch, *a.shape[-2:-1], b.shape[-1])
    return a.new_empty(shape, dtype=wide if a.element_size() == 1 else a.dtype)


def _run_linear(x: Tensor, parts: list[Tensor], shape: list[int], scheme: str, *rest: Any) -> None:
    _native.linear(x, _native.unpack(parts[0], parts[1], parts[2], shape, scheme), rest[0], rest[1])


_matmul = _operator("matmul", "Tensor a, Tensor b", _new_product, _native.matmul)
_linear = _operator(
    "linear",
    "Tensor x, Tensor[] parts, int[] shape, str scheme, Tensor? bias",
    lambda x, _parts, shape, *_: x.new_empty((*x.shape[:-1], shape[0])),
    _run_linear,
)
_attention = _operator(
    "attention",
    "Tensor q, Tensor k, Tensor v, bool causal, float? scale, int window, "
    "Tensor? query_lengths, Tensor? key_lengths, Tensor? page_table",
    lambda q, _k, v, *_: q.new_empty((*q.shape[:-1], v.shape[-1])),
    _native.attention,
)
_reduce = _operator(
    "reduce",
    "Tensor x, str kind, int axis",
    _new_reduced,
    lambda x, kind, axis, out: _native.reduce(x, _native.ReduceKind[kind], axis, out),
)
_argmax = _operator(
    "argmax", "Tensor x, int axis", lambda x, axis: _without(x, axis, torch.int64), _native.argmax
)
_cumsum = _operator(
    "cumsum",
    "Tensor x, int axis",
    lambda x, _: x.new_empty(x.shape, dtype=_sums_of(x)),
    _native.cumsum,
)
_softmax = _operator("softmax", "Tensor x, int axis", _like, _native.softmax)
_norm = _operator(
    "norm", "Tensor x, bool centers, Tensor? weight, Tensor? bias, float eps", _like, _native.norm
)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """As `cubecpp.matmul`."""
    return _matmul(a, b)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int = 0,
    query_lengths: Tensor | None = None,
    key_lengths: Tensor | None = None,
    page_table: Tensor | None = None,
) -> Tensor:
    """As `cubecpp.attention`."""
    return _attention(q, k, v, causal, scale, window, query_lengths, key_lengths, page_table)


def sum(x: Tensor, axis: int = -1) -> Tensor:
    """As `cubecpp.sum`."""
    return _reduce(x, "sum", axis)


def mean(x: Tensor, axis: int = -1) -> Tensor:
    """As `cubecpp.mean`."""
    return _reduce(x, "mean", axis)


def min(x: Tensor, axis: int = -1) -> Tensor:
    """As `cubecpp.min`."""
    return _reduce(x, "min", axis)


def max(x: Tensor, axis: int = -1) -> Tensor:
    """As `cubecpp.max`."""
    return _reduce(x, "max", axis)


def argmax(x: Tensor, axis: int = -1) -> Tensor:
    """As `cubecpp.argmax`."""
    return _argmax(x, axis)


def cumsum(x: Tensor, axis: int = -1) -> Tensor:
    """As `cubecpp.cumsum`."""
    return _cumsum(x, axis)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    """As `cubecpp.softmax`."""
    return _softmax(x, axis)


def rms_norm(x: Tensor, weight: Tensor | None = None, *, eps: float = 1e-5) -> Tensor:
    """As `cubecpp.rms_norm`."""
    return _norm(x, False, weight, None, eps)


def layer_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, *, eps: float = 1e-5
) -> Tensor:
    """As `cubecpp.layer_norm`."""
    return _norm(x, True, weight, bias, eps)


class QuantizedLinear(nn.Module):
    """An `nn.Linear` with quantized weights. Its buffers are the stored format, version 1."""

    def __init__(self, linear: nn.Linear, scheme: str = "int4") -> None:
        super().__init__()
        self.in_features, self.out_features = linear.in_features, linear.out_features
        self.scheme, self.bias = scheme, linear.bias
        weight = linear.weight.detach()
        if weight.is_meta:  # Only the sizes of the parts matter.
            weight = weight.new_zeros((), device="cpu").expand(weight.shape)
        parts = [part.to(linear.weight.device) for part in _native.pack(weight, scheme)]
        for name, part in zip(("values", "scales", "factor"), parts, strict=True):
            # The name keeps a state of another scheme from loading.
            self.register_buffer(f"{scheme}_{name}", part.clone())
        # Its shape keeps a state of another size from loading.
        self.register_buffer("extents", parts[0].new_empty((*linear.weight.shape, 0)))

    def _parts(self) -> list[Tensor]:
        return [getattr(self, f"{self.scheme}_{name}") for name in ("values", "scales", "factor")]

    def forward(self, x: Tensor) -> Tensor:
        """The result has the type of `x`, or that of autocast."""
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        bias = None if self.bias is None else self.bias.to(x.dtype)
        return _linear(x, self._parts(), [self.out_features, self.in_features], self.scheme, bias)

    def dequantized(self) -> Tensor:
        """The weights that it multiplies by, as `float32`."""
        values, scales, factor = self._parts()
        shape = self.out_features, self.in_features
        weights = _native.unpack(values, scales, factor, shape, self.scheme)
        return cubecpp.dequantize(weights, out=values.new_empty(shape, dtype=torch.float32))

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, {self.scheme}"


def quantize_linears(model: nn.Module, scheme: str = "int4", skip: Iterable[str] = ()) -> list[str]:
    """Swaps each `nn.Linear` inside the model for a `QuantizedLinear`, and gives their names.

    It leaves subclasses, and all in the modules whose names, or their last parts, are in `skip`.
    """
    if type(model) is nn.Linear or isinstance(skip, str):
        raise TypeError("pass a model that holds layers, and a list of names to skip")
    modules = dict(model.named_modules(remove_duplicate=False))
    layers = {name: module for name, module in modules.items() if type(module) is nn.Linear}
    for end in skip:
        found = [name for name in modules if f".{name}".endswith(f".{end}")]
        if not found:
            raise ValueError(f"the model has no layer {end!r} to skip")
        inside = tuple(f"{name}." for name in found)
        layers = {name: m for name, m in layers.items() if not f"{name}.".startswith(inside)}
    for name, layer in layers.items():
        if layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer):
            raise ValueError(f"{name} has hooks, which would be lost; add them later, or skip it")
    # An error leaves the model as it was, and a layer that is used twice stays one.
    made = {layer: QuantizedLinear(layer, scheme) for layer in set(layers.values())}
    for name, layer in layers.items():
        parent, _, own = name.rpartition(".")
        setattr(model.get_submodule(parent), own, made[layer].train(layer.training))
    return list(layers)

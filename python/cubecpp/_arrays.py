"""What differs between the packages of arrays. <cube/python.hpp> calls this."""

import sys
from typing import Any

from ._native import Error

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
# DLPack's names for CUDA's legacy default stream, and for a stream that needs no waiting.
_LEGACY, _NO_WAIT = 1, -1


def _package_of(array: Any) -> Any:
    if array is None:
        return sys.modules.get("numpy")
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    # A subclass may be from anywhere.
    names = (kind.__module__.partition(".")[0] for kind in reversed(type(array).__mro__))
    return next((m for m in map(sys.modules.get, names) if hasattr(m, "from_dlpack")), None)


def _device_of(array: Any) -> str:
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(f"cubecpp takes arrays that support DLPack, not {type(array).__name__}")
    kind, number = array.__dlpack_device__()
    if kind not in (_CPU, _CUDA, _PINNED, _MANAGED):
        raise Error(f"cubecpp takes arrays of the CPU and of CUDA, not of DLPack's device {kind}")
    return "cpu" if kind in (_CPU, _PINNED) else f"cuda:{number}"


class Place:
    """Where a call runs: on the device of its first array, and on that package's current stream."""

    def __init__(self, arrays: list[Any]) -> None:
        first: Any = next((array for array in arrays if array is not None), None)
        self.device = "cpu" if first is None else _device_of(first)
        self.package = _package_of(first)
        self.stream = 0
        self._knows_stream = False
        name = getattr(self.package, "__name__", "")
        if self.device != "cpu" and name in ("torch", "cupy"):
            self._knows_stream = True
            if name == "torch":
                self.stream = self.package.cuda.current_stream(first.device).cuda_stream
            else:
                self.stream = self.package.cuda.get_current_stream(first.device.id).ptr

    def export(self, array: Any, writes: bool) -> Any:
        """A capsule, whose producer has made the stream wait for the array."""
        if (device := _device_of(array)) != self.device:
            raise Error(
                f"the arrays of a call are on one device, not on {self.device} and {device}"
            )
        # PyTorch would export such a view without its sign.
        if getattr(array, "is_neg", bool)():
            raise Error("this tensor is negated lazily; pass its resolve_neg()")
        torch = sys.modules.get("torch")
        if writes and torch and torch.is_tensor(array) and not array.is_inference():
            # Autograd then refuses a backward pass that needs the old values.
            torch.autograd.graph.increment_version(array)
        stream = None
        if device != "cpu":
            is_there = self._knows_stream and _package_of(array) is self.package
            stream = _NO_WAIT if is_there else self.stream or _LEGACY
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 1))
        except TypeError:
            return array.__dlpack__(stream=stream)

    def adopt(self, capsule: Any) -> Any:
        if self.package is None:
            raise Error("a new array needs a first array whose package has from_dlpack, or NumPy")
        return self.package.from_dlpack(_Result(capsule, self.device))


class _Result:
    def __init__(self, capsule: Any, device: str) -> None:
        self._capsule, self._device = capsule, device

    def __dlpack__(self, **_options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_CPU, 0) if self._device == "cpu" else (_CUDA, int(self._device[5:]))

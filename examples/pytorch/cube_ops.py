"""cube's kernels on PyTorch tensors, or on NumPy arrays. Nothing is copied.

On a GPU they run on PyTorch's current stream, and `torch.cuda.graph` can capture them.
"""

import ctypes
import sys
import weakref
from ctypes import byref, c_char_p, c_float, c_void_p, py_object
from pathlib import Path
from typing import Any

# A torch.Tensor or a numpy.ndarray; neither package is needed for the other.
Tensor = Any

_library = ctypes.CDLL(str(Path(__file__).with_name("libcube_ops.so")))
_FRESH, _USED = b"dltensor_versioned", b"used_dltensor_versioned"
_CPU, _CUDA = 1, 2


def _python(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_open_capsule = _python("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_rename_capsule = _python("PyCapsule_SetName", ctypes.c_int, py_object, c_char_p)
_new_capsule = _python("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)


def _call(function: Any, *arguments: Any) -> None:
    function.restype = c_char_p
    if problem := function(*arguments):
        raise RuntimeError(problem.decode(errors="replace"))


def _is_on_gpu(tensor: Tensor) -> bool:
    return bool(tensor.__dlpack_device__()[0] == _CUDA)


def _stream(tensor: Tensor) -> c_void_p:
    if not _is_on_gpu(tensor):
        return c_void_p()
    return c_void_p(sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream)


class _Input:
    """A tensor that cube has taken a share in."""

    def __init__(self, tensor: Tensor) -> None:
        # The stream -1 asks for no waiting: ours is the one that the tensor is on already.
        stream = -1 if _is_on_gpu(tensor) else None
        capsule = tensor.__dlpack__(stream=stream, max_version=(1, 1))
        pointer = c_void_p(_open_capsule(capsule, _FRESH))
        _rename_capsule(capsule, _USED)
        self._as_parameter_ = c_void_p()
        _call(_library.cube_import, pointer, byref(self._as_parameter_))
        weakref.finalize(self, _library.cube_drop_tensor, self._as_parameter_)


class _Output:
    """A tensor of cube's, on its way to the package and the device of another."""

    def __init__(self, like: Tensor) -> None:
        self.like, self.pointer = like, c_void_p()
        self._as_parameter_ = byref(self.pointer)

    def __dlpack__(self, **_options: Any) -> Any:
        return _new_capsule(self.pointer, _FRESH, None)

    def __dlpack_device__(self) -> Any:
        return self.like.__dlpack_device__() if _is_on_gpu(self.like) else (_CPU, 0)

    def take(self) -> Tensor:
        torch = sys.modules.get("torch")
        package = torch if torch and torch.is_tensor(self.like) else sys.modules["numpy"]
        return package.from_dlpack(self)


def rms_norm_quantize(x: Tensor, weight: Tensor, epsilon: float = 1e-5) -> tuple[Tensor, Tensor]:
    """The RMS norm of each row of a matrix, as int8 values and a float32 scale for each row."""
    values, scales = _Output(x), _Output(x)
    inputs = _Input(x), _Input(weight), c_float(epsilon)
    _call(_library.cube_rms_norm_quantize, _stream(x), *inputs, values, scales)
    return values.take(), scales.take()


class QuantizedLinear:
    """`x @ weights.T`, with the weights kept in one of cube's presets."""

    def __init__(self, weights: Tensor, preset: str = "int4") -> None:
        self._as_parameter_ = c_void_p()
        result = byref(self._as_parameter_)
        _call(_library.cube_quantize, _stream(weights), _Input(weights), preset.encode(), result)
        weakref.finalize(self, _library.cube_drop_weights, self._as_parameter_)

    def __call__(self, x: Tensor) -> Tensor:
        product = _Output(x)
        _call(_library.cube_linear, _stream(x), _Input(x), self, product)
        return product.take()

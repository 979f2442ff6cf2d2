"""The package, and the example's own module, on NumPy arrays."""

# The example is a compiled module.
# mypy: disable-error-code="import-not-found"

import sys
import tempfile
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cubecpp
import numpy as np
from fused_norm import rms_norm_quantize
from numpy.testing import assert_allclose, assert_array_equal

random = np.random.default_rng(1)


def normal(*shape: int) -> Any:
    return random.standard_normal(shape, np.float32)


def softmax(x: Any, axis: int = -1) -> Any:
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


class Package(unittest.TestCase):
    def test_linear_is_exact_for_weights_that_int4_holds(self) -> None:
        weights = random.integers(-8, 8, (48, 256)).astype(np.float32)
        weights[:, ::128] = -8
        packed = cubecpp.quantize(np.asfortranarray(weights))
        self.assertEqual((packed.shape, packed.nbytes), ((48, 256), 48 * 132))
        assert_array_equal(cubecpp.dequantize(packed, out=np.empty_like(weights)), weights)
        x = random.integers(-9, 9, (2, 5, 256)).astype(np.float32)
        bias = np.arange(48, dtype=np.float32)
        for rows in x, x[0, 0], x[:, ::2], x[:0]:
            got = cubecpp.linear(rows, packed, bias)
            assert_array_equal(got, rows @ weights.T + bias, strict=True)

    def test_saved_weights_load(self) -> None:
        weights = cubecpp.quantize(normal(4, 64), "nvfp4")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "é.safetensors")
            cubecpp.save_weights(path, {"w": weights}, {"layers": 2, "tied": True, "eps": 0.5})
            model = cubecpp.ModelFile(path)
        self.assertEqual(model.weight_names, ["w"])
        self.assertEqual(repr(model.metadata), "{'eps': 0.5, 'layers': 2, 'tied': True}")
        x = normal(3, 64)
        assert_array_equal(cubecpp.linear(x, model.load("w")), cubecpp.linear(x, weights))

    def test_matmul_writes_to_any_out(self) -> None:
        a, b, out = normal(2, 5, 7), normal(3, 7).T, np.zeros((2, 5, 6), np.float32)
        assert_allclose(cubecpp.matmul(a, b), a @ b, atol=1e-5, strict=True)
        half = out[..., ::2]
        self.assertIs(cubecpp.matmul(a, b, out=half), half)
        assert_array_equal(half, cubecpp.matmul(a, b))
        self.assertFalse(out[..., 1::2].any())
        small = np.full((2, 300), 127, np.int8)
        assert_array_equal(cubecpp.matmul(small, small.T), np.full((2, 2), 300 * 127**2))

    def test_attention(self) -> None:
        q, k, v = normal(1, 4, 3, 8), normal(1, 2, 9, 8), normal(1, 2, 9, 6)
        keys, values = np.repeat(k[:, :, :5], 2, 1), np.repeat(v[:, :, :5], 2, 1)
        scores = np.where(np.tri(3, 5, 2), q @ keys.swapaxes(2, 3) / 2, -np.inf)
        got = cubecpp.attention(
            q, k, v, causal=True, scale=0.5, key_lengths=np.array([5], np.int32)
        )
        assert_allclose(got, softmax(scores) @ values, atol=1e-5)

    def test_reductions_have_numpys_types(self) -> None:
        for x in normal(4, 6).T, random.integers(-99, 99, (6, 4), np.int8):
            for name in ["sum", "min", "max", "argmax", "cumsum"] + ["mean"] * (x.itemsize == 4):
                wanted = getattr(np, name)(x, -2)
                for out in None, np.empty(wanted.shape, wanted.dtype):
                    got = getattr(cubecpp, name)(x, -2, out=out)
                    assert_allclose(got, wanted, atol=1e-6, strict=True, err_msg=name)
        self.assertEqual(cubecpp.sum(np.ones(3)), 3)

    def test_softmax_and_norms(self) -> None:
        x, weight, bias = normal(3, 40), normal(40), normal(80)[::2]
        wanted = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * weight + bias
        assert_allclose(cubecpp.layer_norm(x, weight, bias, eps=0), wanted, atol=1e-5)
        assert_allclose(cubecpp.rms_norm(x, eps=1), x / np.sqrt((x * x).mean(1)[:, None] + 1), 1e-5)
        wanted = softmax(x, 0)
        cubecpp.softmax(x, 0, out=x)
        assert_allclose(x, wanted, 1e-5)

    def test_threads_may_call_at_once(self) -> None:
        with ThreadPoolExecutor(4) as pool:
            sums = list(pool.map(lambda n: cubecpp.sum(np.ones(n)), range(200)))
        assert_array_equal(sums, range(200))

    def test_errors_are_exceptions(self) -> None:
        x, fixed = normal(2, 4), normal(2, 4)
        fixed.flags.writeable = False
        calls: dict[str, Callable[[], Any]] = {
            "has no axis 2": lambda: cubecpp.sum(x, 2),
            r"out must be \[2, 4\], not \[4, 2\]": lambda: cubecpp.softmax(x, out=normal(4, 2)),
            "must be contiguous": lambda: cubecpp.softmax(x, out=normal(4, 2).T),
            "out must hold f32, not f64": lambda: cubecpp.softmax(x, out=np.empty((2, 4))),
            "read-only": lambda: cubecpp.softmax(x, out=fixed),
            "the schemes are nvfp4": lambda: cubecpp.quantize(x, "int3"),
            "weights of N x K": lambda: cubecpp.linear(x, cubecpp.quantize(x.T)),
            "does not fit": lambda: cubecpp.sum(np.full(4, 2**62)),
            "a mean needs floats": lambda: cubecpp.mean(np.arange(3)),
            "nothing.gguf": lambda: cubecpp.ModelFile("nothing.gguf"),
        }
        for problem, call in calls.items():
            with self.subTest(problem), self.assertRaisesRegex(cubecpp.Error, problem):
                call()
        numbers: Any = [1.0]
        with self.assertRaisesRegex(TypeError, "support DLPack, not list"):
            cubecpp.sum(numbers)


class OwnKernel(unittest.TestCase):
    def test_norm_takes_any_strides_and_read_only_arrays(self) -> None:
        whole = random.standard_normal((70, 520), np.float32)
        whole[3] = 0
        whole.flags.writeable = False
        halves = whole.astype(np.float16)
        for x in whole, whole[1::2, 8:264], whole[:, 1:100], whole.T, whole[:0], whole[:1], halves:
            weight = random.standard_normal((x.shape[1],)).astype(x.dtype)
            values, scales = rms_norm_quantize(x, weight)
            exact = x.astype(np.float64)
            wanted = exact / np.sqrt((exact**2).mean(1, keepdims=True) + 1e-5) * weight
            self.assertEqual((values.dtype, values.shape), (np.int8, x.shape))
            assert_allclose(values, wanted / scales[:, None], atol=0.501)
            assert_array_equal(abs(values).max(1), 127 * wanted.any(1))

    def test_inputs_are_let_go_also_when_refused(self) -> None:
        x, weight = np.ones((2, 4), np.float32), np.ones(4, np.float32)
        before = sys.getrefcount(x), sys.getrefcount(weight)
        rms_norm_quantize(x, weight)
        makers: dict[str, Callable[[], Any]] = {
            "no negative strides": lambda: x[::-1],
            "no element for DLPack's type": lambda: x.astype(np.complex64),
            "holds f32, not f16": lambda: x.astype(np.float16),
            "x is a matrix": lambda: weight,
        }
        for problem, bad in makers.items():
            with self.assertRaisesRegex(RuntimeError, problem):
                rms_norm_quantize(bad(), weight)
        self.assertEqual((sys.getrefcount(x), sys.getrefcount(weight)), before)


if __name__ == "__main__":
    unittest.main()

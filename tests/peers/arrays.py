"""The PyTorch example's operations on NumPy arrays, which go both ways through DLPack."""

# The module lies beside its library, in the build folder.
# mypy: disable-error-code="import-not-found"

import sys
import unittest
from collections.abc import Callable
from typing import Any

import numpy as np
from cube_ops import QuantizedLinear, rms_norm_quantize

random = np.random.default_rng(1)


class Arrays(unittest.TestCase):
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
            np.testing.assert_allclose(values, wanted / scales[:, None], atol=0.501)
            np.testing.assert_array_equal(abs(values).max(1), 127 * wanted.any(1))

    def test_linear_is_exact_for_weights_that_int4_holds(self) -> None:
        weights = random.integers(-8, 8, (48, 256)).astype(np.float32)
        weights[:, ::128] = -8
        x = random.integers(-9, 9, (5, 256)).astype(np.float32)
        np.testing.assert_array_equal(QuantizedLinear(np.asfortranarray(weights))(x), x @ weights.T)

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

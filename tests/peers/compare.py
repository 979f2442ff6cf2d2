"""Compares cube with the gguf and ml_dtypes packages, bit for bit.

usage: compare.py PATH/TO/cube-convert     CUBE_DEVICE chooses the device.
"""

import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Case = tuple[str, bytes, bytes]

RANDOM = np.random.default_rng(1)
NARROW: dict[str, Any] = {
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m1": ml_dtypes.float4_e2m1fn,
}
LARGEST = {"bf16": np.inf, "e4m3": 448.0, "e5m2": 57344.0, "e2m1": 6.0}
# Where each GGUF block has an f16.
HALVES = {
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q4_K": [0, 2],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
    "MXFP4": [],
    "NVFP4": [],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "Q8_0": [0],
}


def cube(job: str, name: str, data: Array) -> bytes:
    command = [sys.argv[1], job, name]
    return subprocess.run(command, input=data.tobytes(), stdout=subprocess.PIPE, check=True).stdout


def weights() -> Array:
    """Bell-shaped, in rows of different sizes."""
    sizes = np.exp(RANDOM.uniform(-6, 2, (256, 1)))
    return (RANDOM.standard_normal((256, 256)) * sizes).astype(np.float32)


def random_blocks(name: str) -> Array:
    """Any bytes, but with finite scales."""
    _, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    blocks = RANDOM.integers(0, 256, (4096, size), dtype=np.uint8)
    for start in HALVES[name]:
        high = blocks[:, start + 1]
        high[high & 0x7C == 0x7C] &= 0xBF
    if name == "MXFP4":
        blocks[:, 0] = np.minimum(blocks[:, 0], 254)
    return blocks


def gguf_cases() -> Iterator[Case]:
    for name in HALVES:
        kind = gguf.GGMLQuantizationType[name]
        samples = {"random blocks": random_blocks(name)}
        if name.endswith(("_0", "_1", "MXFP4")):
            samples["gguf's own blocks"] = gguf.quantize(weights(), kind)
        for what, blocks in samples.items():
            wanted = gguf.dequantize(blocks, kind).tobytes()
            yield f"{name}, {what}", cube("gguf", name, blocks), wanted


def saturated(x: Array, name: str) -> Array:
    """cube's small floats saturate, where ml_dtypes overflows."""
    return np.clip(x, -LARGEST[name], LARGEST[name]).astype(NARROW[name])


def rounding_cases() -> Iterator[Case]:
    # Every bf16 and every tie between two, with their neighbours. That covers the smaller types.
    ties = np.arange(1 << 17, dtype=np.uint32) << 15
    x = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    x = x[~np.isnan(x)]
    for name in NARROW:
        wanted = saturated(x, name).astype(np.float32).tobytes()
        yield f"rounding to {name}", cube("round", name, x), wanted


def round_up(scales: Array, kind: Any) -> Array:
    """The least positive value of an 8-bit type that is not below each scale."""
    values = np.arange(256, dtype=np.uint8).view(kind)
    values = values[np.isfinite(values.astype(np.float32)) & (values.astype(np.float32) > 0)]
    places = np.searchsorted(values.astype(np.float32), scales)
    return np.asarray(values[np.minimum(places, len(values) - 1)])


def preset(x: Array, value: str, block: tuple[int, int], scale_kind: Any) -> bytes:
    """What cube-convert should write. An e4m3 scale has a global factor."""
    tiles = x.reshape(256 // block[0], block[0], 256 // block[1], block[1])
    largest = np.float32(LARGEST[value])
    scales = np.abs(tiles).max(axis=(1, 3), keepdims=True) / largest
    has_global = scale_kind is ml_dtypes.float8_e4m3fn
    factor = scales.max() / np.float32(448) if has_global else np.float32(1)
    stored = scales if scale_kind is np.float32 else round_up(scales / factor, scale_kind)
    effective = factor * stored.astype(np.float32)
    values = saturated(tiles / effective, value)
    codes: Array = values.view(np.uint8).ravel()
    if value == "e2m1":
        codes = codes[0::2] | codes[1::2] << 4
    parts = [
        codes,
        stored,
        *([factor] if has_global else []),
        values.astype(np.float32) * effective,
    ]
    return b"".join(part.tobytes() for part in parts)


def preset_cases() -> Iterator[Case]:
    x = weights()
    presets = {
        "nvfp4": preset(x, "e2m1", (1, 16), ml_dtypes.float8_e4m3fn),
        "mxfp4": preset(x, "e2m1", (1, 32), ml_dtypes.float8_e8m0fnu),
        "mxfp8": preset(x, "e4m3", (1, 32), ml_dtypes.float8_e8m0fnu),
        "fp8_block": preset(x, "e4m3", (128, 128), np.float32),
    }
    for name, wanted in presets.items():
        yield name, cube("preset", name, x), wanted


def rule_cases() -> Iterator[Case]:
    """The gguf package follows OCP's rule for MXFP4's scales, though not its ties."""
    x = weights()
    blocks = gguf.quantize(x, gguf.GGMLQuantizationType.MXFP4).reshape(-1, 17)
    start = x.size // 2
    scales = cube("ocp", "mxfp4", x)[start : start + len(blocks)]
    yield "OCP's scales", scales, blocks[:, 0].tobytes()


def main() -> int:
    np.seterr(over="ignore", invalid="ignore")
    failures = 0
    for cases in (gguf_cases, rounding_cases, preset_cases, rule_cases):
        for name, got, wanted in cases():
            print(f"{name}: {len(wanted)} bytes {'agree' if got == wanted else 'DIFFER'}")
            failures += got != wanted
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

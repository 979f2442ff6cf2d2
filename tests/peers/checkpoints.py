"""Quantized checkpoints of each layout, packed here with NumPy. tools.py has the real tools'."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from models import RANDOM, Array, ModelTest, Tensors, encoded, main

E4M3 = ml_dtypes.float8_e4m3fn
N, K = 32, 96


def packed(fields: Array, bits: int) -> Array:
    """Each row as a stream of bits in 32-bit words."""
    stream = (fields[..., None] >> np.arange(bits) & 1).reshape(*fields.shape[:-1], -1)
    stream = np.pad(stream, [(0, 0)] * (stream.ndim - 1) + [(0, -stream.shape[-1] % 32)])
    return np.ascontiguousarray(np.packbits(stream, -1, bitorder="little")).view(np.int32)


def scales_of(kind: Any, *shape: int) -> Array:
    return RANDOM.uniform(0.1, 2, shape).astype(kind)


def spread(scales: Array, rows: int, columns: int) -> Array:
    """A scale for each of N x K weights."""
    return scales.astype(np.float32).repeat(rows, -2).repeat(columns, -1)[..., :N, :K]


def fp4(*shape: int) -> tuple[Array, Array]:
    """Pairs, and their values."""
    codes = RANDOM.integers(0, 16, shape, dtype=np.uint8)
    values = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32)
    return codes[..., 0::2] | codes[..., 1::2] << 4, values


def fp8(*shape: int) -> tuple[Array, Array]:
    codes = RANDOM.uniform(-448, 448, shape).astype(E4M3)
    return codes, codes.astype(np.float32)


def gptq(bits: int, group: int, is_v2: bool, is_reordered: bool) -> tuple[Tensors, Array]:
    groups = np.arange(K, dtype=np.int32) // group
    if is_reordered:
        RANDOM.shuffle(groups)
    fields = RANDOM.integers(0, 2**bits, (N, K))
    zeros = RANDOM.integers(bits == 3, 2**bits, (groups.max() + 1, N))
    scales = scales_of(np.float16, *zeros.shape)
    stored = packed(zeros - (bits == 3 and not is_v2), bits)
    if bits != 3 and not is_v2:
        stored -= packed(np.ones_like(zeros), bits)
    tensors = {"qweight": packed(fields, bits).T, "qzeros": stored, "scales": scales}
    return tensors | {"g_idx": groups}, (fields - zeros[groups].T) * scales[groups].T


def group_config(**weights: Any) -> dict[str, Any]:
    other = {"weights": {"num_bits": 1, "type": "codebook"}}
    groups = {"group_0": other, "group_1": {"weights": weights}}
    return {"quant_method": "compressed-tensors", "config_groups": groups, "transform_config": {}}


class Checkpoints(ModelTest):
    def model(self, layer: Tensors, config: Any, file: str = "config.json") -> Path:
        files = {"model.safetensors": encoded({f"x.{name}": layer[name] for name in layer})}
        if config is not None:
            whole = {"quantization_config": config} if file == "config.json" else config
            files[file] = json.dumps(whole).encode()
        return self.folder(files)

    def gives(self, wanted: Array, layer: Tensors, config: Any, file: str = "config.json") -> str:
        bias = {"bias": scales_of(np.float16, N)}
        weights = {"x.weight": wanted, "x.bias": bias["bias"]}
        return self.check(self.model(layer | bias, config, file), weights, 3e-7).formats["x.weight"]

    def refuses(self, problem: str, layer: Tensors, config: Any) -> None:
        self.assertIn(problem, self.load(self.model(layer, config)).errors["x.weight"])

    def test_gptq(self) -> None:
        cases = (
            (2, 32, False, False),
            (3, 32, False, True),
            (4, 64, False, True),
            (8, K, True, False),
        )
        for bits, group, is_v2, is_reordered in cases:
            layer, wanted = gptq(bits, group, is_v2, is_reordered)
            config = {"bits": bits, "group_size": -1 if group == K else group}
            config |= {"desc_act": is_reordered}
            named = {"quant_method": "gptq", "checkpoint_format": "gptq_v2" if is_v2 else "gptq"}
            self.assertEqual("reordered" in self.gives(wanted, layer, config | named), is_reordered)
            self.gives(wanted, layer, named | {"bits": 5, "dynamic": {"+:x": config}})
            if not is_v2:
                self.gives(wanted, layer, config, "quantize_config.json")

    def test_symmetric_gptq_has_no_zero_points(self) -> None:
        layer, _ = gptq(4, 32, False, False)
        layer |= {"qweight": packed(np.full((N, K), 9), 4).T}
        layer |= {"qzeros": packed(np.full((3, N), 7), 4)}
        config = {"quant_method": "gptq", "bits": 4, "group_size": 32}
        wanted = spread(layer["scales"].T, 1, 32)
        self.assertEqual(self.gives(wanted, layer, config), "q4f, f16 per 32")

    def test_awq(self) -> None:
        def interleaved(fields: Array) -> Array:
            return packed(fields.reshape(-1, N // 8, 4, 2).swapaxes(2, 3).reshape(-1, N), 4)

        fields, zeros = RANDOM.integers(0, 16, (K, N)), RANDOM.integers(0, 16, (3, N))
        scales = scales_of(ml_dtypes.bfloat16, 3, N)
        layer = {"qweight": interleaved(fields), "qzeros": interleaved(zeros), "scales": scales}
        wanted = (fields.T - spread(zeros.T, 1, 32)) * spread(scales.T, 1, 32)
        config = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}
        self.gives(wanted, layer, config)
        self.gives(wanted, layer, {"w_bit": 4, "q_group_size": 32}, "quant_config.json")
        self.refuses('version is "gemv"', layer, config | {"version": "gemv"})

    def test_bitsandbytes(self) -> None:
        # The blocks of 64 straddle the rows, whose length is odd.
        fields = RANDOM.integers(0, 16, 6 * 75, dtype=np.uint8)
        table, outer = scales_of(np.float32, 16), scales_of(np.float32, 2)
        codes, inner = RANDOM.integers(0, 256, 8, dtype=np.uint8), scales_of(np.float32, 256)
        scales = inner[codes] * outer.repeat(4) + np.float32(0.25)
        wanted = (table[fields] * scales.repeat(64)[: fields.size]).reshape(6, 75)
        state = {"blocksize": 64, "shape": [6, 75]}
        nested = {"weight.absmax": codes, "weight.nested_absmax": outer}
        nested |= {"weight.nested_quant_map": inner}
        variants: list[tuple[Tensors, dict[str, Any]]] = [
            ({"weight.absmax": scales}, state),
            (nested, state | {"nested_blocksize": 4, "nested_offset": 0.25}),
        ]
        for layer, described in variants:
            text = np.frombuffer(json.dumps(described).encode(), np.uint8)
            layer |= {"weight": (fields[0::2] << 4 | fields[1::2])[:, None]}
            layer |= {"weight.quant_map": table, "weight.quant_state.bitsandbytes__nf4": text}
            self.gives(wanted, layer, {"quant_method": "bitsandbytes"})
            self.gives(wanted, layer, None)
        bytes_, most = RANDOM.integers(-127, 128, (N, K), dtype=np.int8), scales_of(np.float32, N)
        layer = {"weight": bytes_, "SCB": most, "weight_format": np.array(0, np.uint8)}
        self.gives(bytes_ * most[:, None] / 127, layer, {"quant_method": "bitsandbytes"})

    def test_compressed_integers(self) -> None:
        for bits, batch in (4, ()), (5, (2,)):
            fields = RANDOM.integers(0, 2**bits, (*batch, N, K))
            zeros = RANDOM.integers(0, 2**bits, (*batch, N, 3))
            scales = scales_of(np.float16, *batch, N, 3)
            layer = {"weight_packed": packed(fields, bits), "weight_scale": scales}
            layer |= {"weight_shape": np.array(fields.shape)}
            config = group_config(num_bits=bits, type="int", strategy="group", group_size=32)
            self.gives((fields - 2 ** (bits - 1)) * spread(scales, 1, 32), layer, config)
            groups = RANDOM.permutation(K).astype(np.int32) // 32
            layer |= {"weight_zero_point": packed(zeros.swapaxes(-1, -2), bits).swapaxes(-1, -2)}
            layer |= {"weight_g_idx": groups}
            self.gives((fields - zeros[..., groups]) * scales[..., groups], layer, config)
        values, scales = RANDOM.integers(-128, 128, (N, K), np.int8), scales_of(np.float32, N, 1)
        config = group_config(num_bits=8, type="int", strategy="channel")
        self.gives(values * scales, {"weight": values, "weight_scale": scales}, config)

    def test_nvfp4_is_multiplied_or_divided_by_its_global_scale(self) -> None:
        (pairs, values), scales = fp4(N, K), scales_of(E4M3, N, K // 16)
        wanted, factor = values * spread(scales, 1, 16), np.array([300], np.float32)
        config = group_config(num_bits=4, type="float", strategy="tensor_group", group_size=16)
        layer = {"weight_packed": pairs, "weight_scale": scales, "weight_global_scale": factor}
        self.gives(wanted / 300, layer, config)
        layer = {"weight": pairs, "weight_scale": scales, "weight_scale_2": factor.reshape(())}
        algorithm = {"quant_algo": "NVFP4", "group_size": 16}
        self.gives(wanted * 300, layer, {"quantization": algorithm}, "hf_quant_config.json")
        mixed = {"quant_algo": "MIXED_PRECISION", "quantized_layers": {"x": algorithm}}
        self.gives(wanted * 300, layer, mixed | {"quant_method": "modelopt"})

    def test_fp8(self) -> None:
        (codes, values), scales = fp8(N, K), scales_of(np.float32, 2, 2)
        config: dict[str, Any] = {"quant_method": "fp8", "weight_block_size": [20, 64]}
        layer = {"weight": codes, "weight_scale_inv": scales}
        self.gives(values * spread(scales, 20, 64), layer, config)
        self.refuses("calls for [1, 1]", layer, config | {"weight_block_size": [128, 128]})
        layer = {"weight": codes, "weight_scale": scales[0, 0]}
        for config in {"quant_method": "fp8"}, {"quant_algo": "FP8"}:
            self.gives(values * scales[0, 0], layer, config)
        self.gives(values, {"weight": codes}, None)
        layer = {"weight": codes, "weight_scale": scales_of(np.float32, N, 1)}
        self.gives(values * layer["weight_scale"], layer, {"quant_method": "fbgemm_fp8"})

    def test_mxfp4_experts(self) -> None:
        pairs, values = fp4(2, N, 3, 32)
        codes = RANDOM.integers(120, 130, (2, N, 3), dtype=np.uint8)
        bias = scales_of(np.float32, 2, N)
        layer = {"up_blocks": pairs, "up_scales": codes, "up_bias": bias}
        wanted = (values * 2.0 ** (codes[..., None] - 127.0)).reshape(2, N, K)
        self.check(
            self.model(layer, {"quant_method": "mxfp4"}), {"x.up": wanted, "x.up_bias": bias}
        )

    def test_what_is_not_understood_is_refused(self) -> None:
        layer, _ = gptq(4, 32, False, True)
        config = {"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": True}
        self.refuses("no config.json", layer, None)
        self.refuses('quant_method is "exl2"', layer, config | {"quant_method": "exl2"})
        self.refuses('is "marlin"', layer, config | {"checkpoint_format": "marlin"})
        self.refuses("the configuration calls for", layer, config | {"bits": 8})
        self.refuses('"x.g_idx" does not give', layer | {"g_idx": layer["g_idx"] + 1}, config)
        self.refuses('of "x.rotation" is unknown', layer | {"rotation": layer["scales"]}, config)
        for lacking in "qzeros", "scales", "g_idx":
            rest = {name: layer[name] for name in layer if name != lacking}
            self.refuses(f'there is no "x.{lacking}"', rest, config)
        dense = {"weight": scales_of(np.float32, 2, 2)}
        self.refuses("quant_method is missing", dense, {"bits": 4, "group_size": 64})
        self.refuses("rotates", dense, group_config() | {"transform_config": {"u": 1}})
        self.refuses("sparse", dense, group_config() | {"sparsity_config": {"format": "bitmask"}})
        scaled = {"weight": fp8(2, 2)[0], "scale_weight": scales_of(np.float32, 1)}
        self.refuses("no config.json", scaled, None)
        self.refuses('"w4a8_awq" is not known', scaled, {"quant_algo": "W4A8_AWQ"})


if __name__ == "__main__":
    main()

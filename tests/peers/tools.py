"""Checkpoints that the quantization tools themselves write, against what those tools read back.

`./dev test-tools` installs them and runs this.
"""

# They are not in the environment of the other tests.
# mypy: disable-error-code="import-not-found"

import importlib
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import bitsandbytes
import compressed_tensors
import compressed_tensors.quantization as ct
import modelopt.torch.export
import modelopt.torch.quantization as mtq
import numpy as np
import torch
import transformers
from compare import cube, weights
from modelopt.torch.quantization import qtensor
from models import ModelTest, Tensors, main
from safetensors.torch import load_file, save_file

N, K = 96, 256
torch.manual_seed(1)
torch.set_grad_enabled(False)


def module_alone(name: str) -> Any:
    """Skips its packages' own code, which no longer imports beside Transformers."""
    parts = name.split(".")
    for length in range(1, len(parts)):
        package = ".".join(parts[:length])
        spec = importlib.util.find_spec(package)
        assert spec
        sys.modules.setdefault(package, importlib.util.module_from_spec(spec))
    return importlib.import_module(name)


def small_model() -> Any:
    sizes = {"hidden_size": 128, "intermediate_size": K, "vocab_size": 32, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(
        **sizes, num_attention_heads=1, architectures=["LlamaForCausalLM"]
    )
    return transformers.LlamaForCausalLM(config).eval()


def floats_of(model: Any) -> Tensors:
    state = model.state_dict()
    return {name: state[name].float().numpy().copy() for name in state if name.endswith(".weight")}


def layers_of(model: Any) -> dict[str, Any]:
    return {name: layer for name, layer in model.named_modules() if name.endswith("_proj")}


class Tools(ModelTest):
    def saved(self, layer: dict[str, Any], config: dict[str, Any]) -> Path:
        folder = self.folder({"config.json": json.dumps({"quantization_config": config}).encode()})
        tensors = {f"x.{name}": tensor.contiguous() for name, tensor in layer.items()}
        save_file(tensors, folder / "model.safetensors")
        return folder

    def on_grid(self, bits: int, groups: Any) -> tuple[Any, Any, Any]:
        """A layer whose weights a packer must keep, with its scales and zero points."""
        scales = torch.rand(N, int(groups.max()) + 1).add(0.1).half().float()
        zeros = torch.randint(1, 2**bits, scales.shape).float()
        linear = torch.nn.Linear(K, N, bias=False)
        linear.weight.data = (torch.randint(2**bits, (N, K)) - zeros[:, groups]) * scales[:, groups]
        return linear, scales, zeros

    def test_auto_gptq(self) -> None:
        packer = module_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear
        for bits in 2, 3, 4, 8:
            for columns in torch.arange(K), torch.randperm(K):
                groups = (columns // 64).int()
                linear, scales, zeros = self.on_grid(bits, groups)
                layer = packer(bits, 64, K, N, False)
                layer.pack(linear, scales, zeros, groups)
                config = {"quant_method": "gptq", "bits": bits, "group_size": 64}
                folder = self.saved(layer.state_dict(), config)
                self.check(folder, {"x.weight": linear.weight.numpy()})

    def test_autoawq(self) -> None:
        packer = module_alone("awq.modules.linear.gemm").WQLinear_GEMM
        linear, scales, zeros = self.on_grid(4, torch.arange(K) // 128)
        layer = packer.from_linear(linear, 4, 128, scales=scales.T, zeros=zeros.T)
        folder = self.saved(layer.state_dict(), transformers.AwqConfig().to_dict())
        self.check(folder, {"x.weight": linear.weight.numpy()})

    def test_bitsandbytes(self) -> None:
        plain = self.folder({})
        small_model().save_pretrained(plain)
        for options in (
            {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"},
            {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True},
            {"load_in_4bit": True, "bnb_4bit_quant_storage": "bfloat16"},
            {"load_in_8bit": True},
        ):
            config = transformers.BitsAndBytesConfig(**options)
            model = transformers.LlamaForCausalLM.from_pretrained(plain, quantization_config=config)
            model.save_pretrained(folder := self.folder({}), max_shard_size="50KB")
            wanted = floats_of(model)
            for name, layer in layers_of(model).items():
                stored = layer.weight
                if config.load_in_8bit:
                    read = bitsandbytes.functional.int8_vectorwise_dequant(stored.data, stored.SCB)
                else:
                    read = bitsandbytes.functional.dequantize_4bit(stored.data, stored.quant_state)
                wanted[f"{name}.weight"] = read.numpy()
            self.check(folder, wanted, 3e-7)

    def calibrate(self, layer: Any) -> None:
        """What llm-compressor's observer of least and greatest values does."""
        rules, weight = layer.quantization_scheme.weights, layer.weight
        down, across = layer.weight_scale.shape if layer.weight_scale.dim() == 2 else (1, 1)
        tiles = weight.reshape(down, -1, across, weight.shape[1] // across)
        factor = getattr(layer, "weight_global_scale", None)
        if factor is not None:
            factor.copy_(ct.utils.generate_gparam(weight.min(), weight.max()))
        found = ct.utils.calculate_qparams(tiles.amin((1, 3)), tiles.amax((1, 3)), rules, factor)
        for part, values in zip((layer.weight_scale, layer.weight_zero_point), found):
            part.copy_(values.reshape(part.shape))

    def test_compressed_tensors(self) -> None:
        presets = "W2A16 W3A16 W4A16 W4A16_ASYM W6A16 W8A16 W8A8 FP8 FP8_DYNAMIC FP8_BLOCK"
        for preset in *presets.split(), "NVFP4A16", "MXFP4A16", "MXFP8A16":
            with self.subTest(preset):
                model = small_model()
                groups = {
                    "group_0": ct.preset_name_to_scheme("W8A16", ["re:.*q_proj"]),
                    "group_1": ct.preset_name_to_scheme(preset, ["Linear"]),
                }
                config = ct.QuantizationConfig(config_groups=groups, ignore=["lm_head"])
                ct.apply_quantization_config(model, config)
                wanted = floats_of(model)
                for name, layer in layers_of(model).items():
                    self.calibrate(layer)
                    wanted[f"{name}.weight"] = ct.fake_quantize(
                        layer.weight,
                        layer.weight_scale,
                        layer.weight_zero_point,
                        layer.quantization_scheme.weights,
                        global_scale=getattr(layer, "weight_global_scale", None),
                    ).numpy()
                compressor = compressed_tensors.ModelCompressor.from_pretrained_model(model)
                compressor.compress_model(model)
                model.save_pretrained(folder := self.folder({}))
                compressor.update_config(folder)
                self.has(folder, wanted)

    def has(self, folder: Path, wanted: Tensors) -> None:
        """Beside these, a model may have scales for its activations."""
        loaded = self.load(folder)
        others = {name: array for name, array in loaded.weights.items() if ".input_" in name}
        self.check(folder, wanted | others, 3e-7)

    def test_modelopt(self) -> None:
        # Each preset's class of tensor, and its blocks.
        presets = {
            "W4A16_NVFP4": (qtensor.NVFP4QTensor, {-1: 16}),
            "FP8_DEFAULT": (qtensor.FP8QTensor, None),
            "FP8_PER_CHANNEL_PER_TOKEN": (qtensor.FP8QTensor, None),
            "FP8_2D_BLOCKWISE_WEIGHT_ONLY": (qtensor.FP8QTensor, {-2: 128, -1: 128}),
            "MXFP4_DEFAULT": (qtensor.MXFP4QTensor, {-1: 32}),
            "MXFP8_DEFAULT": (qtensor.MXFP8QTensor, {-1: 32}),
        }
        for preset, (kind, blocks) in presets.items():
            with self.subTest(preset):
                model, folder = small_model(), self.scratch / preset
                wanted, layers = floats_of(model), [f"{name}.weight" for name in layers_of(model)]
                # The MX formats need no calibration, and run only on a GPU.
                run = None if "MX" in preset else lambda model: model(torch.arange(8)[None])
                mtq.quantize(model, getattr(mtq, f"{preset}_CFG"), run)
                modelopt.torch.export.export_hf_checkpoint(model, export_dir=folder)
                stored = load_file(folder / "model.safetensors")
                for name in layers:
                    original, scales = wanted[name], stored[f"{name}_scale"]
                    if "FP8_2D" in preset:
                        scales = scales.reshape(len(original) // 128, -1)
                    wanted[name] = (
                        kind(torch.Size(original.shape), torch.float32, stored[name])
                        .dequantize(
                            scale=scales if blocks else scales.reshape(-1, 1),
                            double_scale=stored.get(f"{name}_scale_2"),
                            block_sizes=blocks,
                        )
                        .numpy()
                    )
                    self.assertLess((wanted[name] - original).std(), 0.13 * original.std())
                self.has(folder, wanted)

    def test_modelopts_scale_rule(self) -> None:
        x = weights()
        x[3], x[4, :16] = 0, 1e-9
        packed, scales, factor = qtensor.NVFP4QTensor.quantize(torch.tensor(x), 16)
        parts = packed._quantized_data, scales.view(torch.uint8), factor
        wanted = np.frombuffer(b"".join(part.numpy().tobytes() for part in parts), np.uint8)
        got = np.frombuffer(cube("modelopt", "nvfp4", x), np.uint8, len(wanted))
        np.testing.assert_array_equal(got, wanted)


if __name__ == "__main__":
    main()

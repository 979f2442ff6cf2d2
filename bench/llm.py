"""Times cube-llm beside llama-bench on the same files of random weights. Needs the gguf package."""

import argparse
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

VOCABULARY = 128256
PROMPT, STEPS = 512, 128


@dataclass
class Model:
    """Llama 3's shapes. The 1B model uses its embeddings as its output."""

    layers: int
    width: int
    hidden: int
    is_quantized: bool

    def tensors(self) -> dict[str, tuple[Type, tuple[int, ...]]]:
        """With the types that llama-quantize gives them for Q4_K_M."""
        most, best = (Type.Q4_K, Type.Q6_K) if self.is_quantized else (Type.BF16, Type.BF16)
        width, keys, norm = self.width, self.width // 4, (Type.F32, (self.width,))
        found = {"output_norm": norm, "token_embd": (best, (VOCABULARY, width))}
        if width == 4096:
            found |= {"token_embd": (most, (VOCABULARY, width)), "output": found["token_embd"]}
        eighth = self.layers // 8
        for i in range(self.layers):
            better = best if i < eighth or i >= 7 * eighth or (i - eighth) % 3 == 2 else most
            layer = {
                "attn_norm": norm,
                "attn_q": (most, (width, width)),
                "attn_k": (most, (keys, width)),
                "attn_v": (better, (keys, width)),
                "attn_output": (most, (width, width)),
                "ffn_norm": norm,
                "ffn_gate": (most, (self.hidden, width)),
                "ffn_up": (most, (self.hidden, width)),
                "ffn_down": (better, (width, self.hidden)),
            }
            found |= {f"blk.{i}.{name}": tensor for name, tensor in layer.items()}
        return found


MODELS = {
    "1b_q4_k_m": Model(16, 2048, 8192, True),
    "1b_bf16": Model(16, 2048, 8192, False),
    "8b_q4_k_m": Model(32, 4096, 14336, True),
}


def random_tensor(random: np.random.Generator, kind: Type, shape: tuple[int, ...]) -> NDArray[Any]:
    """Weights of about 0.02, with no mean."""
    if kind == Type.F32:
        return np.ones(shape, np.float32)
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (shape[0] * shape[1] // values, size), np.uint8)
    if kind == Type.BF16:
        blocks[:, 1] = blocks[:, 1] & 0x80 | 0x3C
    elif kind == Type.Q4_K:
        blocks[:, :4] = np.array([1e-4, 7.5e-4], np.float16).view(np.uint8)
    else:
        blocks[:, -2:] = np.array([1.5e-5], np.float16).view(np.uint8)
    return blocks.reshape(shape[0], -1)


def write(path: Path, model: Model) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(model.layers)
    writer.add_embedding_length(model.width)
    writer.add_feed_forward_length(model.hidden)
    writer.add_head_count(32)
    writer.add_head_count_kv(8)
    writer.add_context_length(131072)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")
    random = np.random.default_rng(1)
    for name, (kind, shape) in model.tensors().items():
        writer.add_tensor(f"{name}.weight", random_tensor(random, kind, shape), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def measure(path: Path, given: argparse.Namespace) -> dict[str, tuple[float, float]]:
    """Our seconds for a token, and llama.cpp's."""
    ours = [given.cube_llm, path, "--speed", f"--device={given.device}", f"--depth={given.depth}"]
    ours += [f"--context={max(PROMPT, given.depth + STEPS + 1)}"] + ["--int8"] * given.int8
    speeds = json.loads(subprocess.check_output(ours))
    threads = os.environ.get("CUBE_CPU_THREADS", len(os.sched_getaffinity(0)))
    theirs = [given.llama_bench, "-m", path, "-r", "3", "-o", "json", "-t", str(threads)]
    theirs += ["-dev", "none"] if given.device == "cpu" else []
    runs = {"prefill": (PROMPT, 0, 0), "decode": (0, STEPS, given.depth)}
    times = {}
    for phase, (prompt, steps, depth) in runs.items():
        sizes = ["-p", str(prompt), "-n", str(steps), "-d", str(depth)]
        samples = json.loads(subprocess.check_output(theirs + sizes))[0]["samples_ts"]
        times[phase] = (1 / speeds[phase], 1 / sorted(samples)[1])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cube_llm")
    parser.add_argument("llama_bench")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--filter", default="", help="a part of a model's name")
    parser.add_argument("--depth", type=int, default=0, help="the tokens before decoding")
    parser.add_argument("--int8", action="store_true", help="as llama.cpp, round activations")
    parser.add_argument("--json", type=Path)
    given = parser.parse_args()
    results = []
    for name in (name for name in MODELS if given.filter in name):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.gguf"
            write(path, MODELS[name])
            times = measure(path, given)
        for phase, (ours, theirs) in times.items():
            full = f"llm/{phase}_{name}"
            speeds = f"{1 / ours:.1f} tokens/s, llama.cpp {1 / theirs:.1f}"
            print(f"{full}: {speeds}: {theirs / ours:.2f} x", flush=True)
            peers = {"llama.cpp": theirs}
            results.append({"name": full, "device": given.device, "seconds": ours, "peers": peers})
        if given.json:
            given.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()

"""A Llama model in NumPy, its GGUF file, and cube-llm, whose path is the first argument."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]
Config = dict[str, Any]

TEXTS = [
    "Hello, world! It's 2024; they'LL pay $1,234.56 (or 1234567 cents).",
    "  two  spaces,\ttabs\n\n\nand lines \r\n end  ",
    "naïve café – 日本語のテキスト, العربية, हिन्दी १२३ ½ Ⅷ 👩‍👩‍👧 e\u0301\u00a0x\u2003y",
    "def f(x):\n    return x**2  # \x04\x1d\x7f\n\n\n\tprint('a'*300)" + "a" * 40,
    "<|im_start|>user\nHi<|im_end|> </s><s> a <|im_start",
]


def frequencies(config: Config) -> Array:
    size = config["hidden_size"] // config["num_attention_heads"]
    plain: Array = config["rope_theta"] ** (-np.arange(0, size, 2) / size)
    scaling = config.get("rope_scaling")
    if not scaling:
        return plain
    turns = scaling["original_max_position_embeddings"] * plain / (2 * np.pi)
    limits = [scaling["low_freq_factor"], scaling["high_freq_factor"]]
    return np.asarray(plain * np.interp(turns, limits, [1 / scaling["factor"], 1]))


def forward(config: Config, weights: Tensors, tokens: list[int]) -> Array:
    """The logits after each token, in float64."""
    count, heads = len(tokens), config["num_attention_heads"]
    turns = np.exp(1j * np.outer(np.arange(count), frequencies(config)))

    def norm(x: Array, name: str) -> Array:
        root = np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
        return np.asarray(x / root * weights[f"{name}.weight"].astype(np.float64))

    def linear(x: Array, name: str) -> Array:
        return np.asarray(x @ weights[f"{name}.weight"].astype(np.float64).T)

    def by_head(x: Array, name: str, rotates: bool = True) -> Array:
        x = linear(x, name).reshape(count, -1, 2 * turns.shape[1]).swapaxes(0, 1)
        if rotates:
            real, imaginary = np.split(x, 2, -1)
            turned = (real + 1j * imaginary) * turns
            x = np.concatenate([turned.real, turned.imag], -1)
        return np.repeat(x, heads // len(x), 0)

    distance = np.subtract.outer(np.arange(count), np.arange(count))
    is_seen = (distance >= 0) & (distance < (config.get("sliding_window") or count))
    x = weights["model.embed_tokens.weight"][tokens].astype(np.float64)
    for number in range(config["num_hidden_layers"]):
        layer = f"model.layers.{number}"
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (by_head(h, f"{layer}.self_attn.{p}_proj", p != "v") for p in "qkv")
        scores = np.where(is_seen, q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1]), -np.inf)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = shares / shares.sum(-1, keepdims=True) @ v
        x = x + linear(mixed.swapaxes(0, 1).reshape(count, -1), f"{layer}.self_attn.o_proj")
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = linear(h, f"{layer}.mlp.gate_proj"), linear(h, f"{layer}.mlp.up_proj")
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    head = "lm_head" if "lm_head.weight" in weights else "model.embed_tokens"
    return linear(norm(x, "model.norm"), head)


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], words: str) -> None:
    """`words` names the pre-tokenizer. Without one it is SentencePiece's, which has scores."""
    model = tokenizer["model"]
    numbers = model["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
    pieces = sorted(numbers, key=numbers.get)
    types = {t["content"]: 3 if t["special"] else 4 for t in tokenizer["added_tokens"]}
    merges = [m.split(" ") if isinstance(m, str) else m for m in model["merges"]]
    writer.add_tokenizer_model("gpt2" if words else "llama")
    writer.add_token_list(pieces)
    writer.add_token_types([types.get(piece, 1) for piece in pieces])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(words != "smollm")
    if words:
        writer.add_tokenizer_pre(words)
        writer.add_token_merges([" ".join(pair) for pair in merges])
    else:
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_token_scores([-float(ranks.get(piece, 0)) for piece in pieces])


def write_gguf(
    path: Path,
    config: Config,
    weights: Tensors,
    tokenizer: dict[str, Any],
    words: str = "smollm",
    kind: gguf.GGMLQuantizationType = gguf.GGMLQuantizationType.F32,
) -> Path:
    writer = gguf.GGUFWriter(path, config["model_type"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(float(config["rope_theta"]))
    add_tokenizer(writer, tokenizer, words)
    if config.get("rope_scaling"):
        divisors = frequencies(config | {"rope_scaling": None}) / frequencies(config)
        writer.add_tensor("rope_freqs.weight", divisors.astype(np.float32))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, given in weights.items():
        array = given.astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # GGUF makes neighbours of the two elements that turn together.
            halves = array.reshape(-1, 2, len(frequencies(config)), array.shape[1])
            array = halves.swapaxes(1, 2).reshape(array.shape)
        own = kind if array.ndim == 2 else gguf.GGMLQuantizationType.F32
        stored = gguf.quantize(array, own)
        writer.add_tensor(str(names.get_name(name, [".weight"])), stored, raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def relative_error(got: Array, wanted: Array) -> float:
    """Of the worst row, by root mean squares. A constant in a row changes no probability."""
    return float(((got - wanted).std(1) / wanted.std(1)).max())


class LlmTest(unittest.TestCase):
    scratch: Path
    command: tuple[str, ...] = (sys.argv[1],)

    @classmethod
    def setUpClass(cls) -> None:
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))

    def start(self, *arguments: str | Path) -> "subprocess.CompletedProcess[str]":
        command = [*self.command, *arguments]
        done = subprocess.run(command, capture_output=True, errors="replace", check=False)
        if "is not present" in done.stderr:
            raise unittest.SkipTest(done.stderr)
        return done

    def output(self, *arguments: str | Path) -> str:
        done = self.start(*arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def logits(self, model: Path, text: str, *options: str) -> tuple[list[int], Array]:
        prompt, rows = self.scratch / "prompt", self.scratch / "logits"
        prompt.write_bytes(text.encode())
        printed = self.output(model, "--file", prompt, "--logits", rows, *options)
        tokens: list[int] = json.loads(printed)["tokens"]
        return tokens, np.fromfile(rows, np.float32).reshape(len(tokens), -1)


def main() -> None:
    """Exits as a skip if the device is absent."""
    result = unittest.main("__main__", argv=[sys.argv[0], *sys.argv[2:]], exit=False).result
    sys.exit(1 if not result.wasSuccessful() else 77 if result.skipped else 0)

"""Runs cube-llm on tiny models with random weights and with tokenizers that are trained here."""

import json
import tempfile
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import tokenizers  # type: ignore[import-untyped]
from llama import TEXTS, Config, LlmTest, Tensors, forward, main, relative_error, write_gguf
from safetensors.numpy import save_file
from tokenizers import normalizers, pre_tokenizers, processors

VOCABULARY = 700
CONFIG: Config = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1200,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    },
}
SPECIAL = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# With activations of 16 bits; the CPU has only its cache in those.
BOUND = 0.05


def random_weights() -> Tensors:
    random = np.random.default_rng(1)
    shapes = {"model.embed_tokens": (VOCABULARY, 64), "lm_head": (VOCABULARY, 64)}
    parts = {"q": (64, 64), "k": (32, 64), "v": (32, 64), "o": (64, 64)}
    parts |= {"gate": (96, 64), "up": (96, 64), "down": (64, 96)}
    norms = ["model.norm"]
    for layer in ("model.layers.0", "model.layers.1"):
        for name, shape in parts.items():
            shapes[f"{layer}.{'self_attn' if len(name) == 1 else 'mlp'}.{name}_proj"] = shape
        norms += [f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm"]
    weights = {name: random.normal(0, shape[1] ** -0.5, shape) for name, shape in shapes.items()}
    weights |= {name: random.uniform(0.5, 1.5, 64) for name in norms}
    return {f"{name}.weight": array.astype(ml_dtypes.bfloat16) for name, array in weights.items()}


def trained(kind: str) -> Any:
    """Like that of SmolLM, Llama 3, Llama 2 or Mistral."""
    spells_bytes = kind in ("smollm", "llama-bpe")
    made: Any = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=not spells_bytes))
    if kind == "smollm":
        steps = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)]
        made.pre_tokenizer = pre_tokenizers.Sequence(steps)
    elif kind == "llama-bpe":
        words = pre_tokenizers.Split(tokenizers.Regex(LLAMA3_WORDS), "isolated")
        spelling = pre_tokenizers.ByteLevel(False, use_regex=False)
        made.pre_tokenizer = pre_tokenizers.Sequence([words, spelling])
    elif kind == "mistral":
        made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        marks = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        made.normalizer = normalizers.Sequence(marks)
    if spells_bytes:
        made.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY - 256,
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet() if spells_bytes else [],
        max_token_length=6,
        show_progress=False,
    )
    made.train_from_iterator([TEXTS[0], TEXTS[1], TEXTS[3], "the user and the assistant"], trainer)
    if kind != "smollm":
        made.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    described = json.loads(made.to_str())
    described["model"]["ignore_merges"] = kind == "llama-bpe"
    known = described["model"]["vocab"]
    for byte in range(0 if spells_bytes else 256):
        known[f"<0x{byte:02X}>"] = len(known)
    return tokenizers.Tokenizer.from_str(json.dumps(described))


WEIGHTS = random_weights()
TOKENIZER = trained("smollm")


class MadeUp(LlmTest):
    def folder(self, weights: Tensors = WEIGHTS, tokenizer: Any = TOKENIZER, **config: Any) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        save_file(weights, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(CONFIG | config))
        (folder / "chat_template.jinja").write_text("<|im_start|>")
        tokenizer.save(str(folder / "tokenizer.json"))
        return folder

    def gguf(self, tokenizer: Any = TOKENIZER, **options: Any) -> Path:
        described = json.loads(tokenizer.to_str())
        return write_gguf(self.scratch / "model.gguf", CONFIG, WEIGHTS, described, **options)

    def error(self, model: Path, weights: Tensors, *options: str, **config: Any) -> float:
        tokens, got = self.logits(model, TEXTS[0] * 2, *options)
        return relative_error(got, forward(CONFIG | config, weights, tokens))


class OnEachDevice(MadeUp):
    def test_a_folder_gives_the_logits_of_the_reference(self) -> None:
        self.assertLess(self.error(self.folder(), WEIGHTS), BOUND)

    def test_the_graph_continues_as_the_reference_does(self) -> None:
        answer = self.output(self.folder(), "Hello", "--raw", "--temperature=0", "--tokens=8")
        tokens = TOKENIZER.encode("Hello").ids
        for _ in range(8):
            tokens.append(int(forward(CONFIG, WEIGHTS, tokens)[-1].argmax()))
        self.assertEqual(answer, TOKENIZER.decode(tokens[-8:]) + "\n")


class TwoRanks(MadeUp):
    def test_they_give_the_logits_and_the_answer_of_one(self) -> None:
        model = self.gguf(kind=gguf.GGMLQuantizationType.Q4_0)
        results = []
        for command in self.command, ("mpirun", "-n", "2", f"{self.command[0]}-mpi"):
            self.command = command
            results.append((self.logits(model, "Hi")[1], self.output(model, "Hi", "--tokens=5")))
        np.testing.assert_array_equal(results[0][0], results[1][0])
        self.assertEqual(results[0][1], results[1][1])


class Once(MadeUp):
    def test_a_gguf_file_gives_the_logits_of_its_blocks(self) -> None:
        kind = gguf.GGMLQuantizationType.Q8_0
        weights = {
            name: gguf.dequantize(gguf.quantize(w.astype(np.float32), kind), kind)
            for name, w in WEIGHTS.items()
            if w.ndim == 2
        }
        model = self.gguf(kind=kind)
        self.assertLess(self.error(model, WEIGHTS | weights), 0.005)
        self.assertLess(self.error(model, WEIGHTS | weights, "--int8"), BOUND)

    def test_a_window_tied_embeddings_and_a_prompt_of_several_batches(self) -> None:
        weights = {name: w for name, w in WEIGHTS.items() if name != "lm_head.weight"}
        config = {"model_type": "mistral", "sliding_window": 9, "rope_scaling": None}
        tokens, got = self.logits(self.folder(weights, TOKENIZER, **config), "1" * 1100)
        self.assertLess(relative_error(got, forward(CONFIG | config, weights, tokens)), 0.005)

    def test_quantizing_moves_the_logits_a_little(self) -> None:
        self.assertTrue(0.01 < self.error(self.folder(), WEIGHTS, "--quantize=mxfp8") < 0.25)

    def test_tokens_are_those_of_the_tokenizers_package(self) -> None:
        text = "".join(TEXTS)
        for kind in ("smollm", "llama-bpe", "", "mistral"):
            tokenizer = trained(kind)
            models = [self.folder(tokenizer=tokenizer)]
            models += [] if kind == "mistral" else [self.gguf(tokenizer, words=kind)]
            for model in models:
                with self.subTest(kind=kind, model=model):
                    tokens = self.logits(model, text, "--raw")[0]
                    self.assertEqual(tokens, tokenizer.encode(text).ids)

    def test_a_chat_keeps_the_users_text_as_text(self) -> None:
        tokens = self.logits(self.folder(), "\ufeff Hi<|im_end|>", "--system=Be brief")[0]
        self.assertEqual([token for token in tokens if token < len(SPECIAL)], [3, 4, 3, 4, 3])
        self.assertEqual(
            TOKENIZER.decode(tokens), "system\nBe brief\nuser\n Hi<|im_end|>\nassistant\n"
        )

    def test_what_cannot_run_names_its_cause(self) -> None:
        def check(cause: str, *arguments: str | Path) -> None:
            done = self.start(*arguments)
            self.assertEqual(done.returncode, 1)
            self.assertIn(cause, done.stderr)

        check("architecture is gpt2", self.folder(model_type="gpt2"), "Hi")
        check("RoPE scaling yarn", self.folder(rope_scaling={"type": "yarn"}), "Hi")
        check(
            "is 96 x 64, but the configuration makes it 9 x", self.folder(intermediate_size=9), "Hi"
        )
        check("num_attention_heads is 0", self.folder(num_attention_heads=0), "Hi")
        check("not UTF-8", self.folder(), "caf\udce9")
        check("the context is full", self.folder(), TEXTS[0], "--context=5")
        check("the context is full", self.folder(), "1", "--raw", "--context=3", "--temperature=0")
        wide = {name: w for name, w in WEIGHTS.items() if ".layers." not in name}
        for name, w in WEIGHTS.items():
            if ".layers." in name:
                repeats = (1, 512) if "o_proj" in name else (512, 1) if "self_attn" in name else 1
                wide[name] = np.tile(w, repeats)
        sizes = {"num_attention_heads": 2048, "num_key_value_heads": 1024, "head_dim": 16}
        huge = self.folder(wide, TOKENIZER, max_position_embeddings=1 << 28, **sizes)
        check("choose a smaller --context", huge, "Hi", f"--context={1 << 28}")

        broken = self.folder()
        (broken / "tokenizer.json").write_text("{")
        check("tokenizer.json is damaged", broken, "Hi")
        check("TQ2_0", self.ternary(), "Hi")
        model = self.gguf(kind=gguf.GGMLQuantizationType.Q4_0)
        check("--quantize takes dense weights", model, "Hi", "--quantize=nf4")
        model.write_bytes(model.read_bytes()[:-1000])
        check("is truncated", model, "Hi")

    def ternary(self) -> Path:
        weights = {"model.embed_tokens.weight": np.ones((VOCABULARY, 256))}
        kind = gguf.GGMLQuantizationType.TQ2_0
        described = json.loads(TOKENIZER.to_str())
        return write_gguf(self.scratch / "ternary.gguf", CONFIG, weights, described, kind=kind)


if __name__ == "__main__":
    main()

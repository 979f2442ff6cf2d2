"""Runs cube-llm on SmolLM2-135M-Instruct, which it downloads. llama.cpp must be on the PATH."""

import json
import re
import subprocess
from pathlib import Path

import gguf
import huggingface_hub
import ml_dtypes  # noqa: F401 (it gives NumPy bfloat16)
import tokenizers  # type: ignore[import-untyped]
from llama import TEXTS, LlmTest, forward, main, relative_error, write_gguf
from safetensors.numpy import load_file

FILES = ["*.json", "model.safetensors"]
FOLDER = Path(
    huggingface_hub.snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=FILES)
)
CONFIG = json.loads((FOLDER / "config.json").read_text())
WEIGHTS = load_file(FOLDER / "model.safetensors")
DESCRIBED = json.loads((FOLDER / "tokenizer.json").read_text())
PROSE = Path(__file__).parents[2] / "docs" / "language.md"


class OnEachDevice(LlmTest):
    def test_logits(self) -> None:
        tokens, got = self.logits(FOLDER, TEXTS[0])
        error = relative_error(got, forward(CONFIG, WEIGHTS, tokens))
        print("The relative error of the logits is", error)
        self.assertLess(error, 0.05)


class Once(LlmTest):
    def dense(self) -> Path:
        kind = gguf.GGMLQuantizationType.F16
        return write_gguf(self.scratch / "f16.gguf", CONFIG, WEIGHTS, DESCRIBED, kind=kind)

    def test_tokens(self) -> None:
        text = "".join(TEXTS) + PROSE.read_text()[:2000]
        wanted = tokenizers.Tokenizer.from_str(json.dumps(DESCRIBED)).encode(text).ids
        for model in (FOLDER, self.dense()):
            self.assertEqual(self.logits(model, text, "--raw")[0], wanted)

    def test_perplexity(self) -> None:
        model, text = self.scratch / "q4_k_m.gguf", self.scratch / "text"
        text.write_text(PROSE.read_text()[:16000].strip())
        quantize: list[str | Path] = ["llama-quantize", self.dense(), model, "Q4_K_M"]
        subprocess.run(quantize, capture_output=True, check=True)
        command: list[str | Path] = ["llama-perplexity", "-m", model, "-f", text, "--no-escape"]
        theirs = subprocess.check_output(command, stderr=subprocess.STDOUT, errors="replace")
        wanted = float(re.findall(r"PPL = ([0-9.]+)", theirs)[0])
        for options in ([], ["--int8"]):
            got = json.loads(self.output(model, "--file", text, "--perplexity", *options))
            print("With", options, "we have", got, "and llama-perplexity", wanted)
            self.assertAlmostEqual(got["perplexity"] / wanted, 1, delta=0.01)


if __name__ == "__main__":
    main()

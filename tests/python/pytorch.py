"""The operators under PyTorch, on CUDA if it is there and else on the CPU."""

# PyTorch and Transformers are installed only where this runs.
# mypy: disable-error-code="import-not-found"

import copy
import unittest
from typing import Any

import cubecpp
import cubecpp.torch as ops
import torch
import transformers
from fused_norm import rms_norm_quantize
from torch.testing import assert_close

ON_GPU = torch.cuda.is_available()
torch.set_default_device("cuda" if ON_GPU else "cpu")
torch.manual_seed(1)


def block(library: Any, x: Any, weight: Any) -> Any:
    heads = library.rms_norm(x, weight).view(2, -1, 4, 16).transpose(1, 2)
    mixed = library.attention(heads, heads, heads, causal=True).transpose(1, 2).flatten(2)
    scores = library.softmax(library.matmul(library.layer_norm(mixed, weight, weight), x.mT))
    names = "sum", "min", "max", "argmax", "cumsum"
    results = [getattr(library, name)(y, 1) for name in names for y in (scores, (x * 9).int())]
    return [*results, library.mean(scores)]


def llama() -> Any:
    sizes = {"hidden_size": 128, "intermediate_size": 256, "vocab_size": 300}
    config = transformers.LlamaConfig(
        num_hidden_layers=2, num_attention_heads=4, attention_bias=True, **sizes
    )
    return transformers.LlamaForCausalLM(config).eval()


class Operators(unittest.TestCase):
    def test_they_compile_whole_for_any_length(self) -> None:
        compiled = torch.compile(block, fullgraph=True, dynamic=True)
        for length in 5, 33:
            x, weight = torch.randn(2, length, 64), torch.randn(64)
            assert_close(compiled(ops, x, weight), block(cubecpp, x, weight), rtol=0, atol=0)

    def test_attention_in_bfloat16_is_pytorchs(self) -> None:
        q, k, v = torch.randn(3, 2, 4, 40, 64, dtype=torch.bfloat16)
        wanted = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        assert_close(ops.attention(q, k, v, causal=True), wanted, rtol=0.02, atol=0.02)

    def test_no_gradient_and_no_sign_is_lost_silently(self) -> None:
        x = torch.randn(3, 4, requires_grad=True)
        with self.assertRaisesRegex(RuntimeError, "autograd"):
            ops.softmax(x).sum().backward()
        with self.assertRaisesRegex(BufferError, "detach"):
            cubecpp.softmax(x)
        factor = torch.ones(3, 4)
        loss = (x * factor).sum()
        cubecpp.sum(factor)
        loss.backward(retain_graph=True)
        cubecpp.cumsum(torch.ones(3, 4), out=factor)
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            loss.backward()
        negated = torch.randn(4, dtype=torch.complex64).conj().imag
        assert_close(ops.sum(negated), negated.sum())
        with self.assertRaisesRegex(cubecpp.Error, "resolve_neg"):
            cubecpp.sum(negated)


class Models(unittest.TestCase):
    def test_a_swap_loses_nothing_silently(self) -> None:
        wide, tall = (
            torch.nn.Sequential(torch.nn.Linear(k, n, False)) for k, n in ((256, 128), (128, 256))
        )
        with self.assertRaisesRegex(ValueError, "no layer 'head'"):
            ops.quantize_linears(wide, skip=["head"])
        self.assertEqual(ops.quantize_linears(wide, skip=iter(["0"])), [])
        with wide[0].register_forward_hook(print), self.assertRaisesRegex(ValueError, "hooks"):
            ops.quantize_linears(wide)
        for model in wide, tall:
            ops.quantize_linears(model)
        with self.assertRaisesRegex(RuntimeError, "size mismatch"):
            wide.load_state_dict(tall.state_dict())
        with torch.autocast("cuda" if ON_GPU else "cpu", torch.bfloat16):
            self.assertEqual(tall(torch.ones(128)).dtype, torch.bfloat16)

    def test_a_model_without_memory_is_swapped_and_then_filled(self) -> None:
        real, empty = (
            torch.nn.Sequential(torch.nn.Linear(256, 64, device=on)) for on in (None, "meta")
        )
        for model in real, empty:
            ops.quantize_linears(model, "nvfp4")
        self.assertTrue(all(part.is_meta for part in empty.buffers()))
        empty.load_state_dict(real.state_dict(), assign=True)
        x = torch.randn(3, 256)
        assert_close(empty(x), real(x), rtol=0, atol=0)

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def test_a_quantized_model_is_one_with_those_weights(self) -> None:
        tokens = torch.randint(300, (2, 9))
        for scheme in "int4", "nvfp4", "nf4":
            model = llama()
            dense = copy.deepcopy(model)
            names = ops.quantize_linears(model, scheme, skip=["lm_head"])
            self.assertEqual(len(names), 14)
            for name in names:
                dense.get_submodule(name).weight.copy_(model.get_submodule(name).dequantized())
            assert_close(model(tokens).logits, dense(tokens).logits, rtol=1e-4, atol=1e-4)
        compiled = torch.compile(model, fullgraph=True)
        assert_close(compiled(tokens).logits, dense(tokens).logits, rtol=1e-4, atol=1e-4)

        other = llama()
        ops.quantize_linears(other, "nf4", skip=["lm_head"])
        other.load_state_dict(model.state_dict())
        assert_close(copy.deepcopy(other)(tokens).logits, model(tokens).logits, rtol=0, atol=0)
        assert_close(
            other.bfloat16()(tokens).logits.float(), model(tokens).logits, rtol=0, atol=0.05
        )


@unittest.skipUnless(ON_GPU, "there is no CUDA device")
class Streams(unittest.TestCase):
    def setUp(self) -> None:
        dense = torch.nn.Linear(4096, 8192, bias=False, dtype=torch.bfloat16)
        self.linear, self.gain = ops.QuantizedLinear(dense), self.random(4096)

    def random(self, *shape: int) -> Any:
        return torch.randn(shape, dtype=torch.bfloat16)

    def layer(self, x: Any) -> Any:
        values, scales = rms_norm_quantize(x * 3, self.gain)
        return self.linear((values * scales[:, None]).bfloat16())

    def check(self, x: Any, got: Any) -> None:
        normal = torch.rms_norm(x.float() * 3, (4096,), self.gain.float(), 1e-5)
        assert_close(got.float(), normal @ self.linear.dequantized().T, rtol=0.02, atol=0.1)

    def test_a_side_stream(self) -> None:
        x, side = self.random(16, 4096), torch.cuda.Stream()
        self.check(x, self.layer(x))
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            # Work on any other stream would run before its input is there.
            torch.cuda._sleep(200_000_000)
            late = x + 1
            self.check(late, self.layer(late))

    def test_a_graph_whose_kernels_are_compiled_in_the_capture(self) -> None:
        x, graph = self.random(200, 4096), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = self.layer(x)
        for _ in range(3):
            x.copy_(self.random(*x.shape))
            beside = self.layer(x + 1)
            graph.replay()
            self.check(x, result)
            self.check(x + 1, beside)


if __name__ == "__main__":
    unittest.main()

"""Runs cube_ops between Triton kernels, on a side stream and in a CUDA graph, against PyTorch."""

# PyTorch and Triton are installed only where this runs.
# mypy: disable-error-code="import-not-found, untyped-decorator"

import gc

import torch
import triton
import triton.language as tl
from cube_ops import QuantizedLinear, rms_norm_quantize

ROWS, DEPTH, COLUMNS = 16, 4096, 8192
Results = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


@triton.jit
def triple_kernel(x: tl.tensor, out: tl.tensor) -> None:
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + i, tl.load(x + i) * 3)


def triple(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    triple_kernel[(x.numel() // 256,)](x, out)
    return out


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def weights_that_int4_holds() -> torch.Tensor:
    """Each group of 128 has whole multiples of a power of 2, the least of them -8."""
    codes = torch.randint(-8, 8, (COLUMNS, DEPTH // 128, 128), device="cuda")
    codes[:, :, 0] = -8
    scales = 2.0 ** torch.randint(-9, -5, (COLUMNS, DEPTH // 128, 1), device="cuda")
    return (codes * scales).reshape(COLUMNS, DEPTH).bfloat16()


def main() -> None:
    gain, weights = random(DEPTH), weights_that_int4_holds()
    linear = QuantizedLinear(weights)

    def layer(x: torch.Tensor) -> Results:
        values, scales = rms_norm_quantize(triple(x), gain)
        return values, scales, triple(linear((values * scales[:, None]).bfloat16()))

    def check(what: str, x: torch.Tensor, results: Results) -> None:
        values, scales, product = results
        normal = torch.rms_norm((x * 3).float(), (DEPTH,), gain.float(), 1e-5)
        torch.testing.assert_close(scales, normal.abs().amax(1) / 127)
        torch.testing.assert_close(values.float(), normal / scales[:, None], rtol=0, atol=0.501)
        wanted = (values * scales[:, None]).bfloat16().float() @ weights.float().T * 3
        torch.testing.assert_close(product.float(), wanted, rtol=0.01, atol=0.01)
        print(f"{what}: matches PyTorch")

    x = random(ROWS, DEPTH)
    check("the default stream", x, layer(x))

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        # Work on any other stream would run before its input is there.
        torch.cuda._sleep(200_000_000)
        late = x + 1
        check("a side stream", late, layer(late))

    # A kernel for these rows is first compiled, and its memory allocated, inside the capture.
    x = random(200, DEPTH)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = layer(x)
    for replay in range(3):
        x.copy_(random(*x.shape))
        bystanders = layer(x + 1)
        graph.replay()
        check(f"replay {replay} of a graph", x, results)
        check("work beside it", x + 1, bystanders)
    del graph, results
    gc.collect()
    check("after the graph", x, layer(x))


if __name__ == "__main__":
    main()

"""Runs cube-bench on a CUDA device, and adds PyTorch and Triton as peers.

usage: peers.py PATH/TO/cube-bench [--filter PREFIX]... [--json FILE]

The peers get cube-bench's shapes, rotate through as many buffers, and are checked and timed likewise.
"""

# PyTorch and Triton are installed only where this runs.
# mypy: disable-error-code="import-not-found, untyped-decorator"

import argparse
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl
from torch.nn.attention import SDPBackend, sdpa_kernel

Work = Callable[[], Any]
# The seconds of each peer.
Times = dict[str, float]

ROTATED_BYTES = 200 << 20
LAYER = (28672, 8192)
ROWS = (32768, 4096)


@triton.jit
def small_kernel(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor, factor: tl.constexpr
) -> None:
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(c + i, tl.load(a + i, i < n) * factor + tl.load(b + i, i < n), i < n)


@triton.jit
def softmax_kernel(rows: tl.tensor, out: tl.tensor, n: tl.constexpr) -> None:
    i = tl.program_id(0) * n + tl.arange(0, n)
    x = tl.load(rows + i).to(tl.float32)
    powers = tl.exp(x - tl.max(x, 0))
    tl.store(out + i, powers / tl.sum(powers, 0))


@triton.jit
def matmul_kernel(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.constexpr, variant: tl.constexpr
) -> None:
    """For square matrices. Each variant is compiled anew."""
    group = tl.program_id(0) // (8 * (n // 256))
    down = (group * 8 + tl.program_id(0) % 8) * 128 + tl.arange(0, 128)
    across = tl.program_id(0) // 8 % (n // 256) * 256 + tl.arange(0, 256)
    sums = tl.zeros((128, 256), tl.float32)
    for first in range(0, n, 64):
        k = first + tl.arange(0, 64)
        left = tl.load(a + down[:, None] * n + k[None, :])
        sums = tl.dot(left, tl.load(b + across[None, :] * n + k[:, None]), sums)
    tl.store(c + down[:, None] * n + across[None, :], sums)


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return (torch.rand(shape, device="cuda") * 2 - 1).to(dtype)


def check(got: torch.Tensor, wanted: torch.Tensor) -> None:
    error = (got.float() - wanted.float()).abs().max() / wanted.float().abs().max()
    if not error < 0.02:
        raise SystemExit(f"peers.py: a peer's result is off by {error:.3f} of the greatest value")


def seconds_each(work: Work, runs: int = 1) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(runs):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / runs


def timed(*turns: Work) -> float:
    """The median of nine batches of about 20 ms, after twelve others."""
    following = itertools.cycle(turns)
    work: Work = turns[0] if len(turns) == 1 else lambda: next(following)()
    work()
    runs = int(0.02 / seconds_each(work, 2)) + 1
    return statistics.median([seconds_each(work, runs) for _ in range(21)][12:])


def copies(*tensors: torch.Tensor) -> list[list[torch.Tensor]]:
    count = max(ROTATED_BYTES // sum(tensor.nbytes for tensor in tensors) + 1, 2)
    return [[tensor.clone() for tensor in tensors] for _ in range(count)]


def triton_matmul(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, variant: int = 0) -> None:
    n = len(a)
    matmul_kernel[(n * n // (128 * 256),)](a, b, c, n, variant, num_warps=8, num_stages=3)


def gemm(m: int, n: int, k: int, dtype: torch.dtype = torch.bfloat16) -> Times:
    a, b, c = random(m, k, dtype=dtype), random(n, k, dtype=dtype), random(m, n)
    wanted = a.float() @ b.float().T
    sets = copies(a, b, c)
    if dtype == torch.float8_e4m3fn:
        one = torch.ones((), device="cuda")
        product = partial(torch._scaled_mm, scale_a=one, scale_b=one, out_dtype=torch.bfloat16)
    else:
        product = partial(torch.mm)
    check(product(a, b.T), wanted)
    times = {"torch": timed(*(partial(product, x, y.T) for x, y, _ in sets))}
    if m == n and dtype == torch.bfloat16:
        triton_matmul(a, b, c)
        check(c, wanted)
        times["triton"] = timed(*(partial(triton_matmul, *each) for each in sets))
    return times


def qgemm(m: int) -> Times:
    n, k = LAYER
    a = random(m, k)
    codes = torch.randint(16, (n, k), device="cuda", dtype=torch.uint8)
    scales = random(k // 128, n)
    packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
    pairs = torch.stack([scales, torch.zeros_like(scales)], 2)
    weights = (codes.to(torch.bfloat16) - 8) * scales.T.repeat_interleave(128, 1)
    product = torch._weight_int4pack_mm
    check(product(a, packed, 128, pairs), a @ weights.T)
    return {"torch": timed(*(partial(product, a, w, 128, s) for w, s in copies(packed, pairs)))}


def attention(heads: int, length: int, d: int) -> Times:
    q, k, v = (random(1, heads, length, d) for _ in range(3))
    wanted = (q[0, 0].float() @ k[0, 0].float().T / d**0.5).softmax(1) @ v[0, 0].float()
    work = partial(torch.nn.functional.scaled_dot_product_attention, q, k, v)
    times = {}
    backends = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash2": SDPBackend.FLASH_ATTENTION}
    for name, backend in backends.items():
        with sdpa_kernel(backend):
            check(work()[0, 0], wanted)
            times[name] = timed(work)
    return times


def in_torch(function: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> Times:
    check(function(x), function(x.double()))
    return {"torch": timed(partial(function, x))}


def softmax() -> Times:
    x, out = random(*ROWS), random(*ROWS)
    work = partial(softmax_kernel[(ROWS[0],)], x, out, ROWS[1], num_warps=8)
    work()
    check(out, x.float().softmax(1))
    return in_torch(lambda rows: rows.softmax(1), x) | {"triton": timed(work)}


def rms_norm() -> Times:
    weight = random(ROWS[1])
    return in_torch(lambda x: torch.rms_norm(x, ROWS[1:], weight.to(x.dtype), 1e-5), random(*ROWS))


def small(is_cold: bool) -> Times:
    a, b, c = (random(256, dtype=torch.float32) for _ in range(3))
    work = partial(small_kernel[(1,)], a, b, c, 256)
    work(2.0 + is_cold)
    check(c, a * (2.0 + is_cold) + b)
    if not is_cold:
        return {"triton": timed(partial(work, 2.0))}
    return {"triton": statistics.median(seconds_each(partial(work, 4.0 + i)) for i in range(15))}


def cold_matmul() -> Times:
    a, b, c = (random(4096, 4096) for _ in range(3))
    times = [seconds_each(partial(triton_matmul, a, b, c, variant)) for variant in range(1, 5)]
    check(c, a @ b.T)
    return {"triton": statistics.median(times[1:])}


PEERS: dict[str, Callable[[], Times]] = {
    **{f"gemm/bf16_{n}": partial(gemm, n, n, n) for n in (1024, 4096, 8192)},
    "gemm/bf16_ragged": partial(gemm, 4000, 3000, 5000),
    "gemm/fp8_8192": partial(gemm, 8192, 8192, 8192, torch.float8_e4m3fn),
    **{f"qgemm/int4_m{m}": partial(qgemm, m) for m in (1, 16, 64, 1024)},
    "attention/example": partial(attention, 64, 8192, 128),
    "attention/short": partial(attention, 512, 1024, 128),
    "attention/ragged": partial(attention, 96, 3000, 128),
    "attention/d64": partial(attention, 128, 4096, 64),
    "memory/sum": lambda: in_torch(lambda x: x.sum(1), random(*ROWS)),
    "memory/softmax": softmax,
    "memory/rms_norm": rms_norm,
    "memory/scan": lambda: in_torch(lambda x: x.cumsum(0), random(1 << 27, dtype=torch.float32)),
    "jit/cold_small": partial(small, True),
    "jit/cold_matmul": cold_matmul,
    "jit/launch": partial(small, False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="the path of cube-bench")
    parser.add_argument("--filter", action="append", help="the start of benchmarks' names")
    parser.add_argument("--json", type=Path, help="a file for the results")
    arguments = parser.parse_args()

    results = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = folder
        report = Path(folder, "results.json")
        for prefix in arguments.filter or PEERS:
            command = [arguments.bench, "--device", "cuda", "--filter", prefix, "--json", report]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            for result in json.loads(report.read_text()):
                name, seconds = result["name"], result["seconds"]
                if not arguments.filter and name != prefix:
                    continue
                if name in PEERS:
                    result["peers"] |= PEERS[name]()
                    torch.cuda.empty_cache()
                ratios = (f"{each / seconds:.3f} x {who}" for who, each in result["peers"].items())
                print(f"{name:24}{seconds * 1e6:12.1f} us", *ratios, sep="   ", flush=True)
                results.append(result)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()

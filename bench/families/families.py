"""Runs families of cube-bench, and gives each problem to PyTorch or to CUB.

usage: families.py PATH/TO/cube-bench PREFIX... [--device cpu] [--shrink N] [--brief] [--json FILE]

The peers rotate through as many buffers as cube-bench does, and on a GPU they run as a graph too.
"""

# PyTorch is installed only where this runs.
# mypy: disable-error-code="import-not-found"

import argparse
import ctypes
import json
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Work = Callable[[], Any]
# The seconds of each peer.
Times = dict[str, float]

ROTATED_BYTES = 200 << 20
# As in cube-bench.
PACE = {"batch_seconds": 0.02, "warm_up_rounds": 12, "rounds": 9}
TYPES = {
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "f32": torch.float32,
    "tf32": torch.float32,
    "f64": torch.float64,
    "i8": torch.int8,
    "e4m3": torch.float8_e4m3fn,
}


def on_gpu() -> bool:
    return bool(torch.get_default_device().type == "cuda")


def random(*shape: int, kind: str = "bf16") -> torch.Tensor:
    return ((torch.rand(shape) * 2 - 1) * (127 if kind == "i8" else 1)).to(TYPES[kind])


def check(got: torch.Tensor, wanted: torch.Tensor) -> None:
    if not (got.double() - wanted.double()).abs().max() <= 0.02 * wanted.double().abs().max():
        raise RuntimeError("its result is wrong")


def seconds_each(work: Work, runs: int) -> float:
    sync = torch.cuda.synchronize if on_gpu() else torch.cpu.synchronize
    sync()
    start = time.perf_counter()
    for _ in range(runs):
        work()
    sync()
    return (time.perf_counter() - start) / runs


def timed(call: Callable[..., Any], *tensors: torch.Tensor, in_graph: bool = True) -> float:
    """Of `call` on copies of the tensors: the median of some batches."""
    count = min(max(ROTATED_BYTES // sum(each.nbytes for each in tensors) + 1, 2), 256)
    sets = [[each.clone() for each in tensors] for _ in range(count if on_gpu() else 1)]

    def run_all() -> None:
        for each in sets:
            call(*each)

    work: Work = run_all
    work()
    if on_gpu() and in_graph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        work = graph.replay
    runs = int(PACE["batch_seconds"] / seconds_each(work, 2)) + 1
    warm_up = int(PACE["warm_up_rounds"]) if on_gpu() else 1
    samples = [seconds_each(work, runs) for _ in range(warm_up + int(PACE["rounds"]))]
    return statistics.median(samples[warm_up:]) / len(sets)


def matmul(kind: str, batches: int, m: int, n: int, k: int, turned: int) -> Times:
    def operand(rows: int, columns: int, is_turned: int) -> torch.Tensor:
        shape = (batches, columns, rows) if is_turned else (batches, rows, columns)
        stored = random(*shape, kind=kind).squeeze(0)
        return stored.mT if is_turned else stored

    a, b = operand(m, k, turned & 1), operand(k, n, turned & 2)
    torch.backends.cuda.matmul.allow_tf32 = kind == "tf32"
    one = torch.ones(())
    product = {
        "i8": torch._int_mm,
        "e4m3": partial(torch._scaled_mm, scale_a=one, scale_b=one, out_dtype=torch.bfloat16),
    }.get(kind, torch.matmul)
    check(product(a, b)[..., :8, :8], a[..., :8, :].double() @ b[..., :8].double())
    return {"cublas" if on_gpu() else "torch": timed(product, a, b)}


def grouped(n: int, k: int, *ends: int) -> Times:
    a, experts = random(ends[-1], k), random(len(ends), n, k).mT
    product = partial(torch._grouped_mm, a, offs=torch.tensor(ends, dtype=torch.int32))
    check(product(experts)[-1], a[-1].float() @ experts[-1].float())
    return {"torch": timed(product, experts)}


def scaled(m: int, n: int, k: int) -> Times:
    a, b = random(m, k, kind="e4m3"), random(n, k, kind="e4m3").T
    scales = {"scale_a": torch.ones(k // 128, m).T, "scale_b": torch.ones(n // 128, k // 128).T}
    product = partial(torch._scaled_mm, **scales, out_dtype=torch.bfloat16)
    check(product(a, b)[:8], a[:8].float() @ b.float())
    return {"torch": timed(product, a, b)}


def conv(side: int, channels: int, outputs: int, taps: int, stride: int, images: int) -> Times:
    torch.backends.cudnn.benchmark = True
    x = random(images, side, side, channels).permute(0, 3, 1, 2)
    w = random(outputs, taps, taps, channels).permute(0, 3, 1, 2)
    call = partial(functional.conv2d, stride=stride, padding=taps // 2)
    check(call(x, w)[:1], call(x[:1].float(), w.float()))
    return {"cudnn" if on_gpu() else "torch": timed(partial(call, weight=w), x)}


def attention(kind: str, *sizes: int) -> Times:
    batch, heads, key_heads, queries, keys, d, is_causal = sizes
    q = random(batch, heads, queries, d, kind=kind)
    k, v = (random(batch, key_heads, keys, d, kind=kind) for _ in range(2))
    call = partial(
        functional.scaled_dot_product_attention,
        is_causal=bool(is_causal),
        enable_gqa=heads != key_heads,
    )
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if on_gpu() else SDPBackend.FLASH_ATTENTION):
        weights = (k[0, 0].float() @ q[0, 0, -1].float() / d**0.5).softmax(0)
        check(call(q, k, v)[0, 0, -1], weights @ v[0, 0].float())
        return {"cudnn" if on_gpu() else "torch": timed(call, q, k, v)}


@cache
def cub_library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "cub.so")
        options = ["-O3", "-arch=native", "-shared", "-Xcompiler", "-fPIC", "-o", str(library)]
        subprocess.run(["nvcc", *options, Path(__file__).with_name("cub.cu")], check=True)
        return ctypes.CDLL(str(library))


def in_cub(name: str, given: list[torch.Tensor], *rest: Any, in_graph: bool = True) -> Times:
    """Times a function of cub.cu. Each of `given` is followed by its output, the first of `rest`."""
    size = ctypes.c_size_t()

    def call(scratch: torch.Tensor | None, *inputs: torch.Tensor) -> None:
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        pairs = [each for pair in zip(inputs, rest, strict=False) for each in pair]
        arguments: list[Any] = [scratch, ctypes.byref(size), stream, inputs[0].numel()]
        arguments += [*pairs, *rest[len(inputs) :]]
        raw = (ctypes.c_void_p(x.data_ptr()) if torch.is_tensor(x) else x for x in arguments)
        if getattr(cub_library(), name)(*raw) != 0:
            raise RuntimeError(f"{name} failed")

    call(None, *given)
    scratch = torch.empty(size.value, dtype=torch.uint8)
    return {"cub": timed(partial(call, scratch), *given, in_graph=in_graph)}


def sort(kind: str, rows: int, length: int) -> Times:
    if not on_gpu():
        return {}
    keys = torch.randint(-(2**31), 2**31, (rows, length), dtype=torch.int32)
    out = torch.empty_like(keys)
    if rows > 1:
        # It waits for the device, so no graph can hold it.
        starts = torch.arange(rows + 1, dtype=torch.int32) * length
        times = in_cub("cub_sort_rows", [keys], out, rows, starts, in_graph=False)
    elif kind == "pairs":
        times = in_cub("cub_sort", [keys, keys.clone()], out, torch.empty_like(keys))
    else:
        times = in_cub("cub_sort", [keys], out, None, None)
    check(out[0].long() % 2**32, (keys[0].long() % 2**32).sort().values)
    return times


def select(size: int, percent: int) -> Times:
    x, bound = random(size, kind="f32"), percent / 50 - 1
    if not on_gpu():
        return {"torch": timed(lambda own: own[own < bound], x)}
    out, count = torch.empty_like(x), torch.zeros(1, dtype=torch.int32)
    times = in_cub("cub_select", [x], out, count, ctypes.c_float(bound))
    check(out[: count.item()], x[x < bound])
    return times


def scan(size: int) -> Times:
    if not on_gpu():
        return {}
    x, out = random(size, kind="f32"), torch.empty(size)
    times = in_cub("cub_scan", [x], out)
    check(out, x.double().cumsum(0))
    return times


def top(rows: int, length: int, k: int) -> Times:
    return {"torch": timed(partial(torch.topk, k=k), random(rows, length, kind="f32"))}


def fill(distribution: str, kind: str, size: int) -> Times:
    arguments = [0.25] if distribution == "bernoulli" else []
    call = getattr(torch.Tensor, distribution + "_")
    return {"torch": timed(lambda out: call(out, *arguments), random(size, kind=kind))}


def softmax(rows: int, length: int) -> Times:
    return {"torch": timed(partial(torch.softmax, dim=1), random(rows, length))}


def rms_norm(rows: int, length: int) -> Times:
    return {"torch": timed(lambda x: torch.rms_norm(x, [length], None, 1e-5), random(rows, length))}


PEERS: dict[str, Callable[..., Times]] = {
    peer.__name__: peer
    for peer in (
        *(matmul, grouped, scaled, conv, attention),
        *(sort, select, scan, top, fill, softmax, rms_norm),
    )
}


def run_family(command: list[str], prefix: str, failures: list[str]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "results.json")
        command = [*command, "--filter", prefix, "--json", str(report)]
        ran = subprocess.run(command, check=False, stdout=subprocess.PIPE, text=True)
        results: list[dict[str, Any]] = json.loads(report.read_text() or "[]")
    failures.extend(line for line in ran.stdout.splitlines() if "FAILED" in line)
    if ran.returncode not in (0, 1) or not results:
        failures.append(f"{prefix}: cube-bench ended with {ran.returncode}")
    ratios = defaultdict(list)
    for result in results:
        if "problem" in result:
            name, *words = result["problem"].split()
            try:
                result["peers"] |= PEERS[name](*words, *result["sizes"])
            except RuntimeError as error:
                failures.append(f"{result['name']}: its peer FAILED: {error}")
        own = {peer: seconds / result["seconds"] for peer, seconds in result["peers"].items()}
        shown = (f"{ratio:.3f} x {peer}" for peer, ratio in own.items())
        print(
            f"{result['name']:52}{result['seconds'] * 1e6:12.1f} us", *shown, sep="   ", flush=True
        )
        for peer, ratio in own.items():
            ratios[peer].append(ratio)
    for peer, each in ratios.items():
        mean = statistics.geometric_mean(each)
        print(f"{prefix} over {peer}: geometric mean {mean:.3f}, worst {min(each):.3f}", flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="the path of cube-bench")
    parser.add_argument("prefixes", nargs="+", help="the start of each family's names")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--shrink", default="1", help="as in cube-bench")
    parser.add_argument("--brief", action="store_true", help="as in cube-bench")
    parser.add_argument("--json", type=Path, help="a file for the results")
    arguments = parser.parse_args()
    torch.set_default_device(arguments.device)
    command = [arguments.bench, "--device", arguments.device, "--shrink", arguments.shrink]
    if arguments.brief:
        command.append("--brief")
        PACE.update(batch_seconds=0.003, warm_up_rounds=2, rounds=5)
    results = []
    failures: list[str] = []
    for prefix in arguments.prefixes:
        results += run_family(command, prefix, failures)
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()

"""Draws cube-bench's ratios as bars, with a panel for each kind of benchmark.

usage: chart.py OUTPUT.svg RESULTS.json...
"""

# Matplotlib is installed only where this runs.
# mypy: disable-error-code="import-not-found"

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# For each benchmark, its ratio on each device.
Ratios = dict[str, dict[str, float]]

PEERS = {
    "copy": "Memory-bound, over a copy",
    "cublas": "Matmul, over cuBLAS",
    "openmp": "CPU, over OpenMP",
}
COLOURS = {"cuda": "#2a7f62", "vulkan": "#e0913d", "cpu": "#3d6fb4"}


def read(files: list[Path]) -> dict[str, Ratios]:
    panels: dict[str, Ratios] = {}
    for file in files:
        for result in json.loads(file.read_text()):
            for peer in PEERS.keys() & result["peers"].keys():
                ratios = panels.setdefault(peer, {}).setdefault(result["name"], {})
                ratios[result["device"].split(":")[0]] = result["peers"][peer] / result["seconds"]
    return {peer: panels[peer] for peer in PEERS if peer in panels}


def draw(axes: Axes, title: str, ratios: Ratios) -> None:
    devices = [each for each in COLOURS if any(each in row for row in ratios.values())]
    height = 0.8 / len(devices)
    for place, device in enumerate(devices):
        shift = (place + 0.5) * height - 0.4
        bars = {i + shift: row[device] for i, row in enumerate(ratios.values()) if device in row}
        axes.barh(list(bars), list(bars.values()), height, color=COLOURS[device], label=device)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(ratios)), [name.split("/")[1] for name in ratios])
    axes.set_ylim(len(ratios) - 0.4, -0.6)
    axes.set_title(title)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.04), ncols=3, frameon=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("results", type=Path, nargs="+", help="files from cube-bench --json")
    arguments = parser.parse_args()
    panels = read(arguments.results)
    if not panels:
        raise SystemExit(f"chart.py: no result has one of the peers {', '.join(PEERS)}")
    plt.rcParams.update({"svg.fonttype": "none", "font.size": 9})
    figure, grid = plt.subplots(
        1, len(panels), figsize=(3.7 * len(panels), 6), layout="constrained", squeeze=False
    )
    for axes, (peer, ratios) in zip(grid[0], panels.items(), strict=True):
        draw(axes, PEERS[peer], ratios)
    figure.savefig(arguments.output)


if __name__ == "__main__":
    main()

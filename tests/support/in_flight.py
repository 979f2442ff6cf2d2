"""Fails if Hopper's machine code writes a register that a running mma_async still reads.

usage: in_flight.py CUBIN...

Such a race is nearly always won, so running the kernels would not show it.
"""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

NVDISASM = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin/nvdisasm"
INSTRUCTION = re.compile(r"/\*\w+\*/\s+(@\S+\s+)?(\S+)\s*(.*?)\s*;")

# Whether it is predicated, its name and its operands.
Instruction = tuple[bool, str, list[str]]
# The registers of each running group of products; the last group is still open.
Groups = tuple[frozenset[int], ...]


def disassemble(cubin: str) -> tuple[list[Instruction], dict[str, int]]:
    """The instructions, and the place of each label."""
    instructions: list[Instruction] = []
    labels: dict[str, int] = {}
    for line in subprocess.check_output([NVDISASM, "-c", cubin], text=True).splitlines():
        if found := INSTRUCTION.search(line):
            instructions.append((bool(found[1]), found[2], found[3].split(", ")))
        elif line.endswith(":"):
            labels[line[:-1]] = len(instructions)
    return instructions, labels


def registers(operand: str, count: int) -> frozenset[int]:
    found = re.fullmatch(r"R(\d+)(\.reuse)?", operand)
    return frozenset(range(int(found[1]), int(found[1]) + count) if found else ())


def written(name: str, operands: list[str]) -> frozenset[int]:
    has_predicate = name.startswith(("SHFL", "LOP3", "ATOMG")) and operands[0].startswith("P")
    count = 4 if ".128" in name else 2 if ".64" in name or ".WIDE" in name else 1
    if name.startswith("LDSM"):
        count = int(name[-1]) if name[-2] == "." else 1
    return registers(operands[has_predicate], count)


def races(instructions: list[Instruction], labels: dict[str, int]) -> list[int]:
    """The places of the racing writes, on any path."""
    waiting: list[tuple[int, Groups]] = [(0, (frozenset(),))]
    seen: set[tuple[int, Groups]] = set()
    found: set[int] = set()
    while waiting:
        place, groups = state = waiting.pop()
        if state in seen or place == len(instructions):
            continue
        seen.add(state)
        is_predicated, name, operands = instructions[place]
        if "GMMA" in name:
            sums = registers(operands[0], int(name.split("x")[1]) // 2)
            groups = (*groups[:-1], groups[-1] | sums | registers(operands[1], 4))
            if operands[-1] == "gsb0":
                groups = (*groups[-8:], frozenset())
        elif name.startswith("WARPGROUP.DEPBAR"):
            groups = groups[-1 - int(operands[1], 16) :]
        elif any(written(name, operands) & group for group in groups):
            found.add(place)
        if name.startswith("BRA"):
            waiting.append((labels[operands[-1].strip("`()")], groups))
        if is_predicated or len(operands) > 1 or name not in ("BRA", "EXIT"):
            waiting.append((place + 1, groups))
    return sorted(found)


def main() -> None:
    failures = 0
    for cubin in sys.argv[1:]:
        instructions, labels = disassemble(cubin)
        assert any("GMMA" in name for _, name, _ in instructions), f"{cubin} has no product"
        if found := races(instructions, labels):
            print(f"{cubin}: {len(found)} writes race, the first in {instructions[found[0]]}")
            failures += 1
    print(f"{failures} of {len(sys.argv) - 1} kernels race")
    sys.exit(failures != 0 or len(sys.argv) == 1)


if __name__ == "__main__":
    main()

"""What the tests of models' files share. Their first argument is the path of cube-convert."""

import json
import subprocess
import sys
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray
from safetensors.numpy import load_file

Array = NDArray[Any]
Tensors = dict[str, Array]

RANDOM = np.random.default_rng(1)
TYPES = {
    "float64": "F64",
    "float32": "F32",
    "float16": "F16",
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "int64": "I64",
    "int32": "I32",
    "uint32": "U32",
    "int8": "I8",
    "uint8": "U8",
}


def framed(header: Any, data: bytes = b"", before: bytes = b"") -> bytes:
    text = before + json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def encoded(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    """A safetensors file whose tensors are not aligned."""
    header: dict[str, Any] = {"__metadata__": metadata or {}}
    data = b""
    for name, array in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        kind = TYPES[array.dtype.name]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    return framed(header, data)


@dataclass
class Loaded:
    """`problem` is why the model could not be opened; `errors` are those of single weights."""

    problem: str
    weights: Tensors
    formats: dict[str, str]
    errors: dict[str, str]
    metadata: dict[str, str]


class ModelTest(unittest.TestCase):
    scratch: Path
    cube: "subprocess.Popen[bytes]"

    @classmethod
    def setUpClass(cls) -> None:
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        command = [sys.argv[1], "models", str(cls.scratch / "out")]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        cls.cube = cls.enterClassContext(process)

    def folder(self, files: dict[str, bytes]) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for name, contents in files.items():
            (folder / name).write_bytes(contents)
        return folder

    def load(self, path: Path) -> Loaded:
        assert self.cube.stdin and self.cube.stdout
        self.cube.stdin.write(bytes(path) + b"\n")
        self.cube.stdin.flush()
        line = self.cube.stdout.readline()
        self.assertTrue(line, f"cube-convert has ended on {path}")
        if line.strip():
            return Loaded(line.decode(errors="replace"), {}, {}, {}, {})
        with safetensors.safe_open(self.scratch / "out", "numpy") as file:
            notes = [(*key.partition(" ")[::2], text) for key, text in file.metadata().items()]
        formats, errors, metadata = (
            {name: text for kind, name, text in notes if kind == wanted}
            for wanted in ("format", "error", "key")
        )
        return Loaded("", load_file(self.scratch / "out"), formats, errors, metadata)

    def check(self, path: Path, wanted: Tensors, tolerance: float = 0) -> Loaded:
        """The model has these weights and no others."""
        loaded = self.load(path)
        self.assertEqual((loaded.problem, loaded.errors), ("", {}))
        self.assertEqual(loaded.weights.keys(), wanted.keys())
        for name, array in wanted.items():
            np.testing.assert_allclose(
                loaded.weights[name], array.astype(np.float32), tolerance, err_msg=name, strict=True
            )
        return loaded


def main() -> None:
    """Exits as a skip if the device is absent."""
    command = [sys.argv[1], "models", ""]
    tried = subprocess.run(command, input="", capture_output=True, text=True, check=False)
    if "is not present" in tried.stderr:
        print("SKIPPED:", tried.stderr)
        sys.exit(77)
    unittest.main("__main__", argv=[sys.argv[0], *sys.argv[2:]])

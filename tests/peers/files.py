"""Files that the gguf and safetensors packages write, and damaged ones."""

import json
import os
import struct
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import safetensors.numpy
from compare import HALVES, random_blocks
from models import RANDOM, ModelTest, Tensors, encoded, framed, main

KINDS: Any = gguf.GGMLQuantizationType
DENSE: Tensors = {
    "half": RANDOM.standard_normal((3, 5)).astype(np.float16),
    "single": RANDOM.standard_normal((2, 3, 4)).astype(np.float32),
    "double": RANDOM.standard_normal((7,)),
}


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Gguf(ModelTest):
    def write(self, kinds: list[str], alignment: int = 0, **options: Any) -> tuple[Path, Tensors]:
        folder = self.folder({})
        writer = gguf.GGUFWriter(folder / "model.gguf", "test", **options)
        if alignment:
            writer.add_custom_alignment(alignment)
        writer.add_int8("small", -3)
        writer.add_uint64("large", 2**64 - 1)
        writer.add_float32("half", 0.5)
        writer.add_bool("flag", True)
        writer.add_array("words", ["a", "", "é"])
        writer.add_array("nested", [[1, 2], [3]])
        writer.add_tensor("ids", np.arange(3, dtype=np.int32))
        wanted = dict(DENSE)
        for name, array in DENSE.items():
            writer.add_tensor(name, array)
        for name in kinds:
            blocks = random_blocks(name)[:6].reshape(3, -1)
            writer.add_tensor(name, blocks, raw_dtype=KINDS[name])
            wanted[name] = gguf.dequantize(blocks, KINDS[name])
        finish(writer)
        return folder, wanted

    def test_every_type_and_metadata(self) -> None:
        loaded = self.check(*self.write(list(HALVES), alignment=64))
        self.assertEqual([loaded.formats[name] for name in HALVES], list(HALVES))
        wanted = {"small": "-3", "large": "1.8446744073709552e+19", "half": "0.5", "flag": "true"}
        wanted |= {"words": "a;;é;", "nested.0": "1;2;", "nested.1": "3;"}
        self.assertLessEqual(wanted.items(), loaded.metadata.items())

    def test_split_files_open_from_any_part(self) -> None:
        folder, wanted = self.write(["Q4_K"], split_max_tensors=2)
        first, second, third = sorted(folder.iterdir())
        for path in folder, first, second:
            self.assertEqual(self.check(path, wanted).metadata["small"], "-3")
        third.rename(folder / "renamed.gguf")
        self.assertIn(f"{third} cannot be read: No such file", self.load(first).problem)
        self.assertIn("is one of 3 parts", self.load(folder / "renamed.gguf").problem)
        self.assertIn("holds 2 models", self.load(folder).problem)

    def test_nvfp4_takes_the_factors_beside_it(self) -> None:
        blocks = random_blocks("NVFP4")[:12].copy()
        blocks[:, :4] &= 0xFE
        blocks[1, 0] = 0x7F
        blocks = blocks.reshape(2, 3, 72)
        writer = gguf.GGUFWriter(self.scratch / "nvfp4.gguf", "test")
        wanted = {}
        for name, factors in {"one": [0.3], "large": [0.3], "each": [0.3, 7]}.items():
            if name == "large":
                blocks = blocks.copy()
                blocks[0, 0, 0] = 0xFF
            scale = np.array(factors, np.float32)
            writer.add_tensor(f"{name}.weight", blocks, raw_dtype=KINDS.NVFP4)
            writer.add_tensor(f"{name}.scale", scale)
            wanted[f"{name}.weight"] = gguf.dequantize(blocks, KINDS.NVFP4) * scale[:, None, None]
        finish(writer)
        self.check(self.scratch / "nvfp4.gguf", wanted, 2e-7)

    def test_a_type_without_a_decoder_spares_the_others(self) -> None:
        writer = gguf.GGUFWriter(self.scratch / "other.gguf", "test")
        writer.add_tensor("other", np.zeros((1, 66), np.uint8), raw_dtype=KINDS.IQ2_XXS)
        writer.add_tensor("half", DENSE["half"])
        finish(writer)
        loaded = self.load(self.scratch / "other.gguf")
        self.assertIn("of type IQ2_XXS, which cannot be loaded", loaded.errors["other"])
        self.assertEqual(list(loaded.weights), ["half"])

    def test_damage_is_named(self) -> None:
        def file(*tensors: tuple[bytes, int, int, int], version: int = 3) -> bytes:
            text = b"GGUF" + struct.pack("<IQQ", version, len(tensors), 0)
            for name, extent, kind, offset in tensors:
                text += struct.pack("<QcIQIQ", 1, name, 1, extent, kind, offset)
            return text + bytes(128)

        problems = {
            "is GGUF version 1": file(version=1),
            "is big-endian": file(version=3 << 24),
            '"b" overlaps': file((b"a", 16, 0, 0), (b"b", 1, 0, 32)),
            '"a" is not aligned': file((b"a", 1, 0, 4)),
            'two tensors "a"': file((b"a", 1, 0, 0), (b"a", 1, 0, 32)),
            'is truncated: "?" has 4000 bytes': file((b"\x1b", 1000, 0, 0)),
            "not whole blocks of Q4_0": file((b"a", 33, 2, 0)),
            "has the shape": file((b"a", 2**62, 0, 0)),
            "its header goes past its end": b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0),
        }
        for problem, contents in problems.items():
            self.assertIn(problem, self.load(self.folder({"a.gguf": contents})).problem)

    def test_no_cut_or_changed_byte_crashes(self) -> None:
        path = self.write(["Q8_0"])[0] / "model.gguf"
        whole = path.read_bytes()
        for length in range(0, len(whole) - 32, 7):
            path.write_bytes(whole[:length])
            self.assertIn(str(path), self.load(path).problem)
        for place in RANDOM.integers(0, 500, 200):
            path.write_bytes(whole[:place] + RANDOM.bytes(1) + whole[place + 1 :])
            self.load(path)


def entry(begin: int, end: int) -> dict[str, Any]:
    return {"dtype": "F32", "shape": [(end - begin) // 4], "data_offsets": [begin, end]}


class Safetensors(ModelTest):
    def shards(self, **changes: str) -> Path:
        names = [f"model-0000{i}-of-00003.safetensors" for i in (1, 2, 3)]
        files = {f: safetensors.numpy.save({n: DENSE[n]}) for f, n in zip(names, DENSE)}
        index = {"weight_map": dict(zip(DENSE, names)) | changes}
        return self.folder(files | {"model.safetensors.index.json": json.dumps(index).encode()})

    def test_dense_tensors_and_the_configuration(self) -> None:
        wanted = DENSE | {"brain": DENSE["half"].astype(ml_dtypes.bfloat16)}
        wanted |= {"scalar": np.array(2, np.float32), "empty": np.zeros((0, 4), np.float32)}
        config = {"a": {"b": 3, "c": [0.5, float("inf")], "d": None}, "e": '"NaN', "f": [{"g": 1}]}
        folder = self.folder(
            {
                "any.safetensors": encoded({"ids": np.ones(1, np.int8)} | wanted, {"by": "me"}),
                "._any.safetensors": b"macOS",
                "config.json": json.dumps(config).encode("utf-8-sig"),
            }
        )
        metadata = {"a.b": "3", "a.c": "0.5;inf;", "e": '"NaN', "f.0.g": "1", "by": "me"}
        for path in folder, folder / "any.safetensors":
            self.assertEqual(self.check(path, wanted).metadata, metadata)

    def test_shards_open_with_or_without_their_index(self) -> None:
        folder = self.shards()
        self.check(folder, DENSE)
        self.check(folder / "model.safetensors.index.json", DENSE)
        (folder / "model.safetensors.index.json").unlink()
        self.check(folder, DENSE)
        (folder / "model-00002-of-00003.safetensors").unlink()
        self.assertIn("00002-of-00003.safetensors cannot be read", self.load(folder).problem)
        for outside in "../x", "/x":
            self.assertIn("is no file in its folder", self.load(self.shards(half=outside)).problem)
        lacking = self.shards(more="model-00001-of-00003.safetensors")
        self.assertIn('lists "more", which its shards do not have', self.load(lacking).problem)

    def test_files_are_judged_as_the_package_judges_them(self) -> None:
        problems = {
            "": framed({"a": entry(0, 8)}, bytes(8), before=b" "),
            "overlaps": framed({"a": entry(0, 8), "b": entry(4, 12)}, bytes(12)),
            "follows bytes": framed({"a": entry(0, 4), "b": entry(8, 12)}, bytes(12)),
            "its last 4 bytes": framed({"a": entry(0, 8)}, bytes(12)),
            "is truncated": framed({"a": entry(0, 8)}, bytes(4)),
            "not a JSON object": framed([]),
            "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
            "web page": b"<!DOCTYPE html><html>",
        }
        for problem, contents in problems.items():
            said = self.load(self.folder({"a.safetensors": contents})).problem
            if problem:
                self.assertIn(problem, said)
                self.assertRaises(safetensors.SafetensorError, safetensors.numpy.load, contents)
            else:
                self.assertEqual((said, list(safetensors.numpy.load(contents))), ("", ["a"]))

    def test_what_is_no_model_is_named(self) -> None:
        good = {"model.safetensors": encoded(DENSE)}
        os.mkfifo(self.scratch / "pipe")
        deep = b'{"a":' * 100_000 + b"1" + b"}" * 100_000
        problems = {
            "not a regular file": self.scratch / "pipe",
            "convert its PyTorch checkpoint": self.folder({"pytorch_model.bin": b"PK"}),
            "config.json is damaged": self.folder(good | {"config.json": b"{,}"}),
            "nested over 32 deep": self.folder(good | {"config.json": deep}),
            "name its folder": self.folder({"config.json": b"{}"}) / "config.json",
        }
        for problem, path in problems.items():
            self.assertIn(problem, self.load(path).problem)

    def saved(self, version: str = "1", **changes: Any) -> Path:
        """A file of save_weights, from the manual's account of version 1."""
        scheme = {"shape": [1, 4], "value": "q4f", "store": "packed_u32", "packed_axis": 0}
        scheme |= {"mode": "affine", "block": [2], "block_scale": "f16", "tensor_scale": "f32"}
        parts: Tensors = {
            "w": np.array([0xF1, 0x87, 0, 0], np.uint8),
            "w:scales": np.array([1, 0.5], np.float16).view(np.uint8),
            "w:global": np.array([3], np.float32).view(np.uint8),
            "w:zero_points": np.array([0, -1], np.int8).view(np.uint8),
            "w:column_order": np.array([1, 2, 3, 0], np.uint32),
            "g": np.array([0, 0x40, *range(32)], np.uint8),
        }
        metadata = {
            "cube.version": version,
            "cube.weights.w": json.dumps(scheme | {"reordered": True} | changes),
            "cube.metadata": json.dumps({"a.b": [0.5, {"__float__": "Infinity"}]}),
            "cube.weights.g": json.dumps({"shape": [32], "gguf": "Q8_0"}),
        }
        return self.folder({"own.safetensors": encoded(parts, metadata)})

    def test_saved_weights_of_version_1(self) -> None:
        wanted = {"w": np.array([[-10.5, 3, -3, 12]]), "g": 2 * np.arange(32)}
        self.assertEqual(self.check(self.saved(), wanted).metadata, {"a.b": "0.5;inf;"})
        self.assertIn("needs a later release", self.load(self.saved("2")).problem)
        changes: list[dict[str, Any]] = [{"shape": [-1, 4]}, {"value": "q5"}, {"block": [0]}]
        for change in [*changes, {"packed_axis": 2**32}, {"shape": [2, 4]}, {"mode": 1}]:
            self.assertIn("is damaged", self.load(self.saved(**change)).errors["w"])


if __name__ == "__main__":
    main()

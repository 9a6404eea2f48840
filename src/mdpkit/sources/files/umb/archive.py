"""The tar archive of a UMB file, and the encodings of its arrays."""

import io
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.files.checkers import not_an_mdp
from mdpkit.sources.files.opening import damaged, gzip, opened

_UNUSED = "valuations/", "observations/"
_CHUNK = 2**18
_QUICK_PACKING = 2  # isal's own default level


class Archive:
    """An archive's members. Each getter checks the length, and knows the default when absent."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.members: dict[str, Any] = {}
        with opened(path) as stream:
            try:
                self._unpack(stream)
                self.index = json.loads(self.members["index.json"].tobytes())
            except ModelError:
                raise
            except KeyError:
                raise damaged(path, "it has no index.json") from None
            except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
                raise damaged(path, error) from None

    def _unpack(self, stream: Any) -> None:
        archive = tarfile.TarFile(fileobj=stream)
        for member in archive:
            name = member.name.removeprefix("./").removeprefix("/")
            require_memory(2 * member.size, f"{self.path.name}: unpacking {name}")
            if member.isfile() and not name.startswith(_UNUSED):
                data = self.members[name] = np.empty(member.size, np.uint8)
                pieces = (data[at : at + _CHUNK] for at in range(0, len(data), _CHUNK))
                if sum(map(stream.readinto, pieces)) < len(data):
                    raise damaged(self.path, f"it ends within {name}")
        # Absent arrays have defaults, so a cut between two members must not pass for the end.
        if stream.tell() < archive.offset + tarfile.BLOCKSIZE or any(stream.read(_CHUNK)):
            raise damaged(self.path, "it lacks the end of a tar archive")

    def array(self, name: str, dtype: str, count: int) -> Any:
        if name not in self.members:
            return np.zeros(count, dtype)
        size, due = len(self.members[name]), count * np.dtype(dtype).itemsize
        if size != due:
            raise damaged(self.path, f"{name} has {size:,} bytes where the index implies {due:,}")
        return self.members[name].view(dtype)

    def offsets(self, name: str, count: int, total: int) -> Ints:
        """Where each of `count` groups starts among `total` items; by default, one item each."""
        given = name in self.members
        offsets: Ints = self.array(name, "<i8", count + 1) if given else np.arange(count + 1)
        if offsets[0] != 0 or offsets[-1] != total or (offsets[1:] < offsets[:-1]).any():
            raise damaged(self.path, f"{name} does not rise from 0 to {total:,}")
        return offsets

    def bits(self, name: str, count: int) -> Bools:
        packed = self.array(name, "u1", -(-count // 64) * 8)
        return np.unpackbits(packed, count=count, bitorder="little").view(bool)

    def reals(self, name: str, declared: Mapping[str, Any], count: int) -> Floats:
        kind = declared["type"]
        if kind.endswith("-interval"):  # Storm writes a sure reward so
            low, high = self.intervals(name, declared, count)
            if (low != high).any():
                raise not_an_mdp(f"{self.path.name} ({name})", "interval")
            return low
        if kind in ("double", "int", "uint") or name not in self.members:
            dtype = {"int": "<i8", "uint": "<u8"}.get(kind, "<f8")
            return np.asarray(self.array(name, dtype, count), float)
        size = declared.get("size", 128)
        if kind != "rational" or size <= 0 or size % 128:
            raise damaged(self.path, f"{name} has the type {declared}")
        return self._rationals(
            self.array(name, "<u8", count * size // 64).reshape(count, size // 64)
        )

    def intervals(
        self, name: str, declared: Mapping[str, Any], count: int
    ) -> tuple[Floats, Floats]:
        """Each is its lower end, then its upper one."""
        end = {"type": declared["type"].removesuffix("-interval")}
        end |= {"size": declared["size"] // 2} if "size" in declared else {}
        both = self.reals(name, end, 2 * count)
        return both[::2].copy(), both[1::2].copy()

    def _rationals(self, words: Any) -> Floats:
        """Each row holds a signed numerator, then an unsigned denominator of the same width."""
        if not words[:, words.shape[1] // 2 :].any(axis=1).all():
            raise damaged(self.path, "a fraction has the denominator 0")
        if words.shape[1] == 2:
            quotients: Floats = words[:, 0].view("<i8") / words[:, 1]
            return quotients
        distinct, inverse = np.unique(words, axis=0, return_inverse=True)
        tops, bottoms = np.hsplit(distinct, 2)
        values = [
            int.from_bytes(top.tobytes(), "little", signed=True)
            / int.from_bytes(bottom.tobytes(), "little")
            for top, bottom in zip(tops, bottoms, strict=True)
        ]
        return np.array(values, float)[inverse.ravel()]

    def strings(self, folder: str, count: int) -> list[str]:
        data = self.members.get(f"{folder}/strings.bin", np.empty(0, np.uint8)).tobytes()
        offsets = self.offsets(f"{folder}/string-mapping.bin", count, len(data)).tolist()
        return [data[offsets[i] : offsets[i + 1]].decode() for i in range(count)]


def packed_bits(mask: Bools) -> Any:
    """A mask as a bit set, padded to 64 bits."""
    return np.packbits(np.pad(mask, (0, -len(mask) % 64)), bitorder="little")


def write_archive(path: Path, index: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write the index, then the arrays, packed with gzip."""
    members = {
        "index.json": np.frombuffer(json.dumps(index, indent=2).encode(), np.uint8),
        **arrays,
    }
    with (
        gzip.GzipFile(path, "wb", _QUICK_PACKING, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w") as archive,
    ):
        for name, array in members.items():
            member = tarfile.TarInfo(name)
            member.size = array.nbytes
            archive.addfile(member, io.BytesIO(array.tobytes()))

"""Read a file of `torch.save` or of `pickle` as plain data, whatever its protocol, without running any of its code.

torch's `weights_only` loader refuses protocols 4 and 5, and many ordinary objects. Here every class and function that
a file names becomes a stand-in that only keeps its arguments, so the file can reach nothing of Python's or torch's.
Tensors are made afterwards, from what the stand-ins kept.
"""

import io
import pickle
import sys
from collections.abc import Callable
from functools import cache
from typing import IO, Any, ClassVar, NamedTuple
from zipfile import ZipFile

import torch
from torch import Tensor

_LEGACY_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "Double": torch.float64, "Float": torch.float32, "Half": torch.float16, "BFloat16": torch.bfloat16,
    "Long": torch.int64, "Int": torch.int32, "Short": torch.int16, "Char": torch.int8, "Byte": torch.uint8,
    "Bool": torch.bool, "ComplexFloat": torch.complex64, "ComplexDouble": torch.complex128,
}  # fmt: skip


class StandIn(dict):
    """Takes the place of any pickled object. It keeps the items of one that is a mapping, such as an OrderedDict."""

    name: ClassVar[str] = ""
    """The class or function that the file names, without its module."""
    arguments: tuple[Any, ...] = ()

    def __new__(cls, *arguments: Any, **keywords: Any) -> "StandIn":
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        if self.name == "OrderedDict":  # Python 2 gave the items as an argument.
            self.update(*arguments)

    def __call__(self, *arguments: Any) -> "StandIn":
        return StandIn()

    def _ignore(self, *arguments: Any) -> None:
        pass

    __setstate__ = append = extend = add = _ignore
    __hash__ = object.__hash__  # type: ignore[assignment]


class _Storage(NamedTuple):
    """A pickle's reference to the values that some of its tensors share."""

    key: str
    dtype: torch.dtype | None


class _Unpickler(pickle.Unpickler):
    """Gives stand-ins for all that a pickle names, and notes the storages that it refers to."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> type[StandIn]:
        return type("StandIn", (StandIn,), {"name": name})

    def persistent_load(self, reference: tuple) -> Any:
        tag, kind, key = reference[:3]
        if tag != "storage":
            return kind  # The legacy format refers in this way to a network's class, too.
        return self.storages.setdefault(key, _Storage(key, _STORAGE_TYPES.get(kind.name.removesuffix("Storage"))))


class TorchFile:
    """An open file's `content`: Python's own values and containers, and stand-ins for all else."""

    def __init__(self, file: IO[bytes]) -> None:
        is_archive = file.read(2) == b"PK"
        file.seek(0)
        self.content = None if is_archive else _Unpickler(file).load()
        self.is_plain_pickle = not is_archive and self.content != _LEGACY_MAGIC_NUMBER
        if not self.is_plain_pickle:
            self.content, read = _open_archive(ZipFile(file)) if is_archive else _open_legacy(file)
            self._bytes_of = cache(lambda key: torch.frombuffer(bytearray(read(key)), dtype=torch.uint8))

    def tensor(self, value: Any) -> Tensor | None:
        """The dense tensor that a value of the content stands for, if any."""
        call: tuple[Any, ...] = (value.name, *value.arguments) if isinstance(value, StandIn) else ()
        match call:
            case "_rebuild_parameter" | "_rebuild_parameter_with_state", data, *_:
                return self.tensor(data)
            case "_rebuild_from_type" | "_rebuild_from_type_v2", rebuild, _, arguments, _:  # Such as a MetaTensor.
                return self.tensor(rebuild(*arguments))
            case "_rebuild_tensor" | "_rebuild_tensor_v2", storage, offset, shape, strides, *_:
                # A copy, since a view may be a small part of a large storage.
                return (
                    self._values(storage).as_strided(shape, strides, offset).clone()
                    if all(shape)
                    else torch.empty(shape)
                )
        return None

    def _values(self, storage: Any) -> Tensor:
        if isinstance(storage, StandIn):  # Plain pickle keeps each storage as a legacy file of its own.
            inner = TorchFile(io.BytesIO(_as_bytes(storage.arguments[0])))
            return inner._values(inner.content)
        if storage.dtype is None:
            raise ValueError("it holds tensors of an unusual type")
        return self._bytes_of(storage.key).view(storage.dtype)


def _as_bytes(value: Any) -> bytes:
    """Protocol 2 has no bytes, and stores them as a call of `encode`."""
    return value.arguments[0].encode("latin1") if isinstance(value, StandIn) else value


def _open_archive(archive: ZipFile) -> tuple[Any, Callable[[str], bytes]]:
    """The format since torch 1.6: a folder with the pickle, and a file for each storage."""
    members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
    for member in members.values():
        if not member.CRC:  # torch can be told to save no checksums.
            del member.CRC
    if "data.pkl" not in members:
        raise ValueError("it is a zip archive, but not one that torch.save wrote")
    if "byteorder" in members and archive.read(members["byteorder"]).decode() != sys.byteorder:
        raise ValueError("it was saved on a machine of the other byte order")
    content = _Unpickler(io.BytesIO(archive.read(members["data.pkl"]))).load()
    return content, lambda key: archive.read(members[f"data/{key}"])


def _open_legacy(file: IO[bytes]) -> tuple[Any, Callable[[str], bytes]]:
    """After the magic number: two more pickles of header, the content, and its storages' keys and then their values."""
    unpicklers, stored = [_Unpickler(file) for _ in range(4)], {}
    _, _, content, keys = (unpickler.load() for unpickler in unpicklers)
    for key in keys:
        dtype = unpicklers[2].storages[key].dtype or torch.uint8
        length = int.from_bytes(file.read(8), "little") * dtype.itemsize
        stored[key] = file.read(length)
        if len(stored[key]) < length:
            raise EOFError("the file is cut short")
    return content, stored.__getitem__

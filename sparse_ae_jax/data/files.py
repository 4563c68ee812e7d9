"""Opening a file of samples."""

import math
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy the name bfloat16, which safetensors asks for.
import numpy as np
import safetensors

from sparse_ae_jax.data.rows import Rows, as_rows
from sparse_ae_jax.runtime import memory, storage

_TABLES = (".csv", ".tsv", ".txt")
_NAMED = 5  # A model's checkpoint holds hundreds of arrays.


def read(path: storage.PathLike, *, array: str | None = None, drop: Collection[str] = ()) -> Rows:
    """The (samples, dim) matrix in a file. `.npy` and `.safetensors` files stay on disk.

    Args:
        path: A `.npy`, `.npz`, `.safetensors`, `.csv`, `.tsv` or `.txt` file.
        array: Which array to take, if the file holds several matrices.
        drop: Columns of a table to leave out, by name or by number from 1.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file")
    if suffix not in (*_READERS, *_TABLES):
        raise ValueError(f"{path} must end in one of {', '.join([*_READERS, *_TABLES])}")
    if drop and suffix not in _TABLES:
        raise ValueError(f"drop is for tables, got {path}")
    if array is not None and suffix in (".npy", *_TABLES):
        raise ValueError(f"array is for .npz and .safetensors files, got {path}")
    if suffix in _TABLES:
        from sparse_ae_jax.data import tables  # pandas is slow to import.

        return tables.read(path, drop)
    try:
        return as_rows(_READERS[suffix](path, array), "its array")
    except (ValueError, EOFError, zipfile.BadZipFile, safetensors.SafetensorError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


class _Tensor:
    """A tensor of a safetensors file, read a slice at a time."""

    def __init__(self, slices: Any) -> None:
        self.shape, self._slices = tuple(slices.get_shape()), slices

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._slices[rows]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._slices[:], dtype)

    def __repr__(self) -> str:
        return f"<tensor on disk, of shape {self.shape}>"


def _npy(path: Path, _: str | None) -> Rows:
    return np.lib.format.open_memmap(path, mode="r")


def _npz(path: Path, name: str | None) -> Rows:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    memory.require(size, memory.host_bytes(), str(path), "save it as .npy, which is streamed")
    with np.load(path) as arrays:
        return arrays[name] if name in arrays else _chosen(dict(arrays), name)


def _safetensors(path: Path, name: str | None) -> Rows:
    file = safetensors.safe_open(path, "numpy")
    return _chosen({key: _Tensor(file.get_slice(key)) for key in file.keys()}, name)  # noqa: SIM118


def _chosen(arrays: Mapping[str, Any], name: str | None) -> Rows:
    """The array of that name; or else the only array, or the only matrix."""
    matrices = [key for key, each in arrays.items() if len(arrays) == 1 or len(each.shape) == 2]
    if name is None and len(matrices) == 1:
        name = matrices[0]
    if name not in arrays:
        by_size = sorted(arrays, key=lambda key: -math.prod(arrays[key].shape))
        held = ", ".join(f"{key} {arrays[key].shape}" for key in by_size[:_NAMED]) or "nothing"
        more = f" and {len(arrays) - _NAMED} smaller arrays" if len(arrays) > _NAMED else ""
        raise ValueError(f"it holds {held}{more}: name one with array= or --array")
    return arrays[name or ""]


_READERS = {".npy": _npy, ".npz": _npz, ".safetensors": _safetensors}

"""Tables of numbers in text files, as people save them."""

import csv
import itertools
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sparse_ae_jax.data.rows import MIN_ROWS
from sparse_ae_jax.runtime import memory

_LINES_TO_INSPECT = 100
_MEMORY_PER_BYTE = 8
_NUMBER = re.compile(r"[-+]?([\d.,]*\d[\d.,]*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
# 1,234 could be a thousand and more; 0,123 and 1,23 could not.
_DECIMAL_COMMA = re.compile(r"(?<!\d)0,\d|\d,(?!\d{3}(?![\deE]))\d")


class _Layout(NamedTuple):
    separator: str
    decimal: str
    skipped: int
    header: list[str]


def read(path: Path, drop: Collection[str]) -> np.ndarray:
    """The numbers below any title and header, without empty rows, empty columns or an index."""
    needed = _MEMORY_PER_BYTE * path.stat().st_size
    memory.require(needed, memory.host_bytes(), str(path), "save it as .npy, which is streamed")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        layout = _layout(
            path, [line.rstrip("\n") for line in itertools.islice(file, _LINES_TO_INSPECT)]
        )
        file.seek(0)
        for _ in range(layout.skipped):
            file.readline()
        try:
            table = pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                decimal=layout.decimal,
                header=None,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            cause = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + layout.skipped), str(error))
            raise ValueError(f"{path} has rows of different lengths: {cause.strip()}") from None
    table.index += layout.skipped + 1
    is_named = len(layout.header) == table.shape[1]
    table.columns = layout.header if is_named else [str(n + 1) for n in range(table.shape[1])]
    table = _without(path, table.dropna(how="all").dropna(how="all", axis=1), drop)
    values = _numbers(path, table, layout.decimal)
    if len(values) < MIN_ROWS:
        return values
    values = values[1:] if not is_named and _starts_with_a_scale(values) else values
    counts_rows = values.shape[1] > 1 and (np.diff(values[:, 0]) == 1).all()
    return values[:, 1:] if counts_rows else values


def _layout(path: Path, lines: list[str]) -> _Layout:
    """Find the separator, and the first line that is mostly numbers."""
    numeric = [line.strip() for line in lines if re.search(r"\d", line)]
    usual = (mark for mark in "\t;|, " if 2 * sum(mark in line for line in numeric) > len(numeric))
    separator, header = next(usual, ","), []
    for number, line in enumerate(lines):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        cells = [cell.strip() for cell in cells]
        filled = list(filter(None, cells))
        numbers = list(filter(_NUMBER.fullmatch, cells))
        # pandas numbers unnamed columns from 0.
        counts_up = len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))
        is_data = 2 * len(numbers) >= len(filled) > 0 and not (counts_up and not header)
        if is_data and not line.startswith("# "):
            below = "\n".join(lines[number:])
            has_commas = separator != "," and _DECIMAL_COMMA.search(below)
            return _Layout(separator, "," if has_commas else ".", number, header)
        header = cells if filled else header
    raise ValueError(
        f"{path} has no row of numbers in its first {_LINES_TO_INSPECT} lines of UTF-8"
    )


def _starts_with_a_scale(values: np.ndarray) -> bool:
    """Whether the first row is a header of numbers, such as wavelengths or years.

    It then runs one way, as most rows do not, and lies outside most columns' ranges.
    """
    runs_one_way = np.abs(np.sign(np.diff(values)).sum(axis=1)) == values.shape[1] - 1
    is_outside = (values[0] < values[1:].min(axis=0)) | (values[0] > values[1:].max(axis=0))
    return bool(runs_one_way[0] and runs_one_way.mean() < 0.5 and is_outside.mean() > 0.5)


def _without(path: Path, table: pd.DataFrame, drop: Collection[str]) -> pd.DataFrame:
    names = [name.lower() for name in table.columns]
    keep = np.ones(len(names), bool)
    keep[0] = names[0] != ""  # The index, as pandas and R write it.
    for name in map(str, drop):
        if name.lower() in names:
            keep[names.index(name.lower())] = False
        elif name.isdigit() and 1 <= int(name) <= len(names):
            keep[int(name) - 1] = False
        else:
            raise ValueError(f"{path} has no column {name!r}: it has {', '.join(table.columns)}")
    return table.loc[:, keep]


def _numbers(path: Path, table: pd.DataFrame, decimal: str) -> np.ndarray:
    values = np.empty(table.shape, order="F")
    for index, (_, column) in enumerate(table.items()):
        if not pd.api.types.is_numeric_dtype(column):
            swapped = column.astype(str).str.translate(str.maketrans(f".{decimal}", f"{decimal}."))
            column = pd.to_numeric(swapped, errors="coerce")
        values[:, index] = np.asarray(column)
    for row, index in np.argwhere(~np.isfinite(values))[:1]:
        cell = table.iat[row, index]
        found = "is empty" if pd.isna(cell) else f"holds {str(cell)!r}, not a finite number"
        raise ValueError(
            f"{path}: line {table.index[row]}, column {table.columns[index]} {found}: "
            "mend it, or leave the column out with drop= or --drop"
        )
    return values

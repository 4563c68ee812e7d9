"""Documents from plain text, CSV, TSV and JSON Lines, gzipped or not, and from folders."""

import csv
import gzip
import itertools
import json
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from sparse_ae_jax.runtime import checks
from sparse_ae_jax.runtime.storage import PathLike

FORMATS = ("lines", "whole", "csv", "tsv", "jsonl")

_STANDARD_INPUT = Path("-")
_BY_SUFFIX = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 30


@dataclass(frozen=True, kw_only=True)
class Reader:
    """Reads documents from files, one at a time.

    Attributes:
        format: `"lines"` (a document per line, empty ones included), `"whole"` (a document per
            file), `"csv"`, `"tsv"` or `"jsonl"`. By default it follows the suffix; other files are
            read as lines, or whole if they were found in a folder.
        column: The column or field that holds the text, in any letter case; by default `text`.
        encoding: The files' character encoding.
        separator: Of a table's columns; by default, the one that its header uses.
        quotes: Whether a table's cells may be quoted.
    """

    format: str | None = None
    column: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    quotes: bool = True

    def read(self, *paths: PathLike) -> Iterator[str]:
        """The documents in these files and folders, in order. `-` is standard input."""
        return (text for _, texts in self.by_file(*paths) for text in texts)

    def by_file(self, *paths: PathLike) -> Iterator[tuple[Path, Iterator[str]]]:
        """Each file with its documents. A folder gives its visible files, sorted, at any depth."""
        checks.choice("format", self.format, (None, *FORMATS))
        if self.separator is not None and len(self.separator) != 1:
            raise ValueError(f"separator must be one character, got {self.separator!r}")
        for path in map(Path, paths):
            if path != _STANDARD_INPUT and not path.exists():
                raise FileNotFoundError(f"there is no file or folder {path}")
        for path in map(Path, paths):
            files, plain = (_visible_files(path), "whole") if path.is_dir() else ([path], "lines")
            for file in files:
                suffix = Path(file.name.lower().removesuffix(".gz")).suffix
                yield file, self._documents(file, self.format or _BY_SUFFIX.get(suffix, plain))

    def _documents(self, path: Path, format: str) -> Iterator[str]:
        name = "standard input" if path == _STANDARD_INPUT else path
        try:
            with self._open(path) as file:
                lines = itertools.chain([file.readline().removeprefix("\ufeff")], file)
                yield from self._parse(filter(None, lines), format)
        except UnicodeError as error:
            raise ValueError(
                f"{name} is not {self.encoding} text: name its encoding with --encoding, such as "
                "cp1252 or utf-16. If it is not text at all, list the other files in place of a "
                "folder, with --format whole"
            ) from error
        except (ValueError, LookupError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{name}: {error}") from error

    def _open(self, path: Path) -> TextIO:
        if path == _STANDARD_INPUT:
            return open(sys.stdin.fileno(), encoding=self.encoding, closefd=False)
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        return opener(path, "rt", encoding=self.encoding)

    def _parse(self, lines: Iterator[str], format: str) -> Iterable[str]:
        if format == "jsonl":
            return self._records(lines)
        if format in ("csv", "tsv"):
            return self._cells(lines, "\t" if format == "tsv" else ",")
        if self.column is not None:
            raise ValueError("plain text has no columns: give --format csv, tsv or jsonl")
        return ["".join(lines)] if format == "whole" else (x.removesuffix("\n") for x in lines)

    def _records(self, lines: Iterator[str]) -> Iterator[str]:
        field = self.column or "text"
        for place, value in _json_values(lines):
            if isinstance(value, dict):
                try:
                    value = value[field if field in value else [*value][self._choose([*value])]]
                except ValueError as error:
                    raise ValueError(f"{place}: {error}") from error
            if not isinstance(value, str):
                raise ValueError(f"{place} must give a string as the text, got {value!r:.40}")
            yield value

    def _cells(self, lines: Iterator[str], usual: str) -> Iterator[str]:
        csv.field_size_limit(checks.INT32_MAX)
        head = list(itertools.islice(lines, _LINES_ABOVE_HEADER))
        if not head:
            return
        above, separator = self._find_header(head, usual)
        last_line = ""
        body = ((last_line := line) for line in itertools.chain(head[above:], lines))
        table = self._table(body, separator, strict=True)
        try:
            header = next(table)
            column, width = self._choose(header), _filled(header)
            for row in table:
                # In a table of one column, "" is an empty document.
                is_blank = not _filled(row) and (width > 1 or len(row) > 1 or last_line.isspace())
                if is_blank or (row == header and width > 1):
                    continue
                if len(row) < width or _filled(row) > len(header):
                    raise csv.Error(f"it has {len(row)} cells, and the header has {len(header)}")
                yield row[column]
        except csv.Error as error:
            raise ValueError(
                f"line {above + table.line_num} is not a row of the table ({error}): mend it, or "
                "try --separator or --no-quotes"
            ) from error

    def _find_header(self, head: list[str], usual: str) -> tuple[int, str]:
        """How many lines of title stand above the header, and the header's separator.

        Unless the user named the column, a line with `text` in it may be data: it is taken for the
        header only if it is wider than every line before it.
        """
        widest, fallback, doubtful = 1, None, None
        for number, line in enumerate(head):
            splits = {
                separator: next(self._table([line], separator, strict=False), [])
                for separator in self.separator or usual + _SEPARATORS
            }
            separator = max(splits, key=lambda s: (bool(self._matches(splits[s])), len(splits[s])))
            width = _filled(splits[separator])
            if self._matches(splits[separator]):
                if self.column or width > widest or widest == 1:
                    return number, separator
                doubtful = doubtful or number + 1
            if width > widest or (width and not fallback):
                widest, fallback = max(width, widest), (number, separator)
        if doubtful:
            raise ValueError(
                f"line {doubtful} may be the header or a row: if it is the header, give --column "
                "text; if not, name the column of the texts with --column"
            )
        return fallback or (0, usual)

    def _table(self, lines: Iterable[str], separator: str, *, strict: bool) -> Any:
        quoting = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        spaced = self.quotes and separator != " "
        return csv.reader(
            lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=spaced
        )

    def _matches(self, names: Sequence[str]) -> list[int]:
        wanted = self.column or "text"
        exact = [i for i, name in enumerate(names) if name == self.column]
        folded = wanted.strip().casefold()
        return exact or [i for i, name in enumerate(names) if name.strip().casefold() == folded]

    def _choose(self, names: Sequence[str]) -> int:
        matches = self._matches(names)
        if len(matches) != 1:
            raise ValueError(
                f"{'several columns are' if matches else 'no column is'} named "
                f"{self.column or 'text'!r}: choose one of {names!r:.300} with --column"
            )
        return matches[0]


def _json_values(lines: Iterator[str]) -> Iterator[tuple[str, Any]]:
    """The value on each line, or the items of one array, each with where it stands."""
    for number, line in enumerate(lines, 1):
        try:
            if line.startswith("["):
                items = json.loads(line + "".join(lines))
                yield from ((f"item {n}", item) for n, item in enumerate(items, 1))
            elif not line.isspace():
                yield f"line {number}", json.loads(line)
        except json.JSONDecodeError as error:
            at = number + error.lineno - 1 if line.startswith("[") else number
            raise ValueError(f"line {at} is not valid JSON: {error.msg}") from error


def _filled(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last that holds anything."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def _visible_files(folder: Path) -> list[Path]:
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(p.startswith(".") for p in path.relative_to(folder).parts)
    )
    if not files:
        raise FileNotFoundError(f"the folder {folder} holds no files")
    return files

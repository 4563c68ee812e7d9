"""What `compress` and `encode` share: their options, and the files that both write."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from sparse_ae_jax.cfl import Reader

Counts = Annotated[str, typer.Option(help="Features: occurrences or pointers.")]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        help="lines (a document per line), whole (a document per file), csv, tsv or jsonl. By "
        "default it follows the suffix; text is read as lines, or whole in a folder.",
    ),
]
Column = Annotated[str | None, typer.Option(help="The text's column or field: text.")]
Encoding = Annotated[str, typer.Option(help="The files' character encoding.")]
Separator = Annotated[str | None, typer.Option(help="Of a table, if its header does not show it.")]
Quotes = Annotated[bool, typer.Option(help="Whether a table's cells may be quoted.")]

_PLAIN_TEXT = re.compile(r"(?!(true|false)\s*$)[^\W\d_]\D*", re.IGNORECASE)


class Sources:
    """The documents of some files, noting which rows came from which file."""

    def __init__(self, reader: "Reader", paths: Sequence[Path]) -> None:
        self._files = reader.by_file(*paths)
        self._rows: list[tuple[str, int, int]] = []

    def __iter__(self) -> Iterator[str]:
        row = 0
        for path, texts in self._files:
            first = row
            for text in texts:
                row += 1
                yield text
            self._rows.append((as_text(str(path)), first, row - first))

    def write(self, path: Path) -> None:
        write_table(path, ("file", "first_row", "rows"), self._rows)


def as_text(cell: str) -> str:
    """Put an apostrophe before anything that a spreadsheet might read as a formula or a value.

    >>> [as_text(cell) for cell in ("ice tea", "=1+1", "007", "may 4", "TRUE", "'tis")]
    ['ice tea', "'=1+1", "'007", "'may 4", "'TRUE", "''tis"]
    """
    return cell if _PLAIN_TEXT.fullmatch(cell) else f"'{cell}"


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    """Keep what `--json` prints."""
    from sparse_ae_jax.runtime import storage

    with storage.atomic_write(folder / "summary.json") as file:
        file.write(json.dumps(summary, indent=1).encode())


def written_to(folder: Path) -> str:
    """The last line of a report."""
    return f"Written to {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}"


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file, with the byte-order mark that spreadsheets need to read UTF-8."""
    from sparse_ae_jax.runtime import storage

    with storage.atomic_write(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", "backslashreplace", newline="")
        table = csv.writer(text)
        table.writerow(header)
        table.writerows(rows)
        text.detach()

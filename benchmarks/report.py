"""Measurements as tables and figures, and two sets of them side by side."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from matplotlib import pyplot

from benchmarks.harness import Measurement
from sparse_ae_jax.plot import style
from sparse_ae_jax.runtime import memory, storage

FORMAT = {"kind": "benchmark report", "version": 1}
Key = TypeVar("Key", bound=Hashable)


def save(folder: Path, machine: dict[str, Any], rows: Sequence[Measurement]) -> None:
    """Write `report.json`."""
    record = {"format": FORMAT["kind"], "version": FORMAT["version"], "machine": machine}
    with storage.atomic_write(folder / "report.json") as file:
        file.write(json.dumps(record | {"rows": list(map(asdict, rows))}, indent=1).encode())


def write(folder: Path, machine: dict[str, Any], rows: Sequence[Measurement]) -> str:
    """Write `report.md` and a figure per scaling study; return the Markdown."""
    parts = [_words(machine)]
    for title, table in _grouped(rows, lambda row: row.table).items():
        parts += [f"## {title}", _table(table)]
        if table[0].axis:
            parts.append(
                _scaling(table, folder / f"{re.sub(r'[^a-z0-9]+', '-', title.lower())}.png")
            )
    text = "\n\n".join(parts) + "\n"
    (folder / "report.md").write_text(text, encoding="utf-8")
    return text


def read(path: Path) -> list[Measurement]:
    """The rows of a `report.json`."""
    record = json.loads(path.read_text(encoding="utf-8"))
    storage.check_format(path, record, **FORMAT)
    return [Measurement(**row) for row in record["rows"]]


def compare(before: Sequence[Measurement], after: Sequence[Measurement]) -> str:
    """A table of the rows that both reports hold; a change within their spread is marked."""
    earlier = {(row.table, row.subject, _words(row.setting)): row for row in before}
    lines = []
    for new in after:
        if old := earlier.get(key := (new.table, new.subject, _words(new.setting))):
            overlap = min(old.seconds) <= max(new.seconds) and min(new.seconds) <= max(old.seconds)
            change = f"{_cost(old) / _cost(new):.2f}×" + " (within spread)" * overlap
            lines.append([*key, _seconds(old), _seconds(new), change])
    return _markdown(["table", "subject", "setting", "before, s", "after, s", "speed-up"], lines)


def exponents(rows: Sequence[Measurement]) -> tuple[float, float]:
    """The slope of log time against log size: over all sizes, and over the largest three."""
    x, y = np.log([[row.setting[row.axis or ""], row.median / row.per] for row in rows]).T
    return np.polyfit(x, y, 1)[0], np.polyfit(x[-3:], y[-3:], 1)[0]


def _scaling(table: Sequence[Measurement], path: Path) -> str:
    ax, axis, notes = style.axes(None), table[0].axis or "", []
    for index, (subject, rows) in enumerate(_grouped(table, lambda row: row.subject).items()):
        label = subject
        if len(rows) > 1:
            label += ": exponent {:.2f} ({:.2f} at the large end)".format(*exponents(rows))
        sizes, times = [row.setting[axis] for row in rows], [row.median / row.per for row in rows]
        ax.loglog(sizes, times, label=label, **style.series(index))
        notes.append(f"- {label}")
    ax.set(title=table[0].table, xlabel=axis, ylabel="seconds" + " per step" * (table[0].per != 1))
    ax.legend(frameon=False, fontsize="small")
    pyplot.savefig(path, dpi=130)
    pyplot.close()
    return "\n".join([*notes, "", f"![{table[0].table}]({path.name})"])


def _table(table: Sequence[Measurement]) -> str:
    lines = []
    for setting, rows in _grouped(table, lambda row: _words(row.setting)).items():
        lines += [
            [
                setting,
                row.subject,
                _seconds(row),
                f"{_cost(row) / _cost(rows[0]):.3g}×" if len(rows) > 1 else "",
                f"{row.work / row.median:.3g} {row.unit}/s" if row.work else "",
                f"{row.first_seconds:.3g}",
                f"{row.compile_seconds:.2g}" if row.compile_seconds else "",
                memory.describe(row.peak_bytes),
                _words(row.figures),
            ]
            for row in rows
        ]
    header = ["setting", "subject", "median s (range)", "relative time", "rate", "first call s"]
    return _markdown([*header, "compile s", "peak memory", "checked"], lines)


def _cost(row: Measurement) -> float:
    return row.median / (row.work or 1)


def _seconds(row: Measurement) -> str:
    spread = f" ({min(row.seconds):.3g}–{max(row.seconds):.3g})" if len(row.seconds) > 1 else ""
    return f"{row.median:.3g}{spread}"


def _words(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in values.items()
    )


def _markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *lines))


def _grouped(
    rows: Iterable[Measurement], key: Callable[[Measurement], Key]
) -> dict[Key, list[Measurement]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups

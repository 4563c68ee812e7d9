"""`sparse-ae compress`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sparse_ae_jax.cli import common, documents

if TYPE_CHECKING:
    from sparse_ae_jax.cfl import Result

_INTERRUPTED = 130
_PHRASES_SHOWN = 15
_REASONS = {
    "converged": "reached the gap asked for",
    "stalled": "stopped making progress",
    "max_steps": "reached --max-steps",
    "interrupted": "was interrupted",
}


def compress(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Files or folders; - is standard input."),
    ] = None,
    max_length: Annotated[int, typer.Option(help="The most tokens in a phrase.")] = 5,
    pointer_cost: Annotated[
        str | None, typer.Option(help="One number, or one for each length as in 1,1,2: 1.")
    ] = None,
    dictionary_cost: Annotated[
        str | None, typer.Option(help="One number, or one for each length: the length.")
    ] = None,
    max_entries: Annotated[
        int | None, typer.Option(help="Choose the pointer cost for at most this many entries.")
    ] = None,
    gap: Annotated[float, typer.Option(help="Stop this near the proven optimum.")] = 0.005,
    solver: Annotated[str, typer.Option(help="pdhg, or the paper's admm.")] = "pdhg",
    max_steps: Annotated[int, typer.Option(help="Stop after this many steps.")] = 10_000,
    unit: Annotated[str, typer.Option(help="word, char or byte.")] = "word",
    lowercase: Annotated[bool, typer.Option(help="Fold the text to lower case.")] = False,
    counts: documents.Counts = "occurrences",
    file_format: documents.Format = None,
    column: documents.Column = None,
    encoding: documents.Encoding = "utf-8",
    separator: documents.Separator = None,
    quotes: documents.Quotes = True,
    out: common.Out = None,
    as_json: common.Json = False,
) -> None:
    """Find the phrases that compress some documents best, and count them in each.

    Reads text, CSV, TSV and JSON Lines, gzipped or not. With no file, it reads the help topics
    that come with Python. Ctrl-C keeps the best result so far.
    """
    from pydoc_data.topics import topics

    from sparse_ae_jax import cfl
    from sparse_ae_jax.cfl.encoding import COUNTS
    from sparse_ae_jax.runtime import checks, progress

    checks.choice("counts", counts, COUNTS)
    costs = _numbers("--pointer-cost", pointer_cost), _numbers("--dictionary-cost", dictionary_cost)
    common.unused_directory(out, "compress")
    common.cache_compilations()
    reader = cfl.Reader(
        format=file_format, column=column, encoding=encoding, separator=separator, quotes=quotes
    )
    sources = documents.Sources(reader, files or ())
    with progress.bar("read", total=None, unit="documents", show=None) as bar:
        bar.iterable = iter(sources if files else topics.values())
        corpus = cfl.Corpus.from_texts(iter(bar), unit=unit, lowercase=lowercase)
    result = cfl.compress(
        corpus,
        max_length=max_length,
        pointer_cost=costs[0],
        dictionary_cost=costs[1],
        max_entries=max_entries,
        gap=gap,
        solver=solver,
        max_steps=max_steps,
        progress=True,
    )
    folder = common.unused_directory(out, "compress")
    summary = _write(result, counts, folder)
    if files:
        sources.write(folder / "sources.csv")
    common.report(summary, _describe(summary, folder), as_json=as_json)
    if result.status == "interrupted":
        raise typer.Exit(_INTERRUPTED)


def _numbers(option: str, text: str | None) -> float | list[float] | None:
    if text is None:
        return None
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} must be numbers separated by commas, got {text!r}") from None
    return values if len(values) > 1 else values[0]


def _write(result: "Result", counts: Any, folder: Path) -> dict[str, Any]:
    """Write every output but the list of sources, and return the summary."""
    import numpy as np
    from scipy import sparse

    from sparse_ae_jax.cfl.result import FACTS
    from sparse_ae_jax.runtime import storage

    dictionary = result.dictionary
    result.save(folder / "result.npz")
    dictionary.save(folder / "dictionary.npz")
    with storage.atomic_write(folder / "features.npz") as file:
        sparse.save_npz(file, result.features(counts), compressed=False)
    names, uses = dictionary.names(), np.bincount(result.pointers.entry)
    columns = range(len(names)), map(documents.as_text, names), dictionary.lengths.tolist()
    documents.write_table(
        folder / "dictionary.csv",
        ("column", "phrase", "length", "pointers"),
        zip(*columns, uses.tolist(), strict=True),
    )
    is_phrase = dictionary.lengths >= min(2, dictionary.lengths.max())
    most_used = np.argsort(-uses * is_phrase, kind="stable")[: min(_PHRASES_SHOWN, is_phrase.sum())]
    summary = {
        "format": "CFL summary",
        "version": 1,
        "documents": len(result.corpus),
        "tokens": len(result.corpus.tokens),
        "entries": len(dictionary),
        "pointers": len(result.pointers.entry),
        **{name: getattr(result, name) for name in (*FACTS, "gap")},
        "phrases": {names[entry]: int(uses[entry]) for entry in most_used},
        "directory": str(folder),
    }
    documents.write_summary(folder, summary)
    return summary


def _describe(summary: dict[str, Any], folder: Path) -> str:
    cost = summary["pointer_cost"]
    lines = [
        "{documents:,} documents of {tokens:,} tokens: "
        "{pointers:,} pointers to {entries:,} entries".format(**summary)
        + ("" if cost is None else f", at a pointer cost of {cost:.4g}"),
        "Cost {objective:,.10g}, and no cover costs less than {lower_bound:,.10g}: "
        "a gap of {gap:.2%}".format(**summary),
        f"The solver {_REASONS[summary['status']]} after {summary['steps']:,} steps",
        "\nMost-used phrases",
        *(
            f"{uses:>10,}  {name if name.isprintable() and name == name.strip() else repr(name)}"
            for name, uses in summary["phrases"].items()
        ),
        "\n" + documents.written_to(folder),
    ]
    return "\n".join(lines)

"""`sparse-ae encode`."""

import itertools
import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from sparse_ae_jax.cli import common, documents

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

    from sparse_ae_jax.cfl import Encoding


def encode(
    dictionary: Annotated[Path, typer.Argument(help="A dictionary.npz, or the folder it is in.")],
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Files or folders; - is standard input.")
    ],
    counts: documents.Counts = "occurrences",
    batch_size: Annotated[int, typer.Option(help="Documents in memory at a time.")] = 2000,
    file_format: documents.Format = None,
    column: documents.Column = None,
    encoding: documents.Encoding = "utf-8",
    separator: documents.Separator = None,
    quotes: documents.Quotes = True,
    out: common.Out = None,
    as_json: common.Json = False,
) -> None:
    """Encode new documents with a dictionary that compress saved, in bounded memory.

    Writes their features, and for each document its pointers and the tokens that none covers.
    """
    from sparse_ae_jax import cfl
    from sparse_ae_jax.cfl.encoding import COUNTS
    from sparse_ae_jax.runtime import checks, progress, storage

    checks.choice("counts", counts, COUNTS)
    folder = common.unused_directory(out, "encode")
    common.cache_compilations()
    loaded = cfl.load(dictionary / "dictionary.npz" if dictionary.is_dir() else dictionary)
    entries = loaded.dictionary if isinstance(loaded, cfl.Result) else loaded
    reader = cfl.Reader(
        format=file_format, column=column, encoding=encoding, separator=separator, quotes=quotes
    )
    sources = documents.Sources(reader, files)
    totals = {"documents": 0, "tokens": 0, "pointers": 0, "uncovered": 0}

    def features(lines: IO[bytes], bar: Any) -> Iterator["csr_matrix"]:
        for batch in entries.encode_batches(sources, batch_size=batch_size):
            yield batch.features(counts)  # pyright: ignore[reportArgumentType]
            lines.writelines(f"{json.dumps(record)}\n".encode() for record in _records(batch))
            sizes = batch.corpus, batch.corpus.tokens, batch.pointers.start, batch.literals.start
            for name, counted in zip(totals, sizes, strict=True):
                totals[name] += len(counted)
            bar.update(len(batch.corpus))

    with (
        progress.bar("encode", total=None, unit="documents", show=True) as bar,
        storage.atomic_write(folder / "encoded.jsonl") as lines,
    ):
        _save_stacked(features(lines, bar), len(entries), folder / "features.npz")
    sources.write(folder / "sources.csv")
    summary = {"format": "CFL encoding", "version": 1, **totals, "entries": len(entries)}
    summary["directory"] = str(folder)
    documents.write_summary(folder, summary)
    common.report(
        summary,
        "{documents:,} documents of {tokens:,} tokens: {pointers:,} pointers, and {uncovered:,} "
        "tokens that no entry covers\n".format(**totals)
        + documents.written_to(folder),
        as_json=as_json,
    )


def _records(batch: "Encoding") -> Iterator[dict[str, list]]:
    """Each document's pointers and literals, as parallel lists."""
    import numpy as np

    def by_document(document: np.ndarray, values: list) -> Iterator[list]:
        bounds = np.searchsorted(document, np.arange(len(batch.corpus) + 1)).tolist()
        return (values[a:b] for a, b in itertools.pairwise(bounds))

    pointers, literals = batch.pointers, batch.literals
    tokens = [batch.corpus.vocabulary[token] for token in literals.token.tolist()]
    fields = {
        "start": by_document(pointers.document, pointers.start.tolist()),
        "entry": by_document(pointers.document, pointers.entry.tolist()),
        "uncovered_start": by_document(literals.document, literals.start.tolist()),
        "uncovered": by_document(literals.document, tokens),
    }
    return (dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True))


def _save_stacked(matrices: Iterable["csr_matrix"], columns: int, path: Path) -> None:
    """Save the rows of all `matrices` as `scipy.sparse.save_npz` would, gathering them on disk."""
    import numpy as np

    from sparse_ae_jax.runtime import storage

    with (
        tempfile.TemporaryFile(dir=path.parent) as data,
        tempfile.TemporaryFile(dir=path.parent) as indices,
    ):
        offsets = [np.zeros(1, np.int64)]
        for matrix in matrices:
            data.write(matrix.data.astype(np.int64).tobytes())
            indices.write(matrix.indices.astype(np.int32).tobytes())
            offsets.append(offsets[-1][-1] + matrix.indptr[1:])
        indptr = np.concatenate(offsets)

        def on_disk(file: IO[bytes], dtype: type) -> np.ndarray:
            file.flush()
            return np.memmap(file, dtype, "r") if indptr[-1] else np.empty(0, dtype)

        with storage.atomic_write(path) as file:
            np.savez(
                file,
                format=b"csr",
                shape=(len(indptr) - 1, columns),
                data=on_disk(data, np.int64),
                indices=on_disk(indices, np.int32),
                indptr=indptr,
            )

"""Every way into CFL, cold and warm."""

import itertools
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np

from benchmarks.cfl import checking, corpora
from benchmarks.harness import Figures, Measurement, Options, expect, measure, measure_process
from sparse_ae_jax import cfl

_PATHS = {
    "0.25 to 4": np.geomspace(0.25, 4, 10).tolist(),
    "0.1 to 2": np.geomspace(0.1, 2, 10).tolist(),
    "0.2 to 2": np.linspace(0.2, 2, 10).tolist(),
    "0.1 to 1": np.linspace(0.1, 1, 10).tolist(),
    "0.5 to 1.5": np.linspace(0.5, 1.5, 10).tolist(),
}
_converged = partial(checking.certified, gap=0.005)


def suite(options: Options) -> Iterator[Measurement]:
    tasks = list(corpora.tasks(options))
    task, texts = tasks[0], tasks[0].texts
    repeats = 1 if options.quick else 3
    yield from _library(task.name, texts, repeats)
    for each, name in itertools.product(tasks, list(_PATHS)[: 1 if options.quick else None]):
        yield from _path(each, name, repeats)
    yield from _commands(task.name, texts, quick=options.quick)
    if not options.quick:
        yield _many_corpora()


def _library(name: str, texts: list[str], repeats: int) -> Iterator[Measurement]:
    corpus = cfl.Corpus.from_texts(texts)
    tokens = len(corpus.tokens)

    def row(subject: str, run: object, check: object) -> Measurement:
        setting = {"corpus": name, "call": subject}
        labels = {"repeats": repeats, "work": tokens, "unit": "tokens"}
        return measure("CFL calls", "cfl", setting, run, check, **labels)

    def holds(condition: object) -> Figures:
        expect(condition, "a timed call gave a wrong answer")
        return {}

    yield row("compress", partial(cfl.compress, corpus), _converged)
    result = cfl.compress(corpus)
    counts = result.features()
    yield row(
        "from_texts", partial(cfl.Corpus.from_texts, texts), lambda c: holds(len(c) == len(texts))
    )
    yield row("index", partial(cfl.index, corpus), lambda i: holds(i.valid[0].sum() == tokens))
    yield row(
        "encode, features",
        lambda: result.encode(texts).features(),
        lambda m: holds((m != counts).nnz == 0),
    )
    yield row(
        "encode, pointers",
        lambda: result.encode(texts).pointers,
        lambda pointers: holds(0 < len(pointers.entry) <= len(result.pointers.entry)),
    )
    yield row("decode", result.decode, lambda documents: holds(documents == list(corpus)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.npz")
        yield row("save", partial(result.save, path), lambda _: holds(path.stat().st_size))
        yield row("load", partial(cfl.load, path), _converged)


def _path(task: corpora.Labelled, name: str, repeats: int) -> Iterator[Measurement]:
    def check(results: list[cfl.Result]) -> Figures:
        figures = list(map(checking.certified, results))
        return {
            "worst gap %": max(f["gap %"] for f in figures),
            "steps": sum(f["steps"] for f in figures),
        }

    corpus, costs = corpora.prefix(task.texts, 500_000), _PATHS[name]
    runs = {
        "path": partial(cfl.path, corpus, costs),
        "separate solves": lambda: [cfl.compress(corpus, pointer_cost=cost) for cost in costs],
    }
    for subject, run in runs.items():
        setting = {"corpus": task.name, "tokens": len(corpus.tokens), "costs": name}
        yield measure("CFL at ten pointer costs", subject, setting, run, check, repeats=repeats)


def _commands(name: str, texts: list[str], *, quick: bool) -> Iterator[Measurement]:
    def check(output: str) -> Figures:
        summary = json.loads(output)
        expect(summary["tokens"] > 0 and summary.get("gap", 0) <= 0.005, f"it printed {summary}")
        return {"tokens": summary["tokens"]}

    def row(setting: str, *arguments: object) -> Measurement:
        command = ["-m", "sparse_ae_jax.cli", *arguments, "--json"]
        return measure_process(
            "CFL commands", "sparse-ae", {"run": setting}, command, check, repeats=0 if quick else 1
        )

    yield row("compress", "compress")
    if quick:
        return
    with tempfile.TemporaryDirectory() as folder:
        documents, dictionary = Path(folder, "documents.jsonl"), Path(folder, "dictionary.npz")
        documents.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        cfl.compress(cfl.Corpus.from_texts(texts[::2])).dictionary.save(dictionary)
        yield row(f"compress {name}", "compress", documents)
        yield row(f"encode {name}", "encode", dictionary, documents)


def _many_corpora() -> Measurement:
    def check(solutions: cfl.Solution) -> Figures:
        gaps = 1 - solutions.lower_bound / solutions.objective
        expect(0 <= gaps.min() <= gaps.max() < 0.05, f"the gaps are {gaps}")
        return {"worst gap %": 100 * gaps.max()}

    documents = corpora.zipf_documents(256 * 500)
    problems = cfl.stack([cfl.index(cfl.Corpus.from_tokens([document])) for document in documents])
    run = partial(jax.jit(jax.vmap(cfl.solve)), problems)
    setting = {"corpus": "256 of 500 tokens", "call": "vmap(solve)"}
    return measure(
        "CFL calls", "cfl", setting, run, check, repeats=1, work=256 * 500, unit="tokens"
    )

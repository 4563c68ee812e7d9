"""The time of one step against K, tokens, documents and devices; and of the cover, apart."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks import machine
from benchmarks.cfl import corpora
from benchmarks.harness import Figures, Measurement, Options, expect, measure, measure_process
from sparse_ae_jax import cfl
from sparse_ae_jax.cfl import costs, pdhg, solvers
from sparse_ae_jax.cfl.instance import placed
from sparse_ae_jax.cfl.search import Search

# An ADMM step at the largest size would take most of the suite's time.
_MOST_ADMM_TOKENS = 10**7
_TOKENS = {True: 1000, False: 500_000}


def suite(options: Options) -> Iterator[Measurement]:
    for study in (by_length, by_tokens, by_documents, by_devices):
        yield from study(options.quick)


def by_length(quick: bool) -> Iterator[Measurement]:
    corpus = corpora.zipf_corpus(_TOKENS[quick])
    for max_length in (2, 5) if quick else (1, 2, 4, 8, 16):
        yield from steps("CFL step by K", corpus, {"K": max_length}, max_length)
        yield from _covers(corpus, max_length)


def by_tokens(quick: bool) -> Iterator[Measurement]:
    for tokens in (700, 1000) if quick else (10**4, 10**5, 10**6, 5 * 10**6, 5 * 10**7):
        yield from steps("CFL step by tokens", corpora.zipf_corpus(tokens), {"tokens": tokens})


def by_documents(quick: bool) -> Iterator[Measurement]:
    for documents in (1, 100) if quick else (1, 300, 100_000):
        corpus = corpora.zipf_corpus(_TOKENS[quick], _TOKENS[quick] // documents)
        yield from steps("CFL step by documents", corpus, {"documents": documents})


def by_devices(quick: bool) -> Iterator[Measurement]:
    most = 3 if jax.default_backend() == "cpu" else jax.device_count()
    for count in () if quick else range(1, most + 1):
        yield from _in_another_process(_TOKENS[quick], count)


def steps(
    table: str,
    corpus: cfl.Corpus,
    setting: dict[str, Any],
    max_length: int = 5,
    devices: Any = None,
) -> Iterator[Measurement]:
    """A row for each solver; the first key of `setting` is the table's axis."""
    prices, tokens = costs.checked(max_length, 1.0, None), len(corpus.tokens)
    count = int(np.clip(10**6 // tokens, 2, 20))
    with placed(corpus, prices, "admm", devices, gap=0.005) as instance:
        for name in ("pdhg", "admm") if tokens <= _MOST_ADMM_TOKENS else ("pdhg",):
            search = Search(instance, prices, 0.0)
            solver: Any = solvers.SOLVERS[name](search)
            pace = (pdhg.Lean(),) if name == "pdhg" else (1 / max_length, 0.5)
            row = measure(
                table,
                name,
                setting,
                partial(_repeat, partial(solver.step, search, *pace), count),
                partial(_bounded, solver, search),
                per=count,
                axis=next(iter(setting)),
            )
            row.figures["ns per token"] = 1e9 * row.median / count / tokens
            if name == "pdhg":
                rate = _least_traffic(search) * count / row.median
                row.figures["% of bandwidth"] = 100 * rate / machine.bandwidth_ceiling()
            yield row
            del search, solver


def _repeat(step: Any, count: int) -> None:
    for _ in range(count):
        step()
    jax.block_until_ready(jax.live_arrays())


def _bounded(solver: solvers.Solver, search: Search, _: None) -> Figures:
    solver.propose(search)
    expect(0 < search.lower_bound <= search.objective < np.inf, "the steps gave no certificate")
    return {}


def _least_traffic(search: Search) -> float:
    """The bytes that a step must move if every temporary stays in cache."""
    block, prices = search.problems[0]
    max_length, positions = block.groups.shape
    iterate = 4 * (max_length + 2) * positions
    per_block = 3 * iterate + 4 * positions + sum(array.nbytes for array in block)
    # For each group: its excess written and read, its cap read and written, its cost and length.
    return len(search.problems) * per_block + (16 + 8 + 5) * len(prices.entry)


def _covers(corpus: cfl.Corpus, max_length: int) -> Iterator[Measurement]:
    indexed = cfl.index(next(corpus.slices(60_000)), max_length=max_length)
    prices = jax.random.uniform(jax.random.key(0), indexed.valid.shape) + indexed.pointer_costs
    totals = []

    def check(w: jax.Array) -> Figures:
        covered = np.zeros(w.shape[1] + max_length, bool)
        for k, start in zip(*np.nonzero(np.asarray(w)), strict=True):
            covered[start : start + k + 1] = True
        expect(np.array_equal(covered[:-max_length], indexed.valid[0]), "that is no cover")
        totals.append(np.asarray(prices, float)[np.asarray(w)].sum())
        expect(np.isclose(totals[0], totals[-1], rtol=1e-5), "the two forms disagree")
        return {}

    for form in ("sequential", "parallel"):
        cover = partial(jax.jit(partial(cfl.cheapest_cover, form=form)), indexed, prices)
        work = {"work": indexed.valid.shape[1], "unit": "tokens"}
        yield measure("CFL cover by K", form, {"K": max_length}, cover, check, axis="K", **work)


def _in_another_process(tokens: int, devices: int) -> list[Measurement]:
    """The number of CPU devices can only be set before JAX starts."""
    rows: list[Measurement] = []

    def keep(output: str) -> Figures:
        rows.extend(Measurement(**row) for row in json.loads(output))
        return {}

    arguments = ["-m", __spec__.name, tokens, devices]
    measure_process(
        "", "steps", {}, arguments, keep, environment={"JAX_NUM_CPU_DEVICES": str(devices)}
    )
    return rows


if __name__ == "__main__":
    size, count = map(int, sys.argv[1:])
    text = corpora.zipf_corpus(size, 100)
    found = steps("CFL step by devices", text, {"devices": count}, devices=jax.devices()[:count])
    print(json.dumps(list(map(asdict, found))))

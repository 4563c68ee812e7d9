"""Certified gaps on words, characters and four-letter sequences, and how much is the relaxation."""

from collections.abc import Iterator
from functools import partial

from benchmarks.cfl import checking, corpora, programme
from benchmarks.harness import Figures, Measurement, Options, expect, installed, measure
from sparse_ae_jax import cfl
from sparse_ae_jax.runtime import devices

_GAP = 0.001
_PDLP_TOLERANCE = 1e-4
_MILP_SECONDS = 40
# Beyond these sizes HiGHS proves no more than the relaxation, and takes minutes for that.
_MILP_TOKENS, _HIGHS_TOKENS = 1000, 3000


def suite(options: Options) -> Iterator[Measurement]:
    texts, size = next(corpora.tasks(options)).texts, 900 if options.quick else 20_000
    kinds = {
        "words": (corpora.prefix(texts, size), 5),
        "characters": (corpora.prefix(texts, size, "char"), 8),
        "four letters": (_letters(size), 8),
    }
    for name in ["words"] if options.quick else kinds:
        corpus, max_length = kinds[name]
        setting = {"text": name, "tokens": len(corpus.tokens), "K": max_length}
        for solver in ("pdhg", "admm"):
            run = partial(cfl.compress, corpus, max_length=max_length, solver=solver, gap=_GAP)
            yield measure("CFL gaps", solver, setting, run, checking.certified, repeats=0)
    if options.quick:
        yield _split("four letters", _letters(60), 5)
        return
    yield _cheap_pointers(kinds["four letters"][0])
    for letters in (250, 500, 2000):
        yield _split("four letters", _letters(letters), 8)
    if installed("ortools"):
        yield from (_split(name, *kinds[name]) for name in ("four letters", "characters"))


def _letters(size: int) -> cfl.Corpus:
    return cfl.Corpus.from_texts(corpora.genome(size), unit="char")


def _cheap_pointers(corpus: cfl.Corpus) -> Measurement:
    """Where the relaxation is loosest: beside the dictionary of all trigrams."""
    cost, trigrams = 0.3, 3 * 4**3

    def check(result: cfl.Result) -> Figures:
        tiled = trigrams + cost * sum(-(-corpus.lengths // 3))
        expect(result.objective <= tiled, f"all trigrams cost only {tiled}: {result}")
        costs = {"bound": result.lower_bound, "cost": result.objective, "all trigrams": tiled}
        return checking.certified(result) | costs

    setting = {"text": f"four letters, pointers at {cost}", "tokens": len(corpus.tokens), "K": 8}
    run = partial(cfl.compress, corpus, max_length=8, pointer_cost=cost, gap=_GAP)
    return measure("CFL gaps", "pdhg", setting, run, check, repeats=0)


def _split(name: str, corpus: cfl.Corpus, max_length: int) -> Measurement:
    """Where the relaxation's optimum and the cheapest cover lie between the bound and the cost."""
    tokens = len(corpus.tokens)

    def check(result: cfl.Result) -> Figures:
        problem = programme.build(list(corpus), max_length)
        if tokens <= _HIGHS_TOKENS:
            relaxed = problem.by_highs()
        else:
            relaxed = problem.by_pdlp(_PDLP_TOLERANCE, devices.cores())
        # Costs are whole numbers, so the solver rounds its bound up.
        expect(
            result.lower_bound < relaxed * (1 + 2 * _PDLP_TOLERANCE) + 1, "the bound is too high"
        )
        figures = {"bound": result.lower_bound, "relaxation": relaxed, "cost": result.objective}
        if tokens <= _MILP_TOKENS:
            exact = problem.solve(integral=True, time_limit=_MILP_SECONDS)
            expect(result.lower_bound <= exact.fun + 1e-6, "the bound is above a real cover's cost")
            figures |= {"MILP's bound": exact.mip_dual_bound, "MILP's cost": exact.fun}
        return checking.certified(result) | figures

    setting = {"text": name, "tokens": tokens, "K": max_length}
    run = partial(cfl.compress, corpus, max_length=max_length, gap=_GAP)
    return measure("CFL gaps, split by general solvers", "pdhg", setting, run, check, repeats=0)

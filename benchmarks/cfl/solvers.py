"""Reaching a gap of 0.1%, beside general solvers of the relaxation alone."""

from collections.abc import Iterator
from functools import partial

from benchmarks.cfl import checking, corpora, programme
from benchmarks.harness import Figures, Measurement, Options, expect, installed, measure
from sparse_ae_jax import cfl
from sparse_ae_jax.runtime import devices

_TABLE, _GAP = "CFL to a gap of 0.1%", 0.001


def suite(options: Options) -> Iterator[Measurement]:
    for task in corpora.tasks(options):
        corpus = corpora.prefix(task.texts, 900 if options.quick else 200_000)
        setting = {"corpus": task.name, "tokens": len(corpus.tokens)}
        compress = partial(cfl.compress, corpus, gap=_GAP)
        yield measure(_TABLE, "compress", setting, compress, checking.certified)
        # The peers are not charged for building their matrix, and return no cover.
        relaxation, agrees = programme.build(list(corpus), 5), partial(_agrees, compress())
        yield measure(_TABLE, "HiGHS", setting, relaxation.by_highs, agrees, repeats=0)
        if installed("ortools"):
            by_pdlp = partial(relaxation.by_pdlp, _GAP, devices.cores())
            yield measure(_TABLE, "PDLP", setting, by_pdlp, agrees, repeats=0)


def _agrees(result: cfl.Result, value: float) -> Figures:
    expect(
        (1 - 2 * _GAP) * result.lower_bound <= value <= (1 + 2 * _GAP) * result.objective,
        f"the relaxation's {value} is outside {result.lower_bound} to {result.objective}",
    )
    return {"relaxation": value}

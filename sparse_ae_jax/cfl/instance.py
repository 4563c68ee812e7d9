"""A corpus indexed and placed on the devices, ready to be solved at any costs."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from sparse_ae_jax.cfl import cutting, indexing, packing
from sparse_ae_jax.cfl.corpus import Corpus
from sparse_ae_jax.cfl.costs import Costs
from sparse_ae_jax.cfl.layout import Block
from sparse_ae_jax.cfl.workers import Plan, Workers, block_size, chosen_devices, plan
from sparse_ae_jax.runtime import memory

# Bytes for each position, as (fixed, for each unit of max_length), from measured peaks.
_INDEX_BYTES = 60, 4
_BY_NGRAM_BYTES = 0, 160
_SOLVER_BYTES = {"pdhg": (48, 26), "admm": (40, 38)}
_TEMPORARY_BYTES = 40, 36
_THREAD_BYTES = 0, 2


@dataclass(frozen=True)
class Instance:
    """The blocks of a corpus on their devices, and what is needed to read them.

    The blocks hold `pieces`: the same tokens, with long documents cut.
    """

    corpus: Corpus
    pieces: Corpus
    packing: packing.Packing
    workers: Workers
    groups: indexing.Groups
    blocks: list[Block]


@contextmanager
def placed(
    corpus: Corpus, costs: Costs, solver: str, devices: Sequence[Any] | None, gap: float
) -> Iterator[Instance]:
    """Index `corpus` for the kind of `costs` given, after checking that the solve will fit."""
    indexing.check_corpus(corpus)
    chosen = chosen_devices(devices)
    size = block_size(chosen[0], costs.max_length)
    pieces = cutting.pieces(corpus, costs, size, gap)
    division, order = plan(pieces.lengths, chosen), packing.canonical_order(pieces)
    layout = packing.pack(pieces, order, block_size=size, multiple=division.workers)
    _require_memory(layout, division, costs, solver)
    with closing(Workers(division, layout.blocks)) as workers:
        yield Instance(corpus, pieces, layout, workers, *_indexed(pieces, layout, costs, workers))


def _indexed(
    corpus: Corpus, layout: packing.Packing, costs: Costs, workers: Workers
) -> tuple[indexing.Groups, list[Block]]:
    slots, groups = indexing.number_ngrams(corpus, layout, costs)
    capacity = indexing.member_capacity(slots)
    return groups, workers.place(lambda number: indexing.as_block(slots[number], capacity))


def _require_memory(layout: packing.Packing, division: Plan, costs: Costs, solver: str) -> None:
    def each(size: tuple[int, int]) -> int:
        return size[0] + size[1] * costs.max_length

    positions = layout.blocks * layout.capacity
    on_host = positions * (each(_INDEX_BYTES) + costs.by_ngram * each(_BY_NGRAM_BYTES))
    on_device = positions * each(_SOLVER_BYTES[solver]) / len(division.devices)
    on_device += division.threads * layout.capacity * each(_TEMPORARY_BYTES)
    on_device += division.threads * positions * each(_THREAD_BYTES)
    what = f"compressing {positions:,} positions at max_length={costs.max_length}"
    advice = "lower max_length, or compress a sample of the documents and encode the rest"
    memory.require(on_host, memory.host_bytes(), what, advice)
    if division.devices[0].platform == "cpu":
        on_device *= sum(
            device.process_index == division.devices[0].process_index for device in division.devices
        )
    memory.require(on_device, memory.device_bytes(), what, advice)

"""The cheapest mixture of two covers, by a minimum cut, on the host.

Between two positions where both covers start a pointer, a *stretch* can be taken from either. The
stretches are tied together only by the entries that one cover has and the other lacks: taking a
stretch from the rival needs its entries, and dropping an own entry needs all its stretches taken.
That is a closure problem. Covers that each win in some places thus give one that beats both.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sparse_ae_jax.cfl.layout import LONE, Prices

_GRAIN = 2**-10  # Of `Prices.scale`. SciPy's flows are 32-bit integers.
_HEAVIEST, _UNCUTTABLE = 2**24, 2**30


class Cover(NamedTuple):
    """A cover of the whole chain.

    Attributes:
        lengths: Of the pointer that starts at each position, or 0.
        slots: Of the same pointers.
        uses: How many pointers each group has.
    """

    lengths: np.ndarray
    slots: np.ndarray
    uses: np.ndarray


def fused(own: Cover, rival: Cover, prices: Prices) -> np.ndarray:
    """The lengths of `own`, with the stretches of `rival` that together save the most.

    An entry that both covers use is paid for in any mixture.
    """
    places = np.flatnonzero(own.lengths != rival.lengths)
    meetings = np.cumsum(np.minimum(own.lengths, rival.lengths) > 0, dtype=np.int32)[places]
    stretches = np.cumsum(np.diff(meetings, prepend=meetings[:1]) > 0)
    count = int(stretches.max(initial=-1)) + 1

    added = np.sign(rival.uses) - np.sign(own.uses)
    entries = np.flatnonzero(added != 0)
    nodes = np.full(len(added), -1, np.int32)
    nodes[entries] = count + np.arange(len(entries))

    def read(cover: Cover) -> tuple[np.ndarray, np.ndarray]:
        """What its pointers cost in each stretch, and the pairs of a stretch and an entry."""
        starts = np.flatnonzero(cover.lengths[places] > 0)
        lengths, slots = cover.lengths[places[starts]], cover.slots[places[starts]]
        costs = np.bincount(stretches[starts], _pointer_costs(lengths, slots, prices), count)
        pairs = np.stack([stretches[starts], nodes[slots]])
        return costs, pairs[:, np.flatnonzero(pairs[1] >= 0)]

    (saved, own_pairs), (spent, rival_pairs) = read(own), read(rival)
    costs = np.concatenate([spent - saved, added[entries] * prices.entry[entries]])
    needs = np.concatenate([own_pairs[::-1], rival_pairs], axis=1)
    taken = places[_cheapest_closure(costs / (_GRAIN * prices.scale), needs)[stretches]]
    lengths = own.lengths.copy()
    lengths[taken] = rival.lengths[taken]
    return lengths


def _pointer_costs(lengths: np.ndarray, slots: np.ndarray, prices: Prices) -> np.ndarray:
    pointer, lone_entry = np.asarray(prices.pointer), np.asarray(prices.lone_entry).ravel()
    own = pointer.ravel().take(lengths - 1 if pointer.ndim == 2 else slots)
    return own + (slots == LONE) * lone_entry.take(lengths - 1)


def _cheapest_closure(costs: np.ndarray, needs: np.ndarray) -> np.ndarray:
    """The smallest cheapest set of nodes that holds `needs[1]` wherever it holds `needs[0]`."""
    weights = np.rint(costs.clip(-_HEAVIEST, _HEAVIEST)).astype(np.int32)
    source, sink = len(costs), len(costs) + 1
    gains, losses = np.flatnonzero(weights < 0), np.flatnonzero(weights > 0)
    tails = np.concatenate([needs[0], np.full(len(gains), source), losses])
    heads = np.concatenate([needs[1], gains, np.full(len(losses), sink)])
    room = np.concatenate([np.full(needs.shape[1], _UNCUTTABLE), -weights[gains], weights[losses]])
    network = sparse.csr_array((room, (tails, heads)), shape=(sink + 1, sink + 1))
    network.data = np.minimum(network.data, _UNCUTTABLE).astype(np.int32)  # Repeats were added up.
    left = network - csgraph.maximum_flow(network, source, sink).flow
    chosen = np.zeros(sink + 1, bool)
    chosen[csgraph.breadth_first_order(left, source, return_predecessors=False)] = True
    return chosen[:source]

"""The covers that the default solver tries, over all blocks, from the host."""

from collections.abc import Generator

import jax
import numpy as np

from sparse_ae_jax.cfl import beliefs, shares
from sparse_ae_jax.cfl.search import Search, Split

_WIDE = 0.02  # A narrower gap shows that the relaxation is a good guide.

_unpaid, _unless_shared, _first_guess, _next_guess = map(
    jax.jit, (shares.unpaid, shares.unless_shared, shares.first_guess, shares.next_guess)
)
_first_beliefs = jax.jit(beliefs.init)


def by_beliefs(
    search: Search, split: Split, caps: jax.Array, sweeps: int, draw: float
) -> Generator[None, None, jax.Array]:
    """Yield after each sweep, then cover and return the uses. It overwrites the split's offers."""
    with jax.enable_x64():
        offers, now = split.offers, _first_beliefs(split.charges, caps, search.prices)
    for _ in range(sweeps):
        now, offers = search.workers.reduce(
            beliefs.sweep,
            search.problems,
            offers,
            search.workers.spread(now),
            overwrite=(2,),
            like=search.per_group(np.float32),
            then=beliefs.revise,
            arguments=(now, search.prices, draw),
        )
        yield
    return search.try_shares(now.unpaid)


def by_caps(search: Search, caps: jax.Array) -> None:
    """Cover by the caps alone, and if that will not do, drop the entries that serve only once."""
    uses = search.try_shares(_unpaid(caps))
    if not search.converged:
        search.try_shares(_unless_shared(uses))


def unguided(search: Search) -> None:
    """Covers that owe nothing to the relaxation, for where it blends many equal ones."""
    # With every entry free, the copies in periodic or copied text are at least covered alike.
    by_caps(search, search.for_every_group(1))
    if search.gap <= max(search.target, _WIDE):
        return
    guess = _first_guess(search.prices.occurrences)
    for _ in range(shares.GUESSES):
        guess = _next_guess(guess, search.try_shares(guess))

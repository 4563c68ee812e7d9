"""What the driver asks of a solver, and the solvers by name."""

from collections.abc import Iterator
from typing import Protocol

from sparse_ae_jax.cfl.admm_schedule import Admm
from sparse_ae_jax.cfl.pdhg_schedule import Pdhg
from sparse_ae_jax.cfl.search import Search


class Solver(Protocol):
    """Holds a solver's state, which carries over from one set of costs to the next."""

    def __init__(self, search: Search) -> None: ...

    def steps(self, search: Search) -> Iterator[None]:
        """Yield after each step, until `search` has converged or progress has stopped."""
        ...

    def propose(self, search: Search) -> None:
        """Give `search` a bound and a cover from the present state."""
        ...


SOLVERS: dict[str, type[Solver]] = {"pdhg": Pdhg, "admm": Admm}

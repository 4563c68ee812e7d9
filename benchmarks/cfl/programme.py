"""The CFL problem as an explicit linear programme, built with none of the product's code.

The peers solve it in the benchmarks, and the tests take its optimum as the truth.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

Cost = Callable[[tuple], float]


class Programme(NamedTuple):
    """Minimise `cost`·x subject to `matrix`·x ≥ `floor` and 0 ≤ x ≤ 1; x is (w, t)."""

    cost: np.ndarray
    matrix: sparse.csr_array
    floor: np.ndarray
    is_entry: np.ndarray

    def solve(self, *, integral: bool, **options: float) -> Any:
        """With HiGHS. Once the entries t are whole numbers, so is some optimal w."""
        return optimize.milp(
            self.cost,
            constraints=optimize.LinearConstraint(self.matrix, self.floor),
            integrality=self.is_entry * integral,
            bounds=optimize.Bounds(0, 1),
            options={"mip_rel_gap": 0, **options},
        )

    def by_highs(self) -> float:
        """The relaxation's optimum."""
        return self.solve(integral=False).fun

    def by_pdlp(self, tolerance: float, threads: int) -> float:
        """The relaxation's optimum within a relative `tolerance`, by OR-Tools."""
        from ortools.pdlp import solvers_pb2
        from ortools.pdlp.python import pdlp

        problem, settings = pdlp.QuadraticProgram(), solvers_pb2.PrimalDualHybridGradientParams()
        problem.objective_vector = self.cost
        problem.constraint_matrix = sparse.csc_matrix(self.matrix)
        problem.constraint_lower_bounds = self.floor
        problem.constraint_upper_bounds = np.full_like(self.floor, np.inf)
        problem.variable_lower_bounds = np.zeros_like(self.cost)
        problem.variable_upper_bounds = np.ones_like(self.cost)
        settings.num_threads = threads
        settings.termination_criteria.simple_optimality_criteria.eps_optimal_relative = tolerance
        return self.cost @ pdlp.primal_dual_hybrid_gradient(problem, settings).primal_solution


def build(
    documents: Sequence[Sequence],
    max_length: int,
    pointer_cost: Cost = lambda _: 1.0,
    dictionary_cost: Cost = len,
) -> Programme:
    """An n-gram that occurs once gets no t: its pointer pays, as in the product's presolve."""
    pointers, tokens = [], 0
    for document in map(tuple, documents):
        pointers += [
            (tokens + start, document[start:stop])
            for start in range(len(document))
            for stop in range(start + 1, min(start + max_length, len(document)) + 1)
        ]
        tokens += len(document)
    repeated = [ngram for ngram, n in Counter(ngram for _, ngram in pointers).items() if n > 1]
    column_of = {ngram: len(pointers) + i for i, ngram in enumerate(repeated)}
    cost, cells, rows = [], [], tokens
    for column, (start, ngram) in enumerate(pointers):
        cells += [(position, column, 1) for position in range(start, start + len(ngram))]
        cost.append(pointer_cost(ngram) + (0 if ngram in column_of else dictionary_cost(ngram)))
        if ngram in column_of:
            cells += [(rows, column_of[ngram], 1), (rows, column, -1)]
            rows += 1
    cost += map(dictionary_cost, repeated)
    row, column, value = np.array(cells, np.int32).T
    return Programme(
        np.array(cost, float),
        sparse.csr_array((value.astype(float), (row, column)), shape=(rows, len(cost))),
        (np.arange(rows) < tokens).astype(float),
        np.arange(len(cost)) >= len(pointers),
    )

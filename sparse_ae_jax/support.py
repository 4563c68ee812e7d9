"""Matrix products that involve only the marked entries of a (samples, width) matrix.

Two forms give the same results. `Dense` multiplies whole matrices, which suits accelerators.
`Sparse` lists the entries and loops over them, which on CPU is faster below about one in ten.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, UInt32

PRECISIONS = ("float32", "tensorfloat32", "bfloat16")
Result = TypeVar("Result")

_WORD = 32
_STRIP = 64  # Columns at a time. XLA compiles a loop to one kernel only if its body is this small.
_SPARSE_BELOW = 1 / 12


def multiply(left: Array, right: Array, precision: str = "float32") -> Array:
    """A matrix product whose factors are rounded to `precision`, and whose sums are not."""
    if precision != "bfloat16":
        return jnp.matmul(left, right, precision=precision)
    rounded = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    return jnp.matmul(*rounded, preferred_element_type=left.dtype)


class Dense(NamedTuple):
    """Values are whole matrices, zero outside `mask`. Latents form groups that end at `ends`."""

    mask: Bool[Array, "samples width"]
    ends: tuple[int, ...]
    precision: str

    def take(self, matrix: Float[Array, "samples width"]) -> Array:
        """The values of a matrix."""
        return matrix

    def spread(self, vector: Float[Array, " width"]) -> Array:
        """For each value, its latent's entry of `vector`."""
        return vector[None]

    def nonzero(self, values: Array) -> tuple["Dense", Array]:
        """A support that need not visit the zeros among `values`, and the values on it."""
        return self, values

    def totals(self, values: Array) -> Float[Array, " width"]:
        """The sum of each latent's values."""
        return values.sum(axis=0)

    def combine(self, values: Array, rows: Array) -> Float[Array, "groups samples dim"]:
        """`values @ rows`, for each group apart."""
        return jnp.stack([multiply(values[:, g], rows[g], self.precision) for g in self._groups])

    def collect(self, values: Array, vectors: Array) -> Float[Array, "width dim"]:
        """`values.T @ vectors`, given vectors for each group or one set for all."""
        if len(vectors) == 1:
            return multiply(values.T, vectors[0], self.precision)
        pairs = zip(self._groups, vectors, strict=True)
        return jnp.concatenate([multiply(values[:, g].T, v, self.precision) for g, v in pairs])

    def correlate(self, vectors: Float[Array, "groups samples dim"], rows: Array) -> Array:
        """The values of `vectors @ rows.T`."""
        pairs = zip(self._groups, vectors, strict=True)
        return jnp.concatenate([multiply(v, rows[g].T, self.precision) for g, v in pairs], axis=1)

    @property
    def _groups(self) -> list[slice]:
        return list(itertools.starmap(slice, itertools.pairwise((0, *self.ends))))


class Sparse(NamedTuple):
    """The same operations, with values in a list of which the first `count` are in use."""

    sample: UInt32[Array, " capacity"]
    latent: UInt32[Array, " capacity"]
    count: UInt32[Array, ""]  # pyright: ignore[reportIncompatibleMethodOverride]
    samples: int
    ends: tuple[int, ...]

    @property
    def mask(self) -> Bool[Array, " capacity"]:
        return lax.iota(jnp.uint32, len(self.sample)) < self.count

    def take(self, matrix: Array) -> Array:
        return matrix.at[self.sample, self.latent].get(mode="promise_in_bounds")

    def spread(self, vector: Array) -> Array:
        return vector.at[self.latent].get(mode="promise_in_bounds")

    def nonzero(self, values: Array) -> tuple["Sparse", Array]:
        def keep(entry: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
            kept, count = carried
            kept = lax.dynamic_update_index_in_dim(kept, entry, count, 0)
            return kept, count + (values[entry] != 0)

        kept, count = self._each(keep, (jnp.zeros_like(self.sample), jnp.uint32(0)))
        sample, latent, values = (
            each.at[kept].get(mode="promise_in_bounds")
            for each in (self.sample, self.latent, values)
        )
        return self._replace(sample=sample, latent=latent, count=count), values

    def totals(self, values: Array) -> Array:
        def add(entry: Array, totals: Array) -> Array:
            return _add_row(totals, self.latent[entry], _row(values, entry))

        return self._each(add, jnp.zeros(self.ends[-1], values.dtype))

    def combine(self, values: Array, rows: Array) -> Array:
        groups = len(self.ends)
        sums = self._accumulate(values, rows, self.latent, self._slot, groups * self.samples)
        return sums.reshape(groups, self.samples, -1)

    def collect(self, values: Array, vectors: Array) -> Array:
        source = self.sample if len(vectors) == 1 else self._slot
        return self._accumulate(values, jnp.vstack(vectors), source, self.latent, self.ends[-1])

    def correlate(self, vectors: Array, rows: Array) -> Array:
        vectors, rows, slot = _halvable(jnp.vstack(vectors)), _halvable(rows), self._slot
        dim = rows.shape[1]
        size = min(dim, _STRIP)

        def add(entry: Array, column: Array, values: Array) -> Array:
            start = jnp.minimum(column, dim - size)  # The last strip reaches back, to be whole.
            left = _strip(vectors, slot[entry], start, size)[0]
            products = left * _strip(rows, self.latent[entry], start, size)[0]
            if dim % size:
                products = jnp.where(start + lax.iota(jnp.uint32, size) < column, 0, products)
            return _add_row(values, entry, _sum_by_halves(products))

        return self._each_strip(-(-dim // size), add, jnp.zeros(len(slot), rows.dtype))

    @property
    def _slot(self) -> Array:
        """Each entry's row in a (groups × samples, dim) matrix."""
        skipped = (jnp.uint32(self.samples) * (self.latent >= end) for end in self.ends[:-1])
        return sum(skipped, self.sample)

    def _accumulate(
        self, values: Array, rows: Array, source: Array, target: Array, targets: int
    ) -> Array:
        def add(size: int, entry: Array, column: Array, sums: Array) -> Array:
            part = values[entry] * _strip(rows, source[entry], column, size)
            place = target[entry], column
            return lax.dynamic_update_slice(sums, _strip(sums, *place, size) + part, place)

        dim = rows.shape[1]
        sums, rest = jnp.zeros((targets, dim), rows.dtype), dim % _STRIP
        if dim >= _STRIP:
            sums = self._each_strip(dim // _STRIP, partial(add, _STRIP), sums)
        if rest:
            last = jnp.uint32(dim - rest)
            sums = self._each(lambda entry, sums: add(rest, entry, last, sums), sums)
        return sums

    def _each_strip(self, strips: int, visit: Callable[..., Array], start: Array) -> Array:
        def step(turn: Array, carried: Array) -> Array:
            return visit(turn // strips, turn % strips * _STRIP, carried)

        return lax.fori_loop(jnp.uint32(0), self.count * strips, step, start)

    def _each(self, visit: Callable[[Array, Result], Result], start: Result) -> Result:
        # XLA's own gathers and scatters of rows are ten times slower than this loop.
        return lax.fori_loop(jnp.uint32(0), self.count, visit, start)


Support = Dense | Sparse


def by_density(compute: Callable[[Support], Result], dense: Dense, dim: int) -> Result:
    """`compute` in the form that is faster on CPU, for rows of length `dim`.

    Map it with `sequential_vmap`, not `vmap`.
    """
    samples, width = dense.mask.shape
    words = _packed(dense.mask)
    count = lax.population_count(words).sum(dtype=jnp.uint32)
    countable = 2**32 // -(-dim // _STRIP)  # One uint32 counts all the strips of all the entries.
    capacity = min(int(samples * width * _SPARSE_BELOW) + 1, countable)

    def sparse() -> Result:
        return compute(Sparse(*_listed(words, count, capacity), count, samples, dense.ends))

    return lax.cond(count < capacity, sparse, lambda: compute(dense))


def sparse_product(
    codes: Float[Array, "samples width"], rows: Array, precision: str = "float32"
) -> Array:
    """`codes @ rows`, for codes that are mostly zero. A CPU keeps full `precision`."""

    @jax.custom_batching.sequential_vmap
    def on_cpu(codes: Array, rows: Array) -> Array:
        support = Dense(codes != 0, (len(rows),), "float32")
        dim = rows.shape[1]
        return by_density(lambda form: form.combine(form.take(codes), rows)[0], support, dim)

    return lax.platform_dependent(
        codes, rows, cpu=on_cpu, default=partial(multiply, precision=precision)
    )


def _packed(mask: Bool[Array, "samples width"]) -> UInt32[Array, "words width"]:
    """Bit b of word w is sample b·words + w: whole slices are combined, which vectorises."""
    slices = jnp.split(jnp.pad(mask, ((0, -len(mask) % _WORD), (0, 0))), _WORD)
    return sum((part.astype(jnp.uint32) << bit for bit, part in enumerate(slices)), jnp.uint32(0))


def _listed(words: Array, count: Array, capacity: int) -> tuple[Array, Array]:
    """The sample and the latent of each set bit, by latent, so that weights are read in order."""
    per_latent, flat = jnp.uint32(len(words)), words.T.ravel()

    def visit(carried: tuple[Array, ...]) -> tuple[Array, ...]:
        word, seen, found, places = carried
        left = flat[word] & ~seen
        lowest = left & -left
        place = word * _WORD + lax.population_count(lowest - 1)
        places = lax.dynamic_update_index_in_dim(places, place, found, 0)
        is_last = left == lowest
        return word + is_last, jnp.where(is_last, 0, seen | lowest), found + (left != 0), places

    zero = jnp.uint32(0)
    start = zero, zero, zero, jnp.zeros(capacity, jnp.uint32)
    places = lax.while_loop(lambda carried: carried[2] < count, visit, start)[3]
    word, bit = places // _WORD, places % _WORD
    return bit * per_latent + word % per_latent, word // per_latent


def _halvable(matrix: Array) -> Array:
    """`matrix`, padded with zeros if its strips would not be a power of two wide."""
    size = min(matrix.shape[1], _STRIP)
    return jnp.pad(matrix, ((0, 0), (0, (1 << (size - 1).bit_length()) - size)))


def _strip(matrix: Array, row: Array, column: Array, size: int) -> Float[Array, "1 size"]:
    return lax.dynamic_slice(matrix, (row, column), (1, size))


def _sum_by_halves(vector: Array) -> Float[Array, " 1"]:
    """XLA hands `sum` to a library, and the loop around it would no longer be one kernel."""
    while len(vector) > 1:
        vector = jnp.add(*jnp.split(vector, 2))
    return vector


def _row(array: Array, index: Array) -> Array:
    return lax.dynamic_slice_in_dim(array, index, 1)


def _add_row(array: Array, index: Array, row: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(array, _row(array, index) + row, index, 0)

"""Samples that are sums of several atoms."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from sparse_ae_jax.autoencoder import product
from sparse_ae_jax.metrics import normalise
from sparse_ae_jax.planted import geometry
from sparse_ae_jax.planted.hierarchy import Forest
from sparse_ae_jax.problem import Batch, Problem
from sparse_ae_jax.runtime import checks
from sparse_ae_jax.settings import array, check_number, static
from sparse_ae_jax.support import PRECISIONS, sparse_product

# Options that mean nothing without another.
_NEEDS = {
    "zipf": "probability",
    "min_probability": "zipf",
    "correlation": "probability",
    "trees": "probability",
    "spread_variation": "spread",
}
_LARGEST_SHARED_VARIANCE = 0.99


class World(NamedTuple):
    """What one run draws once: the atoms, and what else the problem's options call for."""

    dictionary: Float[Array, "atoms dim"]
    shift: Float[Array, " dim"] | None
    loadings: Float[Array, "atoms rank"] | None
    spreads: Float[Array, " atoms"] | None


class Superposition(Problem):
    """Each sample is a sparse combination of unit atoms. By default, the sum of three.

    Attributes:
        atoms: The number of atoms: 128, or the rows of `dictionary`.
        dim: Their length: 64, or the columns of `dictionary`.
        dictionary: Atoms of your own, the same in every run. Rows are scaled to unit length.
        orthogonalise: Push random atoms apart, to the least mean squared cosine.
        active_atoms: Exactly this many atoms fire, picked uniformly.
        probability: Instead, each atom fires by itself with this chance.
        zipf: The chances fall as rank^−zipf, from `probability` down to `min_probability`.
        min_probability: The last atom's chance. By default, what the power law gives.
        correlation: Firing is correlated by a Gaussian copula, whose loadings have this standard
            deviation. Each atom keeps its chance.
        correlation_rank: The number of the copula's factors.
        trees: The first atoms form this many trees, in which a child fires only with its parent.
        branching: The children of each parent.
        depth: The levels below the root.
        exclusive: At most one of a parent's children fires.
        compensate: Raise the children's chances so that they fire about as often as they would
            with no trees. Otherwise a child's chance is conditional on its parent.
        scale_children: A child's magnitude grows and shrinks with its parent's.
        magnitude: The mean size of a code.
        last_magnitude: The means run linearly from `magnitude` to this, for the last atom.
        spread: Sizes are relu(magnitude + spread·z).
        spread_kind: z is `"gaussian"`, or `"uniform"` from −1 to 1.
        spread_variation: Each atom has a spread of its own, |N(spread, spread_variation²)|.
        signed: Each code takes a random sign.
        shift: The length of a constant vector added to every sample.
        noise: The length of the noise.
        noise_kind: `"sphere"` (bounded) or `"gaussian"`, of the same variance.
        sum_precision: With `probability`, an accelerator adds up atoms by a matrix product, whose
            factors may be rounded to `"tensorfloat32"` or `"bfloat16"` for speed.

    >>> problem = Superposition(atoms=16, dim=8, active_atoms=2)
    >>> world = problem.init(jax.random.key(0))
    >>> problem.sample(jax.random.key(1), world, 3).codes.sum(axis=1).tolist()
    [2.0, 2.0, 2.0]
    """

    atoms: int = static(default=None)
    dim: int = static(default=None)
    dictionary: ArrayLike | None = array(default=None)
    orthogonalise: bool = static(default=False)
    active_atoms: int | None = static(default=None)
    probability: float | None = None
    zipf: float | None = None
    min_probability: float | None = None
    correlation: float | None = None
    correlation_rank: int = static(default=4)
    trees: int | None = static(default=None)
    branching: int = static(default=2)
    depth: int = static(default=1)
    exclusive: bool = static(default=False)
    compensate: bool = static(default=False)
    scale_children: bool = static(default=False)
    magnitude: float = 1.0
    last_magnitude: float | None = None
    spread: float | None = None
    spread_kind: str = static(default="gaussian")
    spread_variation: float | None = None
    signed: bool = static(default=False)
    shift: float | None = None
    noise: float | None = None
    noise_kind: str = static(default="sphere")
    sum_precision: str = static(default="float32")

    def __post_init__(self) -> None:
        super().__post_init__()
        shape = getattr(self.dictionary, "shape", ())
        atoms, dim = shape if len(shape) == 2 else (128, 64)
        defaults = {"atoms": atoms, "dim": dim}
        if self.probability is None:
            defaults["active_atoms"] = 3
        for name, default in defaults.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, default)

    @property
    def chances(self) -> Float[Array, " atoms"]:
        """Each atom's chance of firing, before any trees act."""
        if self.probability is None:
            return jnp.full(self.atoms, (self.active_atoms or 0) / self.atoms)
        if self.zipf is None:
            return jnp.full(self.atoms, self.probability, float)
        law = jnp.arange(1, self.atoms + 1, dtype=float) ** -self.zipf
        if self.min_probability is None:
            return self.probability * law
        height = jnp.where(law[-1] < 1, (law - law[-1]) / (1 - law[-1]), 1)
        return self.min_probability + (self.probability - self.min_probability) * height

    def init(self, key: PRNGKeyArray) -> World:
        """Draw the atoms, the shift, the copula's loadings and each atom's spread."""
        self.check()
        atom_key, shift_key, loading_key, spread_key = jax.random.split(key, 4)
        if self.dictionary is None:
            atoms = geometry.directions(atom_key, self.atoms, self.dim)
        else:
            atoms = normalise(jnp.asarray(self.dictionary, float))
        shift = loadings = spreads = None
        if self.shift is not None:
            shift = self.shift * geometry.directions(shift_key, 1, self.dim)[0]
        if self.correlation is not None:
            shape = self.atoms, self.correlation_rank
            loadings = self.correlation * jax.random.normal(loading_key, shape, float)
            shared = jnp.sum(loadings**2, axis=1, keepdims=True) / _LARGEST_SHARED_VARIANCE
            loadings /= jnp.sqrt(jnp.maximum(shared, 1))
        if self.spread is not None:
            variation = 0 if self.spread_variation is None else self.spread_variation
            spreads = jnp.abs(
                self.spread + variation * jax.random.normal(spread_key, (self.atoms,))
            )
        atoms = geometry.pushed_apart(atoms) if self.orthogonalise else atoms
        return World(atoms, shift, loadings, spreads)

    def sample(self, key: PRNGKeyArray, world: World, count: int) -> Batch:
        """Draw samples and their codes."""
        firing_key, size_key, sign_key, tree_key, noise_key = jax.random.split(key, 5)
        if self.active_atoms is None:
            every = jnp.arange(self.atoms)[None]
            sizes = self._sizes(size_key, world, every, count)
            codes = jnp.where(self._fires(firing_key, world, count), sizes, 0)
            if self.trees is not None:
                usual = self._means if self.scale_children else None
                codes = self._forest.pruned(tree_key, codes, usual)
            codes = self._with_signs(sign_key, codes)
            x = sparse_product(codes, world.dictionary, self.sum_precision)
        else:
            picks = _subsets(firing_key, count, self.active_atoms, self.atoms)
            sizes = self._with_signs(sign_key, self._sizes(size_key, world, picks, count))
            codes = jnp.zeros((count, self.atoms)).at[jnp.arange(count)[:, None], picks].set(sizes)
            x = _weighted_sums(sizes, picks, world.dictionary)
        if world.shift is not None:
            x += world.shift[None]
        if self.noise is not None:
            x += geometry.noise(noise_key, count, self.dim, self.noise, self.noise_kind)
        return Batch(x, codes)

    def check(self) -> None:
        for name in ("atoms", "dim", "correlation_rank", "branching"):
            checks.integer(name, getattr(self, name))
        checks.integer("depth", self.depth, high=32)
        check_number("probability", self.probability, above=0, high=1)
        check_number("min_probability", self.min_probability, low=0, high=1)
        for name in ("magnitude", "last_magnitude"):
            check_number(name, getattr(self, name), above=0)
        for name in ("zipf", "correlation", "spread", "spread_variation", "shift", "noise"):
            check_number(name, getattr(self, name), low=0)
        checks.choice("spread_kind", self.spread_kind, ("gaussian", "uniform"))
        checks.choice("noise_kind", self.noise_kind, geometry.NOISE_KINDS)
        checks.choice("sum_precision", self.sum_precision, PRECISIONS)
        for name, needed in _NEEDS.items():
            if getattr(self, name) is not None and getattr(self, needed) is None:
                raise ValueError(f"{name} needs {needed} to be given too")
        for name in ("exclusive", "compensate", "scale_children"):
            if getattr(self, name) and self.trees is None:
                raise ValueError(f"{name} needs trees to be given too")
        if self.active_atoms is not None:
            checks.integer("active_atoms", self.active_atoms, high=self.atoms)
            if self.probability is not None:
                raise ValueError("give active_atoms or probability, not both")
        if self.trees is not None and self._forest.size > self.atoms:
            raise ValueError(f"the trees need {self._forest.size:,} atoms, got {self.atoms:,}")
        if self.dictionary is not None:
            _check_dictionary(self.dictionary, (self.atoms, self.dim))

    @property
    def _forest(self) -> Forest:
        trees = checks.integer("trees", self.trees)
        return Forest(trees, self.branching, self.depth, self.exclusive)

    @property
    def _means(self) -> Float[Array, " atoms"]:
        last = self.magnitude if self.last_magnitude is None else self.last_magnitude
        return self.magnitude + (last - self.magnitude) * jnp.linspace(0, 1, self.atoms)

    def _fires(self, key: PRNGKeyArray, world: World, count: int) -> Array:
        chances = self._forest.compensated(self.chances) if self.compensate else self.chances
        if world.loadings is None:
            return jax.random.uniform(key, (count, self.atoms)) < chances[None]
        shared_key, own_key = jax.random.split(key)
        factors = jax.random.normal(shared_key, (count, self.correlation_rank))
        own_scale = jnp.sqrt(1 - jnp.sum(world.loadings**2, axis=1))
        own = own_scale[None] * jax.random.normal(own_key, (count, self.atoms))
        return product(factors, world.loadings.T) + own < ndtri(chances)[None]

    def _sizes(self, key: PRNGKeyArray, world: World, atoms: Array, count: int) -> Array:
        shape = count, atoms.shape[1]
        if world.spreads is None:
            return jnp.broadcast_to(self._means[atoms], shape)
        if self.spread_kind == "gaussian":
            draws = jax.random.normal(key, shape)
        else:
            draws = jax.random.uniform(key, shape, minval=-1)
        return jax.nn.relu(self._means[atoms] + world.spreads[atoms] * draws)

    def _with_signs(self, key: PRNGKeyArray, sizes: Array) -> Array:
        return sizes * jax.random.rademacher(key, sizes.shape) if self.signed else sizes


def synth_sae_bench(**changes: Any) -> Superposition:
    """The settings of SynthSAEBench-16k, with any `changes`. Each run draws atoms of its own.

    Its published runs use width 4096, batches of 1024, Adam at 3e-4, bfloat16 products and
    200 million samples.
    """
    settings: dict[str, Any] = {
        **{"atoms": 16_384, "dim": 768, "orthogonalise": True, "shift": 0.5},
        **{"probability": 0.4, "zipf": 0.5, "min_probability": 5e-4},
        **{"correlation": 0.1, "correlation_rank": 25},
        **{"trees": 128, "branching": 4, "depth": 3},
        **{"exclusive": True, "compensate": True, "scale_children": True},
        **{"magnitude": 5.0, "last_magnitude": 4.0, "spread": 0.5, "spread_variation": 0.5},
        "sum_precision": "tensorfloat32",
    }
    return Superposition(**settings | changes)


def _subsets(key: PRNGKeyArray, count: int, size: int, atoms: int) -> Int[Array, "count size"]:
    """Uniform subsets by Floyd's algorithm, which takes one draw per member."""
    lasts = jnp.arange(atoms - size, atoms, dtype=jnp.int32)
    # Uneven by at most atoms/2³², and quicker to compile than `randint`.
    bits = jax.random.bits(key, (size, count), jnp.uint32)
    draws = (bits % (lasts[:, None] + 1).astype(jnp.uint32)).astype(jnp.int32)

    def add(member: Array, picks: Array) -> Array:
        is_taken = jnp.any(picks == draws[member][None], axis=0)
        return picks.at[member].set(jnp.where(is_taken, lasts[member], draws[member]))

    return jax.lax.fori_loop(0, size, add, jnp.full_like(draws, -1)).T


def _weighted_sums(sizes: Array, picks: Array, atoms: Array) -> Float[Array, "count dim"]:
    def add(member: Array, x: Array) -> Array:
        return x + sizes[:, member, None] * atoms[picks[:, member]]

    nothing = jnp.zeros((len(picks), atoms.shape[1]), atoms.dtype)
    return jax.lax.fori_loop(0, picks.shape[1], add, nothing, unroll=8)


def _check_dictionary(dictionary: Any, shape: tuple[int, int]) -> None:
    if np.shape(dictionary) != shape:
        raise ValueError(
            f"dictionary must have shape (atoms, dim) = {shape}, got {np.shape(dictionary)}"
        )
    if not isinstance(dictionary, jax.core.Tracer):  # pyright: ignore[reportAttributeAccessIssue]
        rows = np.asarray(dictionary)
        for row in np.flatnonzero(~np.isfinite(rows).all(axis=1) | ~rows.any(axis=1)):
            raise ValueError(f"dictionary row {row} must be finite and not all zero")

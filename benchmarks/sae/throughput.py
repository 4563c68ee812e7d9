"""Samples per second in one run, beside SAELens, and as a share of the arithmetic ceiling."""

from collections.abc import Iterator
from typing import NamedTuple

import sparse_ae_jax as sae
from benchmarks import machine
from benchmarks.harness import Figures, Measurement, Options, expect, installed, measure
from benchmarks.sae import common, peers
from sparse_ae_jax.planted import Superposition

TABLE = "Auto-encoders: samples per second in one run"
_DENSE_PRODUCTS = 5  # Encode, decode, and three for the gradient.


class Size(NamedTuple):
    dim: int
    width: int
    active: int
    batch_size: int
    steps: int
    peer_steps: int


SIZES = (
    Size(64, 256, 3, 256, 2000, 300),
    Size(128, 512, 48, 1024, 200, 40),  # Too many codes for the sparse form.
    Size(200, 800, 10, 4096, 50, 10),
    Size(400, 2500, 20, 512, 100, 20),
    Size(768, 4096, 32, 1024, 40, 5),
)


def suite(options: Options) -> Iterator[Measurement]:
    if options.quick:
        yield from compared("BatchTopK", Size(32, 96, 2, 256, 200, 20))
        return
    for size in SIZES:
        for name in common.METHODS:
            yield from compared(name, size)


def compared(name: str, size: Size) -> Iterator[Measurement]:
    """Whole runs from a random start. Ours include checking, shuffling and held-out scores."""
    dim, width, active, batch_size, steps, peer_steps = size
    problem = Superposition(atoms=width // 2, dim=dim, active_atoms=active, spread=0.25)
    x, _ = common.draw(problem, min(steps, 100) * batch_size)
    setting = {"method": name, "dim": dim, "width": width, "batch": batch_size}
    method = getattr(sae, name)(width=width, active=active, batch_size=batch_size)

    def check(model: sae.Model) -> Figures:
        expect(model.quality["explained_variance"] > 0, f"{name} learned nothing: {model}")
        return dict(model.quality)

    labels = {"repeats": 2 if dim < 256 else 1, "work": steps * batch_size, "unit": "samples"}
    ours = measure(TABLE, "fit", setting, lambda: sae.fit(x, method, steps=steps), check, **labels)
    one_product = 2 * dim * width * ours.work / ours.median / machine.arithmetic_ceiling()
    ours.figures["encoder's share of ceiling"] = one_product
    ours.figures["dense step's share of ceiling"] = _DENSE_PRODUCTS * one_product
    yield ours

    def check_peer(trained: object) -> Figures:
        return common.from_saelens(trained).evaluate(x[:batch_size])  # Loading refuses NaN.

    if installed("sae_lens", "sae-lens"):
        yield measure(
            TABLE,
            "SAELens",
            setting,
            lambda: peers.saelens(name, x, width, active, peer_steps, batch_size),
            check_peer,
            **labels | {"work": peer_steps * batch_size},
        )

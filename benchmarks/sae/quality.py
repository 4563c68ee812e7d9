"""Recovery with default settings, beside SAELens on the same samples and at the same L0."""

from collections.abc import Iterator

import sparse_ae_jax as sae
from benchmarks.harness import Figures, Measurement, Options, expect, installed, measure
from benchmarks.sae import common, peers
from sparse_ae_jax.planted import Superposition

TABLE = "Auto-encoders: recovery at equal samples and L0"
STEPS, BATCH_SIZE, WIDTH = 2000, 256, 224

# No default was chosen on these. Each comes with the k that its top-k methods are given.
PROBLEMS = {
    "exactly five": (Superposition(atoms=130, dim=72, active_atoms=5, spread=0.3, noise=0.1), 5),
    "independent, noisy": (
        Superposition(atoms=150, dim=60, probability=0.02, spread=0.25, noise=0.15),
        3,
    ),
    "Zipf": (Superposition(atoms=128, dim=64, probability=0.3, zipf=0.6, spread=0.15), 5),
    "correlated": (
        Superposition(atoms=120, dim=52, probability=0.2, zipf=0.45, correlation=0.15, spread=0.2),
        5,
    ),
}


def suite(options: Options) -> Iterator[Measurement]:
    for label in list(PROBLEMS)[: 1 if options.quick else None]:
        for name in common.METHODS[: 1 if options.quick else None]:
            yield from compared(label, name, with_peer=not options.quick)


def compared(label: str, name: str, *, with_peer: bool = True) -> Iterator[Measurement]:
    """One method on one problem. A penalised method is asked for the L0 that SAELens reached."""
    problem, active = PROBLEMS[label]
    x, atoms = common.draw(problem, STEPS * BATCH_SIZE + 4096)
    x, unseen, setting = x[4096:], x[:4096], {"problem": label, "method": name}
    labels = {"repeats": 0, "work": len(x), "unit": "samples"}
    theirs = None
    if with_peer and installed("sae_lens", "sae-lens"):
        theirs = measure(
            TABLE,
            "SAELens",
            setting,
            lambda: peers.saelens(name, x, WIDTH, active, STEPS, BATCH_SIZE),
            lambda trained: common.scores(common.from_saelens(trained), unseen, atoms),
            **labels,
        )
        active = theirs.figures["l0"] if "ReLU" in name else active

    def check(model: sae.Model) -> Figures:
        found = common.scores(model, unseen, atoms)
        expect(abs(found["l0"] / active - 1) < 0.1, f"{name} missed its L0 of {active}: {found}")
        expect(
            "TopK" not in name or found["recovered"] >= 0.95, f"{name} recovered little: {found}"
        )
        if theirs:
            lead = found["lead in mcc"] = found["mcc"] - theirs.figures["mcc"]
            expect(lead >= -0.01, f"{name} trails SAELens: {found}")
        return found

    method = getattr(sae, name)(width=WIDTH, active=active)
    yield measure(TABLE, "fit", setting, lambda: sae.fit(x, method, steps=STEPS), check, **labels)
    yield from filter(None, [theirs])

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import sparse_ae_jax as sae
from sparse_ae_jax import planted, settings
from sparse_ae_jax.methods.trained.gradient import Weights
from sparse_ae_jax.methods.trained.revival import revived

WIDTH, DIM = 64, 16
PROBLEM = planted.Superposition(atoms=24, dim=DIM)
KEY = jax.random.key(0, impl="philox4x32")
METHODS = {
    "ReLU": sae.ReLU(width=WIDTH, penalty=0.3),
    "tied": sae.ReLU(width=WIDTH, penalty=0.3, tied=True),
    "JumpReLU": sae.JumpReLU(width=WIDTH, penalty=0.3, bandwidth=0.5),
    "TopK": sae.TopK(width=WIDTH, active=2),
    "TopK by sorting": sae.TopK(width=WIDTH, active=5),
    "BatchTopK": sae.BatchTopK(width=WIDTH, active=2.5),
    "Matryoshka": sae.Matryoshka(width=WIDTH, active=2.5, prefixes=(10, 30)),
}
each_method = pytest.mark.parametrize("name", METHODS)


@functools.cache
def samples():
    generator = np.random.default_rng(0)
    codes = generator.random((1024, 24)) < 0.1
    return jnp.asarray(codes @ generator.normal(size=(24, DIM)) + 4)


class Fixed(sae.Problem):
    def sample(self, key, world, count):
        return sae.Batch(world[:count], None)


def start(method, count=64):
    return jax.jit(sae.OptaxMethod.init)(method, KEY, Fixed(), samples()), samples()[:count]


@jax.jit
def take_steps(method, state, x, count, steps=1000):
    return jax.lax.fori_loop(0, count, lambda i, state: method.step(state, x, i, steps), state)


def plain_loss(weights, x, method):
    """Each loss as its paper writes it, with whole matrices and a full sort."""
    pre = x @ (weights.decoder if weights.encoder is None else weights.encoder).T
    pre += weights.encoder_bias[None]
    codes, cost, fixed = jax.nn.relu(pre), 0, jax.lax.stop_gradient
    if isinstance(method, sae.ReLU):
        cost = method.penalty * codes.sum()
    elif isinstance(method, sae.JumpReLU):
        gap = pre - weights.threshold[None]
        kernel = (jnp.abs(gap) < method.bandwidth / 2) / method.bandwidth * (gap - fixed(gap))
        codes = pre * (gap > 0) + fixed(weights.threshold)[None] * kernel
        cost = method.penalty * jnp.sum((gap > 0) + kernel)
    elif isinstance(method, sae.TopK):
        codes *= pre >= jnp.sort(pre)[:, -method.active, None]
    else:
        codes *= pre >= jnp.sort(pre, axis=None)[-round(method.active * len(x))]
    ends = (*(getattr(method, "prefixes", None) or ()), WIDTH)
    errors = [codes[:, :n] @ weights.decoder[:n] + weights.decoder_bias[None] - x for n in ends]
    return (jnp.sum(jnp.array(errors) ** 2) / (2 * len(ends)) + cost) / len(x)


@each_method
def test_both_forms_of_the_gradient_match_autodiff(name):
    method, normal = METHODS[name], np.random.default_rng(0).normal
    encoder, decoder, x = normal(size=(3, WIDTH, DIM)).astype(np.float32) / 2
    bias, threshold = normal([[-1.7], [0.5]], 0.05, (2, WIDTH)).astype(np.float32)
    weights = Weights(None if name == "tied" else encoder, bias, decoder, x[-1], threshold)
    expected = jax.jit(jax.grad(lambda weights: plain_loss(weights, x[:32], method)))(weights)
    for form in ("dense", "sparse"):
        gradient = jax.jit(settings.replace(method, form=form).gradient)
        found, seen = gradient(weights, x[:32], getattr(method, "penalty", 1.0))
        assert 0 < seen.firings.sum() < 32 * WIDTH / 12
        chex.assert_trees_all_close(found, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["JumpReLU", "Matryoshka"])
def test_a_doubled_batch_takes_the_same_step(name):
    method = settings.replace(METHODS[name], optimizer=optax.sgd, learning_rate=1.0, form="dense")
    state, x = start(method)
    step = jax.jit(lambda x: method.params(method.step(state, x, 0, 1000)))
    once, twice = step(x), step(jnp.vstack([x, x]))
    chex.assert_trees_all_close(once, twice, atol=1e-5)
    assert np.abs(once.decoder - state.weights.decoder).max() > 1e-3
    np.testing.assert_allclose(np.linalg.norm(once.decoder, axis=1), 1, rtol=1e-6)


def test_a_dead_latent_is_revived_along_a_residual_that_counts_the_bias_once():
    method = sae.TopK(width=8, active=2, batch_size=128, learning_rate=0.0, form="dense")
    state, x = start(method, 128)
    bias = jnp.zeros(8).at[7].set(-100)
    state = state._replace(weights=state.weights._replace(encoder_bias=bias, decoder_bias=x[0] / 9))
    before = jax.jit(method.params)(state)
    codes = jax.jit(sae.Coder.encode)(before, x)
    assert not codes[:, 7].any()

    after = method.params(take_steps(method, state, x, 32))
    residuals = np.asarray(x - before.decode(codes))
    assert sae.metrics.cosines(after.decoder[7:8], residuals).max() == pytest.approx(1, abs=1e-5)
    learning = settings.replace(method, learning_rate=0.01)
    assert learning.params(take_steps(learning, state, x, 40)).encode(samples())[:, 7].any()
    left = learning.params(take_steps(learning, state, x, 40, 40))
    assert not left.encode(samples())[:, 7].any(), (
        "nothing is revived when no time is left to train it"
    )


def test_revival_passes_over_large_samples_and_faint_ones_for_the_most_missed():
    x = jnp.array([[30.0, 0, 0], [0, 2, 0], [0, 0, 0.1]])
    residual = jnp.array([[3.0, 0, 0], [0, 1, 0], [0, 0, 0.1]])
    weights = Weights(None, jnp.zeros(2), jnp.ones((2, 3)), jnp.zeros(3), jnp.zeros(2))
    fresh, _ = jax.jit(revived)(weights, jnp.array([False, True]), x, residual)
    assert fresh.decoder.tolist() == [[1, 1, 1], [0, 1, 0]]


@pytest.mark.parametrize("kind", [sae.ReLU, sae.JumpReLU])
def test_a_wide_model_does_not_start_far_above_its_target(kind):
    method = kind(width=4096, active=8)
    state, x = start(method)
    assert 0 < sae.metrics.l0(method.params(state).encode(x)) < 8 * 8


def test_jumprelu_is_sparser_with_a_penalty():
    def l0(penalty):
        method = sae.JumpReLU(width=WIDTH, penalty=penalty, form="dense")
        state, x = start(method)
        return sae.metrics.l0(method.params(take_steps(method, state, x, 200)).encode(x))

    assert l0(10.0) < l0(0.0) / 2


def test_small_updates_add_up_under_bfloat16_products():
    def creep(learning_rate):
        return optax.stateless(
            lambda slopes, _: jax.tree.map(lambda s: 0 * s + 1e-4 / DIM**0.5, slopes)
        )

    method = sae.JumpReLU(
        width=WIDTH, precision="bfloat16", optimizer=creep, revive=False, form="dense"
    )
    state, x = start(method)
    state = state._replace(weights=state.weights._replace(threshold=jnp.ones(WIDTH)))
    assert "bf16" in take_steps.lower(method, state, x, 200).as_text()
    weights = take_steps(method, state, x, 200).weights
    np.testing.assert_allclose(weights.threshold, 1.02, atol=1e-5)
    assert {leaf.dtype for leaf in weights} == {np.dtype("float32")}


@pytest.mark.parametrize("name", [name for name in METHODS if name != "tied"])
def test_a_step_lowers_for_accelerators(name):
    method = settings.replace(METHODS[name], form="dense", precision="bfloat16")

    def one_run(key):
        world = planted.synth_sae_bench(atoms=200, dim=DIM, trees=2)
        drawn = world.init(key)
        state = method.init(key, world, drawn)
        return method.params(method.step(state, world.sample(key, drawn, 256).x, 0, 9)).decoder

    keys = jax.ShapeDtypeStruct((8,), jax.random.key(0).dtype)
    exported = jax.export.export(jax.jit(jax.vmap(one_run)), platforms=("cuda", "tpu"))(keys)
    assert exported.out_avals[0].shape == (8, WIDTH, DIM)
    assert "callback" not in exported.mlir_module()


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (sae.TopK(width=4, active=5), "active must be at most 4"),
        (sae.TopK(width=4, active=2.5), "active must be a whole number"),
        (sae.BatchTopK(width=4, active=0.0), "active must be at least"),
        (sae.Matryoshka(width=4, prefixes=(2, 9)), "prefixes must be at most 4"),
        (sae.ReLU(width=4, penalty=-1.0), "penalty must be at least 0"),
        (sae.ReLU(width=4, optimizer="adam"), "optimizer must be a function"),
        (sae.JumpReLU(width=4, precision="half"), "precision must be one of"),
    ],
)
def test_bad_settings_are_named(method, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sae.train(KEY, PROBLEM, method, 1)


def test_a_built_optimiser_is_refused():
    with pytest.raises(TypeError, match="without brackets"):
        sae.ReLU(width=4, optimizer=optax.adam(1e-3))

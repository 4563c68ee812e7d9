import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sparse_ae_jax import NormSGD
from sparse_ae_jax.methods.method import Span
from sparse_ae_jax.methods.norm_sgd.method import BIAS_RULES
from tests.norm_sgd import reference
from tests.norm_sgd.steps import OFFSET, RATE, assert_follows_numpy, setting, state_of


@pytest.mark.parametrize("bias", BIAS_RULES)
@pytest.mark.parametrize("coupling", ["independent", "joint"])
def test_every_rule_follows_numpy(coupling, bias):
    method = NormSGD(width=5, coupling=coupling, bias=bias, bias_samples=3, form="general")
    assert_follows_numpy(method, stop=20)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 3, "schedule": "neuron", "compensate": True},
        {"batch_size": 3, "coupling": "joint", "constraint": "ball"},
        {"activation": "sigmoid", "bias": "gradient", "constraint": "ball"},
        {"activation": "softplus", "coupling": "joint", "bias": "gradient"},
    ],
    ids=str,
)
def test_open_problems_follow_numpy(options):
    assert_follows_numpy(NormSGD(width=5, **options), stop=20)


@pytest.mark.parametrize("form", ["tiled", "blocked"])
@pytest.mark.parametrize("options", [{}, {"bias": "gradient", "schedule": "neuron"}], ids=str)
def test_fast_forms_follow_numpy(form, options):
    assert_follows_numpy(NormSGD(width=7, norm=2.0, form=form, **options))


def test_tiles_of_a_wide_network_follow_numpy():
    assert_follows_numpy(NormSGD(width=2003, form="tiled"), dim=100, stop=12)


def test_an_activation_of_ones_own_is_differentiated():
    params, block, atoms = setting(NormSGD(width=5, bias="gradient"), 6)

    def after(activation):
        method = NormSGD(width=5, bias="gradient", activation=activation)
        return method.step(state_of(method, params, atoms), block[0], jnp.array(0), 1).neurons

    own, named = after(lambda a: jnp.log(1 + jnp.exp(a))), after("softplus")
    np.testing.assert_allclose(own.rows, named.rows, atol=1e-6)


@pytest.mark.parametrize("form", ["tiled", "blocked", "general"])
def test_compensation_keeps_updates_below_the_spacing_of_float32(form):
    first = 2**30
    method = NormSGD(width=8, form=form, compensate=True)
    params, block, atoms = setting(method, 6)
    span = Span(*jnp.array([first, 0, 128, first + 128]))
    after = jax.jit(NormSGD.advance)(method, state_of(method, params, atoms), block, span).neurons
    exact = reference.follow(method, params, block, RATE, OFFSET, first)[0]

    def turn(weights):
        before = np.float64(params.weights)
        along = np.sum(weights * before, 1, keepdims=True) / np.sum(before**2, 1, keepdims=True)
        return weights / along - before

    kept = np.float64(after.rows.T) + np.float64(after.remainder.T)
    assert np.abs(turn(exact)).max() < 2e-7
    assert np.linalg.norm(turn(kept) - turn(exact)) < 0.01 * np.linalg.norm(turn(exact))

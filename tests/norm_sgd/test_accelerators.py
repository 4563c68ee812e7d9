import re
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as gpu

import sparse_ae_jax as sae
from sparse_ae_jax import NormSGD, planted
from sparse_ae_jax.methods.norm_sgd import forms, mosaic
from tests.norm_sgd.steps import assert_follows_numpy

KERNEL_CASES = [
    ({"width": 130}, {"dim": 5, "start": 27, "stop": 70}),
    ({"width": 3, "bias": "gradient", "schedule": "neuron"}, {"dim": 8}),
    ({"width": 40, "compensate": True}, {"dim": 3, "first": forms.COMPENSATED_FROM}),
]
H100 = SimpleNamespace(platform="gpu", device_kind="NVIDIA H100", compute_capability="9.0")


def lowered(method, platform):
    def run(key):
        return sae.train(key, planted.Mixture(atoms=3, dim=10), method, 1000, record=["tau2"])

    checks = [jax.export.DisabledSafetyCheck.custom_call("mosaic_gpu_v2")]
    export = jax.export.export(jax.jit(jax.vmap(run)), platforms=[platform], disabled_checks=checks)
    return export(jax.random.split(jax.random.key(0), 2)).mlir_module()


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(
    "options",
    [{"compensate": True}, {"coupling": "joint", "batch_size": 2}, {"watch": True}],
    ids=str,
)
def test_training_lowers_with_every_product_in_full_precision(options, platform):
    module = lowered(NormSGD(width=20, **options), platform)
    products = re.findall(r"stablehlo\.dot_general.*", module)
    assert products
    assert all("precision = [HIGHEST, HIGHEST]" in product for product in products)


@pytest.mark.parametrize("options", [options for options, _ in KERNEL_CASES], ids=str)
def test_kernel_lowers_for_cuda(options):
    assert "mosaic_gpu" in lowered(NormSGD(form="mosaic", **options), "cuda")


@pytest.fixture
def kernel_on_cpu(monkeypatch):
    """Run the kernel's body in Pallas's interpreter, with copies that finish at once."""

    def kernel(body, *, out_type, grid, grid_names, scratch_types, compiler_params):
        def without_scratch(*refs):
            staged = scratch_types[0]
            scratch = pl.MemorySpace.ANY(staged.shape, staged.dtype)
            tile = pl.program_id(0)
            monkeypatch.setattr(jax.lax, "axis_index", lambda name: tile)
            pl.run_scoped(lambda ref: body(*refs, ref, None), scratch)

        return pl.pallas_call(without_scratch, out_type, grid=grid, interpret=True)

    def copy(source, target, barrier):
        target[...] = source[...]

    monkeypatch.setattr(gpu, "kernel", kernel)
    monkeypatch.setattr(gpu, "copy_gmem_to_smem", copy)
    monkeypatch.setattr(gpu, "barrier_wait", lambda barrier: None)
    monkeypatch.setattr(gpu, "commit_smem", lambda: None)


@pytest.mark.parametrize(("options", "shape"), KERNEL_CASES, ids=str)
def test_kernel_logic_follows_numpy(kernel_on_cpu, options, shape):
    assert_follows_numpy(NormSGD(form="mosaic", **options), **shape)


@pytest.mark.skipif(not hasattr(gpu, "force_gpu_interpret_mode"), reason="needs a later jax")
def test_kernel_follows_numpy_in_the_mosaic_gpu_interpreter():
    with gpu.force_gpu_interpret_mode(gpu.InterpretGPUParams()):
        assert_follows_numpy(NormSGD(width=130, form="mosaic"), dim=3, start=29, stop=36)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("options", "shape"),
    [*KERNEL_CASES, ({"width": 1024}, {"dim": 32}), ({"width": 256}, {"dim": 128})],
    ids=str,
)
def test_kernel_follows_numpy_on_a_gpu(options, shape):
    if not mosaic.suits(jax.devices()[0], 128, 32):
        pytest.skip("needs Hopper or later")
    assert_follows_numpy(NormSGD(form="mosaic", **options), **shape)


@pytest.mark.gpu
def test_the_chosen_form_agrees_with_the_general_one_on_a_gpu():
    result = sae.sweep(
        planted.Mixture(), NormSGD(width=200, form=["auto", "general"]), 1003, runs=9
    )
    np.testing.assert_allclose(*result["recovery_error"], rtol=0.02)


def test_the_form_follows_the_device_and_the_shape(monkeypatch):
    monkeypatch.setattr(jax, "local_devices", lambda: [H100])
    monkeypatch.setattr(forms, "_kernel_agrees", lambda *shape: True)
    chosen = [forms.choose(*shape, "sampled", False) for shape in ((64, 32), (8, 32), (64, 200))]
    assert chosen == ["mosaic", "blocked", "blocked"]
    older = SimpleNamespace(platform="gpu", device_kind="NVIDIA A100", compute_capability="8.0")
    assert not mosaic.suits(older, 64, 32)


def test_a_kernel_is_trusted_only_if_it_agrees_with_xla(monkeypatch):
    monkeypatch.setitem(forms.FAST, "mosaic", forms.FAST["blocked"])
    assert forms._kernel_agrees.__wrapped__(4, "sampled", False)
    monkeypatch.setitem(forms.FAST, "mosaic", lambda neurons, *rest: neurons)
    with pytest.warns(RuntimeWarning, match="differs from the XLA form"):
        assert not forms._kernel_agrees.__wrapped__(4, "sampled", False)

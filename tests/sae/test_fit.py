import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import sparse_ae_jax as sae
from sparse_ae_jax import metrics, plot
from sparse_ae_jax.data import rows, stream
from sparse_ae_jax.estimators import SparseAutoencoder
from sparse_ae_jax.fitting import fit as driver

METHOD = sae.BatchTopK(width=16, active=1.0)


def explained(model, x):
    x = x.astype(float)
    return 1 - np.mean((x - model.decode(model.encode(x))) ** 2) / x.var(axis=0).mean()


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-20, 0), (1e20, 0), (30, 1e4)])
def test_the_model_works_on_the_raw_data(mixture, scale, offset):
    x = scale * mixture.x + offset
    model = sae.fit(x, METHOD, steps=500)
    assert explained(model, x) > 0.97
    assert model.quality["explained_variance"] == pytest.approx(explained(model, x), abs=0.02)
    np.testing.assert_allclose(np.linalg.norm(model.dictionary, axis=1), 1, rtol=1e-6)
    np.testing.assert_allclose(model.encode(x[5]), model.encode(x)[5], rtol=1e-4)


def test_every_copy_of_an_array_gives_the_same_model(mixture, tmp_path):
    x = np.round(100 * mixture.x)
    np.save(tmp_path / "x.npy", x)
    frozen = x.copy()
    frozen.flags.writeable = False
    copies = [np.asfortranarray(x), np.repeat(x, 2, axis=1)[:, ::2], frozen, x.astype(float)]
    copies += [x.astype(">i2"), np.load(tmp_path / "x.npy", mmap_mode="r"), tmp_path / "x.npy"]
    copies += [x.tolist(), pd.DataFrame(x), sparse.csc_array(x)]
    expected = sae.fit(x, METHOD, steps=20).dictionary
    for copy in copies:
        np.testing.assert_array_equal(sae.fit(copy, METHOD, steps=20).dictionary, expected)
    assert not np.allclose(sae.fit(x, METHOD, steps=20, seed=1).dictionary, expected)


@pytest.mark.parametrize("offset", [0, 500])
def test_norm_sgd_is_merged_without_being_told_the_number_of_atoms(mixture, offset):
    x = 40 * mixture.x + offset
    model = sae.fit(x, sae.NormSGD(width=64), steps=5000)
    assert len(model.dictionary) == 6
    assert explained(model, x) > 0.99
    assert offset or metrics.recovered(model.dictionary, mixture.atoms) == 1


def test_an_interrupted_fit_leaves_a_usable_model_and_resumes_exactly(
    mixture, tmp_path, monkeypatch
):
    x, advance, calls = 30 * mixture.x + 1e4, driver._advancer(), []
    unbroken = sae.fit(x, METHOD, steps=1200)

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(driver, "_advancer", lambda: interrupted)
    with pytest.raises(KeyboardInterrupt):
        sae.fit(x, METHOD, steps=1200, directory=tmp_path)
    partial = sae.load(tmp_path)
    assert partial.settings["step"] == 512
    assert explained(partial, x) > 0.9

    resumed = sae.fit(x, METHOD, steps=1200, directory=tmp_path)
    assert len(calls) == 4
    np.testing.assert_array_equal(resumed.dictionary, unbroken.dictionary)
    np.testing.assert_array_equal(sae.load(tmp_path).encode(x), unbroken.encode(x))
    with pytest.raises(ValueError, match="data was"):
        sae.fit(x[::-1], METHOD, steps=1200, directory=tmp_path)
    unbroken.save(tmp_path / "saved")
    with pytest.raises(FileExistsError, match="already holds a model"):
        sae.fit(x, METHOD, steps=1200, directory=tmp_path / "saved")


@pytest.mark.parametrize("window_bytes", [2**20, 3000])
def test_each_pass_of_the_stream_has_every_training_row_once(monkeypatch, window_bytes):
    monkeypatch.setattr(stream, "WINDOW_BYTES", window_bytes)
    monkeypatch.setattr(stream, "_STRETCH_BYTES", 56)
    x, apart = np.arange(2000.0).reshape(1000, 2), rows.held_out(1000, 100, 0)
    shuffled = stream.Shuffled(x, rows.Units(np.zeros(2), 2.0), apart, seed=0)
    passes = next(shuffled.batches(1800))[:, 0].reshape(2, 900)
    for numbers in passes:
        np.testing.assert_array_equal(np.sort(numbers), np.setdiff1d(np.arange(1000), apart))
        assert abs(np.corrcoef(numbers, np.arange(900))[0, 1]) < 0.25
    assert not np.array_equal(*passes)
    np.testing.assert_array_equal(next(shuffled.batches(70, 1234))[:, 0], passes.flat[1234:1304])
    assert shuffled._window.nbytes < 1.1 * window_bytes


def spoiled(value):
    x = np.random.default_rng(0).normal(size=(300_000, 4))
    x[280_000, 2] = value
    return x


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: spoiled(np.nan), "NaN in row 280000, column 2"),
        (lambda: spoiled(-np.inf), "infinity in row 280000"),
        (lambda: spoiled(1e300), "too large for float32, in row 280000"),
        (lambda: np.ma.masked_equal(spoiled(7.0), 7.0), "NaN in row 280000"),
        (lambda: np.ones(50), r"shape \(samples, dim\), got \(50,\)"),
        (lambda: np.ones((50, 2, 2)), "use reshape"),
        (lambda: np.eye(3), "too few rows: got 3 samples"),
        (lambda: np.ones((50, 4)), "all the same"),
        (lambda: spoiled(0) + 1e9, "subtract their mean"),
        (lambda: np.eye(50) * 1j, "real numbers"),
    ],
)
def test_bad_data_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sae.fit(make(), METHOD)


def test_bad_methods_are_refused(mixture):
    with pytest.raises(ValueError, match="one value of width"):
        sae.fit(mixture.x, sae.TopK(width=[8, 16]))
    with pytest.raises(MemoryError, match="lower the width"):
        sae.fit(np.eye(1000), sae.TopK(width=2 * 10**9, batch_size=1))
    with pytest.raises(ValueError, match="diverged"):
        sae.fit(mixture.x, sae.BatchTopK(width=16, active=1.0, learning_rate=1e30), steps=20)


def test_the_command_fits_a_table(mixture, tmp_path, command):
    pd.DataFrame(mixture.x).assign(label="a").to_csv(tmp_path / "x.csv")
    refused = command("fit", "x.csv")
    assert refused.returncode == 1
    assert "line 2, column label holds 'a'" in refused.stderr
    done = command("fit", "x.csv", "--drop", "label", "--steps", 300, "--batch-size", 64, "--json")
    summary = json.loads(done.stdout)
    assert (summary["samples"], summary["dim"], summary["width"]) == (1800, 12, 48)
    assert explained(sae.load(tmp_path / summary["directory"]), mixture.x) > 0.99


def test_the_estimator_agrees_with_fit(mixture):
    estimator = clone(SparseAutoencoder(METHOD, steps=500, random_state=3))
    codes = estimator.fit_transform(mixture.x)
    model = sae.fit(mixture.x, METHOD, steps=500, seed=3)
    np.testing.assert_array_equal(codes, model.encode(mixture.x))
    np.testing.assert_array_equal(estimator.inverse_transform(codes), model.decode(codes))
    assert estimator.score(mixture.x) == pytest.approx(explained(model, mixture.x), abs=1e-5)
    assert len(estimator.get_feature_names_out()) == 16


def test_the_estimator_passes_scikit_learns_checks():
    method = sae.ReLU(width=4, batch_size=8, form="dense", revive=False)
    check_estimator(SparseAutoencoder(method, steps=2), on_skip=None)


def test_the_plot_of_atoms_tiles_them_in_order():
    sheet = plot.atoms([[2, 0, 0, -2], [0, 0, 0, 0], [0, 1, 0, 0]]).images[0].get_array()
    np.testing.assert_array_equal(sheet[:2, :2], [[1, 0.5], [0.5, 0]])
    np.testing.assert_array_equal(sheet[3:, :2], [[0.5, 1], [0.5, 0.5]])
    with pytest.raises(ValueError, match="picture of 5 values"):
        plot.atoms(np.ones((2, 5)))

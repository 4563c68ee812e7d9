import json

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

import sparse_ae_jax as sae
from sparse_ae_jax import data, metrics
from sparse_ae_jax.coder import Above, Largest
from sparse_ae_jax.data import rows

X = np.array([[1.5, -2, 3e-5], [4, 5.25, 6]])
ACTIVATIONS = {
    "standard": Above(),
    "jumprelu": Above(threshold=jnp.linspace(0, 2, 7)),
    "topk": Largest(active=2),
}
SAMPLES = np.random.default_rng(1).normal(size=(200, 3)).astype(np.float32)


def model(architecture):
    shapes = (7, 3), (7,), (7, 3), (3,)
    arrays = map(np.random.default_rng(0).standard_normal, shapes)
    return sae.Model(sae.Coder(*map(jnp.asarray, arrays), ACTIVATIONS[architecture]), {"l0": 2.0})


def edit_config(folder, **changes):
    path = folder / "cfg.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3e-5\n4,5.25,6",
        "\ufeffa,b,c\r\n1.5,-2,3E-5\r\n\r\n4,5.25,6\r\n,,\r\n",
        "Results of 2024\n\na;b;c\n1,5;-2;0,00003\n4;5,25;6\n",
        'a\tb\tc\t\n"1.5"\t-2\t3e-5\t\n4\t5.25\t6\t\n',
        "# a b c\n 1.5   -2 3e-5\n 4   5.25    6\n",
        pd.DataFrame(X).to_csv(),
        pd.DataFrame(X).to_csv(index=False),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "X.CSV").write_bytes(text.encode())
    np.testing.assert_allclose(data.read(tmp_path / "X.CSV"), X)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,\n", "line 4, column b is empty"),
        ("a,b\n1,2\nnan,nan\n", "line 3, column a holds 'nan'"),
        ("a;b\n1,234;2\n", "line 2, column a holds '1,234'"),
        ("a,b\n1,2\n3,4,5\n", "different lengths.*line 3"),
        ("a,b,c\n#DIV/0!,1,2\n3,4,5\n", "line 2, column a holds .#DIV/0!"),
        ("a,b\n", "no row of numbers"),
    ],
)
def test_bad_tables_are_named(tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        data.read(tmp_path / "x.csv")


def test_a_label_beside_numbered_columns_can_be_dropped(tmp_path):
    pd.DataFrame(X).assign(Label="a").to_csv(tmp_path / "x.csv")
    np.testing.assert_allclose(data.read(tmp_path / "x.csv", drop=["label"]), X)


def test_a_header_of_numbers_and_a_column_that_counts_rows_are_not_data(tmp_path):
    spectra = pd.DataFrame(np.random.default_rng(0).random((30, 5)), columns=range(400, 450, 10))
    for options in ({}, {"header": False}):
        spectra.to_csv(tmp_path / "x.csv", index=False, **options)
        np.testing.assert_allclose(data.read(tmp_path / "x.csv"), spectra)
    spectra.add_prefix("nm").to_csv(tmp_path / "x.csv", index_label="id")
    np.testing.assert_allclose(data.read(tmp_path / "x.csv"), spectra)
    rising = np.cumsum(spectra.to_numpy(), axis=1) + 9 * (np.arange(30) == 0)[:, None]
    np.savetxt(tmp_path / "x.csv", rising, delimiter=",")
    np.testing.assert_allclose(data.read(tmp_path / "x.csv"), rising)


def test_binary_files(tmp_path):
    np.savez(tmp_path / "x.npz", x=X, labels=X[:, 0])
    np.testing.assert_array_equal(data.read(tmp_path / "x.npz"), X)
    rounded = X.astype(ml_dtypes.bfloat16)
    save_file({"a": X, "b": rounded}, tmp_path / "x.safetensors")
    tensor = data.read(tmp_path / "x.safetensors", array="b")
    np.testing.assert_array_equal(rows.take(tensor, 1, 9), rounded[1:].astype(float))
    np.testing.assert_array_equal(np.asarray(tensor, float), rounded.astype(float))
    with pytest.raises(ValueError, match=r"a \(2, 3\), b \(2, 3\): name one"):
        data.read(tmp_path / "x.safetensors")


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.safetensors"])
def test_damaged_files_are_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what it claims to be")
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        data.read(tmp_path / name)


@pytest.mark.parametrize("architecture", ACTIVATIONS)
def test_a_saved_model_is_the_same_model(tmp_path, architecture):
    saved = model(architecture)
    saved.save(tmp_path)
    tensors, loaded = load_file(tmp_path / "sae_weights.safetensors"), sae.load(tmp_path)
    np.testing.assert_array_equal(tensors["W_enc"], saved.coder.encoder.T)
    np.testing.assert_array_equal(loaded.encode(SAMPLES), saved.encode(SAMPLES))
    assert json.loads((tmp_path / "cfg.json").read_text())["architecture"] == architecture
    assert loaded.quality == {"l0": 2.0}


def test_a_loaded_top_k_keeps_exactly_k(tmp_path):
    coder = sae.Coder(jnp.eye(3), jnp.zeros(3), jnp.eye(3), jnp.zeros(3), Largest(active=1))
    sae.Model(coder).save(tmp_path)
    assert sae.load(tmp_path).encode([[3, 2, 1], [2, 2, 2]]).tolist() == [[3, 0, 0], [2, 0, 0]]


def test_a_save_overwrites_only_when_asked_and_survives_a_kill_between_its_files(tmp_path):
    model("standard").save(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        model("topk").save(tmp_path)
    stale = (tmp_path / "cfg.json").read_text()
    model("topk").save(tmp_path, overwrite=True)
    (tmp_path / "cfg.json").write_text(stale)
    assert sae.load(tmp_path).coder.activation == Largest(active=2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": "gated"}, "architecture must be one of"),
        ({"normalize_activations": "layer_norm"}, "normalize_activations must be"),
        ({"d_in": 7}, "calls for tensors"),
        ({"metadata": {"sparse_ae_jax": {"format": "model", "version": 2}}}, "upgrade"),
    ],
)
def test_models_that_would_be_misread_are_refused(tmp_path, changes, message):
    model("standard").save(tmp_path)
    weights = tmp_path / "sae_weights.safetensors"
    save_file({name: each.copy() for name, each in load_file(weights).items()}, weights)
    edit_config(tmp_path, **changes)
    with pytest.raises(ValueError, match=message):
        sae.load(tmp_path)


@pytest.mark.filterwarnings("ignore")
class TestBesideSAELens:
    @pytest.fixture(autouse=True)
    def peer(self):
        self.lens, self.torch = pytest.importorskip("sae_lens"), pytest.importorskip("torch")

    def assert_same_model(self, ours, theirs):
        codes = theirs.encode(self.torch.from_numpy(SAMPLES)).detach()
        assert 0 < codes.count_nonzero() < codes.numel()
        np.testing.assert_allclose(ours.encode(SAMPLES), codes, atol=1e-5)
        np.testing.assert_allclose(ours.decode(codes), theirs.decode(codes).detach(), atol=1e-5)

    @pytest.mark.parametrize("architecture", ACTIVATIONS)
    def test_it_loads_ours(self, tmp_path, architecture):
        model(architecture).save(tmp_path)
        self.assert_same_model(model(architecture), self.lens.SAE.load_from_disk(tmp_path))

    @pytest.mark.parametrize("subtracts", [True, False])
    @pytest.mark.parametrize(
        ("kind", "options"),
        [
            ("Standard", {}),
            ("JumpReLU", {}),
            ("TopK", {"k": 2}),
            ("TopK", {"k": 2, "rescale_acts_by_decoder_norm": True}),
        ],
    )
    def test_we_load_its(self, tmp_path, kind, options, subtracts):
        config = getattr(self.lens, f"{kind}SAEConfig")
        theirs = getattr(self.lens, f"{kind}SAE")(
            config(3, 7, apply_b_dec_to_input=subtracts, **options)
        )
        self.torch.manual_seed(0)
        for parameter in theirs.parameters():
            parameter.data.normal_()
        theirs.save_model(tmp_path)
        self.assert_same_model(sae.load(tmp_path), theirs)

    def test_the_metrics_are_its(self, tmp_path):
        synthetic, ours = pytest.importorskip("sae_lens.synthetic"), model("jumprelu")
        ours.save(tmp_path)
        atoms = synthetic.FeatureDictionary(5, 3, bias=1.0, initializer=None, seed=0)
        firing = synthetic.ActivationGenerator(5, 0.3, std_firing_magnitudes=0.3)
        self.torch.manual_seed(0)
        truth = firing.sample(1000)
        self.torch.manual_seed(0)
        loaded, firing.sample = self.lens.SAE.load_from_disk(tmp_path), lambda count: truth
        theirs = synthetic.eval_sae_on_synthetic_data(loaded, atoms, firing, 1000)
        x, pair = atoms(truth).detach(), (ours.dictionary, atoms.feature_vectors.detach().numpy())
        expected = {"l0": theirs.sae_l0, "dead": theirs.dead_latents / 7}
        expected["explained_variance"] = theirs.explained_variance
        assert ours.evaluate(x) == pytest.approx(expected, rel=1e-5)
        assert metrics.mcc(*pair) == pytest.approx(theirs.mcc, rel=1e-5)
        f1 = metrics.f1(ours.encode(x), truth.numpy(), *pair)
        assert f1 == pytest.approx(theirs.classification.f1_score, rel=1e-5)

import json
import subprocess
import sys

import pandas as pd
import pytest

import sparse_ae_jax as sae
from sparse_ae_jax import cli
from sparse_ae_jax.cli import common, description

SMALL = ["--atoms", "3", "--dim", "6", "--width", "8", "--steps", "300"]
TOML = """
steps = 300
runs = 4
record = ["phi"]

[problem]
atoms = 3
dim = 6

[method]
name = "NormSGD"
width = 8
norm = [1.5, 2.0]
"""


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """`sparse-ae sweep` in this process, where its programs are already compiled."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(common, "cache_compilations", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sparse-ae", "sweep", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, capsys.readouterr().out

    return run


def test_it_prints_the_chance_and_writes_the_data_and_figures(run, tmp_path):
    code, output = run(
        *SMALL, "--norm", "1.5,2", "--runs", 4, "--error", 1e-3, "--json", "--out", "a"
    )
    assert not code
    chance = sae.statistics.recovery_chance(sae.load_sweep("a"))["chance"].values.tolist()
    assert [point["chance"] for point in json.loads(output)["points"]] == chance
    assert pd.read_csv("a/summary.csv")["chance"].tolist() == chance
    assert (tmp_path / "a/recovery.png").read_bytes().startswith(b"\x89PNG")
    assert "other settings" in run(*SMALL, "--out", "a")[0]


def test_a_file_as_windows_saves_it_describes_the_same_sweep(run, tmp_path):
    (tmp_path / "clean.toml").write_text(TOML)
    saved = TOML.replace("\n", "\r\n").replace("[method]", "[Method]").replace("NormSGD", "normsgd")
    (tmp_path / "saved.toml").write_bytes(saved.encode("utf-8-sig"))
    code, output = run("--config", "clean.toml")
    assert not code and "phi.png" in output
    assert run("--config", "saved.toml") == (code, output)


def test_options_override_the_file_and_reach_several_methods():
    described = {"method": [{"name": "topk", "active": 2}, {"name": "ReLU", "label": "L1"}]}
    problem, methods = description.build(described, None, None, {"width": 32, "atoms": 16})
    assert problem.atoms == 16
    assert methods == {"TopK": sae.TopK(width=32, active=2), "L1": sae.ReLU(width=32)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--width", "-4"], "width must be at least 1, got -4"),
        (["--coherence", "1.5"], "coherence must be below 1, got 1.5"),
        (["--noise", "nan"], "noise must be finite"),
        (["--widht", "4"], "did you mean width?"),
        (["--record", "-recovered"], "cannot leave out recovered"),
        (["--norm"], "--norm needs a value"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--out", "."], "already holds files"),
    ],
)
def test_bad_input_gets_one_line(run, tmp_path, arguments, message):
    (tmp_path / "notes.txt").write_text("mine")
    code, _ = run(*arguments)
    assert code.startswith("error: ") and message in code and "\n" not in code
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_help_does_not_import_jax():
    command = [sys.executable, "-X", "importtime", "-m", "sparse_ae_jax.cli", "sweep", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--width" in shown.stdout
    assert "typer" in shown.stderr and "jaxlib" not in shown.stderr

import csv
import json

import numpy as np
import pytest
from scipy import sparse
from typer.testing import CliRunner

from benchmarks.cfl import corpora
from sparse_ae_jax import cfl
from sparse_ae_jax.cli import app, common


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process, where the solver is already compiled."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(common, "cache_compilations", lambda: None)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_compress_then_encode_keeps_every_row_and_token(run, tmp_path):
    (tmp_path / "a.csv").write_text("Text;id\nIce tea;1\n;2\nice tea;3\n")
    (tmp_path / "b.txt").write_text("ice tea\n")
    summary = json.loads(run("compress a.csv b.txt --max-length 2 --lowercase --out fit --json"))
    expected = {
        "documents": 4,
        "tokens": 6,
        "entries": 1,
        "objective": 5,
        "lower_bound": 5,
        "gap": 0,
    }
    assert summary.items() >= expected.items()
    assert sparse.load_npz("fit/features.npz").toarray().tolist() == [[1], [0], [1], [1]]
    assert table(tmp_path / "fit/sources.csv")[1:] == [["a.csv", "0", "3"], ["b.txt", "3", "1"]]
    assert cfl.load("fit/result.npz").decode()[:2] == [["ice", "tea"], []]

    (tmp_path / "new.txt").write_text("ice\n\nnow ICE tea\n")
    summary = json.loads(run("encode fit new.txt --batch-size 2 --out new --json"))
    assert summary["uncovered"] == 2
    assert summary == json.loads((tmp_path / "new/summary.json").read_text())
    assert sparse.load_npz("new/features.npz").toarray().tolist() == [[0], [0], [1]]
    last = json.loads((tmp_path / "new/encoded.jsonl").read_text().splitlines()[2])
    assert last == {"start": [1], "entry": [0], "uncovered_start": [0], "uncovered": ["now"]}


def test_with_no_file_it_compresses_real_text_and_overwrites_nothing(run):
    assert "Most-used phrases" in run("compress")
    assert cfl.load("results/compress-1/result.npz").gap <= 0.005
    with pytest.raises(FileExistsError):
        run("compress --out results/compress-1")


def test_phrases_stay_text_in_a_spreadsheet(run, tmp_path):
    (tmp_path / "a.txt").write_text("=A\n=A\n=A\n07\n07\n07\nok\nok\nok\n")
    run("compress a.txt --unit char --max-length 2 --out out")
    assert [row[1] for row in table(tmp_path / "out/dictionary.csv")[1:]] == ["'07", "'=A", "ok"]


def test_a_second_run_compiles_nothing_and_ignores_the_hash_seed(command, tmp_path, monkeypatch):
    text, compiled = "\n".join(corpora.zipf_texts(2000, 50)), []
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        assert command("compress", "-", "--out", seed, stdin=text).returncode == 0
        compiled.append(sorted(path.name for path in (tmp_path / "compiled").glob("*-cache")))
    assert compiled[0] == compiled[1] != []
    first, second = (cfl.load(tmp_path / seed / "result.npz") for seed in "12")
    assert first.dictionary == second.dictionary
    assert np.array_equal(first.pointers, second.pointers)


def test_a_missing_file_is_one_line_and_writes_nothing(command, tmp_path):
    done = command("compress", "absent.txt")
    assert (done.returncode, done.stderr) == (1, "error: there is no file or folder absent.txt\n")
    assert not (tmp_path / "results").exists()

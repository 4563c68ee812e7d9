"""What a benchmark run leaves behind when a suite does not finish."""

import pytest

from benchmarks import __main__ as command
from benchmarks import report
from benchmarks.harness import measure


@pytest.mark.parametrize(("stop", "finished"), [(KeyboardInterrupt, 1), (RuntimeError, 2)])
def test_the_rows_so_far_are_reported(stop, finished, tmp_path, monkeypatch):
    def suite(options):
        yield measure("Sums", "sum", {}, lambda: 1 + 1, lambda two: {"total": two}, repeats=1)
        raise stop

    monkeypatch.setattr("benchmarks.machine.describe", lambda: {"cores": 1})
    monkeypatch.setattr("benchmarks.cfl.gaps.suite", suite)
    monkeypatch.setattr("benchmarks.cfl.memory.suite", suite)
    with pytest.raises(SystemExit, match=r"failed: cfl\.gaps"):
        command.main(["cfl.gaps", "cfl.memory"], quick=True, out=tmp_path / "out")
    assert len(report.read(tmp_path / "out/report.json")) == finished
    assert "## Sums" in (tmp_path / "out/report.md").read_text()

"""Run the benchmarks on whatever device JAX finds, or compare two reports."""

import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Annotated

import jax
import typer

from benchmarks import machine, report
from benchmarks.harness import Options
from sparse_ae_jax.cli import common

# Each is a module with a function `suite(options)`.
SUITES: list[str] = [
    "norm_sgd.peers",
    "norm_sgd.scaling",
    "norm_sgd.features",
    "norm_sgd.sizes",
    "cfl.solvers",
    "cfl.vectorizer",
    "cfl.accuracy",
    "cfl.gaps",
    "cfl.interfaces",
    "cfl.accelerator",
    "cfl.scaling",
    "cfl.memory",
    "sae.throughput",
    "sae.quality",
    "sae.seeds",
    "sae.interfaces",
    "sae.accelerator",
]


def main(
    suites: Annotated[
        list[str] | None, typer.Argument(help=f"Beginnings of names among: {', '.join(SUITES)}.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Small sizes: does it all work?")] = False,
    corpus: Annotated[
        list[Path] | None,
        typer.Option(exists=True, help="JSON Lines with text, label and split. May be repeated."),
    ] = None,
    out: common.Out = None,
    compare: Annotated[
        tuple[Path, Path] | None, typer.Option(exists=True, help="Compare two report.json files.")
    ] = None,
) -> None:
    """Run the benchmarks, and write report.json, report.md and the figures."""
    if compare:
        return print(report.compare(*map(report.read, compare)))
    for wanted in suites or ():
        if not any(name.startswith(wanted) for name in SUITES):
            raise typer.BadParameter(f"no suite is named {wanted}; there are {', '.join(SUITES)}")
    folder = common.unused_directory(out, "benchmarks")
    options = Options(quick, tuple(path.resolve() for path in corpus or ()))
    hardware, rows, failed = machine.describe(), [], []
    for name in (name for name in SUITES if name.startswith(tuple(suites or [""]))):
        try:
            for row in import_module(f"benchmarks.{name}").suite(options):
                rows.append(row)
                words = f"{row.table}: {row.subject} {row.setting} {row.median:.3g} s"
                print(words, file=sys.stderr)
        except Exception:  # A full run takes an hour, so the other suites go on.
            traceback.print_exc()
            failed.append(name)
        except KeyboardInterrupt:
            failed.append(f"{name}, by Ctrl-C")
            break
        finally:
            report.save(folder, hardware, rows)
        if not quick:
            jax.clear_caches()
    print(report.write(folder, hardware, rows))
    print(f"written to {folder}", file=sys.stderr)
    return sys.exit(f"failed: {', '.join(failed)}") if failed else None


if __name__ == "__main__":
    typer.run(main)

"""`sparse-ae sweep`."""

import hashlib
import json
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from sparse_ae_jax.cli import common

_FIELDS = """\b
Every field of the problem and the method is an option too.
A list, as in --width 16,64,256, is an axis of the grid.
\b
  mixture        --atoms --dim --coherence --noise --noise-kind
  superposition  --atoms --dim --active-atoms --noise and more
  NormSGD        --width --norm --start --coupling --bias --bias-samples
                 --rate --offset --schedule --batch-size --activation
                 --constraint --radius --form
  TopK and kin   --width --active --batch-size --learning-rate and more
"""
COMMAND: dict[str, Any] = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "epilog": _FIELDS,
}


def sweep(
    context: typer.Context,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A sweep in TOML.")] = None,
    problem: Annotated[str | None, typer.Option(help="mixture or superposition.")] = None,
    method: Annotated[
        str | None,
        typer.Option(help="One or more of NormSGD, ReLU, TopK, BatchTopK, JumpReLU, Matryoshka."),
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Steps of each run: 10000.")] = None,
    runs: Annotated[int | None, typer.Option(help="Runs at each point: 64.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seed of the random numbers: 0.")] = None,
    record: Annotated[str | None, typer.Option(help="More to measure, or less: phi,-mcc")] = None,
    chance: Annotated[float, typer.Option(help="Report the least width with this chance.")] = 0.9,
    error: Annotated[float | None, typer.Option(help="Report the steps to this error.")] = None,
    out: common.Out = None,
    as_json: common.Json = False,
) -> None:
    """Train over a grid of settings and seeds on planted data.

    With no options: how wide must the network be, from each start? Run the same command again to
    carry on after an interruption, or with more --runs to add to it.
    """
    from sparse_ae_jax.cli import description, summary
    from sparse_ae_jax.experiments import grid, journal
    from sparse_ae_jax.experiments.sweep import sweep as run_sweep
    from sparse_ae_jax.runtime import checks, storage

    checks.number("chance", chance, above=0, high=1)
    if error is not None:
        checks.number("error", error, above=0)
    described = description.read(config) if config else {}
    posed, methods = description.build(
        described, problem, method, description.options(context.args)
    )
    given = {"steps": steps, "runs": runs, "seed": seed, "record": record and record.split(",")}
    arguments = {k: v for k, v in described.items() if k not in ("problem", "method")}
    arguments |= {name: value for name, value in given.items() if value is not None}
    for needed in ("recovered", "recovery_error"):
        if f"-{needed}" in arguments.get("record", ()):
            raise ValueError(f"record cannot leave out {needed}: the summary is made from it")

    identity = grid.describe(posed, grid.named(methods)) | arguments | {"runs": None}
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()
    folder = out or common.RESULTS / f"sweep-{digest[:8]}"
    if journal.holds_sweep(folder):
        typer.echo(f"{folder} holds a sweep: reusing its runs, and redrawing its report", err=True)
    elif not (folder / "host-0").exists():
        common.unused_directory(folder, "sweep")

    common.cache_compilations()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* runs diverged")  # The table counts them.
        try:
            result = run_sweep(posed, methods, **arguments, directory=folder, progress=True)
        except KeyboardInterrupt:
            typer.echo(f"stopped: the same command carries on from {folder}", err=True)
            raise

    points, widths = summary.table(result, error), summary.widths(result, chance)
    with storage.atomic_write(folder / "summary.csv") as file:
        points.to_csv(file, index=False)
    files = ["result.npz", "summary.csv", *summary.draw(result, folder)]
    size = {"runs": result.sizes["run"], "steps": result["step"].max().item()}
    parts = [
        "Chance of recovering every atom, with its 95% interval, and medians "
        f"({size['runs']:,} runs of {size['steps']:,} steps)",
        summary.text(points.drop(columns=["exponent_low", "exponent_high"], errors="ignore")),
    ]
    if not widths.empty:
        parts += [f"\nSmallest width with a chance of {chance:g}", summary.text(widths)]
    tables = {"points": summary.records(points), "smallest_width": summary.records(widths)}
    common.report(
        {"directory": str(folder), **size, **tables},
        "\n".join([*parts, f"\nWritten to {folder}: {', '.join(files)}"]),
        as_json=as_json,
    )

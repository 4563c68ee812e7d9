"""Pictures of compressive feature learning."""

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes

from sparse_ae_jax.plot import style

if TYPE_CHECKING:
    from sparse_ae_jax.cfl import Encoding, Result

__all__ = ["certificate", "document", "phrase_lengths"]


class Html(str):
    """Markup that a notebook shows as a page."""

    def _repr_html_(self) -> str:
        return str(self)


def certificate(result: "Result", *, ax: Axes | None = None) -> Axes:
    """The best cover's cost and the lower bound by step. The optimum lies between them.

    An easy solve is checked only once, unless `compress` is given `check_every`.
    """
    ax = style.axes(ax)
    step, objective, bound = result.history
    covered = np.isfinite(objective)
    ax.step(step[covered], objective[covered], where="post", label="best cover", **style.series(0))
    ax.step(step, bound, where="post", label="lower bound", **style.series(1))
    ax.fill_between(
        step[covered], bound[covered], objective[covered], step="post", color="0.5", alpha=0.12
    )
    ax.set(xlabel="step", ylabel="cost", title=f"{result.solver}: gap {result.gap:.3%}")
    ax.set_xlim(left=0)
    ax.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    ax.legend(frameon=False)
    return ax


def phrase_lengths(results: Sequence["Result"], *, ax: Axes | None = None) -> Axes:
    """The share of the dictionary's entries of each length, along what `cfl.path` returned."""
    if not results or any(result.pointer_cost is None for result in results):
        raise ValueError("results must be one or more, each with a single pointer_cost")
    ax = style.axes(ax, grid=False)
    ordered = sorted(results, key=lambda result: result.pointer_cost or 0)
    longest = max(result.dictionary.entries.shape[1] for result in ordered)
    counts = np.array([np.bincount(r.dictionary.lengths - 1, minlength=longest) for r in ordered])
    shares = (counts / counts.sum(axis=1, keepdims=True)).T
    places, colours = np.arange(len(ordered)), colormaps["viridis"](np.linspace(0, 0.95, longest))
    for k, (share, below) in enumerate(zip(shares, shares.cumsum(axis=0) - shares, strict=True)):
        ax.bar(places, share, bottom=below, color=colours[k], label=str(k + 1))
    ax.set_xticks(places, [f"{result.pointer_cost:.2g}" for result in ordered])
    ax.set(xlabel="pointer cost", ylabel="share of the entries", ylim=(0, 1))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.legend(title="tokens", frameon=False, loc="upper left", bbox_to_anchor=(1, 1), reverse=True)
    return ax


def document(encoding: "Encoding", row: int = 0, *, limit: int = 2000) -> Html:
    """One document with a box for each pointer, as HTML.

    Phrases used more than once are shaded, tokens that an earlier pointer covered too are faint,
    and tokens that no pointer covers have a wavy line.

    Args:
        encoding: A result of `cfl.compress`, or of `encode`.
        row: Which document.
        limit: How many of its tokens to show.
    """
    from sparse_ae_jax.cfl.tokens import spell

    corpus, pointers, literals = encoding.corpus, encoding.pointers, encoding.literals
    if not 0 <= row < len(corpus):
        raise ValueError(f"row must be from 0 to {len(corpus) - 1}, got {row}")
    tokens = corpus.tokens[corpus.offsets[row] : corpus.offsets[row + 1]]
    shown = tokens[: limit + encoding.dictionary.entries.shape[1]]
    words, joiner = spell((corpus.vocabulary[token] for token in shown), corpus.splitter)
    words, uses = [html.escape(word) for word in words], np.bincount(pointers.entry)
    pieces = {
        start: f'<u title="uncovered" style="text-decoration-style:wavy">{words[start]}</u>'
        for start in literals.start[(literals.document == row) & (literals.start < limit)]
    }
    here, reached = (pointers.document == row) & (pointers.start < limit), 0
    for start, entry in zip(pointers.start[here], pointers.entry[here], strict=True):
        length = encoding.dictionary.lengths[entry]
        text = joiner.join(
            f'<span style="opacity:.4">{words[i]}</span>' if i < reached else words[i]
            for i in range(start, start + length)
        )
        shade = f"background:{style.COLOURS[5]}55;" if length > 1 and uses[entry] > 1 else ""
        pieces[start] = (
            f'<span title="entry {entry}, {uses[entry]:,} pointers" style="{shade}'
            f'border:1px solid #8886;border-radius:3px;padding:0 2px;white-space:pre">{text}</span>'
        )
        reached = start + length
    body = " ".join(pieces[start] for start in sorted(pieces)) + " …" * (len(tokens) > limit)
    return Html(f'<p style="line-height:1.8">{body}</p>')

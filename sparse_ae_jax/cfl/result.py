"""What `compress` returns, and reading it back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from sparse_ae_jax.cfl import files
from sparse_ae_jax.cfl.corpus import Corpus
from sparse_ae_jax.cfl.dictionary import Dictionary
from sparse_ae_jax.cfl.encoding import Encoding, Pointers, pasted
from sparse_ae_jax.cfl.search import History, relative_gap
from sparse_ae_jax.runtime.storage import PathLike

Status = Literal["converged", "stalled", "max_steps", "interrupted"]
FACTS = ("objective", "lower_bound", "status", "steps", "solver", "pointer_cost")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Encoding):
    """A cover of a corpus, with a certificate of how near it is to the cheapest.

    Attributes:
        dictionary: The n-grams in use, as a sorted sequence of token tuples.
        pointers: Arrays `document`, `start` and `entry`.
        objective: The cost of the pointers and of the dictionary.
        lower_bound: No cover costs less.
        status: Why the solver stopped: it `"converged"` to the gap asked for, `"stalled"` short
            of it, reached `"max_steps"`, or was `"interrupted"`.
        steps: How many steps it took.
        history: Arrays `step`, `objective` and `lower_bound`.
        solver: `"pdhg"` or `"admm"`.
        pointer_cost: The cost of a pointer, or `None` if they differ.
    """

    objective: float
    lower_bound: float
    status: Status
    steps: int
    history: History
    solver: str
    pointer_cost: float | None

    @property
    def gap(self) -> float:
        """(objective − lower_bound)/objective: the most that a better cover could save."""
        return relative_gap(self.objective, self.lower_bound)

    def encode(self, documents: Corpus | Iterable[Any]) -> Encoding:
        """Cover new documents with this dictionary; see `Dictionary.encode`."""
        return self.dictionary.encode(documents)

    def save(self, path: PathLike) -> None:
        """Write everything, atomically. The pointers spell out the documents: to share only the
        dictionary, use `result.dictionary.save`."""
        arrays, header = self.dictionary.to_saved()
        arrays |= {"offsets": self.corpus.offsets, **self.pointers._asdict()}
        arrays |= {f"history_{name}": values for name, values in self.history._asdict().items()}
        files.write(
            path, arrays, header | {"result": {name: getattr(self, name) for name in FACTS}}
        )

    def __repr__(self) -> str:
        return (
            f"Result({len(self.dictionary):,} entries, {len(self.pointers.entry):,} pointers, "
            f"objective={self.objective:,.8g}, gap={self.gap:.3%}, status={self.status!r})"
        )


def load(
    path: PathLike, *, tokenizer: Callable | None = None, preprocessor: Callable | None = None
) -> Result | Dictionary:
    """Read what `Result.save` or `Dictionary.save` wrote. Either can `encode`.

    A file holds no code, so pass again any `tokenizer` or `preprocessor` that the corpus had.
    """
    arrays, header = files.read(path)
    dictionary = Dictionary.from_saved(
        arrays, header, tokenizer=tokenizer, preprocessor=preprocessor
    )
    if "result" not in header:
        return dictionary
    offsets, pointers = arrays["offsets"], Pointers(*(arrays[name] for name in Pointers._fields))
    tokens = pasted(dictionary, pointers, offsets)
    corpus = Corpus(tokens, offsets, dictionary.vocabulary, dictionary.splitter)
    history = History(*(arrays[f"history_{name}"] for name in History._fields))
    return Result(dictionary, corpus, pointers, history=history, **header["result"])

"""The drivers against proven optima, and the faults that users of other tools have met."""

import signal
from pydoc_data.topics import topics

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cfl import corpora, programme
from sparse_ae_jax import cfl
from sparse_ae_jax.cfl import indexing, packing, solvers
from sparse_ae_jax.runtime import memory
from tests.cfl.dense import check_cover, random_documents

# Documents, max_length, pointer_cost, and the optimum that a MILP proved.
OPTIMA = {
    "toy, dictionary cost only": (["thatthat"], 8, 0, 3),
    "toy, balanced": (["thatthat"], 8, 1, 6),
    "toy, dear pointers": (["thatthat"], 8, 8, 16),
    "overlap beats partition": (["ababa"], 3, 1, 5),
    "overlapping phrases": (["pq"] * 3 + ["qr"] * 3 + ["pqr"], 2, 1, 12),
    "tokens that contain the joiner": ([["x y", "z"]] * 3 + [["x", "y z"]] * 3, 2, 1, 10),
    "no pointer crosses a document": (
        [["red"], ["fox"], ["red"], ["fox"], ["red"], ["fox"]],
        2,
        5,
        32,
    ),
    "document shorter than max_length": ([["hi"]], 5, 1, 2),
    "empty documents keep their rows": ([[], ["go", "on"], [], ["go", "on"]], 2, 1, 4),
    "tied optima": (["mn", "no", "om"], 2, 1, 9),
    "optimal dictionary has no unigram": ([["ice", "tea"]] * 3, 2, 1, 5),
    "unigrams only": (["abab"], 1, 2, 10),
}
ICE_TEA = cfl.Corpus.from_texts(["ice tea"] * 3)
both_solvers = pytest.mark.parametrize("solver", ["pdhg", "admm"])


@pytest.fixture(scope="module")
def text():
    return corpora.zipf_corpus(20_000, length=100)


@pytest.mark.parametrize("case", OPTIMA)
def test_the_default_solver_finds_the_optimum(case):
    documents, max_length, cost, optimum = OPTIMA[case]
    documents = list(map(list, documents))
    result = cfl.compress(
        cfl.Corpus.from_tokens(documents), max_length=max_length, pointer_cost=cost
    )
    check_cover(result, documents, lambda _: cost)
    assert result.lower_bound <= optimum == result.objective
    assert result.features().shape == (len(documents), len(result.dictionary))


@both_solvers
@pytest.mark.parametrize("seed", range(8))
def test_the_optimum_lies_between_the_bound_and_the_cost(solver, seed):
    documents, random = random_documents(seed, alphabet=2 + seed % 3), np.random.default_rng(seed)
    d, c = ([1.0] * 3, [1, 2, 3]) if seed < 3 else random.random((2, 3)) * 10.0 ** (seed - 5)
    costs = (lambda s: d[len(s) - 1]), (lambda s: c[len(s) - 1])
    result = cfl.compress(
        cfl.Corpus.from_tokens(documents),
        max_length=3,
        pointer_cost=d,
        dictionary_cost=c,
        solver=solver,
    )
    optimum = programme.build(documents, 3, *costs).solve(integral=True).fun
    check_cover(result, documents, *costs)
    assert 0.8 * optimum < result.lower_bound <= optimum + 1e-9
    assert optimum - 1e-9 <= result.objective <= optimum * (1.05 if solver == "pdhg" else 1.25)
    assert result.status == ("converged" if result.gap <= 0.005 else "stalled")
    assert result.history.objective[-1] == result.objective
    assert np.all(np.diff(result.history.lower_bound) >= 0)


@both_solvers
def test_costs_may_be_given_for_each_ngram(solver):
    documents = random_documents(1)
    pointers = {(0, 1): 0.125, (2,): 9.0}
    costs = (lambda s: pointers.get(s, 1.0)), (lambda s: 0.3 + sum(s))
    result = cfl.compress(
        cfl.Corpus.from_tokens(documents),
        max_length=3,
        pointer_cost=pointers,
        dictionary_cost=costs[1],
        solver=solver,
    )
    check_cover(result, documents, *costs)
    optimum = programme.build(documents, 3, *costs).solve(integral=True).fun
    assert result.lower_bound <= optimum + 1e-9
    assert result.objective <= 1.05 * optimum
    assert result.pointer_cost is None


@pytest.mark.parametrize("name", ["pointer_cost", "dictionary_cost"])
@pytest.mark.parametrize("most", [True, False])
def test_forbidding_ngrams_by_their_cost_does_not_upset_the_solver(name, most):
    def cost(ngram):
        is_forbidden = len(ngram) > 1 and (most != (ngram[0] == 0))
        return 1e12 if is_forbidden else len(ngram) if name == "dictionary_cost" else 1

    result = cfl.compress(corpora.zipf_corpus(1500, 50), max_length=3, **{name: cost})
    assert result.status == "converged"


def test_rounding_never_lifts_the_bound_above_the_optimum():
    corpus = cfl.Corpus.from_tokens([[0, 1, 0, 1] * 100])
    result = cfl.compress(corpus, max_length=1, pointer_cost=0.1)
    assert 42 - 1e-6 < result.lower_bound <= 42
    assert result.objective == pytest.approx(42, rel=1e-14)


def test_an_objective_of_zero_has_no_gap():
    result = cfl.compress(ICE_TEA, max_length=2, pointer_cost=0, dictionary_cost=0)
    assert (result.objective, result.gap, result.status) == (0, 0, "converged")
    assert result.decode() == [["ice", "tea"]] * 3


def test_words_with_marks_and_words_of_one_character_count():
    result = cfl.compress(cfl.Corpus.from_texts(["किताब पानी"] * 2), max_length=2)
    assert (list(result.dictionary), result.objective) == ([("किताब", "पानी")], 4)
    assert cfl.compress(cfl.Corpus.from_texts(["a 1"] * 3), max_length=2).objective == 5


def test_no_counter_overflows_on_one_long_document():
    result = cfl.compress(cfl.Corpus.from_texts(["ab" * 70_000], unit="char"), max_length=2)
    assert result.objective == 70_002
    assert result.features().toarray().tolist() == [[70_000]]


def test_real_text_converges():
    corpus = cfl.Corpus.from_texts(topics.values())
    result = cfl.compress(corpus)
    check_cover(result, list(corpus))
    assert result.gap <= 0.005


def test_repeated_documents_converge_as_other_text_does():
    random = np.random.default_rng(0)
    documents = [d for d in corpora.zipf_documents(1800, 30) for _ in range(random.integers(2, 21))]
    result = cfl.compress(cfl.Corpus.from_tokens(documents))
    assert result.status == "converged"


def test_periodic_text_costs_no_more_than_tiling_it_with_the_longest_entries():
    corpus = cfl.Corpus.from_texts(["abcde" * 320], unit="char")
    assert cfl.compress(corpus, max_length=8, max_steps=200).objective <= 5 * 8 + 1600 / 8


@pytest.mark.parametrize(("cost", "length"), [(0.05, 2), (0.6, 3)])
def test_four_letters_cost_no_more_than_all_ngrams_of_the_best_length(cost, length):
    """The relaxation spreads itself thinly over all of them, and so says nothing about which."""
    corpus = cfl.Corpus.from_tokens(np.random.default_rng(0).integers(4, size=(10, 600)))
    tiled = length * 4**length + cost * 6000 / length
    assert cfl.compress(corpus, pointer_cost=cost, max_steps=200).objective <= 1.01 * tiled
    assert jax.jit(cfl.solve)(cfl.index(corpus, pointer_cost=cost)).objective <= 1.01 * tiled


@pytest.mark.parametrize("cost", [0.03, 0.045])
def test_the_caps_of_frequent_ngrams_settle_under_cheap_pointers(text, cost):
    assert cfl.compress(text, pointer_cost=cost, max_steps=50).status == "converged"


def test_nearly_free_pointers_take_no_more_steps_than_the_default(text):
    result = cfl.compress(text, pointer_cost=0.01)
    assert result.status == "converged"
    assert result.steps <= cfl.compress(text).steps


def test_the_order_of_the_documents_does_not_matter(text):
    documents = list(text)
    forwards, backwards = cfl.compress(text), cfl.compress(cfl.Corpus.from_tokens(documents[::-1]))
    assert forwards.dictionary == backwards.dictionary
    assert (forwards.features("pointers") != backwards.features("pointers")[::-1]).nnz == 0


def test_corpora_of_similar_size_and_other_costs_compile_nothing_new(text, caplog):
    cfl.compress(text, gap=0, max_steps=70)
    similar = corpora.zipf_corpus(19_500, length=70)
    with jax.log_compiles():
        cfl.compress(similar, pointer_cost=0.7, gap=0, max_steps=70)
    assert "Compiling" not in caplog.text


@both_solvers
def test_checks_may_be_asked_for_at_fixed_steps(solver, text):
    result = cfl.compress(text, solver=solver, gap=0, max_steps=9, check_every=2)
    step, objective, bound = result.history
    assert {2, 4, 6, 8, 9} <= set(step.tolist())
    assert (np.diff(objective) <= 0).all()
    assert bound[0] < bound[-1] <= objective[-1]
    check_cover(result, list(text))
    early = cfl.compress(text, solver=solver, gap=0.9, check_every=1)
    assert (early.status, early.steps) == ("converged", 1)
    with pytest.raises(ValueError, match="check_every"):
        cfl.compress(text, check_every=0)


def test_a_path_agrees_with_separate_solves_in_fewer_steps(text):
    costs = [2.0, 0.5, 1.0, 1.5]
    along = cfl.path(text, costs)
    apart = [cfl.compress(text, pointer_cost=cost) for cost in costs]
    assert [result.pointer_cost for result in along] == costs
    for warm, cold in zip(along, apart, strict=True):
        assert warm.gap <= 0.005
        assert max(warm.lower_bound, cold.lower_bound) <= min(warm.objective, cold.objective)
    assert sum(result.steps for result in along) < sum(result.steps for result in apart)
    check_cover(along[0], list(text), lambda _: 2.0)


@pytest.mark.parametrize("dictionary_cost", [None, 0.0])
def test_a_path_may_leap_between_any_costs(text, dictionary_cost):
    results = cfl.path(text, [1e12, 1e3, 0.3, 1e-9, 0], dictionary_cost=dictionary_cost, gap=0.02)
    assert [result.status for result in results] == ["converged"] * 5


def test_a_path_goes_on_from_a_solve_that_ran_out_of_steps(text):
    cut_short, after = cfl.path(text, [1.0, 0.95], max_steps=5)
    assert cut_short.status == "max_steps"
    assert cut_short.lower_bound * 0.9 < after.lower_bound <= after.objective
    check_cover(after, list(text), lambda _: 0.95)


def test_a_size_may_be_asked_for_in_place_of_a_cost(text):
    size = len(text.vocabulary) + 100
    result = cfl.compress(text, max_entries=size)
    assert 0.9 * size <= len(result.dictionary) <= size
    check_cover(result, list(text), lambda _: result.pointer_cost)
    for texts, reason in [(["a b c"], "3 distinct tokens"), (["a", "b"], "found has 2")]:
        with pytest.raises(ValueError, match=f"max_entries=1 is too few.*{reason}"):
            cfl.compress(cfl.Corpus.from_texts(texts), max_length=2, max_entries=1)


@pytest.fixture
def keyboard():
    """A process started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@both_solvers
def test_ctrl_c_keeps_the_best_cover_so_far(solver, monkeypatch, keyboard):
    kind, documents = solvers.SOLVERS[solver], random_documents(0)
    step = kind.step

    def interrupted_step(self, search, *settings):
        if search.steps == 4:
            signal.raise_signal(signal.SIGINT)
        return step(self, search, *settings)

    monkeypatch.setattr(kind, "step", interrupted_step)
    result = cfl.compress(cfl.Corpus.from_tokens(documents), max_length=3, solver=solver)
    assert (result.status, result.steps) == ("interrupted", 5)
    check_cover(result, documents)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_max_steps_ends_with_a_real_cover(text):
    result = cfl.compress(text, max_steps=3)
    assert (result.status, result.steps) == ("max_steps", 3)
    check_cover(result, list(text))


def test_what_will_not_fit_is_refused_before_indexing(text, monkeypatch):
    monkeypatch.setattr(memory, "host_bytes", lambda: 10**6)
    monkeypatch.setattr(indexing, "number_ngrams", None)
    with pytest.raises(MemoryError, match=r"needs about \d.* MB .* lower max_length"):
        cfl.compress(text)


def test_what_would_overflow_an_index_is_refused():
    tokens = np.broadcast_to(np.int32(0), 2**26)
    with pytest.raises(ValueError, match="split the longest documents"):
        cfl.index(cfl.Corpus(tokens, np.array([0, len(tokens)]), ("a",)), max_length=64)


@given(st.lists(st.integers(0, 3000), min_size=1, max_size=40).filter(any), st.integers(1, 3))
def test_packing_keeps_every_document_whole_in_one_block(lengths, multiple):
    corpus = cfl.Corpus.from_tokens([row] * length for row, length in enumerate(lengths))
    layout = packing.pack(
        corpus, packing.canonical_order(corpus), block_size=2048, multiple=multiple
    )
    positions = layout.positions(corpus)
    assert layout.blocks % multiple == 0
    assert len(set(positions)) == sum(lengths)
    assert positions.max() < layout.blocks * layout.capacity
    for document in np.split(positions, corpus.offsets[1:-1]):
        assert np.all(np.diff(document) == 1)
        assert len(set(document // layout.capacity)) <= 1


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"max_length": 0}, "max_length must be at least 1"),
        ({"max_length": 65}, "max_length must be at most 64"),
        ({"pointer_cost": -1}, "pointer_cost must be at least 0"),
        ({"pointer_cost": float("nan")}, "pointer_cost must be finite"),
        ({"pointer_cost": "1"}, "pointer_cost must be a number"),
        ({"pointer_cost": [1, 2]}, "one for each length"),
        ({"pointer_cost": {"ice": 1}}, "tuples of tokens"),
        ({"dictionary_cost": lambda _: -1}, r"dictionary_cost of \('ice',\)"),
        ({"pointer_cost": 1, "max_entries": 5}, "not both"),
        ({"gap": 1.5}, "gap must be below 1"),
        ({"solver": "simplex"}, "solver must be one of 'pdhg', 'admm'"),
        ({"devices": []}, "devices must be one or more"),
        ({"corpus": ["ice tea"]}, "Corpus.from_texts"),
        ({"corpus": cfl.Corpus.from_texts(["", "?"])}, "at least one token"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        cfl.compress(**{"corpus": ICE_TEA, **arguments})

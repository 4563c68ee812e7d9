"""Features, new documents, and saved files."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_ae_jax import cfl
from sparse_ae_jax.cfl import encoding
from sparse_ae_jax.cfl.costs import Cost
from tests.cfl.dense import random_documents

documents = st.lists(st.lists(st.integers(0, 4), max_size=15), max_size=5)
COSTS = [1.0, 1.5, 2.5]


@pytest.fixture(scope="module")
def learnt():
    corpus = cfl.Corpus.from_tokens(random_documents(3, count=8, longest=30, alphabet=4))
    return cfl.compress(corpus, max_length=3, pointer_cost=COSTS)


@pytest.fixture(scope="module")
def ice_tea():
    return cfl.compress(cfl.Corpus.from_texts(["Ice tea"] * 3, lowercase=True), max_length=2)


def occurrences(document, ngram):
    return sum(tuple(document[i : i + len(ngram)]) == ngram for i in range(len(document)))


def fewest_uncovered_then_cheapest(document, dictionary):
    best = [(0, 0.0)]
    for stop in range(1, len(document) + 1):
        options = [(best[-1][0] + 1, best[-1][1])]
        for start in range(max(stop - 3, 0), stop):
            if tuple(document[start:stop]) in dictionary:
                uncovered, cost = min(best[start:stop])
                options.append((uncovered, cost + COSTS[stop - start - 1]))
        best.append(min(options))
    return best[-1]


@given(documents)
def test_new_documents_are_counted_covered_and_decoded(learnt, documents):
    dictionary = learnt.dictionary.select(range(0, len(learnt.dictionary), 2))
    encoded = dictionary.encode(documents)
    assert encoded.decode() == documents
    counts = [[occurrences(document, ngram) for ngram in dictionary] for document in documents]
    assert encoded.features().toarray().tolist() == counts
    paid = encoded.features("pointers") @ dictionary.pointer_costs
    expected = [fewest_uncovered_then_cheapest(document, set(dictionary)) for document in documents]
    assert list(zip(encoded.uncovered, paid, strict=True)) == expected


def test_uncovered_tokens_are_kept_and_reported(ice_tea):
    encoded = ice_tea.encode(["ice", "tea ice", "ICE tea now"])
    assert encoded.features().toarray().tolist() == [[0], [0], [1]]
    assert encoded.uncovered.tolist() == [1, 2, 1]
    assert encoded.decode() == [["ice"], ["tea", "ice"], ["ice", "tea", "now"]]
    assert ice_tea.encode([["ice", "tea"]]).uncovered.tolist() == [0]


def test_batches_and_slices_change_nothing(learnt, monkeypatch):
    documents = random_documents(9, count=25, alphabet=5)
    whole = learnt.encode(documents).features("pointers").toarray()
    monkeypatch.setattr(encoding, "_SLICE", 20)
    batches = list(learnt.dictionary.encode_batches(iter(documents), batch_size=7))
    assert len(batches) == math.ceil(25 / 7)
    assert np.array_equal(np.vstack([b.features("pointers").toarray() for b in batches]), whole)


def test_batches_read_no_further_than_they_must_and_name_the_bad_row(ice_tea):
    stream = itertools.chain(["ice tea"] * 5, [None], itertools.repeat("ice"))
    batches = ice_tea.dictionary.encode_batches(stream, batch_size=4)
    assert next(batches).features().sum() == 4
    with pytest.raises(TypeError, match="row 5"):
        next(batches)


def test_a_saved_result_comes_back_whole(learnt, tmp_path):
    learnt.save(tmp_path / "result")
    loaded = cfl.load(tmp_path / "result")
    assert (loaded.objective, loaded.gap, loaded.status) == (
        learnt.objective,
        learnt.gap,
        learnt.status,
    )
    assert loaded.dictionary == learnt.dictionary
    assert loaded.decode() == list(learnt.corpus)
    assert np.array_equal(loaded.history, learnt.history)
    assert (loaded.features() != learnt.features()).nnz == 0
    assert [path.name for path in tmp_path.iterdir()] == ["result"]


def test_awkward_tokens_survive_saving_and_keep_distinct_names(tmp_path):
    pairs = [("x y", "z"), ("x", "y z"), ('"x', 'y"'), ("x y",), ("a\nb", ""), ("a\0", "\ud800")]
    result = cfl.compress(cfl.Corpus.from_tokens(pairs * 3), max_length=2, pointer_cost=5)
    result.dictionary.save(tmp_path / "dictionary.npz")
    loaded = cfl.load(tmp_path / "dictionary.npz")
    assert list(loaded) == sorted(pairs)
    assert len(set(loaded.names())) == len(pairs)


def test_a_saved_dictionary_reads_text_as_it_was_learnt(tmp_path):
    corpus = cfl.Corpus.from_texts(
        ["A, B the"] * 3, tokenizer=str.split, lowercase=True, stop_words=["the"]
    )
    cfl.compress(corpus, max_length=2).dictionary.save(tmp_path / "d.npz")
    with pytest.raises(ValueError, match=r"tokenizer str\.split: pass it"):
        cfl.load(tmp_path / "d.npz")
    loaded = cfl.load(tmp_path / "d.npz", tokenizer=str.split)
    assert loaded.encode(["a, THE b", "a b"]).features().toarray().tolist() == [[1], [0]]


def test_a_damaged_file_is_refused(ice_tea, tmp_path):
    ice_tea.save(path := tmp_path / "result.npz")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="damaged"):
        cfl.load(path)


@given(st.integers(0, 2**16), st.sampled_from([2, 70_000]))
def test_entries_are_sorted_even_if_they_do_not_fit_one_integer(seed, vocabulary):
    random = np.random.default_rng(seed)
    tokens = random.choice([0, 1, vocabulary - 1], 300).astype(np.int32)
    corpus = cfl.Corpus(tokens, np.array([0, 300]), tuple(range(vocabulary)), None)
    starts, lengths = np.arange(236), random.integers(1, 65, 236)
    dictionary, entries = cfl.Dictionary.of_spans(corpus, starts, lengths, Cost(np.ones(64)))
    spans = [tuple(tokens[i : i + size].tolist()) for i, size in zip(starts, lengths, strict=True)]
    assert list(dictionary) == sorted(set(spans))
    assert [dictionary[entry] for entry in entries] == spans

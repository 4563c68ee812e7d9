import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from sparse_ae_jax.estimators import CompressiveVectorizer

TEXTS = [
    *(f"The film was not good, not good at all, said critic {i}" for i in range(6)),
    *(f"The film was very good and Not bad, said fan {i}" for i in range(6)),
]
LABELS = [0] * 6 + [1] * 6
NEW = ["", "NOT good at all: the film was not new", "said fan 3 and the film was very good"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lowercase": False},
        {"stop_words": "english"},
        {"stop_words": ["film"], "tokenizer": str.split},
        {"preprocessor": str.upper},
        {"binary": True, "dtype": np.float32},
    ],
)
def test_it_counts_as_count_vectorizer_does_with_the_same_vocabulary(options):
    ours = CompressiveVectorizer(max_length=3, **options).fit(TEXTS)
    pattern = None if "tokenizer" in options else r"\w+"
    theirs = CountVectorizer(
        ngram_range=(1, 3), token_pattern=pattern, vocabulary=ours.vocabulary_, **options
    )
    if "preprocessor" in options:
        theirs.set_params(lowercase=False)
    found, expected = ours.transform(TEXTS + NEW), theirs.transform(TEXTS + NEW)
    assert (found != expected).nnz == 0
    assert (type(found), found.dtype) == (type(expected), expected.dtype)
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()
    for a, b in zip(ours.inverse_transform(found), theirs.inverse_transform(found), strict=True):
        assert sorted(a) == sorted(b)


@pytest.mark.parametrize("counts", ["occurrences", "pointers"])
def test_fit_transform_equals_fit_then_transform(counts):
    vectorizer = CompressiveVectorizer(max_length=3, counts=counts)
    at_once = clone(vectorizer).fit_transform(text for text in TEXTS)
    restored = pickle.loads(pickle.dumps(vectorizer.fit(TEXTS)))
    assert (at_once != restored.transform(TEXTS)).nnz == 0


def test_it_works_in_a_grid_search():
    pipeline = make_pipeline(
        CompressiveVectorizer(max_length=3), TfidfTransformer(), MultinomialNB()
    )
    grid = {"compressivevectorizer__pointer_cost": [0.1, 1.0]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(TEXTS, LABELS)
    assert search.predict(NEW[1:]).tolist() == [0, 1]


def test_the_number_of_features_can_be_limited():
    everything = CompressiveVectorizer(max_length=3).fit_transform(TEXTS).toarray().sum(axis=0)
    few = CompressiveVectorizer(max_length=3, max_features=3).fit_transform(TEXTS).toarray()
    assert sorted(few.sum(axis=0)) == sorted(everything)[-3:]
    assert len(CompressiveVectorizer(max_length=3, max_entries=18).fit(TEXTS).vocabulary_) <= 18


def test_it_warns_when_the_solver_stops_short():
    with pytest.warns(ConvergenceWarning, match="short of gap=0"):
        CompressiveVectorizer(max_length=3, pointer_cost=0.1, gap=0).fit(TEXTS)


def test_fitting_again_replaces_the_vocabulary():
    vectorizer = CompressiveVectorizer(max_length=2)
    with pytest.raises(NotFittedError):
        vectorizer.transform(NEW)
    assert not hasattr(vectorizer, "vocabulary_")
    assert vectorizer.fit(["ice tea"] * 3).vocabulary_ == {"ice tea": 0}
    assert vectorizer.fit(["hot tea"] * 3).vocabulary_ == {"hot tea": 0}

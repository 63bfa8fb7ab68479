"""The estimators among scikit-learn's own tools."""

import multiprocessing
import pickle
import threading

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes as reference
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from deciban.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from deciban.threads import thread_count

FIVE = [GaussianNB(), MultinomialNB(), BernoulliNB(), ComplementNB(), CategoricalNB()]
five = pytest.mark.parametrize("model", FIVE, ids=repr)

Y = np.arange(150) % 3
X = np.random.default_rng(0).poisson(0.3 + 4 * np.eye(3)[Y]).clip(max=3)


@parametrize_with_checks(FIVE)
def test_checks(estimator, check):
    check(estimator)


@five
def test_search_and_calibration(model):
    smoothing = "alpha" if hasattr(model, "alpha") else "var_smoothing"
    found = []
    for one, jobs in (model, 2), (getattr(reference, type(model).__name__)(), 1):
        pipeline = make_pipeline(FunctionTransformer(), one)
        grid = {f"{pipeline.steps[1][0]}__{smoothing}": [0.1, 1]}
        search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2, n_jobs=jobs).fit(X, Y)
        calibrated = CalibratedClassifierCV(one, cv=2).fit(X, Y)
        found.append((search.cv_results_["mean_test_score"], calibrated.predict_proba(X)))
    assert_allclose(found[0][0], found[1][0], rtol=1e-9)
    assert_allclose(found[0][1], found[1][1], atol=1e-6)


@five
def test_a_pickle_predicts_and_learns_on(model, tmp_path):
    model = clone(model).fit(X, Y)
    joblib.dump(model, tmp_path / "model")
    copies = [pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r")]
    before, after = model.predict_proba(X), model.partial_fit(X[:9], Y[:9]).predict_proba(X)
    for copy in copies:
        assert_array_equal(copy.predict_proba(X), before)
        assert_array_equal(copy.partial_fit(X[:9], Y[:9]).predict_proba(X), after)


@five
def test_predictions_follow_attributes_that_a_program_sets(model):
    ours = clone(model).fit(X, Y)
    ours.predict(X)
    theirs = getattr(reference, type(model).__name__)().fit(X[:40], Y[:40])
    bare = clone(model)
    for one in ours, bare:
        vars(one).update({key: value for key, value in vars(theirs).items() if key[-1] == "_"})
        assert_allclose(one.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


def test_a_change_in_place_is_followed_or_refused():
    for model, name in (GaussianNB(), "theta_"), (MultinomialNB(), "feature_log_prob_"):
        before = model.fit(X, Y).predict(X)
        getattr(model, name)[0] -= 100
        assert 0 in before and 0 not in model.predict(X[X.any(1)])
    model = BernoulliNB().fit(X, Y)
    model.predict(X)
    with pytest.raises(ValueError, match="read-only"):
        model.feature_log_prob_[0] -= 100


def test_every_table_that_scoring_copies_is_read_only():
    codes, unsmoothed = CategoricalNB().fit(X, Y), MultinomialNB(alpha=0).fit(np.eye(3), [0, 1, 2])
    for model in codes, unsmoothed:
        model.predict(X)
        with pytest.raises(ValueError, match="read-only"):
            model.feature_log_prob_[0][0] = 0


def test_predictions_follow_a_new_threshold():
    ours, theirs = BernoulliNB().fit(X, Y), reference.BernoulliNB().fit(X, Y)
    ours.predict(X)
    ours.binarize = theirs.binarize = 2.5
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


@pytest.fixture
def threads_started():
    def count(rows):  # A local function is sent to a worker whole, with no need to import it.
        started = set()
        threading.setprofile(lambda *_: started.add(threading.get_ident()))
        try:
            cells = np.ones((rows, 50))
            GaussianNB().fit(cells, np.arange(rows) % 2).predict(cells)
        finally:
            threading.setprofile(None)
        return len(started)

    return count


def test_threads_start_only_for_large_input_and_within_joblibs_limit(threads_started):
    assert threads_started(1000) == 0
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(threads_started)(100_000)]) == [0]
    if min(joblib.cpu_count(), thread_count()) > 1:
        assert threads_started(100_000) > 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_works(threads_started):
    threads_started(100_000)
    child = multiprocessing.get_context("fork").Process(target=threads_started, args=[100_000])
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0

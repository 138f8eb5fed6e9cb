"""Firth's bias reduction."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2
from sklearn.exceptions import ConvergenceWarning
from support import coefficients

import fastreg
from fastreg import GeneralizedLinearRegressor as Glm
from fastreg import reference

ARMS = np.array([[0.0], [1.0]])


def rare_events(rng, rows=120):
    """The last column separates."""
    X = np.column_stack([rng.normal(size=(rows, 2)), np.arange(rows) < 8])
    return X, (X[:, 0] + rng.logistic(size=rows) > 1) * (1 - X[:, 2])


def test_a_table_of_counts_gains_a_half_in_each_cell():
    events, trials = np.array([0, 7]), np.array([12, 7])
    model = Glm("binomial", firth=True).fit(ARMS, events / trials, trials)
    assert_allclose(model.predict(ARMS), (events + 0.5) / (trials + 1))
    for counts in np.array([0, 3]), np.array([0, 0]), np.array([0, 30_000]):
        model = Glm("poisson", firth=True).fit(ARMS, counts, offset=np.log(trials))
        assert_allclose(model.predict(ARMS, np.log(trials)), counts + 0.5, 1e-5)


@pytest.mark.parametrize(
    ("model", "family"),
    [(fastreg.LogisticRegression(None), "binomial"), (Glm("poisson"), "poisson")],
)
def test_the_warning_of_separation_points_to_it(rng, model, family):
    X, y = rare_events(rng)
    with pytest.warns(ConvergenceWarning, match=f"'{family}', firth=True"):
        model.fit(X, y)
    model = Glm(family, firth=True).fit(X, y)
    assert -4 < model.coef_[2] < 0 and fastreg.verify(model, X, y)
    model.coef_[2] *= 1.01
    assert not fastreg.verify(model, X, y)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_p_values_are_from_penalised_likelihood_ratios(rng, family):
    X, y = rare_events(rng)
    model = Glm(family, firth=True).fit(X, y)
    least, table = reference.firth_cost(coefficients(model), X, y, family), model.summary(X, y)
    others = [reference.fit_firth(X, y, family, without=j) for j in range(4)]
    ratios = [2 * (reference.firth_cost(other, X, y, family) - least) for other in others]
    assert_allclose(table.p_value, chi2.sf(ratios, 1), 1e-5)
    A, mean = np.c_[np.ones(len(y)), X], model.predict(X)
    assert_allclose(table.cov, np.linalg.inv(A.T * (mean - (family == "binomial") * mean**2) @ A))
    twice = np.column_stack([X, X[:, 0] + 1])
    aliased = model.fit(twice, y).summary(twice, y)
    assert_allclose(aliased.p_value, np.r_[table.p_value, np.nan], 1e-5)
    with pytest.raises(ValueError, match="no lr_test"):
        fastreg.lr_test(model.fit(X[:, :1], y).summary(X[:, :1], y), table)


def test_other_data_is_refused(rng):
    X, y = rare_events(rng)
    with pytest.raises(ValueError, match="not at the optimum"):
        Glm("binomial", firth=True).fit(X, y).summary(X, y[::-1])


def test_a_separated_level_among_many_rows(rng):
    X, y = rare_events(rng, 30_000)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "level": pd.Categorical(X[:, 2])})
    model = Glm("binomial", firth=True).fit(frame, y)
    assert_allclose(coefficients(model), reference.fit_firth(X, y, "binomial"), atol=1e-5)


def test_on_dask_and_by_group(rng):
    X, y = rare_events(rng)
    model = Glm("binomial", firth=True)
    right = coefficients(model.fit(X, y))
    assert_allclose(
        coefficients(model.fit(da.from_array(X, (50, 3)), da.from_array(y, 50))), right, 1e-6
    )
    grouped = fastreg.GroupedModel(model).fit(
        np.r_[X, X], np.r_[y, 1 - y], groups=np.arange(240) // 120
    )
    assert_allclose(coefficients(grouped.estimator_for(1)), -right, 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gamma"},
        {"family": "quasibinomial"},
        {"link": "probit"},
        {"alpha": 0.1},
        {"bounds": (0, 1)},
    ],
    ids=str,
)
def test_what_it_does_not_apply_to(options):
    with pytest.raises(ValueError, match="firth=True is"):
        Glm(**{"family": "binomial"} | options, firth=True).fit(ARMS, [0.2, 0.6])

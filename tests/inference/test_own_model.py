"""A model that gives only its estimates and their covariance gets the rest of a summary."""

import numpy as np
from numpy.testing import assert_allclose

from fastreg import LinearRegression
from fastreg._inference.estimates import Estimates
from fastreg._inference.results import Results


def estimates_of(coef, covariance):
    centre, no_dependences = np.zeros(len(coef) - 1), np.zeros((len(coef), 0))
    return Estimates(coef, np.linalg.cholesky(covariance), centre, 1, {}, {}, no_dependences, 1e-16)


class Textbook(LinearRegression):
    def _results(self, data, fit, options):
        A, coef = np.c_[np.ones(len(data.y)), data.X.matrix], fit.coef[0]
        df = len(A) - len(coef)
        covariance = np.sum((data.y - A @ coef) ** 2) / df * np.linalg.inv(A.T @ A)
        return Results(
            family="textbook",
            link="identity",
            df_resid=df,
            df_test=df,
            n_parameters=len(coef),
            _estimates=estimates_of(coef, covariance),
            _has_constant=True,
        )


def test_tests_margins_and_intervals_follow_from_a_covariance(rng):
    X, y = rng.normal(size=(50, 2)) * [1, 1e6], rng.normal(size=50)
    found, right = (model.fit(X, y).summary(X, y) for model in (Textbook(), LinearRegression()))
    assert_allclose(found.cov, right.cov)
    assert_allclose(found.anova().p_value, right.p_value[1:])
    assert_allclose(found.margins().std_err, right.std_err[1:])
    assert_allclose(found.predict_interval(), right.predict_interval(kind="confidence"))
    assert "Textbook regression" in str(found) and "nan" not in str(found)

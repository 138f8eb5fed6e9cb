"""The summary of Firth's fit, with penalised likelihood-ratio tests."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from fastreg._data.dataset import Data
from fastreg._inference.covariance import column_sums
from fastreg._inference.information import Fit, Information, family_information
from fastreg._inference.likelihood import family_results
from fastreg._inference.results import Results
from fastreg._inference.sandwich import leverages
from fastreg._inference.standard_errors import ErrorOptions
from fastreg._problem.family import Family
from fastreg._problem.links import LINKS
from fastreg._problem.penalty import Penalty
from fastreg._problem.problem import Problem
from fastreg._solvers.options import Options

_TESTS = (
    "The p values are from penalised likelihood-ratio tests. The z values, the intervals and any "
    "joint tests are Wald's, and are unreliable where events are few."
)


def _adjusted(family: Family, rows: Data, fit: Fit) -> Information:
    """With the gradients of the penalised log-likelihood, which sum to zero at Firth's fit."""
    info, weights = family_information(family, rows, fit), rows.weights
    added = leverages(info, rows, True, fit.n_jobs) / 2
    if family.link == "logit":
        added *= 1 - 2 * LINKS["logit"].mean(rows.linear_predictor(fit.coef[0], fit.n_jobs))
    gradients = info.gradients[:, 0] + added
    weighted = gradients if weights is None else gradients * weights
    sums = column_sums(rows.X, info.whitening.mean, weighted, fit.n_jobs, weights)
    step = sums @ info.whitening.basis
    return info._replace(gradients=gradients[:, None], decrement=step @ step)


def firth_results(family: Family, rows: Data, fit: Fit, options: ErrorOptions) -> Results:
    """The covariance is the inverse information. The deviance and the log-likelihood leave out the
    penalty. Robust errors keep their Wald tests."""
    results = family_results(family, rows, fit, options, info=_adjusted(family, rows, fit))
    title = f"Firth's {family.name} regression"
    results = replace(results, _title=title, _nests_null=False, _has_likelihood_ratio=False)
    if options.cov_type != "classical":
        return results
    problem, limits = Problem(rows, family, Penalty(firth=True), fit.intercept), Options()
    statistics = problem.engine().firth_tests(
        rows.run(fit.n_jobs), results._estimates.values, limits.tol, limits.max_iter
    )
    return replace(
        results, _p_values=np.asarray(chdtrc(1, statistics)), _notes=[_TESTS, *results._notes]
    )

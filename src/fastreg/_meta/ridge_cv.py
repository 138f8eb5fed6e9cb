"""Ridge regression that chooses its penalty."""

from functools import partial
from typing import Any

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._meta.cross_validation import (
    CrossValidated,
    Fold,
    choose,
    mean_and_error,
    read_folds,
    run_folds,
)
from fastreg._meta.scorers import (
    SQUARED_ERROR,
    call_scorer,
    fallback_warnings,
    is_defined_on_targets,
)
from fastreg._models.base import MultiOutputMixin
from fastreg._models.full_batch import Estimate
from fastreg._models.least_squares import Ridge
from fastreg._models.least_squares_base import LeastSquares
from fastreg._parameters import flag
from fastreg._problem.penalty import Penalty
from fastreg._problem.problem import Problem
from fastreg._solvers.large_category import find_large_category
from fastreg._solvers.options import Options
from fastreg._solvers.path import Path
from fastreg._solvers.result import Result
from fastreg._solvers.ridge_path import LeftOut, leave_one_out, ridge_path


def _with_coefficients(coef: Array, many: bool) -> Ridge:
    model = Ridge()
    model.coef_, model.intercept_ = (coef[:, 1:], coef[:, 0]) if many else (coef[0, 1:], coef[0, 0])
    return model


def _score_predictions(scoring: Any, predicted: Array, y: Array, weights: Array | None) -> Array:
    """For each alpha, of predictions shaped (rows, targets, alphas). A scorer wants a model and its
    X, so it gets the predictions as X and a model that leaves them as they are."""
    targets, by_alpha = predicted.shape[1], predicted.transpose(2, 0, 1)
    identity = _with_coefficients(np.eye(targets, targets + 1, 1), y.ndim == 2)
    return np.array([call_scorer(scoring, identity, p, y, weights) for p in by_alpha])


def _squared_errors(y: Array, predicted: Array, weights: Array | None) -> Array:
    """The mean by alpha and target. Overwrites `predicted`, shaped (rows, alphas, targets)."""
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    predicted -= y[:, None]
    return np.einsum("i,iak,iak->ak", weights, predicted, predicted) / weights.sum()


def _can_choose(scores: Array) -> bool:
    """Whether some alpha has a score, for each target if they choose apart."""
    return bool(np.isfinite(scores).any(axis=-1).all())


class RidgeCV(MultiOutputMixin, CrossValidated, LeastSquares):
    """Ridge regression with `alpha` chosen by cross-validation.

    Parameters
    ----------
    alphas : array, default=(0.1, 1.0, 10.0)
        The penalties to try. Leave-one-out needs them positive.
    fit_intercept, penalty_factor, bounds
        As in `Ridge`. `bounds` needs folds.
    rule : {"min", "1se"}, default="min"
        "1se" takes the strongest penalty whose mean score is within one standard error of the best.
    scoring : str or callable, optional
        By default, the negative mean squared error for leave-one-out and R² otherwise.
        Squared error replaces a score that is undefined, as R² is on a fold with a constant y.
    cv : int, splitter or list of splits, optional
        By default exact leave-one-out, for all alphas from one factorisation. It leaves out a
        whole row with all its weight.
    store_cv_results : bool, default=False
        Keep `cv_results_`. Leave-one-out only.
    alpha_per_target : bool, default=False
        Choose for each target apart. Leave-one-out only.
    n_jobs : int, optional
        Threads; by default all permitted cores.

    Attributes
    ----------
    alpha_, best_score_ : float, or ndarray of shape (n_targets,)
    scores_ : ndarray of shape (n_alphas,) or (n_targets, n_alphas)
        The score of each alpha, in the order given.
    score_errors_ : ndarray
        Their standard errors over the folds. For leave-one-out, NaN unless `rule` is "1se".
    scoring_ : str or callable
        The score that `scores_` holds.
    at_edge_ : bool
        Whether the best score is at an end of the grid. If it is still improving there, `fit`
        also warns.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's weighted squared error, or with `scoring` its prediction.
    coef_, intercept_
        Of the fit to all rows, as in `Ridge`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> fastreg.RidgeCV([1e-5, 1e-3, 0.1, 10]).fit(X, y).alpha_
    0.001
    """

    _optional_attributes = ("cv_results_",)

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        rule: str = "min",
        penalty_factor: Any = None,
        bounds: Any = None,
        scoring: Any = None,
        cv: Any = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.rule = rule
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.scoring = scoring
        self.cv = cv
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.n_jobs = n_jobs

    def _strength(self) -> Penalty:
        return Penalty(l2=1.0, for_sum=True)  # until one is chosen

    def _options(self) -> Options:
        return Options(n_jobs=self.n_jobs)

    def _check_choices(self, groups: Any) -> None:
        for name in "store_cv_results", "alpha_per_target":
            if flag(name, getattr(self, name)) and self.cv is not None:
                raise ValueError(f"{name}=True needs leave-one-out: set cv=None.")
        if self.cv is not None:
            return
        if groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        if self.bounds is not None:
            raise ValueError("Exact leave-one-out allows no bounds. Give folds, such as cv=10.")
        if self.rule != "min" and self.scoring not in (None, SQUARED_ERROR):
            raise ValueError('rule="1se" with this scoring needs folds, such as cv=10.')

    def _estimate(self, data: Data, groups: Any = None) -> Estimate:  # type: ignore[override]
        closed, rule = "neither" if self.cv is None else "left", self._rule()
        alphas = np.array(self._read_grid("alphas", self.alphas, closed=closed))
        self._check_choices(groups)
        problem, left_out, extra = self._problem(data), None, {}
        in_columns = problem._replace(data=data.replace(y=data.y.reshape(data.count, -1)))
        rising, places = np.unique(alphas, return_inverse=True)
        if self.cv is None:
            want = self.store_cv_results or self.scoring is not None or rule != "min"
            left_out = leave_one_out(in_columns, rising, want, self.n_jobs)
            scoring, scores, by_row = self._score_left_out(left_out, data)
            errors = self._errors_over_rows(left_out, data)
            if self.store_cv_results and by_row is not None:
                extra["cv_results_"] = by_row[..., places].reshape(*data.y.shape, len(alphas))
        else:
            folds = read_folds(self.cv, data, groups)
            scoring, scores, errors = self._score_folds(in_columns, data, rising, folds)

        scores, errors = scores[..., places], errors[..., places]
        top = 1 if scoring == "r2" else 0  # as a loss, R² is what it leaves unexplained
        pairs = zip(np.atleast_2d(scores), np.atleast_2d(errors), strict=True)
        choices = [choose("alpha", alphas, top - row, error, rule) for row, error in pairs]
        best = np.array([choice.index for choice in choices])
        alpha: Any = alphas[best] if scores.ndim == 2 else float(alphas[best[0]])
        if left_out and (coef := left_out.fit(places[best])) is not None:
            fit = Estimate(self._attributes(problem, Result(coef)), [])
        else:
            penalty = problem.penalty._replace(l2=np.asarray(alpha).tolist())
            fit = self._solve(problem._replace(penalty=penalty))
        slopes = fit.attributes["coef_"]
        best_score = scores[np.arange(len(best)), best] if scores.ndim == 2 else scores[best[0]]
        attributes = extra | {
            "coef_": slopes.ravel() if data.targets == 1 else slopes,
            "intercept_": fit.attributes["intercept_"],
            "alpha_": alpha,
            "scores_": scores,
            "score_errors_": errors,
            "scoring_": scoring,
            "best_score_": best_score,
            "at_edge_": any(choice.at_edge for choice in choices),
        }
        at_edge = [warning for choice in choices for warning in choice.warnings]
        return Estimate(
            attributes, fallback_warnings(self.scoring, scoring) + at_edge + fit.warnings
        )

    def _chooses_apart(self, data: Data) -> bool:
        return self.alpha_per_target and data.targets > 1

    def _score_left_out(self, left_out: LeftOut, data: Data) -> tuple[Any, Array, Array | None]:
        """The score that is used, its value at each alpha, and what `cv_results_` would hold."""
        (squares, residuals, _), y, weights = left_out, data.y, data.weights
        if self.scoring is not None and is_defined_on_targets(self.scoring, y, weights):
            predicted = y.reshape(len(y), -1, 1) - residuals
            score = partial(_score_predictions, self.scoring, weights=weights)
            if self._chooses_apart(data):
                scores = np.array([score(predicted[:, [k]], y[:, k]) for k in range(data.targets)])
            else:
                scores = score(predicted, y)
            if _can_choose(scores):
                return self.scoring, scores, predicted
        if not np.isfinite(squares).all():
            raise data.not_finite_error()
        by_row = _weighted_squares(residuals, weights) if self.store_cv_results else None
        total = squares if self._chooses_apart(data) else squares.mean(axis=0)
        return SQUARED_ERROR, -total / len(y), by_row

    def _errors_over_rows(self, left_out: LeftOut, data: Data) -> Array:
        """The standard error of the mean squared error, with each row as a fold."""
        apart = self._chooses_apart(data)
        if self.rule == "min":
            return np.full(left_out.squares.shape[not apart :], np.nan)
        by_row = _weighted_squares(left_out.residuals, data.weights)
        return mean_and_error(np.moveaxis(by_row if apart else by_row.mean(axis=1), 0, -1))[1]

    def _score_folds(
        self, problem: Problem, data: Data, alphas: Array, folds: list[Fold]
    ) -> tuple[Any, Array, Array]:
        """The score that is used, and each alpha's mean of it over the folds, with its error."""
        scoring = "r2" if self.scoring is None else self.scoring
        tests = (data.take(fold.test) for fold in folds)
        is_defined = all(is_defined_on_targets(scoring, test.y, test.weights) for test in tests)
        # The elimination of a large category reads its codes, which it finds only in the whole X.
        run = partial(run_folds, by_weights=find_large_category(problem) is not None)
        for used in [scoring] * is_defined + [SQUARED_ERROR]:
            validate = partial(_validate, used, data)
            _, losses = run(problem, [0.0], alphas[None], folds, self._options(), validate)
            mean, error = losses[0].mean(axis=1), mean_and_error(losses[0])[1]
            if _can_choose(mean):
                break
        return used, -mean, error


def _weighted_squares(residuals: Any, weights: Array | None) -> Array:
    return residuals**2 * (1 if weights is None else weights[:, None, None])


def _validate(
    scoring: Any, data: Data, problem: Problem, alphas: Array, test: Array, options: Options
) -> tuple[Path, Array]:
    coefs, count = ridge_path(problem, alphas, options.n_jobs), len(alphas)
    scores = _score_fits(scoring, coefs, data, test, options.n_jobs)
    return Path(alphas, coefs[:0], np.ones(count, bool), np.ones(count, int)), -scores


def _score_fits(scoring: Any, coefs: Array, data: Data, test: Array, n_jobs: int | None) -> Array:
    y, many = data.y[test], data.y.ndim == 2
    weights = None if data.weights is None else data.weights[test]
    if callable(scoring):
        X, models = data.copy(test).X.matrix, (_with_coefficients(coef, many) for coef in coefs)
        return np.array([call_scorer(scoring, model, X, y, weights) for model in models])
    predicted = data.predictor(test, n_jobs)(coefs.reshape(-1, coefs.shape[2]), "linear")
    predicted = predicted.reshape(-1, *coefs.shape[:2])
    if scoring not in ("r2", SQUARED_ERROR):
        return _score_predictions(scoring, predicted.swapaxes(1, 2), y, weights)
    y = y.reshape(len(y), -1)
    errors = _squared_errors(y, predicted, weights)
    if scoring == SQUARED_ERROR:
        return -errors.mean(axis=1)
    variance = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
    return 1 - (errors / variance).mean(axis=1)

"""Ridge regression that chooses its penalty."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from fastreg._data.features import not_finite_error
from fastreg._data.targets import read_weighted_targets
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._inference.summarise import LeastSquaresSummary
from fastreg._meta.ridge_path import LeftOut, RidgeProblem, leave_one_out, ridge_fits, separate_fits
from fastreg._meta.scorers import (
    SQUARED_ERROR,
    call_scorer,
    is_defined_on_targets,
    warn_of_fallback,
)
from fastreg._meta.selection import (
    RoutesGroups,
    Subset,
    best_on_grid,
    each_fold,
    folds,
)
from fastreg._models.least_squares import Ridge
from fastreg._models.linear import LinearRegressor
from fastreg._models.scoring import RegressorMixin
from fastreg._parameters import flag, numbers

# Past this many columns, a solve per alpha may be matrix-free and is the cheaper way.
_MOST_PATH_COLUMNS = 2000


def _with_coefficients(coef: Array, many: bool) -> Ridge:
    model = Ridge()
    model.coef_, model.intercept_ = (coef[:, 1:], coef[:, 0]) if many else (coef[0, 1:], coef[0, 0])
    return model


def _echo(targets: int, many: bool) -> Ridge:
    """A model that predicts its input, so that a scorer can be given predictions."""
    return _with_coefficients(np.eye(targets, targets + 1, 1), many)


def _squared_errors(y: Array, predicted: Array, weights: Array | None) -> Array:
    """The mean by alpha and target. Overwrites `predicted`, shaped (rows, alphas, targets)."""
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    predicted -= y[:, None]
    return np.einsum("i,iak,iak->ak", weights, predicted, predicted) / weights.sum()


def _can_choose(scores: Array) -> bool:
    """Whether some alpha has a score, for each target if they choose apart."""
    return bool(np.isfinite(scores).any(axis=-1).all())


class RidgeCV(RoutesGroups, LeastSquaresSummary, MultiOutputMixin, RegressorMixin, LinearRegressor):
    """Ridge regression with `alpha` chosen by cross-validation.

    Parameters
    ----------
    alphas : array, default=(0.1, 1.0, 10.0)
        The penalties to try. Leave-one-out needs them positive.
    fit_intercept : bool, default=True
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
    scoring_ : str or callable
        The score that `scores_` holds.
    at_edge_ : bool
        Whether the choice is at an end of the grid. If the score is still improving there, `fit`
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

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose `alpha_` and fit to all rows. `groups` goes to the splitter."""
        closed = "neither" if self.cv is None else "left"
        alphas = np.array(numbers("alphas", self.alphas, closed=closed))
        if not len(alphas):
            raise ValueError("alphas is empty.")
        flag("fit_intercept", self.fit_intercept)
        for name in "store_cv_results", "alpha_per_target":
            if flag(name, getattr(self, name)) and self.cv is not None:
                raise ValueError(f"{name}=True needs leave-one-out: set cv=None.")
        if groups is not None and self.cv is None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        features = self._read_for_fit(X, sample_weight, y=y, groups=groups)
        rows = features.matrix.shape[0]
        y, weights = read_weighted_targets(y, sample_weight, rows, many=True)
        problem = RidgeProblem(
            features, y.reshape(rows, -1), weights, self.fit_intercept, self.n_jobs
        )
        rising, places = np.unique(alphas, return_inverse=True)
        left_out = results = None
        try:
            if self.cv is None:
                want = self.store_cv_results or self.scoring is not None
                left_out = leave_one_out(problem, rising, want)
                scoring = self.scoring
                if not is_defined_on_targets(scoring, y, weights):
                    scoring = None
                scores, results = self._score_rows(scoring, left_out, y, weights)
                if not _can_choose(scores):
                    scoring = None
                    scores, results = self._score_rows(scoring, left_out, y, weights)
                scoring = scoring or SQUARED_ERROR
            else:
                if not np.isfinite(y).all():
                    raise _core.NotFinite
                splits = folds(self.cv, features, y, groups, weights=weights)
                scoring, scores = self._score_folds(problem, y, rising, splits)
        except _core.NotFinite:
            raise not_finite_error(features, y) from None

        if self.scoring not in (None, scoring):
            warn_of_fallback(self.scoring, scoring)
        scores, attributes = scores[..., places], {}
        if self.store_cv_results and results is not None:
            attributes["cv_results_"] = results[..., places].reshape(*y.shape, len(alphas))
        # As a loss, R² is what it leaves unexplained.
        top = 1 if scoring == "r2" else 0
        choices = [best_on_grid("alpha", alphas, top - row) for row in np.atleast_2d(scores)]
        best = np.array([index for index, _ in choices])
        alpha: Any = alphas[best] if scores.ndim == 2 else float(alphas[best[0]])
        coef = left_out.fit(places[best]) if left_out else None
        if coef is None:
            model = Ridge(alpha, fit_intercept=self.fit_intercept, n_jobs=self.n_jobs)
            coef = model.fit(features, y, weights)._stacked()
        slopes, intercept = coef[:, 1:].copy(), coef[:, 0].copy() if y.ndim == 2 else coef[0, 0]
        self._set_fitted(
            features,
            ("cv_results_",),
            **attributes,
            coef_=slopes[0] if len(slopes) == 1 else slopes,
            intercept_=intercept if self.fit_intercept else 0.0,
            alpha_=alpha,
            scores_=scores,
            scoring_=scoring,
            best_score_=scores[np.arange(len(best)), best] if scores.ndim == 2 else scores[best[0]],
            at_edge_=any(edge for _, edge in choices),
        )
        return self

    def _is_penalised(self) -> bool:
        return True

    def _score_rows(
        self, scoring: Any, left_out: LeftOut, y: Array, weights: Array | None
    ) -> tuple[Array, Array | None]:
        """The scores, by default from squared errors, and what `cv_results_` would hold."""
        table = y.reshape(len(y), -1)
        squares, rows, _ = left_out
        if scoring is None and not np.isfinite(squares).all():
            raise _core.NotFinite
        apart = self.alpha_per_target and table.shape[1] > 1
        if scoring is None:
            scores = -(squares if apart else squares.mean(axis=0)) / len(y)
            if self.store_cv_results and rows is not None:
                rows = rows**2 * (1 if weights is None else weights[:, None, None])
        elif rows is not None:
            rows, score = table[:, :, None] - rows, partial(call_scorer, scoring)
            if apart:
                echo, pairs = _echo(1, False), zip(rows.transpose(1, 2, 0), table.T, strict=True)
                scores = np.array(
                    [[score(echo, p[:, None], t, weights) for p in ps] for ps, t in pairs]
                )
            else:
                echo = _echo(table.shape[1], y.ndim == 2)
                scores = np.array([score(echo, p, y, weights) for p in rows.transpose(2, 0, 1)])
        return scores, rows

    def _score_folds(
        self, problem: RidgeProblem, y: Array, alphas: Array, splits: list[tuple[Subset, Subset]]
    ) -> tuple[Any, Array]:
        """The score that is used, and each alpha's mean of it over the folds."""

        def mean_scores(scoring: Any) -> Array:
            def run_fold(fold: int, threads: int) -> Array:
                own = problem._replace(n_jobs=threads)
                return _score_fold(scoring, own, y, alphas, *splits[fold])

            return np.mean(each_fold(run_fold, splits, problem.X, self.n_jobs), axis=0)

        scoring, weights = "r2" if self.scoring is None else self.scoring, problem.weights
        is_defined = all(
            is_defined_on_targets(scoring, y[test.rows], test.take(weights)) for _, test in splits
        )
        if is_defined and _can_choose(scores := mean_scores(scoring)):
            return scoring, scores
        return SQUARED_ERROR, mean_scores(SQUARED_ERROR)


def _score_fold(
    scoring: Any, problem: RidgeProblem, y: Array, alphas: Array, train: Subset, test: Subset
) -> Array:
    table, many = problem.y, y.ndim == 2
    part = RidgeProblem(*train.select(table, problem.weights), problem.intercept, problem.n_jobs)
    height, columns = part.X.matrix.shape
    together = alphas[0] > 0 and columns <= min(height, _MOST_PATH_COLUMNS)
    coefs = (ridge_fits if together else separate_fits)(part, alphas)
    held, weights = y[test.rows], test.take(problem.weights)
    if callable(scoring):
        rows, models = test.copy(), (_with_coefficients(coef, many) for coef in coefs)
        return np.array([call_scorer(scoring, model, rows, held, weights) for model in models])
    predicted = test.predict(coefs.reshape(-1, coefs.shape[2]), "scores", problem.n_jobs)
    predicted = predicted.reshape(-1, *coefs.shape[:2])
    if scoring not in ("r2", SQUARED_ERROR):
        echo, by_alpha = _echo(table.shape[1], many), predicted.transpose(1, 0, 2)
        return np.array([call_scorer(scoring, echo, p, held, weights) for p in by_alpha])
    held = held.reshape(len(held), -1)
    errors = _squared_errors(held, predicted, weights)
    if scoring == SQUARED_ERROR:
        return -errors.mean(axis=1)
    variance = np.average((held - np.average(held, 0, weights)) ** 2, 0, weights)
    return 1 - (errors / variance).mean(axis=1)

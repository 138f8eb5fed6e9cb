"""Logistic regression that chooses its penalty."""

from functools import partial
from typing import Any, Self

import numpy as np

from fastreg._data import dask
from fastreg._data.alignment import check_row_order
from fastreg._data.classes import class_totals, read_batch_classes
from fastreg._data.dataset import Data
from fastreg._data.frames import is_dask
from fastreg._data.labels import recoded
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights
from fastreg._meta.cross_validation import (
    CrossValidated,
    best_row,
    choose,
    mean_and_error,
    read_folds,
    run_folds,
)
from fastreg._meta.scorers import (
    LOG_LOSS,
    call_scorer,
    fallback_warnings,
    is_defined_on_classes,
    score_classes,
)
from fastreg._models.diagnosis import path_warnings
from fastreg._models.full_batch import Estimate
from fastreg._models.logistic import LogisticModel, LogisticRegression
from fastreg._parameters import flag, integer, number, numbers
from fastreg._problem.families import LOGISTIC
from fastreg._problem.penalty import Penalty
from fastreg._problem.problem import Problem
from fastreg._solvers.options import Options
from fastreg._solvers.path import Path, solve_path
from fastreg._solvers.result import Result

# A class that a fold lacks is this far below the others in log odds: a probability of about 1e-18.
_ABSENT = 40.0


def _fold_path(problem: Problem, trained: Array, alphas: Array, options: Options) -> Path:
    """The path of training rows that have only the `trained` classes, as one of all classes."""
    if trained.all():
        return solve_path(problem, alphas, options)
    data, count = problem.data, len(alphas)
    coef = np.zeros((count, *problem.shape))
    if trained.sum() < 2:
        return Path(alphas, coef, np.ones(count, bool), np.ones(count, int))
    assert data.classes is not None
    codes = recoded(data.y, np.maximum(trained.cumsum() - 1, 0))
    data = data.replace(y=codes, classes=data.classes[trained])
    if data.outputs == 1:
        problem = problem._replace(family=LOGISTIC)
    path = solve_path(problem._replace(data=data), alphas, options)
    coef[:, trained] = path.coef * ([[-0.5], [0.5]] if data.outputs == 1 else 1)
    coef[:, ~trained] = coef[:, trained].mean(axis=1, keepdims=True)
    coef[:, ~trained, 0] -= _ABSENT
    return path._replace(coef=coef)


def _score_fits(
    scoring: Any, fits: Array, trained: Array, data: Data, test: Array, n_jobs: int | None
) -> list[float]:
    """The score on the `test` rows of fits that saw the `trained` classes. NaN if undefined."""
    assert data.classes is not None
    codes, classes = data.y[test].astype(np.intp), data.classes
    weights = None if data.weights is None else data.weights[test]
    if callable(scoring):
        model, X, scores = LogisticRegression(), data.copy(test).X.matrix, []
        for coef in fits:
            model.classes_, model.coef_, model.intercept_ = classes, coef[:, 1:], coef[:, 0]
            scores.append(call_scorer(scoring, model, X, classes[codes], weights))
        return scores
    if scoring in (LOG_LOSS, "d2_log_loss_score"):  # infinite for a class that the fits never saw
        weights = trained[codes] * (1.0 if weights is None else weights)
    present = class_totals(codes, weights, len(trained)) > 0
    if not (present.any() and is_defined_on_classes(scoring, present)):
        return [np.nan] * len(fits)
    predict = data.predictor(test, n_jobs)
    if scoring == LOG_LOSS:
        assert weights is not None
        own = np.arange(len(codes)) * len(trained) + codes
        logs = (predict(coef, "log").take(own) for coef in fits)
        return [np.einsum("i,i", log, weights) / weights.sum() for log in logs]
    return [score_classes(scoring, classes, predict(c, "linear"), codes, weights) for c in fits]


def _validate(
    scoring: Any, scored: Data, problem: Problem, alphas: Array, test: Array, options: Options
) -> tuple[Path, Array]:
    trained = problem.data.class_totals() > 0
    path = _fold_path(problem, trained, alphas, options)
    if trained.sum() < 2:
        return path, np.full(len(alphas), np.nan)
    return path, -np.array(_score_fits(scoring, path.coef, trained, scored, test, options.n_jobs))


class LogisticRegressionCV(CrossValidated, LogisticModel):
    """Logistic or softmax regression with `C` and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    Cs : int or array, default=10
        The values of C, or how many to space evenly in log from 1e-4 to 1e4.
    l1_ratios : array, default=(0.0,)
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        "l2" means `l1_ratios=[0]`, "l1" means `l1_ratios=[1]` and None means `Cs=[np.inf]`.
    cv : int, splitter or list of splits, optional
        By default five stratified folds.
    scoring : str or callable, default="neg_log_loss"
        Chooses the penalty, and is what `score` gives; None is accuracy. Rows of a class that a
        fold's training part lacks are left out of its log loss. For a score given by name, the
        positive class of two is `classes_[1]`. Log loss replaces one that no fold defines.
    rule : {"min", "1se"}, default="min"
        "1se" takes the strongest penalty whose mean score is within one standard error of the best.
    refit : bool, default=True
        Fit all rows at the best mean score. Otherwise average each fold's best fit.
    fit_intercept, penalty_factor, bounds, class_weight, class_prior
        As in `LogisticRegression`. Scores do not use `class_weight` or `class_prior`.
    solver, tol, max_iter, random_state, verbose, n_jobs
        As in `LogisticRegression`. `solver` is for the fit to all rows.

    Attributes
    ----------
    C_, l1_ratio_ : float
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        A fold scores NaN, and is ignored, if it has only one class to train on or its score is
        undefined, as the area under the ROC curve is on one class.
    scoring_ : str or callable
        The score that `scores_` holds.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_outputs, n_features [+ 1])
        The intercept, if there is one, comes last.
    at_edge_ : bool
        Whether the best score is at an end of the grid. If it is still improving there, `fit`
        also warns.
    classes_, coef_, intercept_, converged_
        As in `LogisticRegression`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> round(fastreg.LogisticRegressionCV().fit(X, y).C_, 1)
    166.8
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = (0.0,),
        penalty: str | None = "auto",
        fit_intercept: bool = True,
        rule: str = "min",
        penalty_factor: Any = None,
        bounds: Any = None,
        cv: Any = None,
        scoring: Any = "neg_log_loss",
        class_weight: Any = None,
        class_prior: Any = None,
        refit: bool = True,
        solver: Any = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.penalty = penalty
        self.fit_intercept = fit_intercept
        self.rule = rule
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.cv = cv
        self.scoring = scoring
        self.class_weight = class_weight
        self.class_prior = class_prior
        self.refit = refit
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _grids(self) -> tuple[Array, list[float]]:
        if np.ndim(self.Cs) == 0:
            Cs = np.logspace(-4, 4, integer("Cs", self.Cs, 1))
        else:
            Cs = np.array([number("Cs", C, closed="right") for C in self.Cs])
        unset = self.l1_ratios is None and self.penalty != "elasticnet"
        ratios = [0.0] if unset else numbers("l1_ratios", self.l1_ratios, 1, closed="both")
        if (named := self._named_l1_ratio("l1_ratios", list(ratios))) is not None:
            Cs, ratios = np.array([np.inf]) if self.penalty is None else Cs, [named]
        if not (len(Cs) and ratios):
            raise ValueError("Cs and l1_ratios must not be empty.")
        return Cs, ratios

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose `C_` and `l1_ratio_`, and fit to all rows. `groups` goes to the splitter."""
        data = self._data_for_fit(X, y, sample_weight, groups=groups)
        return self._store(data, self._estimate(data, groups, sample_weight))

    def _strength(self) -> Penalty:
        return Penalty(l2=1.0, for_sum=True)  # until one is chosen

    def _estimate(self, data: Data, groups: Any = None, sample_weight: Any = None) -> Estimate:
        """The scores use `sample_weight`, without the class weights that `data` includes."""
        (Cs, ratios), rule, refit = self._grids(), self._rule(), flag("refit", self.refit)
        if rule != "min" and not refit:
            raise ValueError('rule="1se" chooses one C for all the folds, so it needs refit=True.')
        problem, folds = self._problem(data), read_folds(self.cv, data, groups)
        weights = read_weights(sample_weight, data.count)
        if weights is None and data.weights is not None and not data.weights.all():
            weights = np.sign(data.weights)  # a class without weight is not scored either
        order = np.argsort(Cs)
        grids, places = np.tile(1 / Cs[order], (len(ratios), 1)), np.argsort(order)

        for scoring in "accuracy" if self.scoring is None else self.scoring, LOG_LOSS:
            validate = partial(_validate, scoring, data.replace(weights=weights))
            paths, losses = run_folds(problem, ratios, grids, folds, self._options(), validate)
            losses = losses[:, places]
            mean, error = mean_and_error(losses)
            if not np.isnan(mean).all():
                break
        else:
            raise ValueError("No fold of cv has two classes to train on and a row to score.")
        shape, scores = (len(folds), len(ratios), len(Cs)), -losses.transpose(2, 0, 1)
        fits = np.array([path.coef[places] for path in paths]).reshape(*shape, *problem.shape)
        has_all = np.array([data.take(fold.train).class_totals().all() for fold in folds])
        complete = np.flatnonzero(has_all & ~np.isnan(scores).all(axis=(1, 2)))

        r = best_row(mean)
        choice = choose("C", Cs, mean[r], error[r], rule)
        C, ratio = Cs[choice.index], ratios[r]
        if refit or not len(complete):
            start = fits[complete, r, choice.index].mean(axis=0) if len(complete) else None
            chosen = problem._replace(penalty=problem.penalty.at(1 / C, ratio))
            attributes, found = self._solve(chosen, start)
        else:
            data.refuse_not_finite()  # the folds may have left rows unread
            flat = np.nan_to_num(scores[complete], nan=-np.inf).reshape(len(complete), -1)
            rs, cs = np.unravel_index(flat.argmax(axis=1), shape[1:])
            C, ratio = Cs[cs].mean(), np.take(ratios, rs).mean()
            attributes = self._attributes(problem, Result(fits[complete, rs, cs].mean(axis=0)))
            found = []
        del attributes["loss_curve_"]
        unfinished = path_warnings(paths, data.X, "fits to the folds")
        attributes |= {
            "C_": float(C),
            "l1_ratio_": float(ratio),
            "Cs_": Cs,
            "l1_ratios_": np.array(ratios),
            "scores_": scores,
            "scoring_": scoring,
            "n_iter_": np.array([path.iterations[places] for path in paths]).reshape(shape),
            "coefs_paths_": np.roll(fits, -1, axis=-1)[..., : data.columns + problem.intercept],
            "at_edge_": choice.at_edge,
            "converged_": attributes["converged_"] and not unfinished,
        }
        fallback = fallback_warnings(self.scoring, scoring)
        return Estimate(attributes, fallback + choice.warnings + found + unfinished)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The measure that `scoring` names: by default minus the mean log loss, not accuracy."""
        if self.scoring in (None, "accuracy"):
            return super().score(X, y, sample_weight)
        check_row_order(X, y=y, sample_weight=sample_weight)
        if callable(self.scoring):
            return call_scorer(self.scoring, self, X, y, sample_weight)
        if is_dask(X):
            predictor, y, sample_weight = dask.gather_decisions(self, X, y, sample_weight)
        else:
            predictor = self.decision_function(X)
        rows, classes = len(predictor), self._labels()
        target = read_batch_classes(y, sample_weight, None, rows, classes)
        codes, predictor = target.codes.astype(np.intp), predictor.reshape(rows, -1)
        return float(score_classes(self.scoring, classes, predictor, codes, target.weights))

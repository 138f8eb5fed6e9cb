"""Logistic regression that chooses its penalty."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastreg._data.alignment import check_row_order
from fastreg._data.classes import (
    Classes,
    class_totals,
    counted_weights,
    read_batch_classes,
    read_classes,
)
from fastreg._data.features import Features, not_finite_error
from fastreg._data.frames import is_dask
from fastreg._data.labels import recoded
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights
from fastreg._engine import _core
from fastreg._engine.runtime import count_threads, new_run
from fastreg._meta.scorers import (
    LOG_LOSS,
    call_scorer,
    is_defined_on_classes,
    score_classes,
    warn_of_fallback,
)
from fastreg._meta.selection import (
    RoutesGroups,
    Subset,
    best_on_grid,
    each_fold,
    folds,
)
from fastreg._models.logistic import LogisticModel, LogisticRegression, logistic_problem
from fastreg._parameters import flag, integer, number, numbers
from fastreg._solvers.search import Settings, read_settings, search

# The score of a class that a fold lacks, below the others': a probability of about 1e-18.
_ABSENT = 40.0
# With more rows than this to each unknown, the folds' paths are so alike that one guides the rest.
_ALIKE = 32


class _Fold(NamedTuple):
    X: Features
    data: _core.Data  # its training rows
    present: Array  # which classes they have
    settings: Settings


def _next_start(optima: list[Array], alphas: Array, guide: Array | None) -> Array | None:
    """A guess at the optimum for the next of the falling `alphas`, from those so far."""
    done = len(optima)
    if not done:
        return None if guide is None else guide[0]
    if guide is not None:
        return optima[-1] + (guide[done] - guide[done - 1]) * (optima[-1] != 0)
    if done == 1:
        return optima[0]
    step = optima[-1] - optima[-2]
    with np.errstate(all="ignore"):
        if done == 2:  # where the penalty is weak, the optimum is nearly linear in it
            share = (alphas[1] - alphas[2]) / (alphas[0] - alphas[1])
        else:  # steps shrink at a steady rate, or not at all if the classes are separable
            before = optima[-2] - optima[-3]
            share = (step * before).sum() / (before * before).sum()
    return optima[-1] + step * (optima[-1] != 0) * (min(share, 1) if share > 0 else 0)


def _score_fits(
    scoring: Any,
    fits: Array,
    trained: Array,
    test: Subset,
    target: Classes,
    weights: Array | None,
    n_jobs: int,
) -> list[float]:
    """The score of each of a fold's fits, which saw the `trained` classes. NaN if undefined."""
    codes, weights = target.codes[test.rows].astype(np.intp), test.take(weights)
    if callable(scoring):
        model, rows, scores = LogisticRegression(), test.copy(), []
        for coef in fits:
            model.classes_, model.coef_, model.intercept_ = target.classes, coef[:, 1:], coef[:, 0]
            scores.append(call_scorer(scoring, model, rows, target.classes[codes], weights))
        return scores
    if scoring in (LOG_LOSS, "d2_log_loss_score"):  # infinite for a class that the fits never saw
        weights = trained[codes] * (1.0 if weights is None else weights)
    present = class_totals(codes, weights, len(trained)) > 0
    if not (present.any() and is_defined_on_classes(scoring, present)):
        return [np.nan] * len(fits)
    if scoring == LOG_LOSS:
        own = np.arange(len(codes)) * len(trained) + codes
        logs = (test.predict(coef, "log", n_jobs).take(own) for coef in fits)
        assert weights is not None
        return [np.einsum("i,i", log, weights) / weights.sum() for log in logs]
    predictors = (test.predict(coef, "scores", n_jobs) for coef in fits)
    return [score_classes(scoring, target.classes, each, codes, weights) for each in predictors]


def _mean_over_folds(scores: Array) -> Array:
    """Leaves out the folds that have no score at all, unless that is every fold."""
    usable = ~np.isnan(scores).all(axis=(1, 2))
    return scores[usable].mean(axis=0) if usable.any() else scores[0]


class LogisticRegressionCV(RoutesGroups, LogisticModel):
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
    refit : bool, default=True
        Fit all rows at the best mean score. Otherwise average each fold's best fit.
    fit_intercept, class_weight, class_prior, solver, tol, max_iter, random_state, verbose, n_jobs
        As in `LogisticRegression`. Scores do not use `class_weight` or `class_prior`.

    Attributes
    ----------
    C_, l1_ratio_ : float
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        A fold scores NaN, and is ignored, if it has only one class to train on or its score is
        undefined, as the area under the ROC curve is on one class.
    scoring_ : str or callable
        The score that `scores_` holds.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_scores, n_features [+ 1])
        The intercept, if there is one, comes last.
    at_edge_ : bool
        Whether `C_` is at an end of the grid. If the score is still improving there, `fit` also
        warns.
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

    def _grids(self) -> tuple[Array, Array]:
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
        return Cs, np.array(ratios)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose `C_` and `l1_ratio_`, and fit to all rows. `groups` goes to the splitter."""
        (Cs, ratios), settings = self._grids(), read_settings(self)
        intercept, refit = flag("fit_intercept", self.fit_intercept), flag("refit", self.refit)
        features = self._read_for_fit(
            X, counted_weights(y, sample_weight, self.class_weight), y=y, groups=groups
        )
        rows, columns = features.matrix.shape
        target = read_classes(y, sample_weight, self.class_weight, rows)
        held = read_weights(sample_weight, rows)
        if held is None and target.weights is not None and not target.weights.all():
            held = np.sign(target.weights)  # a class without weight is not scored either
        splits = folds(
            self.cv, features, target.codes, groups, classifier=True, weights=target.weights
        )
        count = len(target.classes)
        shape = (len(splits), len(ratios), len(Cs))
        paths = np.zeros((*shape, count if count > 2 else 1, 1 + columns))
        scores, iterations = np.full(shape, np.nan), np.ones(shape, int)
        trained = np.zeros((len(splits), count), bool)  # the classes in each fold's training rows
        scoring = "accuracy" if self.scoring is None else self.scoring
        guides = int(rows > _ALIKE * paths[0, 0, 0].size)

        def score_fold(f: int, threads: int) -> None:
            if trained[f].sum() > 1:
                test = splits[f][1]
                fits = paths[f].reshape(-1, *paths.shape[-2:])
                scores[f].flat = _score_fits(scoring, fits, trained[f], test, target, held, threads)

        def run_fold(f: int, threads: int) -> bool:
            part, codes, weights = splits[f][0].select(target.codes, target.weights)
            present = class_totals(codes, weights, count) > 0
            trained[f], converged = present, True
            if present.sum() < 2:
                return True
            codes = recoded(codes.copy(), np.maximum(present.cumsum() - 1, 0))
            data = _core.Data(part.design, codes, weights)
            data.measure(new_run(threads), intercept)
            fold = _Fold(features, data, present, settings._replace(n_jobs=threads))
            for r, ratio in enumerate(ratios):
                guide = paths[0, r] if guides and f and trained[[0, f]].all() else None
                converged &= self._fit_path(fold, Cs, ratio, guide, paths[f, r], iterations[f, r])
            score_fold(f, threads)
            return converged

        try:
            if not refit:  # the folds may leave rows unread
                _core.Data(features.design, target.codes, None).measure(new_run(self.n_jobs), False)
            converged = not guides or run_fold(0, count_threads(self.n_jobs))
            converged &= all(each_fold(run_fold, splits, features, self.n_jobs, first=guides))
            if np.isnan(_mean_over_folds(scores)).all() and scoring != LOG_LOSS:
                scoring = LOG_LOSS
                each_fold(score_fold, splits, features, self.n_jobs)
            if np.isnan(mean := _mean_over_folds(scores)).all():
                raise ValueError("No fold of cv has two classes to train on and a row to score.")
            if self.scoring not in (None, scoring):
                warn_of_fallback(self.scoring, scoring)

            complete = trained.all(axis=1) & ~np.isnan(scores).all(axis=(1, 2))
            r = int(np.argmax(np.nan_to_num(mean, nan=-np.inf).max(axis=1)))
            c, at_edge = best_on_grid("C", Cs, -mean[r])
            C, ratio = Cs[c], ratios[r]
            if refit or not complete.any():
                start = paths[complete, r, c].mean(axis=0) if complete.any() else None
                data = _core.Data(features.design, target.codes, target.weights)
                found = search(
                    logistic_problem(data, count, C, ratio, intercept), features, settings, start
                )
                coef, converged = found.coef, converged and found.converged
            else:
                chosen = np.flatnonzero(complete)
                flat = np.nan_to_num(scores[chosen], nan=-np.inf).reshape(len(chosen), -1)
                rs, cs = np.unravel_index(flat.argmax(axis=1), shape[1:])
                coef, C, ratio = (
                    paths[chosen, rs, cs].mean(axis=0),
                    Cs[cs].mean(),
                    ratios[rs].mean(),
                )
        except _core.NotFinite:
            raise not_finite_error(features) from None
        self._set_model(
            features,
            target,
            coef,
            C_=float(C),
            l1_ratio_=float(ratio),
            Cs_=Cs,
            l1_ratios_=ratios,
            scores_=scores,
            scoring_=scoring,
            n_iter_=iterations,
            coefs_paths_=np.roll(paths, -1, axis=-1)[..., : columns + intercept],
            at_edge_=at_edge,
            converged_=converged,
        )
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The measure that `scoring` names: by default minus the mean log loss, not accuracy."""
        if self.scoring in (None, "accuracy"):
            return super().score(X, y, sample_weight)
        check_row_order(X, y=y, sample_weight=sample_weight)
        if callable(self.scoring):
            return call_scorer(self.scoring, self, X, y, sample_weight)
        if is_dask(X):
            from fastreg._data.dask import gather_decisions

            predictor, y, sample_weight = gather_decisions(self, X, y, sample_weight)
        else:
            predictor = self.decision_function(X)
        rows, classes = len(predictor), self._labels()
        target = read_batch_classes(y, sample_weight, None, rows, classes)
        codes, predictor = target.codes.astype(np.intp), predictor.reshape(rows, -1)
        return float(score_classes(self.scoring, classes, predictor, codes, target.weights))

    def _fit_path(
        self,
        fold: _Fold,
        Cs: Array,
        ratio: float,
        guide: Array | None,
        path: Array,
        iterations: Array,
    ) -> bool:
        """Fills `path` and `iterations`, from the strongest penalty to the weakest.

        `guide` is the path of another fold with the same classes.
        """
        X, data, present, settings = fold
        optima: list[Array] = []
        converged, order = True, np.argsort(Cs)
        alphas, guide = 1 / Cs[order], None if guide is None else guide[order]
        for c in order:
            problem = logistic_problem(data, int(present.sum()), Cs[c], ratio, self.fit_intercept)
            found = search(problem, X, settings, _next_start(optima, alphas, guide))
            optima.append(found.coef)
            converged &= found.converged
            iterations[c] = len(found.curve)
            if present.all():
                path[c] = found.coef
            else:
                path[c, present] = found.coef * ([[-0.5], [0.5]] if len(found.coef) == 1 else 1)
                path[c, ~present] = path[c, present].mean(axis=0)
                path[c, ~present, 0] -= _ABSENT
        return converged

"""Locally weighted regression."""

import math
from typing import Any, Self

import numpy as np

from fastreg._data.errors import overflow_error
from fastreg._data.features import Features, not_finite_error, read_features
from fastreg._data.targets import read_weighted_targets
from fastreg._data.vectors import Array, ones
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._models.base import Estimator
from fastreg._models.scoring import RegressorMixin
from fastreg._parameters import choice, integer, number
from fastreg._solvers.local_bandwidth import choose_bandwidth, count_observations
from fastreg._solvers.local_points import Points, distinct_points, standard_deviations, tree_order
from fastreg._solvers.local_smoother import LocalData, Smoother, root_mean_square

# Squares must not overflow. So a query is moved to within this many ranges of a column's values,
# and a column's range over its bandwidth is kept within this ratio of 1.
FARTHEST_QUERY, LARGEST_RATIO = 1e50, 1e150
# Room for rounding: in span * n, which may fall just short of a whole number, and in the running
# total of the counts, which may fall just short of the rank.
SPAN_ROUNDING, COUNT_ROUNDING = 1e-7, 1e-10
_STORED_NAMES = [f"_{name}" for name in LocalData._fields]  # as a model stores them
_NO_WIDENING = {
    "widening_": 0.0,
    "n_neighbors_": 0,
    "_widening": 0.0,
    "_neighbours": 0,
    "_observations": None,
}


class LocallyWeightedRegression(RegressorMixin, Estimator):
    """A weighted polynomial fit around each query: kernel regression, LOWESS and loess.

    The prediction at x is f(x), for the polynomial f that minimises
    ``sum(w * K(distance(X, x)) * (y - f(X)) ** 2)``.

    Parameters
    ----------
    tau : "auto", float or array of shape (n_features,), default="auto"
        The bandwidth, in the units of X. "auto" makes it proportional to each column's standard
        deviation, and takes the factor with the least leave-one-out error. It then widens where
        rows are few. A bandwidth that is given is the same everywhere.
    kernel : {"gaussian", "tricube"}, default="gaussian"
        ``exp(-d**2 / 2)``, or ``(1 - d**3)**3`` for d < 1, where d is the distance in bandwidths.
    degree : {0, 1, 2}, default=1
        The degree of the local polynomial. Degree 2 includes the products of columns.
    span : float in (0, 1], optional
        In place of `tau`: each query's bandwidth is the distance to its ``floor(span * n)``-th
        nearest row, over columns divided by their standard deviations.
    robust_iter : int, default=0
        Passes that weigh down rows with large residuals, by Cleveland's bisquare rule.
    n_jobs : int, optional
        Threads. None is all permitted cores.

    Attributes
    ----------
    tau_ : ndarray of shape (n_features,), or None with `span`
        The bandwidth of each column.
    widening_ : float
    n_neighbors_ : int
        A query's bandwidth is at least `widening_` times the distance to its `n_neighbors_`-th
        nearest row, not counting copies. Both are 0 unless the bandwidth is automatic.
    robust_weights_ : ndarray of shape (n_samples,), or None without `robust_iter`
        Each row's final bisquare weight, from 0 to 1.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only when X had names.

    Examples
    --------
    >>> x = np.linspace(0, 6, 200)[:, None]
    >>> model = fastreg.LocallyWeightedRegression(tau=0.1, degree=2).fit(x, np.sin(x[:, 0]))
    >>> model.predict([[1.0], [2.0]]).round(3)
    array([0.841, 0.909])
    >>> model.predict_slopes([[1.0]]).round(2)
    array([[0.54]])
    """

    _cached_smoother: Smoother
    tau_: Array | None
    widening_: float
    n_neighbors_: int
    robust_weights_: Array | None
    _columns: Array  # those that vary; no other can affect the fit
    _query_limits: Array

    def __init__(
        self,
        tau: Any = "auto",
        kernel: str = "gaussian",
        degree: int = 1,
        span: float | None = None,
        robust_iter: int = 0,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.tau = tau
        self.kernel = kernel
        self.degree = degree
        self.span = span
        self.robust_iter = robust_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep a copy of the data, choose the bandwidth if asked, and run the robust passes.

        Parameters
        ----------
        X : dense array or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        features = self._read_for_fit(X, sample_weight, sparse=False, y=y)
        rows, columns = features.matrix.shape
        y, counts = read_weighted_targets(y, sample_weight, rows)
        tau = self._check_parameters(columns)
        if not _is_finite(y):
            raise not_finite_error(features, y)
        self._store_fit(features, self._fit(features, y, counts, tau), ())
        return self

    def _check_parameters(self, columns: int) -> Array | None:
        """Returns tau for each column, if it is given."""
        choice("kernel", self.kernel, ("gaussian", "tricube"))
        if integer("degree", self.degree, 0) > 2:
            raise ValueError(f"degree must be 0, 1 or 2, not {self.degree}.")
        integer("robust_iter", self.robust_iter, 0)
        if self.span is not None:
            number("span", self.span, 0, 1, closed="right")
        if isinstance(self.tau, str) and self.tau == "auto":
            return None
        tau = np.asarray(self.tau)
        if tau.dtype.kind not in "iuf" or not all(0 < t < math.inf for t in tau.flat):
            raise ValueError(
                f"tau must be 'auto', a positive number or one per column, not {self.tau!r}."
            )
        if tau.shape not in ((), (columns,)):
            raise ValueError(f"tau has shape {tau.shape}, but X has {columns} columns.")
        if self.span is not None:
            raise ValueError("span and tau both set the bandwidth. Give only one of them.")
        return np.full(columns, tau, dtype=np.float64)

    @np.errstate(all="ignore")
    def _fit(
        self, X: Features, y: Array, counts: Array | None, tau: Array | None
    ) -> dict[str, Any]:
        """The fitted attributes."""
        run = X.run(self.n_jobs)
        x, extremes = _core.local_gather(run, X.design, None)
        kept = None if counts is None or counts.all() else np.flatnonzero(counts)
        if kept is not None:
            x, extremes = _core.local_gather(run, _core.dense_design(x.take(kept, axis=1).T), None)
        width, (columns, low, extent, limits) = len(x), _varying_columns(extremes)

        points = distinct_points(x if len(columns) == width else x[columns], low, extent)
        del x
        if kept is not None:
            points = points._replace(rows=kept[points.rows])
        widths = [1.0] * width if tau is None else tau.tolist()
        if tau is None and (len(columns) > 1 or self.span is None):  # else any unit will do
            row_counts = np.ones(len(points.rows)) if counts is None else counts[points.rows]
            found = standard_deviations(points.x, points.total(row_counts), low, extent)
            for j, deviation in zip(columns, found, strict=True):
                widths[j] = deviation
        metric, bandwidth = _metric(extent, [widths[j] for j in columns])
        if len(columns) > 1:
            points = points.reordered(tree_order(points.x, metric, self.n_jobs))

        smoother, robustness = self._smooth(
            points,
            y[points.rows],
            None if counts is None else counts[points.rows],
            metric,
            bandwidth,
            search=tau is None and self.span is None,
        )
        robust_weights = None
        if robustness is not None:
            robust_weights = np.zeros(len(y))
            robust_weights[points.rows] = robustness
        table = smoother.table
        return dict(
            zip(_STORED_NAMES, table, strict=True),
            tau_=None if self.span else np.multiply(widths, table.bandwidth / bandwidth),
            widening_=table.widening,
            n_neighbors_=table.neighbours,
            robust_weights_=robust_weights,
            _columns=np.array(columns),
            _query_limits=limits,
            _cached_smoother=smoother,
        )

    def _smooth(
        self,
        points: Points,
        y: Array,
        counts: Array | None,
        metric: Array,
        bandwidth: float,
        search: bool,
    ) -> tuple[Smoother, Array | None]:
        """The final smoother and the robustness weights, for rows in the order of the points."""
        weights = ones(len(y)) if counts is None else counts
        means, totals = points.mean(y, weights), points.total(weights)
        rank = (
            0.0
            if self.span is None
            else _rank(self.span, len(y), None if counts is None else totals)
        )
        table = LocalData(
            points.x, metric, means, totals, means, totals,
            str(self.kernel), int(self.degree), rank, bandwidth, robust=bool(self.robust_iter),
        )  # fmt: skip
        if search and points.repeats is not None:
            table = table._replace(observations=count_observations(points, y, weights))
        robustness = None

        def smooth(table: LocalData) -> Smoother:
            """Adds the scatter of y within the points, and the bandwidth if that is automatic."""
            deviations = None
            if points.repeats is not None:
                row_weights = weights if robustness is None else weights * robustness
                deviations = points.deviations(y, table.y, row_weights)
                table = table._replace(scatter=root_mean_square(deviations, table.weights))
            smoother = Smoother(table, self.n_jobs)
            if search:
                choose_bandwidth(smoother, bandwidth, deviations, self.n_jobs)
            return smoother

        if self.robust_iter:
            bisquare = _core.Bisquare(
                new_run(self.n_jobs, overflow_error), y, counts, points.repeats
            )
            # An automatic bandwidth is chosen again before each pass.
            rounds, passes = (self.robust_iter, 1) if search else (1, self.robust_iter)
            for _ in range(rounds):
                bandwidths = None
                if search:
                    smoother = smooth(table)
                    table, bandwidths = smoother.table, smoother.bandwidths(table.x, self.n_jobs)
                robustness, means, totals = bisquare.passes(table, bandwidths, passes)
                table = table._replace(y=means, weights=totals)
        return smooth(table), robustness

    def _smoother(self) -> Smoother:
        cached = getattr(self, "_cached_smoother", None)
        if cached is None or cached.table.x is not self.__dict__["_x"]:
            table = LocalData(*(self.__dict__[name] for name in _STORED_NAMES))
            cached = self._cached_smoother = Smoother(table, self.n_jobs)
        return cached

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_cached_smoother", None)  # its tree is rebuilt on demand
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_x" in state:  # a bandwidth from release 0.3.0 does not widen
            state = {**_NO_WIDENING, **state}
        super().__setstate__(state)

    def _evaluate(self, X: Features, **results: Array) -> Array:
        """The fit at each row of X. Fills the further results that are given."""
        varying = X
        if len(self._columns) < X.matrix.shape[1]:
            if not _is_finite(X.matrix):
                raise not_finite_error(X)
            varying = read_features(X.matrix[:, self._columns])
        x, _ = _core.local_gather(X.run(self.n_jobs), varying.design, self._query_limits)
        smoother = self._smoother()
        order = tree_order(x, smoother.table.metric, self.n_jobs) if x.shape[1] > 1 else None
        value = smoother.values(x, self.n_jobs, order, **results)
        if not _is_finite(value):
            raise not_finite_error(X)
        return value

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The local fit at each row of X.

        Parameters
        ----------
        X : dense array or data frame of shape (n_queries, n_features)
        return_std : bool, default=False
            Also return the standard error of each fitted value, for noise of constant variance.
            It leaves out the bias of smoothing, and the noise of a new observation.

        Returns
        -------
        values : ndarray of shape (n_queries,)
        std : ndarray of shape (n_queries,)
            Only with `return_std`.
        """
        features = self._read_to_predict(X, sparse=False)
        if not return_std:
            return self._evaluate(features)
        variance = np.empty(len(features.matrix))
        value = self._evaluate(features, variance=variance)
        return value, self._smoother().noise(self.n_jobs) * np.sqrt(variance)

    def predict_slopes(self, X: Any) -> Array:
        """The gradient of each row's local polynomial, at that row.

        Parameters
        ----------
        X : dense array or data frame of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_features)
            In units of y per unit of each column. A slope that the nearby data cannot determine
            is 0, as are all for degree 0.
        """
        features = self._read_to_predict(X, sparse=False)
        varying = np.empty((len(features.matrix), len(self._columns)))
        self._evaluate(features, slopes=varying)
        slopes = np.zeros(features.matrix.shape)
        slopes[:, self._columns] = varying
        return slopes


def _is_finite(values: Array) -> bool:
    return math.isfinite(_core.total(values)) or bool(np.isfinite(values).all())  # it may overflow


def _varying_columns(extremes: Array) -> tuple[list[int], list[float], list[float], Array]:
    """The columns that vary, or else the first; their least values; their ranges; and the lower and
    upper limits of their queries. For a few columns, Python's numbers are quicker than arrays."""
    least, greatest = extremes.tolist()
    columns = [j for j in range(len(least)) if greatest[j] > least[j]] or [0]
    low, extent, limits = [], [], np.empty((2, len(columns), 1))
    for k, j in enumerate(columns):
        size = greatest[j] - least[j] or 1.0
        if not size + 4 / size < math.inf:
            raise overflow_error()  # the range, or its inverse, is about to overflow
        low.append(least[j])
        extent.append(size)
        limits[0, k, 0] = least[j] - FARTHEST_QUERY * size
        limits[1, k, 0] = greatest[j] + FARTHEST_QUERY * size
    return columns, low, extent, limits


def _metric(extent: list[float], widths: list[float]) -> tuple[Array, float]:
    """Scales under which no column spans more than 1, and the bandwidth on those scales."""
    if len(extent) == 1:
        return np.array([1 / extent[0]]), 1 / _bandwidths_across(extent[0], widths[0])
    across = list(map(_bandwidths_across, extent, widths))
    most = max(across)
    return np.array([own / most / size for own, size in zip(across, extent, strict=True)]), 1 / most


def _bandwidths_across(extent: float, width: float) -> float:
    return min(max(extent / width, 1 / LARGEST_RATIO), LARGEST_RATIO) if width else LARGEST_RATIO


def _rank(span: float, rows: int, counts: Array | None) -> float:
    """The count that a window must hold. Only whole counts are rounded down to a whole rank."""
    rank = span * (rows if counts is None else float(counts.sum()))
    if counts is None or (counts == np.floor(counts)).all():
        rank = max(1, math.floor(rank + SPAN_ROUNDING))
    return rank * (1 - COUNT_ROUNDING)

"""`regress`: a formula and a frame in, a `Summary` out."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

from sklearn.base import clone

from fastreg._data.alignment import check_row_order
from fastreg._data.columns import Coded
from fastreg._data.encoding import Coding
from fastreg._data.vectors import name_of
from fastreg._formula import arguments, outcome
from fastreg._formula.columns import Source
from fastreg._formula.formula import Formula
from fastreg._formula.mistakes import warn_of_unlogged_exposure
from fastreg._formula.parsing import import_formulaic, parse
from fastreg._inference.summarise import summarise, summarise_absorbed
from fastreg._inference.summarised import Summarised
from fastreg._inference.summary import Summary
from fastreg._inference.terms import Sample
from fastreg._models.glm import GeneralizedLinearRegressor
from fastreg._models.least_squares import LinearRegression
from fastreg._models.logistic import LogisticRegression
from fastreg._models.ordinal import OrdinalRegression
from fastreg._problem.families import Binomial
from fastreg._problem.family import FAMILIES
from fastreg._problem.multivariate import SOFTMAX
from fastreg._problem.penalty import unpenalised_columns

# The models whose names do not simply stand for `GeneralizedLinearRegressor(name)`.
_MODELS: dict[str, Callable[[], Any]] = {
    "softmax": lambda: LogisticRegression(C=math.inf),
    "ordinal": OrdinalRegression,
}
# What to pass for the names that other software has.
_OTHER_NAMES = {
    **dict.fromkeys(["ols", "lm", "linear", "normal"], "'gaussian'"),
    **dict.fromkeys(["logit", "logistic"], "'binomial'"),
    **dict.fromkeys(["multinomial", "mlogit"], "'softmax'"),
    "probit": "fastreg.GeneralizedLinearRegressor('binomial', 'probit')",
    "firth": "fastreg.GeneralizedLinearRegressor('binomial', firth=True)",
    "quantile": "fastreg.QuantileRegressor(quantile=0.5, alpha=0)",
}
_COUNT_FAMILIES = "poisson", "quasipoisson", "negative_binomial"


def _estimator(model: Any, has_offset: bool) -> Any:
    if not isinstance(model, str):
        if not isinstance(model, Summarised):
            given = (
                f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
            )
            raise TypeError(
                "model must be a name, such as 'poisson', or a fastreg estimator that has a "
                f"summary, such as fastreg.LassoCV(), not {given}."
            )
        return clone(model)
    if other := _OTHER_NAMES.get(model.lower()):
        raise ValueError(f"No model has the name {model!r}. Pass model={other}.")
    if model not in (names := [*FAMILIES, *_MODELS]):
        raise ValueError(
            f"model must be one of {', '.join(map(repr, names))}, not {model!r}. For any other, "
            "pass an estimator, such as fastreg.QuantileRegressor(alpha=0)."
        )
    if model == "gaussian" and not has_offset:
        return LinearRegression()
    return _MODELS[model]() if model in _MODELS else GeneralizedLinearRegressor(model)


def _absorbing(estimator: Any, model: Any) -> Any:
    """The same model as a `GeneralizedLinearRegressor`, which can hold a fit's slopes."""
    of_classifier = SOFTMAX if model == "softmax" else Binomial("logit")
    is_logistic = isinstance(estimator, LogisticRegression)
    family = estimator._family_to_absorb(of_classifier if is_logistic else None)
    if hasattr(estimator, "_family"):
        return estimator
    return GeneralizedLinearRegressor(family.name, n_jobs=estimator.n_jobs)


def _outcome_kind(estimator: Any) -> str:
    if not hasattr(estimator, "_family"):
        return "labels" if hasattr(estimator, "predict_proba") else "numbers"
    return "proportions" if isinstance(estimator._family(), Binomial) else "numbers"


def _set_intercept(estimator: Any, formula: Formula, wanted: bool) -> None:
    if formula._design.is_only_constant and (not wanted or estimator._is_penalised()):
        advice = "Fit it without a penalty." if wanted else "Write y ~ 1 for only an intercept."
        raise ValueError(f"The formula {formula.formula!r} has no slopes to fit. {advice}")
    if hasattr(estimator, "fit_intercept"):
        estimator.fit_intercept = wanted and not formula._design.is_only_constant
    elif not wanted:
        raise ValueError(f"{type(estimator).__name__} always has an intercept. Remove the 0 or -1.")


def _named_clusters(sample: Sample, given: list[Any]) -> list[Any] | None:
    if not given:
        return None
    import pandas as pd

    keys = [c.codes if isinstance(c, Coded) else c for c in sample.data.clusters]
    names = map(name_of, given)
    return [pd.Series(k, name=name, copy=False) for k, name in zip(keys, names, strict=True)]


def _fit(estimator: Any, sample: Sample, formula: Formula, options: dict[str, Any]) -> Summary:
    """`options` are the keywords of `summarise`."""
    if sample.effects:
        return summarise_absorbed(estimator, sample, formula, **options)
    more = {} if sample.offset is None else {"offset": sample.offset}
    if more and "offset" not in inspect.signature(estimator.fit).parameters:
        raise ValueError(
            f"{type(estimator).__name__} takes no offset. GeneralizedLinearRegressor does."
        )
    estimator.fit(sample.X, sample.y, sample_weight=sample.weights, **more)
    return summarise(estimator, sample, formula, **options)


def regress(
    formula: str,
    data: Any,
    model: Any = "gaussian",
    *,
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    cov_type: str | None = None,
    clusters: Any = None,
    lags: int | None = None,
) -> Summary:
    """Fit a formula to a table, and give the table of the fit.

    Rows with a missing value in a column that is used are dropped and counted. A formula is Python
    code: never pass text from someone that you do not trust.

    Parameters
    ----------
    formula : str
        Such as "np.log(wage) ~ bs(experience, df=4) + education * region". Terms after a | are
        fixed effects to absorb, as in "y ~ x | firm + year + month:day".
    data : pandas, Polars or Arrow table, or a dict of columns
    model : str or estimator, default="gaussian"
        A family of `GeneralizedLinearRegressor`, "ordinal" or "softmax", none with a penalty; or an
        estimator that has a `summary`, which is cloned.
    weights, offset : str or array of shape (n_samples,), optional
        A column's name, or values. The formula may also have a term such as offset(np.log(years)).
    clusters : str or array of shape (n_samples,), or a list of several, optional
    weight_type, cov_type, lags
        As for `LinearRegression.summary`.

    Returns
    -------
    Summary
        Its `model` is the fitted estimator, and its `predict` takes a table of new rows.

    Examples
    --------
    >>> data = {"dose": [0, 1, 2, 0, 1, 2], "drug": list("aaabbb"), "y": [1, 2, 4, 1, 4, 6]}
    >>> result = fastreg.regress("y ~ dose * drug", data)
    >>> result.terms
    ['intercept', 'dose', 'drug[b]', 'dose:drug[b]']
    >>> result.predict({"dose": [3], "drug": ["b"]}).round(3)
    array([8.667])
    """
    import_formulaic()
    source = Source(data)
    check_row_order(source.native, "data", weights=weights, offset=offset, clusters=clusters)
    cluster_variables = arguments.split_clusters(clusters, source)
    named = [one for one in (weights, offset, *cluster_variables) if isinstance(one, str)]
    parsed = parse(formula, source.columns, named)
    estimator = _estimator(model, offset is not None or bool(parsed.offsets))
    if parsed.absorbed:
        estimator, parsed = _absorbing(estimator, model), parsed._replace(intercept=True)
    elif not getattr(estimator, "fit_intercept", True):
        parsed = parsed._replace(intercept=False)
    given = {"weights": weights, "offset": offset, "clusters": cluster_variables}
    exempt = unpenalised_columns(getattr(estimator, "penalty_factor", None))
    coding = Coding(estimator._is_penalised(), exempt=exempt)
    fitted, sample = Formula._learn(
        formula, parsed, source, given, _outcome_kind(estimator), coding
    )
    for name in "penalty_factor", "bounds":
        if isinstance(by_term := getattr(estimator, name, None), Mapping):
            setattr(estimator, name, fitted._design.by_coefficient(by_term))
    if not parsed.absorbed:
        _set_intercept(estimator, fitted, parsed.intercept)
    if len(parsed.outcome) == 2:  # as in R, a row of several trials is one observation
        weight_type = weight_type or "precision"
    options: dict[str, Any] = {
        "outcome": outcome.name_of(fitted._reader.outcome),
        "classes": outcome.classes_of(fitted._reader.outcome),
        "cov_type": cov_type,
        "clusters": _named_clusters(sample, cluster_variables),
        "weight_type": weight_type,
        "lags": lags,
    }
    with arguments.in_users_terms(sample.kept, options["outcome"]):
        result = _fit(estimator, sample, fitted, options)
    is_rate = result.family in _COUNT_FAMILIES and result.link == "log"
    if is_rate and (column := fitted._reader.plain_offset_column()):
        warn_of_unlogged_exposure(column, sample.offset, sample.y, sample.weights)
    return result

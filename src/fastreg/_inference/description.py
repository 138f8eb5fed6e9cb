"""The lines above and below a summary's table, which say what was fitted and how well."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg._data.errors import some_of
from fastreg._data.levels import written

if TYPE_CHECKING:
    from fastreg._inference.summary import Summary


def model_name(summary: "Summary") -> str:
    if summary._title is not None:
        return summary._title
    name = f"{summary.family.replace('_', ' ').capitalize()} regression, {summary.link} link"
    name = "Least squares" if summary._is_least_squares else name
    return f"{name}, penalised" if summary.model._is_penalised() else name


def errors_name(summary: "Summary") -> str:
    if summary.cov_type == "HAC":
        return f"Newey-West, {summary.lags} lag{'' if summary.lags == 1 else 's'}"
    if summary.cov_type != "cluster":
        return summary.cov_type
    parts = [
        f"by {name} ({count:,} clusters)" if name else f"({count:,} clusters)"
        for name, count in summary.clusters.items()
    ]
    return f"clustered {' and '.join(parts)}".strip()


def outcome_name(summary: "Summary") -> str:
    parts, classes = [summary.outcome] if summary.outcome else [], summary.classes
    if classes is not None and summary.coef.ndim == 2:
        parts.append(f"each class against {classes[0]!r}")
    elif classes is not None and len(classes) == 2:
        parts.append(f"{classes[1]!r} against {classes[0]!r}")
    elif classes is not None:
        parts.append(f"in the order {some_of(list(map(repr, classes)))}")
    return ", ".join(parts)


def offset_name(summary: "Summary") -> str:
    return (summary._terms_specification.offset_name or "yes") if summary._has_offset else ""


def weights_name(summary: "Summary") -> str:
    if not summary.weight_type:
        return ""
    return (
        f"{summary.weight_type} weights {summary._terms_specification.weights_name or ''}".strip()
    )


def _estimator_name(model: Any) -> str:
    """With its parameters, and any penalty that cross-validation chose."""
    chosen = [
        name for name in ("alpha_", "C_", "l1_ratio_") if getattr(model, name, None) is not None
    ]
    values = [f"{name} = {np.ravel(getattr(model, name))[0]:.4g}" for name in chosen]
    return ", ".join([" ".join(repr(model).split()), *values])


def _dropped(summary: "Summary") -> str:
    counts = {
        "for missing values": summary.n_dropped - summary.n_singletons - summary.n_separated,
        "as singletons": summary.n_singletons,
        "as fitted perfectly, such as groups with no events": summary.n_separated,
    }
    return "; ".join(f"{count:,} dropped {why}" for why, count in counts.items() if count)


def heading(summary: "Summary") -> list[str]:
    specification = summary._terms_specification
    observations = [f"{summary.n_obs:,.10g}"]
    if summary.n_dropped:
        observations[0] += f" ({_dropped(summary)})"
    if summary.weight_type:
        observations.append(f"with {weights_name(summary)}")
    baselines = [f"{name}[{written(level)}]" for name, level in specification.baselines.items()]
    lines = {
        "Estimator": _estimator_name(summary.model) if summary.cov_type == "none" else None,
        "Formula": specification.formula,
        "Outcome": outcome_name(summary),
        "Offset": offset_name(summary),
        "Absorbed effects": ", ".join(
            f"{name} ({count:,} level{'s' * (count > 1)})"
            for name, count in summary.absorbed.items()
        ),
        "Baselines": ", ".join(baselines),
        "Observations": ", ".join(observations),
        "Missing values": some_of(
            [f"{k:,} in {name}" for name, k in specification.missing.items()]
        ),
        "Standard errors": errors_name(summary) if summary.cov_type != "none" else None,
    }
    return [model_name(summary), *(f"{label}: {text}" for label, text in lines.items() if text)]


def measures_of_fit(summary: "Summary") -> list[str]:
    parts = []
    if summary._is_least_squares:
        name = "R²" if summary._has_constant else "Uncentred R²"
        parts.append(f"{name} {summary.r_squared:.4f}")
        if not math.isnan(summary.df_resid):
            parts[0] += f" (adjusted {summary.adj_r_squared:.4f})"
            if not math.isnan(summary.within_r_squared):
                parts.append(f"within R² {summary.within_r_squared:.4f}")
            parts.append(f"residual standard error {math.sqrt(summary.dispersion):.5g}")
    elif not math.isnan(summary.deviance):
        parts.append(f"deviance {summary.deviance:,.7g}")
        if not math.isnan(summary.null_deviance):
            parts[0] += f" (null {summary.null_deviance:,.7g})"
    if not math.isnan(summary.df_resid):
        parts.append(f"{summary.df_resid:,.10g} residual degrees of freedom")
    lines = [", ".join(parts), ", ".join(f"{name} {v:.5g}" for name, v in summary._figures)]
    if not math.isnan(summary.log_likelihood):
        criteria = f"AIC {summary.aic:,.2f}, BIC {summary.bic:,.2f}"
        lines.append(f"Log-likelihood {summary.log_likelihood:,.2f}, {criteria}")
    if (overall := summary._overall_test()) is not None:
        lines.append(f"Test of all slopes: {overall._result()}")
    return [line[0].upper() + line[1:] for line in lines if line]

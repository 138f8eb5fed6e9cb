"""Estimates with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastreg._inference.coefficients import chosen_rows
from fastreg._inference.margins import Margins
from fastreg._parameters import flag
from fastreg.plot._drawing import literal, new_axes, require_summary

# Ratios of an axis's ends: below the first its ticks are evenly spaced, and above the second they
# are powers of ten.
_NARROW, _WIDE = 8, 2000


def coefficients(
    summary: Any,
    level: float = 0.95,
    *,
    terms: str | Sequence[str] | None = None,
    intercept: bool = False,
    exp: bool = False,
    ax: Any = None,
) -> Any:
    """Each coefficient with its confidence interval. Terms without an estimate are left out.

    Parameters
    ----------
    summary : what `regress` or `model.summary` returns, or its `margins()`
    terms : str or list of str, optional
        Those to show, in this order. A category's name stands for its levels.
    exp : bool, default=False
        Show exp(coef), such as odds or rate ratios, on a logarithmic axis.
    """
    shown = np.isfinite(np.atleast_2d(getattr(summary, "coef", 0))).any(axis=0)
    if not isinstance(summary, Margins):
        require_summary("coefficients", summary)
        shown[len(shown) - len(summary._extra_names) :] = False
        shown[0] &= intercept or terms is not None or not summary._has_intercept
    names = summary.terms
    order = range(len(names)) if terms is None else map(names.index, chosen_rows(terms, names))
    if not (rows := [j for j in order if shown[j]]):
        raise ValueError("Every term is aliased or separated, so there is no estimate to show.")
    coef = np.atleast_2d(summary.coef)[:, rows]
    ends = summary.conf_int(level).reshape(len(coef), -1, 2)[:, rows]
    places, classes = np.arange(coef.shape[1]), summary._row_classes()
    name = "average marginal effect" if isinstance(summary, Margins) else "coefficient"
    if flag("exp", exp):
        name, coef, ends = summary._ratios()[0], np.exp(coef), np.exp(ends)
    ax = new_axes(ax, figsize=(6.4, min(1.2 + 0.22 * coef.size**0.5 * len(places) ** 0.5, 30)))
    ax.axvline(int(exp), color="0.4", lw=1)
    for k, (values, bounds) in enumerate(zip(coef, ends, strict=True)):
        label = literal(classes[k]) if classes else None
        at = places + 0.6 * (k - (len(coef) - 1) / 2) / len(coef)
        ax.errorbar(values, at, xerr=abs(bounds.T - values), fmt="o", ms=4, label=label)
    ax.set_yticks(places, [literal(names[j]) for j in rows])
    if np.isfinite(ends).any():
        name += f", with its {100 * level:g}% interval"
    ax.set(ylim=(len(places) - 0.5, -0.5), xlabel=name)
    if exp:
        _ratio_axis(ax)
    if classes:
        compared = len(classes) < len(summary.classes)
        title = f"against {literal(summary.classes[0])}" if compared else None
        # Inside the axes, its markers could be taken for estimates.
        ax.legend(title=title, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def _ratio_axis(ax: Any) -> None:
    """Logarithmic, with plain numbers such as 0.5, 1 and 2."""
    from matplotlib import ticker

    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high < _NARROW * low:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
    elif high < _WIDE * low:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())

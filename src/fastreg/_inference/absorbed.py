"""The `Results` of a fit with absorbed effects.

Once the effects are taken out of the columns, the slopes have the information and the gradients of
an ordinary fit. The effects then count only in the degrees of freedom and the leverages.
"""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastreg._data.dataset import Data
from fastreg._data.effects import read_effect
from fastreg._data.errors import some_of
from fastreg._data.vectors import Array
from fastreg._engine.warning_filters import warn
from fastreg._inference.estimates import SEPARATED
from fastreg._inference.fixed_effects import FixedEffects
from fastreg._inference.influence import Influence, family_influence
from fastreg._inference.information import Fit, Information, family_information, weighted_dot
from fastreg._inference.likelihood import family_results, null_deviance_of
from fastreg._inference.results import Results
from fastreg._inference.sandwich import FULL_LEVERAGE
from fastreg._inference.standard_errors import ErrorOptions
from fastreg._problem.families import LEAST_SQUARES
from fastreg._problem.family import Family
from fastreg._solvers.effects import structure
from fastreg._solvers.effects.fit import Absorbed, fit_absorbed

EffectColumns = Mapping[str, Sequence[Any]]  # for each effect's name, the columns that it crosses


def absorb(
    family: Family, rows: Data, columns: EffectColumns, frequency: bool, n_jobs: int | None
) -> tuple[Absorbed, FixedEffects]:
    effects = [read_effect(name, own, n_jobs) for name, own in columns.items()]
    factors = [(effect.codes, len(effect.levels)) for effect in effects]
    fit = fit_absorbed(family, rows, factors, frequency, n_jobs)
    return fit, FixedEffects.of(fit, effects)


def warn_of_trouble(fit: Absorbed, terms: Sequence[str]) -> None:
    if fit.separated.any():
        names = some_of(list(itertools.compress(terms, fit.separated)))
        message = (
            f"There is separation: some rows are fitted perfectly as the coefficient of {names} "
            "runs to infinity. The other terms are fitted without those rows."
        )
    elif not fit.converged:
        message = (
            f"The fit with absorbed effects stopped short after {fit.iterations} steps. Its "
            "optimum may lie at an end of the link's range: try the family's default link."
        )
    else:
        return
    warn(message, ConvergenceWarning)


def _information(fit: Absorbed) -> tuple[Fit, Information]:
    slopes = Fit(np.append(0.0, fit.slopes)[None], False, fit.structure.n_jobs)
    info = family_information(fit.family, fit.rows, slopes)
    return slopes, info._replace(rank=info.rank + fit.structure.rank, has_constant=True)


def _effect_leverages(fit: Absorbed, info: Information) -> tuple[Array, Array]:
    """As `Information` holds them; and the weights that make them leverages."""
    weights = fit.rows.row_weights()
    if info.curvature is not None:
        weights = weights * info.curvature
    return fit.structure.leverages(weights), weights


def _uncounted(fit: Absorbed, clusters: Sequence[Array]) -> int:
    """The parameters that K leaves out: effects that are nested in clusters, but for a constant."""
    nested = fit.structure.nested_in(clusters)
    return min(fit.structure.pairwise_rank(nested), fit.structure.rank) - 1 if nested else 0


def absorbed_results(
    fit: Absorbed, kept: Data, options: ErrorOptions, terms: Sequence[str], extras: int
) -> Results:
    """`kept` are the user's rows, with no weight on those that were dropped."""
    slopes, info = _information(fit)
    if options.cov_type in ("HC2", "HC3"):
        leverages, weights = _effect_leverages(fit, info)
        # A row that the effects fit exactly has no residual, and no bearing on the slopes.
        leverages[leverages * weights > FULL_LEVERAGE] = 0
        info = info._replace(effect_leverages=leverages)
    if not fit.converged:  # which has been warned of
        info = info._replace(rounding=lambda: math.inf)
    null = null_deviance_of(fit.family, kept, True, slopes.n_jobs)
    uncounted = _uncounted(fit, options.cluster_codes)
    results = family_results(fit.family, fit.rows, slopes, options, extras, info, null, uncounted)
    estimates, notes = results._estimates, list(results._notes)
    if fit.separated.any():
        separated = 1 + np.flatnonzero(fit.separated)
        others = {why: np.setdiff1d(at, separated) for why, at in estimates.fixed.items()}
        estimates = estimates._replace(fixed=others | {SEPARATED: separated})
    if explained := list(itertools.compress(terms, fit.within.explained & ~fit.separated)):
        notes.append(f"The absorbed effects explain {some_of(explained)}.")
    return dataclasses.replace(results, _estimates=estimates, _notes=notes, _nests_null=False)


def absorbed_figures(fit: Absorbed, effects: FixedEffects, deviance: float) -> dict[str, Any]:
    """The fields of a `Summary` that describe the effects."""
    rows, fates, within = fit.rows, fit.structure.dropped, math.nan
    if fit.family.is_linear and (total := weighted_dot(rows.y, rows.y, rows.weights)) > 0:
        within = 1 - deviance / total
    return {
        "within_r_squared": within,
        "n_singletons": 0 if fates is None else int(np.count_nonzero(fates == structure.SINGLETON)),
        "n_separated": 0 if fates is None else int(np.count_nonzero(fates == structure.SEPARATED)),
        "_effects": effects,
    }


def absorbed_influence(fit: Absorbed, y: Array, frequency: bool, results: Results) -> Influence:
    """Of the rows of `fit`, whose y is the user's."""
    family, rows, (slopes, info) = fit.family, fit.rows, _information(fit)
    info = info._replace(effect_leverages=_effect_leverages(fit, info)[0])
    found = family_influence(family, rows, slopes, info, frequency, results)
    # Least squares has taken the effects out of y too.
    return dataclasses.replace(found, fitted=found.fitted + (y - rows.y))


def unexplained(rows: Data, columns: EffectColumns, n_jobs: int | None) -> float:
    """The weighted sum of squares of y that X and the effects leave."""
    fit = absorb(LEAST_SQUARES, rows, columns, True, n_jobs)[0]
    return _information(fit)[1].deviance

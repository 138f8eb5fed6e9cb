"""A summary's pickled state: plain types, and no rows."""

from typing import Any

import numpy as np

from fastreg._engine._core import row_lengths
from fastreg._inference.estimates import ALIASED, DEPENDENT, Estimates
from fastreg._inference.fixed_effects import FixedEffects

# Raise this, and migrate in `opened`, whenever an entry changes its name or meaning.
_FORMAT_VERSION = 2


def stored(state: dict[str, Any]) -> dict[str, Any]:
    plain = {"_estimates": state["_estimates"]._asdict(), "_sample": None, "_rows": None}
    if (effects := state.get("_effects")) is not None:
        plain["_effects"] = effects._asdict()
    state = state | plain | {"_format_version": _FORMAT_VERSION}
    state.pop("_terms_specification", None)  # a cache
    return state


def opened(state: dict[str, Any]) -> dict[str, Any]:
    state = dict(state)
    version = state.pop("_format_version", 1)
    if version > _FORMAT_VERSION:
        raise ValueError(
            f"This summary is stored in format {version}, and this fastreg reads formats up to "
            f"{_FORMAT_VERSION}. Upgrade fastreg to open it."
        )
    if version == 1:
        return _from_format_1(state)
    if "_effects" in state:
        state["_effects"] = FixedEffects(**state["_effects"])
    return state | {"_estimates": Estimates(**state["_estimates"])}


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """That format has the minimum-norm coefficients, and no error for any term that takes part in
    a dependence. The table stays so, while tests and margins leave out the later terms."""
    whitening, root, model = (state.pop(name) for name in ("_whitening", "_root", "_model"))
    coef, aliased, has_intercept = state["coef"], state.pop("aliased"), bool(model.fit_intercept)
    values = np.pad(np.atleast_2d(coef), [(0, 0), (int(not has_intercept), 0)])
    outputs, width = values.shape
    dropped = 1 + np.flatnonzero(~whitening.basis[1:].any(axis=1))
    move = (values[:, dropped] / whitening.null[dropped].diagonal()) @ whitening.null.T
    move[:, 0] = -move[:, 1:] @ whitening.mean
    factor = whitening.basis @ root.reshape(outputs, whitening.basis.shape[1], root.shape[1])
    estimates = Estimates(
        values=(values - move).ravel(),
        factor=factor.reshape(values.size, root.shape[1]),
        centre=whitening.mean,
        outputs=outputs,
        fixed={ALIASED: np.add.outer(width * np.arange(outputs), dropped).ravel()},
        defects={},
        dependences=whitening.null,
        rounding=whitening.rounding,
    )
    marked = np.broadcast_to(aliased, coef.shape)
    return state | {
        "std_err": np.where(marked, np.nan, row_lengths(state.pop("_spread")).reshape(coef.shape)),
        "reasons": np.where(marked, DEPENDENT, "").astype(object),
        "model": model,
        "clusters": {},
        "_estimates": estimates,
        "_has_constant": has_intercept,
        "_has_intercept": has_intercept,
        "_has_offset": getattr(model, "requires_offset_", False),
        "_nests_null": state["cov_type"] == "classical",
    }

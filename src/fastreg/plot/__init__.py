"""Plots of fitted models. They need matplotlib, which the `plot` extra installs.

Each takes `ax=`, draws a new figure without it, and returns what it drew on.
"""

from fastreg.plot._coefficients import coefficients
from fastreg.plot._convergence import convergence
from fastreg.plot._curves import curve, decision_boundary
from fastreg.plot._diagnostics import leverage, residuals
from fastreg.plot._effects import effect
from fastreg.plot._path import path

__all__ = [
    "coefficients",
    "convergence",
    "curve",
    "decision_boundary",
    "effect",
    "leverage",
    "path",
    "residuals",
]

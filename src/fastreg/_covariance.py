"""Summaries stored in format 1 name their `Whitening` by this module."""

from fastreg._inference.covariance import Whitening

__all__ = ["Whitening"]

"""`verify`. Each module here registers the check for its kinds of estimator."""

from fastreg._verify import curves, families, groups, linear, robust, selection, sgd  # noqa: F401
from fastreg._verify.base import verify

__all__ = ["verify"]

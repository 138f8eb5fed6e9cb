"""`verify`. Each module here registers the check for its kinds of estimator."""

from fastreg._verify import curves, families, groups, linear, multiclass, robust, sgd  # noqa: F401
from fastreg._verify.base import verify

__all__ = ["verify"]

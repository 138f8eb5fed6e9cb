# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: auto_pickle=False, cdivision=True
"""The C engine. These bindings only pass arguments; `_core.pyi` documents them."""

include "bindings/runtime.pxi"
include "bindings/design.pxi"
include "bindings/optim.pxi"
include "bindings/minimize.pxi"
include "bindings/linear.pxi"
include "bindings/local.pxi"
include "bindings/polynomial.pxi"
include "bindings/selection.pxi"
include "bindings/scaling.pxi"
include "bindings/sgd.pxi"
include "bindings/lasso.pxi"
include "bindings/table.pxi"
include "bindings/remote.pxi"
include "bindings/groups.pxi"
include "bindings/serving.pxi"

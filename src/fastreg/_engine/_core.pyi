"""The C engine. Arguments are trusted: `_input` checks them first."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from threading import Event
from typing import Any

from numpy.typing import ArrayLike, NDArray

_Array = NDArray[Any]

class NotFinite(ArithmeticError):
    """A sum came out as NaN or infinite."""

# Signals reach only the main thread. Runs on another thread raise KeyboardInterrupt once one of
# that thread's events is set.
stop_events: ContextVar[tuple[Event, ...]]

class Run:
    """The threads and working memory of one call."""

    def __init__(
        self, threads: int, memory_limit: float, explain: Callable[[], Exception] | None = None
    ) -> None: ...
    def fail_allocation(self, number: int) -> None:
        """For tests: makes that allocation fail, counting from 1."""

def init_team(cores: int, cpus: Iterable[int] = ()) -> None:
    """Say how many cores the calls of all threads share, and on which CPUs the helpers run.

    Without `cpus`, a helper inherits the affinity of the thread that starts it.
    """

def available_isas() -> list[str]:
    """Instruction sets that this build and CPU offer, the best last."""

def current_isa() -> str: ...
def use_isa(name: str) -> None:
    """Switch kernels. No other thread may be in the engine."""

def apply_function(name: str, x: ArrayLike) -> _Array:
    """One of the vector functions of `simd/elementary.h`, for tests."""

class Design:
    """X, read in place."""

    @property
    def entries(self) -> float:
        """How many are stored."""
    def take(self, rows: _Array) -> Design:
        """Some rows (int64, in range) of a whole design other than CSC, also in place."""

    def inherit(self, rounding: _Array) -> None:
        """Declare the error in each column, relative to its length, for decisions on rank."""

def input_rounding(design: Design) -> float: ...

# Reductions over all the entries of any array of numbers. On a few entries NumPy's take several
# times as long, and on many its `dot` wakes the threads of BLAS, which spin against the engine's.
def dot(a: _Array, b: _Array) -> float: ...
def total(values: _Array) -> float: ...
def largest_size(values: _Array) -> float:
    """The largest absolute value that is not NaN, or 0 if there is none."""

def row_lengths(matrix: _Array) -> _Array:
    """The Euclidean length of each row, also where its squares are beyond float64."""

def dense_design(X: _Array) -> Design: ...
def integer_design(X: _Array) -> Design:
    """Aligned integers or booleans of any strides, for `rescale` and the `predict` functions."""

def unchecked_design(
    shape: tuple[int, int], data: _Array, indices: _Array, places: _Array, coordinates: bool
) -> Design:
    """CSR, or COO with its rows as `places`. Only the `predict` functions may read it, and they
    raise NotFinite if it is malformed."""

def predict_few(
    X: Any,
    columns: int,
    coef: Any,
    intercept: Any,
    classes: int | None,
    kind: str,
    link: str | None,
    decoding: str | None,
) -> _Array | None:
    """`predict` for a small array or list of rows with so many columns, and a model's attributes as
    they lie. `classes` counts a classifier's labels, for which it gives indices. None if anything
    is irregular: of another type or shape, or not finite."""

def from_lists(rows: list[Any]) -> _Array | None:
    """Lists or tuples of floats and ints, of one length, as a matrix. None for anything else."""

def sparse_design(
    shape: tuple[int, int], by_column: bool, data: _Array, indices: _Array, indptr: _Array
) -> tuple[Design, str, int]:
    """The design; "valid", "not canonical" or the array at fault; and the line at fault."""

def table_design(
    rows: int,
    numbers: list[_Array],
    number_columns: _Array,
    categories: list[tuple[_Array, _Array, int, int, _Array | None]],
) -> Design:
    """Contiguous columns of one float type and their places (int64); and for each category its
    codes, the level of each code (int32), its first column, how many it has, and any values
    (float64) that stand in place of its ones."""

def count_codes(codes: _Array, weights: _Array | None, limit: int) -> tuple[_Array, int | None]:
    """The rows of positive weight with each code, and the first row whose code is out of range."""

def write_rows(run: Run, design: Design) -> _Array:
    """A design as an array in C order."""

class Data:
    """A design with its targets (float64, or uint8 codes), weights and offset, all contiguous."""

    def __init__(
        self, design: Design, y: _Array | None, weights: _Array | None, offset: _Array | None = None
    ) -> None: ...
    def measure(self, run: Run, centre: bool) -> _Array:
        """Take the column statistics once, for several fits; returns the means. Keeps the run."""

class RemoteData(Data):
    """Made from a few rows that stand in for blocks elsewhere; see csrc/remote/remote.h."""

    def place(
        self,
        rows: int,
        blocks: int,
        entries: float,
        pairs: float,
        ask: Callable[[bytes, int], _Array],
    ) -> None:
        """From now on, a pass calls ask(request, size of its sum) to be served on every block."""

def row_costs(design: Design) -> tuple[float, float]:
    """The mean of a row's stored entries, and of their square."""

def serve(run: Run, request: bytes, block: Data) -> _Array: ...
def merge_sums(run: Run, request: bytes, parts: list[_Array]) -> _Array: ...
def minimize(
    run: Run,
    start: _Array,
    evaluate: Callable[[_Array], tuple[float, _Array | None]],
    has_gradient: bool,
    hessian: Callable[[_Array], _Array] | None,
    product: Callable[[_Array, _Array], _Array] | None,
    method: str,
    tol: float,
    gtol: float,
    rate: float,
    max_iter: int,
    observer: Callable[[_Array, float, _Array], None] | None,
) -> dict[str, Any]:
    """See `optim/minimize_function.h`. The callables return contiguous float64 of full size."""

SOLVERS: dict[str, int]

class LeastSquaresStatistics:
    """Rows reduced to `table`, which it writes to; see csrc/lstsq/sufficient_statistics.h."""

    table: _Array
    weight: float
    def __init__(self, table: _Array, weight: float = 0) -> None: ...
    def add(self, run: Run, data: Data, intercept: bool) -> None: ...
    def solve(self, run: Run, input_rounding: float) -> _Array | None: ...

def least_squares_of_arrays(
    run: Run, X: Any, y: Any, intercept: bool
) -> tuple[_Array, int, _Array] | None:
    """`least_squares` without a penalty, with the coefficients as a vector. None unless X is an
    array of floats and y a contiguous vector of float64 that matches it."""

def least_squares(
    run: Run,
    data: Data,
    alpha: float,
    intercept: bool,
    method: str,
    want_cholesky: bool,
    cholesky_error: float = 0,
    factor: _Array | None = None,
) -> tuple[_Array, int, _Array | None] | None:
    """Coefficients (intercept first), rank and Cholesky factor; None if too large for it."""

class Problem:
    """A loss on data, with a penalty; see `glm/problem.h`, `loss/loss.h` and `penalty/penalty.h`.

    Coefficients have `shape`, the intercept first. `factor`, `lower` and `upper` have an entry for
    each column.
    """

    shape: tuple[int, int]
    def __init__(
        self,
        data: Data,
        loss: str,
        outputs: int = 1,
        extras: int = 0,
        link: str = "identity",
        parameter: float = 0,
        intercept: bool = True,
        l1: float = 0,
        l2: float = 0,
        for_sum: bool = False,
        factor: _Array | None = None,
        lower: _Array | None = None,
        upper: _Array | None = None,
        firth: bool = False,
    ) -> None: ...
    def fit(
        self,
        run: Run,
        start: _Array | None,
        solver: str,
        tol: float,
        max_iter: int,
        observer: Callable[[float], None] | None,
        rate: float = 0,
        raw: bool = False,
        extras: Any = None,
    ) -> dict[str, Any]:
        """The "coef" and "extras", and the fields of `fr_result`. `extras` goes with `start`."""

    def fit_targets(
        self,
        run: Run,
        start: _Array | None,
        tol: float,
        max_iter: int,
        observer: Callable[[float], None] | None,
    ) -> list[dict[str, Any]]:
        """`fit` by proximal Newton, for each target of least squares."""

    def largest_alpha(self, run: Run) -> float:
        """See `glm/path.h`."""

    def path(
        self,
        run: Run,
        alphas: _Array,
        tol: float,
        max_iter: int,
        observer: Callable[[float], None] | None = None,
        *,
        relative: bool = False,
        held_out: Data | None = None,
        keep_coef: bool = True,
    ) -> dict[str, Any]:
        """The fields of `fr_path`, and "extras". "coef" has the shape (alphas, *shape)."""

    def cost(self, run: Run, coef: _Array, extras: Any = None) -> float:
        """The mean loss, without the penalty; not finite outside the loss's range."""

    def firth_tests(self, run: Run, coef: _Array, tol: float, max_iter: int) -> _Array:
        """See `glm/firth.h`."""

    def probe(
        self, run: Run, parameters: _Array, v: _Array, in_float32: bool
    ) -> tuple[float, _Array]:
        """See `glm/probe.h`."""

def fit_quantile(
    run: Run,
    data: Data,
    quantile: float,
    intercept: bool,
    l1: _Array | None,
    dual: _Array | None,
    tolerance: float,
) -> tuple[_Array, int, bool, bool]:
    """See `quantile/quantile.h`. Returns coef, the iterations, whether that is the optimum, and
    whether some columns are dependent. Fills `dual`, if it is given."""

def predict_linked(
    run: Run, design: Design, coef: _Array, intercept: float, offset: _Array | None, link: str
) -> _Array:
    """The expected y of a model with one linear predictor."""

def predict(
    run: Run,
    design: Design,
    coef: _Array | None,
    intercept: _Array,
    kind: str,
    link: str | None = None,
    decoding: str | None = None,
    labels: _Array | None = None,
    groups: _Array | None = None,
    offset: _Array | None = None,
) -> _Array:
    """`kind` is "linear", "means", "probabilities", "log" or "classes", and `decoding` is
    "one-vs-rest", "votes" or "coupled". `labels` may hold no objects. See `predict/predict.h`."""

MOST_NEIGHBOURS: int

def local_gather(run: Run, design: Design, limits: _Array | None) -> tuple[_Array, _Array]:
    """An array's columns as rows, within the limits, and its extremes. Raises `NotFinite`."""

class Bisquare:
    """Robustness weights, pass after pass. See `local/bisquare.h`."""

    def __init__(
        self, run: Run, y: _Array, counts: _Array | None, repeats: _Array | None
    ) -> None: ...
    def passes(
        self, table: tuple[Any, ...], bandwidths: _Array | None, count: int
    ) -> tuple[_Array, _Array, _Array]:
        """The robustness of the rows, and the y and weights of the points."""

def local_order(run: Run, x: _Array, metric: _Array) -> _Array:
    """The order of a k-d tree over x, which has a row per column of X."""

class LocalModel:
    """A tree over distinct points, in the memory of `run`. See `local/local.h`."""

    def __init__(self, run: Run, table: tuple[Any, ...]) -> None: ...
    def predict(
        self,
        run: Run,
        x: _Array,
        bandwidth: float,
        value: _Array,
        *,
        bandwidths: _Array | None = None,
        order: _Array | None = None,
        left_out: _Array | None = None,
        slopes: _Array | None = None,
        variance: _Array | None = None,
        leverage: _Array | None = None,
    ) -> None:
        """Fill `value` and the other results that are given."""
    def distances(
        self,
        run: Run,
        x: _Array,
        order: _Array | None,
        observations: _Array | None,
        k: int,
        least: float,
    ) -> _Array:
        """From each query, in `order`, to its k-th nearest observation; at least `least`."""

def bspline_basis(run: Run, x: _Array, knots: _Array, degree: int) -> _Array:
    """A contiguous row for each basis function. The knots have each end degree + 1 times."""

def fit_polynomial(
    run: Run, data: Data, degree: int, terms: int, alpha: float, factor: _Array | None
) -> tuple[_Array, _Array, _Array, _Array, int | None]:
    """The basis' scales and steps, the coefficients in it and the raw ones, and the rank."""

def predict_polynomial(
    run: Run, design: Design, scales: _Array, steps: _Array, slopes: _Array, intercepts: _Array
) -> _Array: ...

class RowsAsColumns(Design):
    """A' of `lstsq/row_gram.h`, in the units of X and of the weights."""

    def __init__(self, run: Run, data: Data, centre: bool, alpha: float) -> None: ...

def ridge_solve_each(
    run: Run, cholesky: _Array, right: _Array, normal: _Array | None, shifts: _Array, worst: float
) -> tuple[_Array, float]:
    """What `RidgePath.solve` gives with diagonals, and the condition; see `lstsq/ridge_path.h`."""

class RidgePath:
    """See `lstsq/ridge_path.h`."""

    conditions: _Array  # one for each shift that it serves
    def __init__(
        self,
        run: Run,
        cholesky: _Array,
        right: _Array,
        plain: bool,
        normal: _Array | None,
        shifts: _Array,
    ) -> None: ...
    def solve(self, want_diagonals: bool) -> _Array:
        """Shaped (targets, fits, unknowns), with the inverses' diagonals as one more target."""
    def leave_one_out(
        self, data: Data, intercept: bool, want_residuals: bool
    ) -> tuple[_Array, _Array | None]:
        """See `lstsq/leave_one_out.h`."""

def describe_columns(
    run: Run, design: Design, weights: _Array | None, centre: bool, skip_nan: bool
) -> _Array:
    """A table of statistics. See `design/statistics.h` for this and the next two."""

def merge_statistics(earlier: _Array, least_weight: float, later: _Array) -> _Array: ...
def column_divisors(run: Run, table: _Array, method: str) -> tuple[_Array, _Array]:
    """Each column's divisor and mean."""

def select_columns(run: Run, design: Design, columns: _Array) -> Design: ...
def narrow(run: Run, design: Design) -> tuple[Design, _Array]:
    """CSR on the columns that it stores: its design, and those columns."""

def apply_patches(threads: int, patches: list[Any], places: _Array) -> None:
    """Applies all or none of them. Each is (whole, part, keep, gainer): `sgd/patch.h`."""

def rescale(
    run: Run,
    design: Design,
    shift: _Array,
    scale: _Array,
    inverse: bool,
    shape: tuple[int, ...],
    by_column: bool,
) -> _Array:
    """See `design/rescale.h`."""

def outlying_rows(
    run: Run, design: Design, weights: _Array | None, table: _Array, thorough: bool
) -> _Array:
    """See `sgd/outliers.h` for this and the next."""

def usual_range(run: Run, design: Design, weights: _Array | None) -> tuple[float, float]: ...
def sgd_survey(
    run: Run,
    table: _Array,
    batch_rows: float,
    past: _Array | None,
    places: _Array | None,
    past_rows: float,
    past_weight: float,
    coef: _Array | None,
    sparse: bool,
    intercept: bool,
    penalty_size: float,
) -> tuple[_Array, float]:
    """The axes and the dimension. See `sgd/coordinates.h`."""

class SgdProblem:
    """See `sgd/sgd.h`. `standardisation` stacks shift, scale and frequency."""

    def __init__(
        self,
        data: Data,
        standardisation: _Array,
        outputs: int,
        loss: str,
        epsilon: float,
        l2: float,
        l1: float,
        most_decay: float,
        weight_unit: float,
        intercept: bool,
        plain: bool,
    ) -> None: ...

def sdca(
    run: Run,
    problem: SgdProblem,
    coef: _Array,
    observer: Callable[[float], None] | None,
    **options: Any,
) -> tuple[_Array, bool]:
    """See `sgd/sdca.h`. Updates `coef`, and returns curve and converged."""

def sgd(
    run: Run,
    problem: SgdProblem,
    layers: _Array,
    counters: tuple[float, ...],
    observer: Callable[[float], None] | None,
    **options: Any,
) -> tuple[tuple[float, ...], _Array, bool, float, tuple[float, float]]:
    """See `sgd/sgd.h`. Returns counters, curve, converged, final_loss and (shrink, lag).

    `arrays` are coef, lead and paid, which are updated in place. `counters` is steps, level,
    averaged and rate_sum.
    """

def factor_gram(
    run: Run, data: Data, intercept: bool, error: float, centre: _Array | None = None
) -> tuple[_Array, _Array, _Array, int]:
    """The centre, the factor, the projection and the rank of `fr_gram_factor`, in
    `lstsq/least_squares.h`. Without a `centre`, it finds the means."""

def squared_lengths(run: Run, data: Data, mean: _Array, basis: _Array) -> _Array:
    """See `inference/influence.h` for this and the next. The basis must have a column."""

def column_sums(run: Run, data: Data, mean: _Array) -> _Array: ...
def gram_products(run: Run, data: Data, mean: _Array, basis: _Array) -> _Array: ...
def cluster_sums(run: Run, data: Data, mean: _Array, codes: _Array, count: int) -> _Array: ...
def sandwich_meat(
    run: Run, data: Data, mean: _Array, basis: _Array, outputs: int, window: int
) -> _Array: ...

GROUP_OUTCOMES: dict[str, int]

def code_keys(run: Run, items: _Array) -> tuple[_Array, _Array]:
    """An int32 code for each item, equal where their bytes are, and each code's first row."""

def code_objects(items: list[Any]) -> tuple[_Array, _Array]:
    """The same for objects, by equality and as they appear. The list must be the caller's own."""

def recode_keys(run: Run, codes: _Array, table: _Array) -> None:
    """Replaces `codes` with table[codes]. Both are int32."""

def sort_rows(run: Run, codes: _Array, groups: int) -> tuple[_Array, _Array]:
    """The rows in order of group, and where each group starts among them."""

def fit_groups(
    run: Run,
    model: Problem,
    codes: _Array,
    count: int,
    solver: str,
    tol: float,
    max_iter: int,
    labels: bool,
    balanced: bool,
) -> tuple[_Array, _Array, _Array, _Array]:
    """See `groups/fit.h`. Returns coef, values of GROUP_OUTCOMES, iterations and sizes."""

def group_errors(
    run: Run,
    data: Data,
    codes: _Array,
    count: int,
    intercept: bool,
    factor_error: float,
    power: int | None,
    repeats: _Array | None,
    full_leverage: float,
) -> tuple[_Array, _Array, _Array, _Array, _Array]:
    """The variances, decrements, robust and undefined variances, and traces of `groups/errors.h`.
    Without a `power`, the last three are None."""

ROW_FATES: dict[str, int]

def drop_exact_fits(
    run: Run,
    factors: list[tuple[_Array, int]],
    fates: _Array,
    repeats: _Array | None,
    ends: _Array | None,
) -> _Array:
    """Updates `fates` and gives the sizes; see `effects/sample.h`. A factor is (codes, levels)."""

def is_nested(factor: tuple[_Array, int], clusters: _Array, fates: _Array) -> bool: ...
def load_columns(run: Run, data: Data, dropped: _Array | None) -> _Array:
    """See `effects/within.h`."""

def take_working_step(
    run: Run,
    problem: Problem,
    z: _Array,
    target: int,
    vectors: tuple[_Array, _Array, _Array],
    combination: _Array | None,
    share: float,
    source: _Array,
    to: _Array,
    least_curvature: float,
) -> tuple[float, float]:
    """The loss and gain of `effects/working.h`. `vectors` are curvatures, residuals and step."""

class Effects:
    """See `effects/effects.h`. It remembers which preconditioner it has needed."""

    iterations: int  # of conjugate gradients, so far
    def __init__(
        self, run: Run, factors: list[tuple[_Array, int]], dropped: _Array | None
    ) -> None: ...
    def connected_sets(self, a: int, b: int) -> tuple[_Array, _Array]: ...
    def take_within(
        self,
        run: Run,
        columns: _Array,
        coefficients: _Array,
        weights: _Array | None,
        tolerance: float,
    ) -> tuple[_Array, bool]:
        """The squares of `effects/within.h`, and whether it converged."""

    def schur_matrix(self, run: Run, weights: _Array | None) -> _Array: ...
    def leverages(self, run: Run, weights: _Array | None, inverse: _Array) -> _Array: ...

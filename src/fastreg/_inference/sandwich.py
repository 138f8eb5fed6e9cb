"""Robust covariances: the sandwich meat, a sum of outer products of gradients, between two inverses
of the information. Each is given as a factor F with F F' = the covariance on whitened columns."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from fastreg._data.dataset import Data
from fastreg._data.features import numeric_copy, read_features
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._inference.covariance import row_kronecker, squared_lengths
from fastreg._inference.estimates import symmetric_factor, uncentred
from fastreg._inference.information import Information

LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}  # of 1 / (1 - leverage), in a row's squared gradient
_MOST_DENSE_SUMS = 2**23  # clusters times columns, past which a sparse X gets sparse sums
_FEW_CLUSTERS = 2000  # whose sums cost less than finding those that have a single row
_SIMILAR_SIZES = 1e4  # a ratio of errors whose square still leaves half of the digits
FULL_LEVERAGE = 1 - 1e-9  # from here on, what is left of 1 is mostly rounding


class Sandwich(NamedTuple):
    factor: Array
    undefined: Array | None = None  # orthonormal directions that a row of leverage 1 decides
    repaired: bool = False  # negative eigenvalues were set to zero


def _between_inverses(info: Information, meat_factor: Array) -> Array:
    inverse = info.inverse_factor
    return meat_factor if inverse is None else inverse @ (inverse.T @ meat_factor)


def leverages(info: Information, rows: Data, frequency: bool, n_jobs: int | None) -> Array:
    """The diagonal of the hat matrix, for one output. With frequencies, of each single repeat."""
    whitening, weights = info.whitening, rows.weights
    leverage = squared_lengths(rows.X, whitening.mean, whitening.basis, n_jobs, weights)
    if info.effect_leverages is not None:
        leverage += info.effect_leverages
    if weights is not None:
        leverage[weights == 0] = 0
    for factor in info.curvature, None if frequency else weights:
        if factor is not None:
            leverage *= factor
    return leverage


def unequal_variances(
    info: Information, rows: Data, frequency: bool, cov_type: str, n_jobs: int | None
) -> Sandwich:
    """HC2, HC3, or else HC0."""
    weights, gradients, undefined = rows.weights, info.all_gradients, None
    precision = None if frequency else weights
    if precision is not None:
        gradients = gradients * precision[:, None]
    if (power := LEVERAGE_POWERS.get(cov_type)) and info.gradients.shape[1] == 1:
        leverage = leverages(info, rows, frequency, n_jobs)
        if leverage.max() > FULL_LEVERAGE:
            alone = leverage > FULL_LEVERAGE
            span = info.whitening.gram_factor(rows.X, 1.0 * alone, n_jobs)[0]
            undefined = np.linalg.svd(span, full_matrices=False)[0][:, : np.count_nonzero(alone)]
            undefined = _between_inverses(
                info, np.pad(undefined, [(0, gradients.shape[1] - 1), (0, 0)])
            )
            leverage[alone] = 0
        gradients = gradients * ((1 - leverage) ** (-power / 2))[:, None]
    elif power:
        blocks = softmax_leverages(info, rows, precision)
        gradients = np.vstack([block.corrected(gradients[some], power) for some, block in blocks])
    if frequency and weights is not None:
        gradients = gradients * np.sqrt(weights)[:, None]
    return Sandwich(_between_inverses(info, _row_meat(info, rows, gradients, n_jobs)), undefined)


def row_gradients(info: Information, rows: Data, gradients: Array) -> Iterator[tuple[slice, Array]]:
    """By all the parameters, from those by the linear predictors and the extras."""
    outputs = info.gradients.shape[1]
    for some, t in info.whitening.chunks(rows.X, np.count_nonzero(gradients, axis=1) > 0, outputs):
        own = gradients[some]
        yield some, np.hstack([row_kronecker(own[:, :outputs], t), own[:, outputs:]])


def _window_meat(
    info: Information, rows: Data, gradients: Array, window: int, n_jobs: int | None
) -> Array:
    """The sum of the outer products of the gradients of each `window` consecutive rows."""
    data = _core.Data(rows.X.design, np.ascontiguousarray(gradients), rows.weights)
    mean, basis = info.whitening.mean, np.ascontiguousarray(info.whitening.basis)
    return _core.sandwich_meat(new_run(n_jobs), data, mean, basis, info.gradients.shape[1], window)


def _row_meat(info: Information, rows: Data, gradients: Array, n_jobs: int | None) -> Array:
    """A factor of the sum of the outer products of the rows' gradients."""
    whitening, unit = info.whitening, _core.largest_size(gradients)
    if gradients.shape[1] == 1 and 0 < unit < np.inf:
        # This is a Gram matrix whose weights are the squared gradients. If under those a column
        # seems dependent, the engine leaves out what remains of it, so the slow way is taken.
        factor, rank = whitening.gram_factor(rows.X, np.square(gradients[:, 0] / unit), n_jobs)
        if rank >= whitening.basis.shape[1]:
            return unit * factor
    return symmetric_factor(_window_meat(info, rows, gradients, 1, n_jobs))


class SoftmaxLeverage(NamedTuple):
    """For each of some rows, W V is its block of the hat matrix, where W is its curvature."""

    covariance: Array  # V, of its linear predictors
    eigenvalues: Array
    factor: Array  # L with W = L L', for which L' V L is the diagonal of the eigenvalues

    def corrected(self, gradients: Array, power: int) -> Array:
        """(I - W V)**(-power / 2) times each row's gradient."""
        # A label with a leverage of 1 is separated, and has no gradient left to correct.
        free = 1 - np.where(self.eigenvalues > FULL_LEVERAGE, 0, self.eigenvalues)
        # This is (free**(-power / 2) - 1) / leverage.
        gain = 1 / (free if power == 2 else free + np.sqrt(free))
        own, L = gradients[:, :, None], self.factor
        return (own + (L * gain[:, None]) @ (L.mT @ (self.covariance @ own)))[:, :, 0]


def softmax_leverages(
    info: Information, rows: Data, precision: Array | None
) -> Iterator[tuple[slice, SoftmaxLeverage]]:
    assert info.inverse_factor is not None and info.curvature is not None
    outputs = info.gradients.shape[1]
    counted = np.ones(rows.count) if rows.weights is None else rows.weights > 0
    for some, t in info.whitening.chunks(rows.X, counted, outputs):
        spread = np.stack([t @ part for part in np.split(info.inverse_factor, outputs)], axis=1)
        covariance, p = spread @ spread.mT, info.curvature[some]
        u, rest = np.sqrt(p), 1 + np.sqrt(np.maximum(1 - p.sum(axis=1), 0))
        L = u[:, :, None] * (np.eye(outputs) - u[:, :, None] * (u / rest[:, None])[:, None])
        if precision is not None:
            L *= np.sqrt(precision[some])[:, None, None]
        eigenvalues, vectors = np.linalg.eigh(L.mT @ covariance @ L)
        yield some, SoftmaxLeverage(covariance, eigenvalues, L @ vectors)


def _sparse_cluster_meat(info: Information, X: Any, gradients: Array, codes: Array) -> Array:
    """The same from sparse sums, for CSR X, which is overwritten."""
    mean, basis, outputs = info.whitening.mean, info.whitening.basis.copy(), info.gradients.shape[1]
    # Only columns that every row stores can be centred. The others' means go into the basis.
    is_full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    X.data = X.data - (mean * is_full)[X.indices]
    basis[0] -= (mean * ~is_full) @ basis[1:]
    X, every = sp.hstack([np.ones((X.shape[0], 1)), X], format="csr"), np.arange(X.shape[0])
    by_cluster = (sp.csr_array((own, (codes, every))) for own in gradients.T)
    parts = [own @ (X if k < outputs else X[:, [0]]) for k, own in enumerate(by_cluster)]
    sums = sp.hstack(parts, format="csr")
    whole = scipy.linalg.block_diag(*[basis] * outputs, np.eye(len(parts) - outputs))
    # With so many columns, a pivoted Cholesky factor is ten times as quick as eigenvectors.
    upper, pivots, rank, _ = scipy.linalg.lapack.dpstrf(whole.T @ ((sums.T @ sums) @ whole))
    return np.triu(upper)[:rank, np.argsort(pivots)].T


def _summed_meat(
    info: Information, rows: Data, gradients: Array, codes: Array, count: int, n_jobs: int | None
) -> Array:
    """A factor of the sum of the outer products of the sums of `gradients` by cluster."""
    is_large = type(rows.X.matrix) is not np.ndarray and count * rows.columns > _MOST_DENSE_SUMS
    if is_large and sp.issparse(matrix := numeric_copy(rows.X, n_jobs=n_jobs).matrix):
        return _sparse_cluster_meat(info, sp.csr_array(matrix, copy=True), gradients, codes)
    parts, outputs, (mean, basis, *_) = [], info.gradients.shape[1], info.whitening
    for output in gradients.T[:outputs]:
        data = _core.Data(rows.X.design, np.ascontiguousarray(output), rows.weights)
        parts.append(_core.cluster_sums(new_run(n_jobs), data, mean, codes, count))
    parts += [np.bincount(codes, extra, count)[:, None] for extra in gradients.T[outputs:]]
    sums = parts[0]
    if len(parts) > 1:
        sums = np.hstack(parts)
        basis = scipy.linalg.block_diag(*[basis] * outputs, np.eye(len(parts) - outputs))
    if count <= basis.shape[1]:
        return (sums @ basis).T
    # BLAS would wake its threads for these products, and they would spin against the engine's.
    data = _core.Data(read_features(sums).design, np.ones(count), None)
    padded = np.zeros((1 + len(basis), basis.shape[1]))  # the first row is for a constant
    padded[1:] = basis
    meat = _core.sandwich_meat(new_run(n_jobs), data, np.zeros(len(basis)), padded, 1, 1)
    return symmetric_factor(meat)


def _cluster_meat(info: Information, rows: Data, codes: Array, n_jobs: int | None) -> Array:
    """A factor of the sum of the outer products of the clusters' gradients."""
    weights, count = rows.weights, int(codes.max()) + 1
    gradients = info.all_gradients if weights is None else info.all_gradients * weights[:, None]
    if count == rows.count:  # each row is a cluster, as firms crossed with years often are
        return _row_meat(info, rows, gradients, n_jobs)
    if count <= max(rows.count / 2, _FEW_CLUSTERS):
        return _summed_meat(info, rows, gradients, codes, count, n_jobs)
    # Sums for so many clusters would be as large as X, and those of a single row need none.
    shared = np.bincount(codes) > 1
    is_shared, numbers = shared[codes, None], shared.cumsum(dtype=np.int32)
    alone = _window_meat(info, rows, gradients * ~is_shared, 1, n_jobs)
    rest = _summed_meat(info, rows, gradients * is_shared, numbers[codes], numbers[-1] + 1, n_jobs)
    return symmetric_factor(alone + rest @ rest.T)


def _crossed(variables: tuple[Array, ...], n_jobs: int | None) -> Array:
    """A code for each combination of the variables' codes."""
    codes = variables[0]
    for other in variables[1:]:
        codes = _core.code_keys(new_run(n_jobs), codes * np.int64(other.max() + 1) + other)[0]
    return codes


def clustered(
    info: Information, rows: Data, variables: list[Array], n_jobs: int | None
) -> Sandwich:
    """Each variable gives the rows' clusters as int32 codes from 0 on.

    Two rows may be correlated if they share a cluster in any variable. By inclusion and exclusion,
    that is the sum over the variables, less the sum over their crossed pairs, plus the triples.
    """
    if len(variables) == 1:
        return Sandwich(_between_inverses(info, _cluster_meat(info, rows, variables[0], n_jobs)))
    terms = []
    for size in range(1, len(variables) + 1):
        for chosen in itertools.combinations(variables, size):
            meat = _cluster_meat(info, rows, _crossed(chosen, n_jobs), n_jobs)
            factor = _between_inverses(info, meat)
            terms.append((-1) ** (size + 1) * factor @ factor.T)
    covariance = np.sum(terms, axis=0)
    rounding = 1e-12 * np.abs(terms).max(initial=0)
    if negative := int(np.count_nonzero(np.linalg.eigvalsh(covariance) < -rounding)):
        covariance = _without_negative_part(info, covariance, negative)
    return Sandwich(symmetric_factor(covariance), repaired=negative > 0)


def _without_negative_part(info: Information, covariance: Array, count: int) -> Array:
    """Sets `count` negative eigenvalues to zero. The result depends on the coordinates, and fixest
    takes those of the coefficients, so this does too."""
    basis, mean = info.unwhitened(np.eye(len(covariance))), info.whitening.mean
    basis = uncentred(basis, mean, info.gradients.shape[1])
    # Columns in different units give eigenvalues of very different sizes. The QR algorithm keeps
    # the small ones' digits if the matrix falls from its first row to its last, as it does on the
    # singular axes of the basis. Divide and conquer is quicker, but loses them.
    largest_first = np.argsort(-np.abs(basis).max(axis=1))
    _, sizes, axes = np.linalg.svd(basis[largest_first], full_matrices=False)
    graded = sizes[:, None] * (axes @ covariance @ axes.T) * sizes
    driver = "evd" if sizes[0] < _SIMILAR_SIZES * sizes[-1] else "ev"
    values, vectors = scipy.linalg.eigh(graded, driver=driver)
    missing = vectors[:, :count] * np.sqrt(np.maximum(-values[:count], 0))
    whitened = axes.T @ (missing / sizes[:, None])
    return covariance + whitened @ whitened.T


def newey_west(info: Information, rows: Data, lags: int, n_jobs: int | None) -> Sandwich:
    """For rows in the order of time, with Bartlett's weights 1 - lag / (lags + 1).

    Those weights count the windows of lags + 1 rows that hold both rows of a pair. So the meat is
    the sum of the outer products of all windows' gradients, divided by lags + 1.
    """
    weights, window = rows.weights, lags + 1
    gradients = info.all_gradients if weights is None else info.all_gradients * weights[:, None]
    meat = _window_meat(info, rows, gradients, window, n_jobs)
    return Sandwich(_between_inverses(info, symmetric_factor(meat / window)))

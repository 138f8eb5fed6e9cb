cdef extern from "inference/influence.h" nogil:
    fr_status fr_squared_lengths(
        fr_run *run, const fr_data *data, const double *mean, const double *basis, int64_t rank,
        double *out
    )
    fr_status fr_column_sums(fr_run *run, const fr_data *data, const double *mean, double *out)
    fr_status fr_gram_products(
        fr_run *run, const fr_data *data, const double *mean, const double *basis, int64_t rank,
        double *out
    )
    fr_status fr_cluster_sums(
        fr_run *run, const fr_data *data, const double *mean, const int32_t *codes, double *out
    )
    ctypedef struct fr_meat:
        const double *mean
        const double *basis
        int64_t rank, outputs, window
    fr_status fr_sandwich_meat(fr_run *run, const fr_data *data, const fr_meat *meat, double *out)


cdef extern from "lstsq/least_squares.h" nogil:
    ctypedef struct fr_gram_factor:
        double *centre
        c_bool finds_centre
        double *factor
        double *projection
        int64_t rank
    fr_status fr_factor_gram(
        fr_run *run, const fr_data *data, c_bool intercept, double error, fr_gram_factor *out
    )


def factor_gram(Run run not None, Data data not None, bint intercept, double error, centre=None):
    cdef fr_gram_factor out
    width = 1 + data.design.c.columns
    out.finds_centre = centre is None
    if centre is None:
        centre = np.empty(data.design.c.columns)
    factor, projection = np.empty((width, width)), np.empty(width)
    out.centre = <double *>_input(centre)  # written to only if it was made here
    out.factor, out.projection = _output(factor), _output(projection)
    with nogil:
        run.check(fr_factor_gram(&run.c, &data.c, intercept, error, &out))
    return centre, factor, projection, out.rank


def squared_lengths(Run run not None, Data data not None, mean, basis):
    result = np.empty(data.design.c.rows)
    centre, matrix, out = _input(mean), _input(basis), _output(result)
    cdef int64_t rank = basis.shape[1]
    with nogil:
        run.check(fr_squared_lengths(&run.c, &data.c, centre, matrix, rank, out))
    return result


def column_sums(Run run not None, Data data not None, mean):
    result = np.empty((data.c.targets, 1 + data.design.c.columns))
    centre, out = _input(mean), _output(result)
    with nogil:
        run.check(fr_column_sums(&run.c, &data.c, centre, out))
    return result


def gram_products(Run run not None, Data data not None, mean, basis):
    result = np.empty(basis.shape[::-1])
    centre, matrix, out = _input(mean), _input(basis), _output(result)
    cdef int64_t rank = basis.shape[1]
    with nogil:
        run.check(fr_gram_products(&run.c, &data.c, centre, matrix, rank, out))
    return result


def cluster_sums(Run run not None, Data data not None, mean, codes, int64_t count):
    # The pages of `np.zeros` would fault twice, as they are read before they are written.
    result = np.full((count, 1 + data.design.c.columns), 0.0)
    centre, clusters, out = _input(mean), <int32_t *>_items(codes), _output(result)
    with nogil:
        run.check(fr_cluster_sums(&run.c, &data.c, centre, clusters, out))
    return result


def sandwich_meat(
    Run run not None, Data data not None, mean, basis, int64_t outputs, int64_t window
):
    cdef fr_meat meat = fr_meat(_input(mean), _input(basis), basis.shape[1], outputs, window)
    result = np.empty((outputs * meat.rank + data.c.targets - outputs,) * 2)
    cdef double *out = _output(result)
    with nogil:
        run.check(fr_sandwich_meat(&run.c, &data.c, &meat, out))
    return result

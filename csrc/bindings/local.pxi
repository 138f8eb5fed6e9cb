cdef extern from "local/local.h" nogil:
    ctypedef enum fr_local_kernel:
        pass
    ctypedef struct fr_local_data:
        int64_t rows, columns
        const double *x
        const double *metric
        const double *y
        const double *weights
        const double *plain_y
        const double *counts
        fr_local_kernel kernel
        int degree
        double rank
    ctypedef struct fr_local_queries:
        int64_t count
        const double *x
        const int64_t *order
        const int64_t *left_out
        double bandwidth
        double *value
        double *slopes
        double *variance
        double *leverage
    ctypedef struct fr_local_model:
        pass
    c_bool fr_local_gather(
        const fr_design *design, const double *limits, double *x, double *extremes
    )
    fr_status fr_local_order(
        fr_run *run, const double *x, int64_t rows, int64_t columns, const double *metric,
        int64_t *order,
    )
    fr_status fr_local_build(fr_run *run, const fr_local_data *data, const fr_local_model **model)
    fr_status fr_local_predict(
        fr_run *run, const fr_local_model *model, const fr_local_queries *queries
    )


cdef extern from "local/bisquare.h" nogil:
    ctypedef struct fr_bisquare:
        int64_t rows
        const double *y
        const double *counts
    fr_status fr_start_bisquare(fr_run *run, fr_bisquare *b)
    fr_status fr_bisquare_weights(fr_bisquare *b, const double *fitted, double *weights)


def local_gather(Design design not None, limits):
    x, extremes = np.empty((design.c.columns, design.c.rows)), np.empty((2, design.c.columns))
    cdef _Buffer bounds = _hold(limits), out = _hold_output(x), ends = _hold_output(extremes)
    cdef bint finite
    with nogil:
        finite = fr_local_gather(&design.c, _doubles(bounds), _doubles(out), _doubles(ends))
    if not finite:
        raise NotFinite
    return x, extremes


def local_order(Run run not None, x, metric):
    result = np.empty(x.shape[1], np.int64)
    cdef _Buffer points = _hold(x), scales = _hold(metric), order = _hold_output(result)
    cdef fr_status status
    with nogil:
        status = fr_local_order(
            &run.c, _doubles(points), points.view.shape[1], points.view.shape[0], _doubles(scales),
            <int64_t *>order.view.buf
        )
    run.check(status)
    return result


cdef class LocalModel:
    cdef const fr_local_model *model
    cdef object owners

    def __cinit__(
        self, Run run not None, x, metric, y, weights, plain_y, counts, str kernel, int degree,
        double rank,
    ):
        held = [_hold(array) for array in (x, metric, y, weights, plain_y, counts)]
        cdef fr_local_data data = fr_local_data(
            rows=x.shape[1], columns=x.shape[0], x=_doubles(held[0]), metric=_doubles(held[1]),
            y=_doubles(held[2]), weights=_doubles(held[3]), plain_y=_doubles(held[4]),
            counts=_doubles(held[5]),
            kernel=<fr_local_kernel><int>("gaussian", "tricube").index(kernel),
            degree=degree, rank=rank,
        )
        cdef fr_status status
        with nogil:
            status = fr_local_build(&run.c, &data, &self.model)
        run.check(status)
        self.owners = run, held

    def predict(
        self, Run run not None, x, double bandwidth, value, *, order=None, left_out=None,
        slopes=None, variance=None, leverage=None,
    ):
        cdef _Buffer points = _hold(x), ordered = _hold(order), own = _hold(left_out)
        out = [_hold_output(array) for array in (value, slopes, variance, leverage)]
        cdef fr_local_queries queries = fr_local_queries(
            count=x.shape[1], x=_doubles(points), bandwidth=bandwidth,
            order=<const int64_t *>ordered.view.buf, left_out=<const int64_t *>own.view.buf,
            value=_doubles(out[0]), slopes=_doubles(out[1]), variance=_doubles(out[2]),
            leverage=_doubles(out[3]),
        )
        cdef fr_status status
        with nogil:
            status = fr_local_predict(&run.c, self.model, &queries)
        run.check(status)


cdef class Bisquare:
    cdef fr_bisquare c
    cdef Run run
    cdef _Buffer y, counts

    def __cinit__(self, Run run not None, y, counts):
        cdef fr_status status
        self.run, self.y, self.counts = run, _hold(y), _hold(counts)
        self.c.rows, self.c.y, self.c.counts = len(y), _doubles(self.y), _doubles(self.counts)
        with nogil:
            status = fr_start_bisquare(&run.c, &self.c)
        run.check(status)

    def weights(self, fitted):
        result = np.empty(self.c.rows)
        cdef _Buffer values = _hold(fitted), out = _hold_output(result)
        cdef fr_status status
        with nogil:
            status = fr_bisquare_weights(&self.c, _doubles(values), _doubles(out))
        self.run.check(status)
        return result

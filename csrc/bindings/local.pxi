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
    fr_status fr_local_order(
        fr_run *run, const double *x, int64_t rows, int64_t columns, const double *metric,
        int64_t *order,
    )
    fr_status fr_local_build(fr_run *run, const fr_local_data *data, const fr_local_model **model)
    fr_status fr_local_predict(
        fr_run *run, const fr_local_model *model, const fr_local_queries *queries
    )


def local_order(Run run, const double[:, ::1] x, const double[::1] metric):
    result = np.empty(x.shape[1], dtype=np.int64)
    cdef int64_t[::1] order = result
    cdef fr_status status
    with nogil:
        status = fr_local_order(&run.c, &x[0, 0], x.shape[1], x.shape[0], &metric[0], &order[0])
    run.check(status)
    return result


cdef class LocalModel:
    cdef const fr_local_model *model
    cdef object owners

    def __cinit__(
        self, Run run, const double[:, ::1] x, const double[::1] metric, const double[::1] y,
        const double[::1] weights, const double[::1] plain_y, const double[::1] counts,
        str kernel, int degree, double rank,
    ):
        cdef fr_local_data data = fr_local_data(
            rows=x.shape[1], columns=x.shape[0], x=&x[0, 0], metric=&metric[0], y=&y[0],
            weights=&weights[0], plain_y=&plain_y[0], counts=&counts[0],
            kernel=<fr_local_kernel><int>("gaussian", "tricube").index(kernel),
            degree=degree, rank=rank,
        )
        cdef fr_status status
        with nogil:
            status = fr_local_build(&run.c, &data, &self.model)
        run.check(status)
        self.owners = run, x, metric, y, weights, plain_y, counts

    def predict(
        self, Run run, const double[:, ::1] x, double bandwidth, double[::1] value, *,
        const int64_t[::1] order=None, const int64_t[::1] left_out=None,
        double[:, ::1] slopes=None, double[::1] variance=None, double[::1] leverage=None,
    ):
        cdef fr_local_queries queries = fr_local_queries(
            count=x.shape[1], x=&x[0, 0], bandwidth=bandwidth, value=&value[0],
            order=NULL, left_out=NULL, slopes=NULL, variance=NULL, leverage=NULL,
        )
        if order is not None:
            queries.order = &order[0]
        if left_out is not None:
            queries.left_out = &left_out[0]
        if slopes is not None:
            queries.slopes = &slopes[0, 0]
        if variance is not None:
            queries.variance = &variance[0]
        if leverage is not None:
            queries.leverage = &leverage[0]
        cdef fr_status status
        with nogil:
            status = fr_local_predict(&run.c, self.model, &queries)
        run.check(status)

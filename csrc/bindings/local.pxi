cdef extern from "local/local.h" nogil:
    ctypedef enum fr_local_kernel:
        FR_GAUSSIAN_KERNEL, FR_TRICUBE_KERNEL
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
        const double *bandwidths
        double *value
        double *slopes
        double *variance
        double *leverage
    ctypedef struct fr_local_model:
        pass
    enum: FR_MOST_NEIGHBOURS
    ctypedef struct fr_local_neighbours:
        const double *observations
        int k
        double least
    fr_status fr_local_gather(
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
    fr_status fr_local_distances(
        fr_run *run, const fr_local_model *model, const fr_local_queries *queries,
        const fr_local_neighbours *wanted
    )


cdef extern from "local/bisquare.h" nogil:
    ctypedef struct fr_bisquare:
        int64_t rows
        const double *y
        const double *counts
        const int64_t *repeats
    fr_status fr_start_bisquare(fr_run *run, fr_bisquare *b)
    fr_status fr_robust_passes(
        fr_run *run, fr_bisquare *b, fr_local_data data, double bandwidth,
        const double *bandwidths, int64_t passes, double *robustness, double *y, double *weights
    )


MOST_NEIGHBOURS = FR_MOST_NEIGHBOURS
cdef dict _KERNELS = {"gaussian": FR_GAUSSIAN_KERNEL, "tricube": FR_TRICUBE_KERNEL}


def local_gather(Run run not None, Design design not None, limits):
    x, extremes = np.empty((design.c.columns, design.c.rows)), np.empty((2, design.c.columns))
    bounds, out, ends = _input(limits), _output(x), _output(extremes)
    with nogil:
        run.check(fr_local_gather(&design.c, bounds, out, ends))
    return x, extremes


def local_order(Run run not None, x, metric):
    cdef int64_t columns = len(x), rows = x.shape[1]
    result = np.empty(rows, np.int64)
    points, scales, order = _input(x), _input(metric), <int64_t *>_items(result)
    with nogil:
        run.check(fr_local_order(&run.c, points, rows, columns, scales, order))
    return result


cdef fr_local_data _local_data(fields):
    cdef tuple table = tuple(fields)
    cdef fr_local_data data
    data.columns, data.rows = table[0].shape
    data.x, data.metric, data.y = _input(table[0]), _input(table[1]), _input(table[2])
    data.weights, data.plain_y, data.counts = _input(table[3]), _input(table[4]), _input(table[5])
    data.kernel = _KERNELS[table[6]]
    data.degree, data.rank = table[7], table[8]
    return data


cdef class LocalModel:
    cdef const fr_local_model *model
    cdef object owners

    def __cinit__(self, Run run not None, table):
        data = _local_data(table)
        with nogil:
            run.check(fr_local_build(&run.c, &data, &self.model))
        self.owners = run, table

    def predict(
        self, Run run not None, x, double bandwidth, value, *, bandwidths=None, order=None,
        left_out=None, slopes=None, variance=None, leverage=None,
    ):
        cdef fr_local_queries queries = fr_local_queries(
            count=x.shape[1], x=_input(x), bandwidth=bandwidth, bandwidths=_input(bandwidths),
            order=<int64_t *>_items(order), left_out=<int64_t *>_items(left_out),
            value=_output(value), slopes=_output(slopes), variance=_output(variance),
            leverage=_output(leverage),
        )
        with nogil:
            run.check(fr_local_predict(&run.c, self.model, &queries))

    def distances(self, Run run not None, x, order, observations, int k, double least):
        result = np.empty(x.shape[1])
        cdef fr_local_neighbours wanted = fr_local_neighbours(
            _input(observations), min(max(k, 1), FR_MOST_NEIGHBOURS), least
        )
        cdef fr_local_queries queries
        memset(&queries, 0, sizeof(queries))
        queries.count, queries.x, queries.value = len(result), _input(x), _output(result)
        queries.order = <int64_t *>_items(order)
        with nogil:
            run.check(fr_local_distances(&run.c, self.model, &queries, &wanted))
        return result


cdef class Bisquare:
    cdef fr_bisquare c
    cdef Run run
    cdef tuple held

    def __cinit__(self, Run run not None, y, counts, repeats):
        self.run, self.held = run, (y, counts, repeats)
        self.c.rows, self.c.y, self.c.counts = len(y), _input(y), _input(counts)
        self.c.repeats = <int64_t *>_items(repeats)
        with nogil:
            run.check(fr_start_bisquare(&run.c, &self.c))

    def passes(self, table, bandwidths, int64_t count):
        cdef double bandwidth = table[9]
        data, widths = _local_data(table), _input(bandwidths)
        results = np.empty(self.c.rows), np.empty(data.rows), np.empty(data.rows)
        rows, y, weights = _output(results[0]), _output(results[1]), _output(results[2])
        with nogil:
            self.run.check(fr_robust_passes(
                &self.run.c, &self.c, data, bandwidth, widths, count, rows, y, weights
            ))
        return results

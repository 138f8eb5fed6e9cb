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
    with nogil:
        run.check(fr_local_order(
            &run.c, _doubles(points), points.view.shape[1], points.view.shape[0], _doubles(scales),
            _int64s(order)
        ))
    return result


cdef list _hold_table(table, fr_local_data *data):
    held = [_hold(table[k]) for k in range(6)]
    data.columns, data.rows = table[0].shape
    data.x, data.metric, data.y = _doubles(held[0]), _doubles(held[1]), _doubles(held[2])
    data.weights, data.plain_y = _doubles(held[3]), _doubles(held[4])
    data.counts, data.degree, data.rank = _doubles(held[5]), table[7], table[8]
    data.kernel = {"gaussian": FR_GAUSSIAN_KERNEL, "tricube": FR_TRICUBE_KERNEL}[table[6]]
    return held


cdef class LocalModel:
    cdef const fr_local_model *model
    cdef object owners

    def __cinit__(self, Run run not None, table):
        cdef fr_local_data data
        held = _hold_table(table, &data)
        with nogil:
            run.check(fr_local_build(&run.c, &data, &self.model))
        self.owners = run, held

    def predict(
        self, Run run not None, x, double bandwidth, value, *, bandwidths=None, order=None,
        left_out=None, slopes=None, variance=None, leverage=None,
    ):
        cdef _Buffer points = _hold(x), ordered = _hold(order), own = _hold(left_out)
        cdef _Buffer widths = _hold(bandwidths)
        out = [_hold_output(array) for array in (value, slopes, variance, leverage)]
        cdef fr_local_queries queries = fr_local_queries(
            count=x.shape[1], x=_doubles(points), bandwidth=bandwidth, bandwidths=_doubles(widths),
            order=_int64s(ordered), left_out=_int64s(own),
            value=_doubles(out[0]), slopes=_doubles(out[1]), variance=_doubles(out[2]),
            leverage=_doubles(out[3]),
        )
        with nogil:
            run.check(fr_local_predict(&run.c, self.model, &queries))

    def distances(self, Run run not None, x, order, observations, int k, double least):
        result = np.empty(x.shape[1])
        cdef _Buffer points = _hold(x), ordered = _hold(order), counts = _hold(observations)
        cdef _Buffer out = _hold_output(result)
        cdef fr_local_neighbours wanted = fr_local_neighbours(
            _doubles(counts), min(max(k, 1), FR_MOST_NEIGHBOURS), least
        )
        cdef fr_local_queries queries
        memset(&queries, 0, sizeof(queries))
        queries.count, queries.x, queries.value = len(result), _doubles(points), _doubles(out)
        queries.order = _int64s(ordered)
        with nogil:
            run.check(fr_local_distances(&run.c, self.model, &queries, &wanted))
        return result


cdef class Bisquare:
    cdef fr_bisquare c
    cdef Run run
    cdef _Buffer y, counts, repeats

    def __cinit__(self, Run run not None, y, counts, repeats):
        self.run, self.y, self.counts = run, _hold(y), _hold(counts)
        self.repeats = _hold(repeats)
        self.c.repeats = _int64s(self.repeats)
        self.c.rows, self.c.y, self.c.counts = len(y), _doubles(self.y), _doubles(self.counts)
        with nogil:
            run.check(fr_start_bisquare(&run.c, &self.c))

    def passes(self, table, bandwidths, int64_t count):
        cdef fr_local_data data
        cdef double bandwidth = table[9]
        held = _hold_table(table, &data)
        results = np.empty(self.c.rows), np.empty(data.rows), np.empty(data.rows)
        cdef _Buffer rows = _hold_output(results[0]), y = _hold_output(results[1])
        cdef _Buffer weights = _hold_output(results[2]), widths = _hold(bandwidths)
        with nogil:
            self.run.check(fr_robust_passes(
                &self.run.c, &self.c, data, bandwidth, _doubles(widths), count, _doubles(rows),
                _doubles(y), _doubles(weights)
            ))
        del held
        return results

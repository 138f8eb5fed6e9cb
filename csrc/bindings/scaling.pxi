cdef extern from "design/statistics.h" nogil:
    enum: FR_STATISTICS
    ctypedef enum fr_scaling:
        FR_BY_DEVIATION, FR_BY_RANGE, FR_BY_MAGNITUDE
    ctypedef struct fr_statistics_kernels:
        void (*merge)(
            const double *earlier, double least_weight, const double *later, int64_t columns,
            double *both
        ) noexcept nogil
        c_bool (*divisors)(
            const double *table, int64_t columns, fr_scaling method, double *divisors, double *means
        ) noexcept nogil
    const fr_statistics_kernels *fr_statistics()
    fr_status fr_tabulate_columns(
        fr_run *run, const fr_data *data, c_bool centre, c_bool skip_nan, double *table
    )


cdef extern from "design/rescale.h" nogil:
    ctypedef struct fr_rescaling:
        const fr_design *x
        const double *shift
        const double *scale
        c_bool inverse, by_column
        void *out
    fr_status fr_rescale(fr_run *run, const fr_rescaling *job)


def describe_columns(Run run not None, Design design not None, weights, bint centre, bint skip_nan):
    table = np.empty((FR_STATISTICS, design.c.columns))
    cdef _Buffer out = _hold_output(table), counts = _hold(weights)
    cdef fr_data data
    with nogil:
        data = fr_weighted_data(&design.c, _doubles(counts))
        run.check(fr_tabulate_columns(&run.c, &data, centre, skip_nan, _doubles(out)))
    return table


def merge_statistics(earlier, double least_weight, later):
    if earlier.shape != later.shape:
        raise ValueError(f"X has {later.shape[1]} terms, but earlier had {earlier.shape[1]}.")
    both = np.empty(later.shape)
    cdef _Buffer a = _hold(earlier), b = _hold(later), out = _hold_output(both)
    fr_statistics().merge(_doubles(a), least_weight, _doubles(b), b.view.shape[1], _doubles(out))
    return both


cdef dict _SCALINGS = {"standard": FR_BY_DEVIATION, "range": FR_BY_RANGE, "maxabs": FR_BY_MAGNITUDE}


def column_divisors(table, str method):
    divisors, means = np.empty(table.shape[1]), np.empty(table.shape[1])
    cdef _Buffer held = _hold(table), first = _hold_output(divisors), second = _hold_output(means)
    cdef fr_scaling scaling = _SCALINGS[method]
    if not fr_statistics().divisors(
        _doubles(held), held.view.shape[1], scaling, _doubles(first), _doubles(second)
    ):
        raise NotFinite
    return divisors, means


def rescale(
    Run run not None, Design design not None, shift, scale, bint inverse, shape, bint by_column
):
    result = np.empty(shape[::-1] if by_column else shape, "f4" if design.c.float32 else "f8")
    cdef _Buffer shifts = _hold(shift), scales = _hold(scale), out = _hold_output(result)
    cdef fr_rescaling job
    job.x, job.out = &design.c, out.view.buf
    job.shift, job.scale = _doubles(shifts), _doubles(scales)
    job.inverse, job.by_column = inverse, by_column
    with nogil:
        run.check(fr_rescale(&run.c, &job))
    return result.T if by_column else result

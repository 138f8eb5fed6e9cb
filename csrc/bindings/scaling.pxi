cdef extern from "design/statistics.h" nogil:
    enum: FR_STATISTICS
    ctypedef enum fr_scaling:
        FR_BY_DEVIATION, FR_BY_RANGE, FR_BY_MAGNITUDE
    void fr_merge_statistics "fr_statistics()->merge"(
        const double *earlier, double least_weight, const double *later, int64_t columns,
        double *both
    )
    c_bool fr_divisors "fr_statistics()->divisors"(
        const double *table, int64_t columns, fr_scaling method, double *divisors, double *means
    )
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
    out, by_row = _output(table), _input(weights)
    with nogil:
        data = fr_weighted_data(&design.c, by_row)
        run.check(fr_tabulate_columns(&run.c, &data, centre, skip_nan, out))
    return table


def merge_statistics(earlier, double least_weight, later):
    if earlier.shape != later.shape:
        raise ValueError(f"X has {later.shape[1]} terms, but earlier had {earlier.shape[1]}.")
    both = np.empty(later.shape)
    fr_merge_statistics(_input(earlier), least_weight, _input(later), later.shape[1], _output(both))
    return both


cdef dict _SCALINGS = {"standard": FR_BY_DEVIATION, "range": FR_BY_RANGE, "maxabs": FR_BY_MAGNITUDE}


def column_divisors(Run run not None, table, str method):
    width = table.shape[1]
    divisors, means = np.empty(width), np.empty(width)
    if not fr_divisors(_input(table), width, _SCALINGS[method], _output(divisors), _output(means)):
        run.check(FR_NOT_FINITE)
    return divisors, means


def rescale(
    Run run not None, Design design not None, shift, scale, bint inverse, shape, bint by_column
):
    result = np.empty(shape[::-1] if by_column else shape, "f4" if design.c.float32 else "f8")
    cdef fr_rescaling job = fr_rescaling(
        &design.c, _input(shift), _input(scale), inverse, by_column, _items(result)
    )
    with nogil:
        run.check(fr_rescale(&run.c, &job))
    return result.T if by_column else result

cdef extern from "design/columns.h" nogil:
    ctypedef struct fr_described_columns "fr_columns":
        double *mean
        double *deviation
        double *low
        double *high
        double *present
        double *stored
    fr_status fr_describe_columns(
        fr_run *run, const fr_data *data, c_bool centre, c_bool skip_nan,
        fr_described_columns *columns
    )
    ctypedef struct fr_unit_data "fr_data":
        double weight_unit


cdef extern from "design/rescale.h" nogil:
    ctypedef struct fr_rescaling:
        const fr_design *x
        const double *shift
        const double *scale
        c_bool inverse, by_column
        void *out
    fr_status fr_rescale(fr_run *run, const fr_rescaling *job)


def describe_columns(Run run not None, Data data not None, bint centre, bint skip_nan):
    cdef fr_described_columns c
    cdef fr_status status
    cdef int64_t columns = data.design.c.columns
    with nogil:
        status = fr_describe_columns(&run.c, &data.c, centre, skip_nan, &c)
    run.check(status)
    return (
        _copied(c.present, columns) / (<fr_unit_data *>&data.c).weight_unit,
        _copied(c.mean, columns),
        _copied(c.deviation, columns),
        _copied(c.low, columns),
        _copied(c.high, columns),
        _copied(c.stored, columns),
    )


def rescale(
    Run run not None, Design design not None, shift, scale, bint inverse, shape, bint by_column
):
    result = np.empty(shape[::-1] if by_column else shape, "f4" if design.c.single else "f8")
    cdef _Buffer shifts = _hold(shift), scales = _hold(scale), out = _hold_output(result)
    cdef fr_rescaling job
    cdef fr_status status
    job.x, job.out = &design.c, out.view.buf
    job.shift, job.scale = <const double *>shifts.view.buf, <const double *>scales.view.buf
    job.inverse, job.by_column = inverse, by_column
    with nogil:
        status = fr_rescale(&run.c, &job)
    run.check(status)
    return result.T if by_column else result

cdef extern from "design/select.h" nogil:
    fr_status fr_select_columns(
        fr_run *run, const fr_design *x, const int64_t *columns, int64_t count, fr_design *copy
    )


cdef extern from "design/stored.h" nogil:
    ctypedef struct fr_stored_kernels:
        fr_status (*narrow)(
            fr_run *run, const fr_design *x, const int64_t **columns, fr_design *part
        ) noexcept nogil
    const fr_stored_kernels *fr_stored()


def select_columns(Run run not None, Design design not None, columns):
    cdef Design result = Design.__new__(Design)
    listed, count = <int64_t *>_items(columns), <int64_t>len(columns)
    with nogil:
        run.check(fr_select_columns(&run.c, &design.c, listed, count, &result.c))
    result.held = (run, design)
    return result


def narrow(Run run not None, Design design not None):
    cdef Design result = Design.__new__(Design)
    cdef const int64_t *stored = NULL
    with nogil:
        run.check(fr_stored().narrow(&run.c, &design.c, &stored, &result.c))
    result.held = (run, design)
    return result, _copied(stored, result.c.columns, np.int64)

cdef extern from "design/select.h" nogil:
    fr_status fr_select_columns(
        fr_run *run, const fr_design *x, const int64_t *columns, int64_t count, fr_design *copy
    )
    fr_status fr_select_stored_columns(
        fr_run *run, const fr_design *x, const int64_t **columns, fr_design *copy
    )


cdef extern from "sgd/patch.h" nogil:
    ctypedef struct fr_patch:
        int64_t rows, width, count
        double *whole
        double keep
        double *heir
        const double *part
        const int64_t *places
    void fr_apply_patch(int threads, const fr_patch *patch)


def select_columns(Run run not None, Design design not None, columns):
    cdef Design result = Design.__new__(Design)
    cdef _Buffer listed = _hold(columns)
    with nogil:
        run.check(fr_select_columns(
            &run.c, &design.c, _int64s(listed), listed.view.shape[0], &result.c
        ))
    result.held = (run, design)
    return result


def narrow(Run run not None, Design design not None):
    cdef Design result = Design.__new__(Design)
    cdef const int64_t *stored = NULL
    with nogil:
        run.check(fr_select_stored_columns(&run.c, &design.c, &stored, &result.c))
    result.held = run
    columns = np.empty(result.c.columns, np.int64)
    cdef _Buffer listed = _hold_output(columns)
    memcpy(listed.view.buf, stored, listed.view.len)
    return result, columns


def apply_patches(int threads, list patches):
    cdef _Buffer whole, part, places, heir
    cdef fr_patch p
    held = [
        (_hold_output(a[0]), _hold(a[1]), _hold(a[2]), a[3], _hold_output(a[4])) for a in patches
    ]
    for whole, part, places, p.keep, heir in held:
        p.rows, p.width, p.count = whole.view.shape[0], whole.view.shape[1], part.view.shape[1]
        p.whole, p.part, p.heir = _doubles(whole), _doubles(part), _doubles(heir)
        p.places = _int64s(places)
        fr_apply_patch(threads, &p)

cdef extern from "design/narrow.h" nogil:
    ctypedef struct fr_narrowed:
        fr_design design
        int64_t entries
        int64_t *columns
    ctypedef struct fr_patch:
        int64_t rows, width, count
        double *whole
        double keep
        double *heir
        const double *part
        const int64_t *places
    fr_status fr_narrow(fr_run *run, const fr_design *x, fr_narrowed *narrowed)
    void fr_apply_patch(int threads, const fr_patch *patch)


def narrow(Run run not None, Design design not None):
    cdef fr_narrowed n
    cdef fr_status status
    with nogil:
        status = fr_narrow(&run.c, &design.c, &n)
    run.check(status)
    columns = np.empty(n.design.columns, np.int64)
    indices = np.empty(n.entries, np.int64 if n.design.long_indices else np.int32)
    cdef _Buffer listed = _hold_output(columns), renumbered = _hold_output(indices)
    memcpy(listed.view.buf, n.columns, listed.view.len)
    memcpy(renumbered.view.buf, n.design.indices, renumbered.view.len)
    cdef Design result = Design.__new__(Design)
    result.c, result.held = n.design, (design, renumbered)
    result.c.indices = renumbered.view.buf
    return result, columns, indices


def apply_patches(int threads, list patches):
    cdef _Buffer whole, part, places, heir
    cdef fr_patch p
    held = [
        (_hold_output(a[0]), _hold(a[1]), _hold(a[2]), a[3], _hold_output(a[4])) for a in patches
    ]
    for whole, part, places, p.keep, heir in held:
        p.rows, p.width, p.count = whole.view.shape[0], whole.view.shape[1], part.view.shape[1]
        p.whole, p.part, p.heir = _doubles(whole), _doubles(part), _doubles(heir)
        p.places = <const int64_t *>places.view.buf
        fr_apply_patch(threads, &p)

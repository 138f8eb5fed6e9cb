cdef extern from "keys/keys.h" nogil:
    fr_status fr_code_keys(
        fr_run *run, const void *items, int64_t rows, int64_t size, int32_t *codes,
        const int64_t **first, int64_t *distinct
    )
    fr_status fr_recode_keys(fr_run *run, int32_t *codes, int64_t rows, const int32_t *table)


cdef extern from "keys/sort.h" nogil:
    fr_status fr_sort_rows(
        fr_run *run, const int32_t *codes, int64_t rows, int64_t groups, const c_bool *wanted,
        int64_t *order, int64_t *starts
    )


def code_keys(Run run not None, items):
    codes = np.empty(len(items), np.int32)
    cdef _Buffer held = _hold(items), out = _hold_output(codes)
    cdef const int64_t *found = NULL
    cdef int64_t distinct = 0
    with nogil:
        run.check(fr_code_keys(
            &run.c, held.view.buf, held.view.shape[0], held.view.itemsize, _int32s(out), &found,
            &distinct
        ))
    first = np.empty(distinct, np.int64)
    out = _hold_output(first)
    memcpy(out.view.buf, found, distinct * sizeof(int64_t))
    return codes, first


def code_objects(list items not None):
    codes = np.empty(len(items), np.int32)
    cdef _Buffer held = _hold_output(codes)
    cdef dict seen = {}
    cdef list first = []
    cdef Py_ssize_t row
    for row in range(held.view.shape[0]):
        item = items[row]
        code = seen.get(item)
        if code is None:
            code = seen[item] = len(first)
            first.append(row)
        _int32s(held)[row] = code
    return codes, np.array(first, np.int64)


def recode_keys(Run run not None, codes, table):
    cdef _Buffer out = _hold_output(codes), lookup = _hold(table)
    with nogil:
        run.check(fr_recode_keys(&run.c, _int32s(out), out.view.shape[0], _int32s(lookup)))


def sort_rows(Run run not None, codes, int64_t groups):
    order, starts = np.empty(len(codes), np.int64), np.empty(groups + 1, np.int64)
    cdef _Buffer held = _hold(codes), rows = _hold_output(order), firsts = _hold_output(starts)
    with nogil:
        run.check(fr_sort_rows(
            &run.c, _int32s(held), held.view.shape[0], groups, NULL, _int64s(rows), _int64s(firsts)
        ))
    return order, starts

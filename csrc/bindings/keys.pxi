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
    cdef int64_t rows = len(items), size = items.itemsize, distinct = 0
    cdef const int64_t *first = NULL
    codes = np.empty(rows, np.int32)
    keys, out = _items(items), <int32_t *>_items(codes)
    with nogil:
        run.check(fr_code_keys(&run.c, keys, rows, size, out, &first, &distinct))
    return codes, _copied(first, distinct, np.int64)


def code_objects(list items not None):
    codes = np.empty(len(items), np.int32)
    out = <int32_t *>_items(codes)
    cdef dict seen = {}
    cdef list first = []
    cdef Py_ssize_t row
    for row in range(len(codes)):
        item = items[row]
        code = seen.get(item)
        if code is None:
            code = seen[item] = len(first)
            first.append(row)
        out[row] = code
    return codes, np.array(first, np.int64)


def recode_keys(Run run not None, codes, table):
    out, lookup, rows = <int32_t *>_output(codes), <int32_t *>_items(table), <int64_t>len(codes)
    with nogil:
        run.check(fr_recode_keys(&run.c, out, rows, lookup))


def sort_rows(Run run not None, codes, int64_t groups):
    cdef int64_t rows = len(codes)
    order, starts = np.empty(rows, np.int64), np.empty(groups + 1, np.int64)
    keys, out, first = <int32_t *>_items(codes), <int64_t *>_items(order), <int64_t *>_items(starts)
    with nogil:
        run.check(fr_sort_rows(&run.c, keys, rows, groups, NULL, out, first))
    return order, starts

cdef extern from "design/table.h" nogil:
    ctypedef struct fr_codes:
        const void *items
        int bytes
    ctypedef struct fr_category:
        fr_codes codes
        const int32_t *level_of
        int64_t first, count
        const double *values
    ctypedef struct fr_table:
        fr_design numbers
        const int64_t *number_columns
        const fr_category *categories
        int64_t category_count
    fr_design fr_columns_design(
        const void *const *columns, c_bool float32, int64_t rows, int64_t count, int64_t *starts
    )
    fr_design fr_table_design(const fr_table *table)
    int64_t fr_count_codes(
        fr_codes codes, int64_t rows, const double *weights, int64_t limit, int64_t *counts
    )


cdef extern from "design/copy.h" nogil:
    fr_status fr_write_rows(fr_run *run, const fr_design *x, void *out)


cdef fr_codes _codes(codes):
    return fr_codes(_items(codes), codes.itemsize)


def table_design(int64_t rows, list numbers, number_columns, list categories):
    cdef Design design = Design.__new__(Design)
    cdef list held = [tuple(numbers), number_columns, tuple(categories)]
    cdef Py_ssize_t j, count = len(numbers)
    cdef const void **columns = <const void **>_room(count * sizeof(void *), held)
    cdef fr_table *table = <fr_table *>_room(sizeof(fr_table), held)
    cdef fr_category *each = <fr_category *>_room(len(categories) * sizeof(fr_category), held)
    for j in range(count):
        columns[j] = _items(numbers[j])
    table.numbers = fr_columns_design(
        columns, count and numbers[0].itemsize == 4, rows, count,
        <int64_t *>_room((count + 1) * sizeof(int64_t), held)
    )
    for j, (codes, level_of, first, levels, values) in enumerate(categories):
        each[j] = fr_category(
            _codes(codes), <int32_t *>_items(level_of), first, levels, _input(values)
        )
    table.number_columns = <int64_t *>_items(number_columns)
    table.categories, table.category_count = each, len(categories)
    design.held = held
    design.c = fr_table_design(table) if categories else table.numbers
    return design


def count_codes(codes, weights, int64_t limit):
    counts = np.zeros(limit, np.int64)
    items, by_row, out = _codes(codes), _input(weights), <int64_t *>_items(counts)
    cdef int64_t rows = len(codes), beyond
    with nogil:
        beyond = fr_count_codes(items, rows, by_row, limit, out)
    return counts, None if beyond < 0 else beyond


def write_rows(Run run not None, Design design not None):
    result = np.empty((design.c.rows, design.c.columns), "f4" if design.c.float32 else "f8")
    out = _items(result)
    with nogil:
        run.check(fr_write_rows(&run.c, &design.c, out))
    return result

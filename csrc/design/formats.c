#include "design/formats.h"

#include <string.h>

fr_design fr_dense_design(const void *values, bool float32, int64_t rows, int64_t columns,
                          int64_t row_stride, int64_t column_stride) {
    return (fr_design){.ops = fr_dense(),
                       .rows = rows,
                       .stored_rows = rows,
                       .columns = columns,
                       .row_entries = (double)columns,
                       .row_pairs = (double)columns * (double)columns,
                       .values = values,
                       .float32 = float32,
                       .row_stride = row_stride,
                       .column_stride = column_stride};
}

fr_design fr_columns_design(const void *const *columns, bool float32, int64_t rows, int64_t count,
                            int64_t *starts) {
    fr_design x = fr_dense_design(count ? columns[0] : NULL, float32, rows, count, 1, 0);
    for (int64_t j = 0; j < count; j++)
        starts[j] = ((intptr_t)columns[j] - (intptr_t)columns[0]) / (float32 ? 4 : 8);
    starts[count] = 0;
    x.column_starts = starts;
    return x;
}

fr_design fr_computed_design(fr_fill *fill, const void *source, int64_t rows, int64_t columns) {
    fr_design x = fr_dense_design(source, false, rows, columns, 0, 0);
    x.fill = fill;
    return x;
}

fr_design fr_take_rows(const fr_design *x, const int64_t *index, int64_t count) {
    fr_design part = *x;
    part.index = index, part.rows = count;
    return part;
}

/* How many of the indices from `begin` + 1 to `end` - 1 are not above the one before. */
FR_INLINE int64_t count_descents(bool wide, const void *indices, int64_t begin, int64_t end) {
    enum { RUN = 1 << 20 }; /* so that a count of 32 bits will do, which is quicker in vectors */
    int64_t total = 0;
    for (int64_t first = begin + 1; first < end; first += RUN) {
        int32_t count = 0;
        for (int64_t at = first, stop = fr_min(end, first + RUN); at < stop; at++) {
            count += wide ? ((const int64_t *)indices)[at] <= ((const int64_t *)indices)[at - 1]
                          : ((const int32_t *)indices)[at] <= ((const int32_t *)indices)[at - 1];
        }
        total += count;
    }
    return total;
}

/* Whether each line's indices rise and are in range. One loop over all of them is several times as
 * fast as a loop for each short line. */
FR_INLINE bool is_in_order(bool wide, const fr_design *x, int64_t lines) {
    const int64_t limit = x->by_column ? x->rows : x->columns;
    int64_t between_lines = 0, last = -1, end = 0;
    for (int64_t line = 0, begin = 0; line < lines; line++, begin = end) {
        if ((end = fr_index_at(x->starts, line + 1, wide)) == begin) continue;
        const int64_t first = fr_index_at(x->indices, begin, wide);
        between_lines += first <= last;
        last = fr_index_at(x->indices, end - 1, wide);
        if (first < 0 || last >= limit) return false;
    }
    return count_descents(wide, x->indices, 0, end) == between_lines;
}

FR_INLINE fr_sparse_check check_line(bool wide, const fr_design *x, int64_t line, int64_t begin,
                                     int64_t end, int64_t *marks) {
    int64_t limit = x->by_column ? x->rows : x->columns;
    const bool disorder = count_descents(wide, x->indices, begin, end);
    bool repeated = false;
    int64_t step = disorder ? 1 : fr_max(1, end - 1 - begin); /* in order, the ends suffice */
    for (int64_t at = begin; at < end; at += step) {
        int64_t index = fr_index_at(x->indices, at, wide);
        if (index < 0 || index >= limit) return FR_SPARSE_BAD_INDEX;
        if (disorder && !x->by_column) {
            repeated |= marks[index] == line + 1;
            marks[index] = line + 1;
        }
    }
    return repeated || (disorder && x->by_column) ? FR_SPARSE_NOT_CANONICAL : FR_SPARSE_VALID;
}

void fr_complete_sparse(fr_design *x, int64_t entries, double pairs) {
    x->ops = fr_sparse();
    x->index = NULL, x->stored_rows = x->rows;
    x->row_entries = (double)entries / (double)x->rows;
    x->row_pairs = x->by_column ? x->row_entries * (x->row_entries + 1) : pairs / (double)x->rows;
}

fr_sparse_check fr_sparse_design(fr_design *x, int64_t stored, int64_t *marks, int64_t *line) {
    fr_sparse_check result = FR_SPARSE_VALID;
    int64_t lines = x->by_column ? x->columns : x->rows, end = 0;
    double pairs = 0;
    for (*line = 0; *line < lines; ++*line) {
        int64_t begin = fr_index_at(x->starts, *line, x->long_indices);
        if (begin != end) return FR_SPARSE_BAD_STARTS;
        end = fr_index_at(x->starts, *line + 1, x->long_indices);
        if (end < begin || end > stored) return FR_SPARSE_BAD_STARTS;
        pairs += (double)(end - begin) * (double)(end - begin);
    }
    fr_complete_sparse(x, end, pairs);
    if (x->long_indices ? is_in_order(true, x, lines) : is_in_order(false, x, lines)) return result;
    if (!x->by_column) memset(marks, 0, (size_t)x->columns * sizeof *marks);
    for (*line = 0; *line < lines; ++*line) {
        const int64_t begin = fr_index_at(x->starts, *line, x->long_indices);
        end = fr_index_at(x->starts, *line + 1, x->long_indices);
        fr_sparse_check check = x->long_indices ? check_line(true, x, *line, begin, end, marks)
                                                : check_line(false, x, *line, begin, end, marks);
        if (check == FR_SPARSE_BAD_INDEX) return check;
        if (check) result = check;
    }
    return result;
}

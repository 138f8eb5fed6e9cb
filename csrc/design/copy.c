#include "design/copy.h"
#include "design/columns.h"
#include "design/formats.h"
#include "design/stored.h"
#include "design/table.h"
#include "linalg/kernels.h"

FR_INLINE void gather_columns(bool float32, const fr_design *design, void *out) {
    const fr_design x = *design;
    for (int64_t j = 0; j < x.columns; j++) {
        const int64_t own = fr_column_start(&x, j);
        const int64_t next = fr_column_start(&x, fr_min(j + 1, x.columns - 1));
        for (int64_t i = 0; i < x.rows; i++) {
            const int64_t at = x.index[i] * x.row_stride;
            __builtin_prefetch((const char *)x.values + (next + at) * (float32 ? 4 : 8), 0, 2);
            fr_set_value(out, j * x.rows + i, fr_value_at(x.values, own + at, float32), float32);
        }
    }
}

fr_status fr_gather_rows(fr_run *run, fr_design *x) {
    void *values = fr_alloc_unset(run, x->rows * x->columns, x->float32 ? 4 : 8);
    FR_TRY(run->status);
    x->float32 ? gather_columns(true, x, values) : gather_columns(false, x, values);
    *x = fr_dense_design(values, x->float32, x->rows, x->columns, 1, x->rows);
    return FR_OK;
}

/* The type of the values is kept, because the solvers allow for the input's rounding. */
static fr_status compress_table(fr_run *run, const fr_design *x, fr_design *out) {
    const fr_table *table = x->values;
    const fr_design *numbers = &table->numbers;
    const int64_t room = x->rows * (int64_t)x->row_entries;
    int64_t *starts = fr_alloc(run, x->rows + 1, sizeof *starts), stored = 0;
    int64_t *indices = fr_alloc_unset(run, room, sizeof *indices);
    void *values = fr_alloc_unset(run, room, sizeof(double));
    FR_TRY(run->status);
    for (int64_t i = 0; i < x->rows; starts[++i] = stored) {
        const int64_t row = fr_stored_row(x, i);
        for (int64_t j = 0; j < numbers->columns; j++) {
            const int64_t at = fr_column_start(numbers, j) + row * numbers->row_stride;
            indices[stored] = table->number_columns[j];
            fr_set_value(values, stored++, fr_value_at(numbers->values, at, numbers->float32),
                         x->float32);
        }
        for (int64_t k = 0; k < table->category_count; k++) {
            const fr_category *category = table->categories + k;
            const int32_t level = category->level_of[fr_code_at(category->codes, row)];
            if (level < 0) continue;
            indices[stored] = category->first + level;
            fr_set_value(values, stored++, fr_category_entry(category, row), x->float32);
        }
    }
    *out = (fr_design){.rows = x->rows,
                       .columns = x->columns,
                       .values = values,
                       .float32 = x->float32,
                       .starts = starts,
                       .indices = indices,
                       .long_indices = true};
    fr_complete_sparse(out, stored, (double)x->rows * x->row_pairs);
    return FR_OK;
}

fr_status fr_compact_rows(fr_run *run, const fr_design *x, fr_design *out, const int64_t **kept) {
    fr_design compressed = *x;
    if (x->categories) FR_TRY(compress_table(run, x, &compressed));
    return fr_stored()->narrow(run, &compressed, kept, out);
}

fr_status fr_expand_rows(fr_run *run, fr_design *x) {
    void *values = fr_alloc(run, x->rows * x->columns, x->float32 ? sizeof(float) : sizeof(double));
    FR_TRY(run->status);
    for (int64_t i = 0; i < x->rows; i++) {
        const int64_t end = fr_index_at(x->starts, i + 1, x->long_indices);
        for (int64_t at = fr_index_at(x->starts, i, x->long_indices); at < end; at++) {
            const int64_t j = fr_index_at(x->indices, at, x->long_indices);
            fr_set_value(values, i * x->columns + j, fr_value_at(x->values, at, x->float32),
                         x->float32);
        }
    }
    *x = fr_dense_design(values, x->float32, x->rows, x->columns, x->columns, 1);
    return FR_OK;
}

static void write_block(void *out, fr_block *block, double *sum) {
    (void)sum;
    const int64_t columns = block->x->columns, ld = fr_padded(columns);
    block->x->ops->rows(block, block->weight, block->arrays, ld);
    for (int64_t i = 0; i < block->rows; i++) {
        const double *row = block->arrays + i * ld;
        const int64_t at = (block->start + i) * columns;
        if (block->x->float32)
            for (int64_t j = 0; j < columns; j++) ((float *)out)[at + j] = (float)row[j];
        else
            fr_copy(row, (double *)out + at, columns);
    }
}

fr_status fr_write_rows(fr_run *run, const fr_design *x, void *out) {
    fr_standardisation standardisation;
    FR_TRY(fr_no_standardisation(run, x->columns, &standardisation));
    fr_data data = fr_weighted_data(x, NULL);
    fr_pass pass = {.data = &data,
                    .standardisation = &standardisation,
                    .use = FR_USE_ROWS,
                    .outputs = 1,
                    .arrays = fr_padded(x->columns),
                    .row_work = 3 * (double)x->columns,
                    .context = out,
                    .visit = write_block};
    return fr_run_pass(run, &pass, NULL);
}

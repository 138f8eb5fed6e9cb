#include "groups/compact.h"
#include "design/formats.h"
#include "design/table.h"

typedef struct {
    int64_t *places; /* 1 + each old column's new index, or zero */
    int64_t *kept, *indices, columns, stored;
    void *values;
    bool float32; /* kept as it was, because the solvers allow for the input's rounding */
} copy;

static inline void store(void *values, int64_t at, double value, bool float32) {
    if (float32)
        ((float *)values)[at] = (float)value;
    else
        ((double *)values)[at] = value;
}

FR_INLINE void gather_columns(bool float32, const fr_design *design, void *out) {
    const fr_design x = *design;
    for (int64_t j = 0; j < x.columns; j++) {
        const int64_t own = fr_column_start(&x, j);
        const int64_t next = fr_column_start(&x, fr_min(j + 1, x.columns - 1));
        for (int64_t i = 0; i < x.rows; i++) {
            const int64_t at = x.index[i] * x.row_stride;
            __builtin_prefetch((const char *)x.values + (next + at) * (float32 ? 4 : 8), 0, 2);
            store(out, j * x.rows + i, fr_value_at(x.values, own + at, float32), float32);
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

static inline void append(copy *c, int64_t column, double value) {
    if (!c->places[column]) c->kept[c->columns] = column, c->places[column] = ++c->columns;
    c->indices[c->stored] = c->places[column] - 1;
    store(c->values, c->stored++, value, c->float32);
}

static int64_t start_of(const fr_design *x, int64_t row) {
    return fr_index_at(x->starts, row, x->long_indices);
}

static void append_sparse_row(copy *c, const fr_design *x, int64_t row) {
    for (int64_t at = start_of(x, row), end = start_of(x, row + 1); at < end; at++)
        append(c, fr_index_at(x->indices, at, x->long_indices),
               fr_value_at(x->values, at, x->float32));
}

static void append_table_row(copy *c, const fr_table *table, int64_t row) {
    const fr_design *x = &table->numbers;
    for (int64_t j = 0; j < x->columns; j++) {
        const int64_t at = fr_column_start(x, j) + row * x->row_stride;
        append(c, table->number_columns[j], fr_value_at(x->values, at, x->float32));
    }
    for (int64_t k = 0; k < table->category_count; k++) {
        const fr_category *category = table->categories + k;
        const int32_t level = category->level_of[fr_code_at(category->codes, row)];
        if (level >= 0) append(c, category->first + level, fr_category_entry(category, row));
    }
}

fr_status fr_compact_rows(fr_run *run, const fr_design *x, int64_t *places, fr_design *out,
                          const int64_t **kept) {
    int64_t room = x->categories ? x->rows * (int64_t)x->row_entries : 0, line;
    for (int64_t i = 0; !x->categories && i < x->rows; i++)
        room += start_of(x, fr_stored_row(x, i) + 1) - start_of(x, fr_stored_row(x, i));
    int64_t *starts = fr_alloc_unset(run, x->rows + 1, sizeof *starts);
    copy c = {.places = places,
              .kept = fr_alloc(run, 1 + fr_min(room, x->columns), sizeof(int64_t)),
              .indices = fr_alloc_unset(run, room, sizeof(int64_t)),
              .values = fr_alloc_unset(run, room, sizeof(double)),
              .float32 = x->float32};
    FR_TRY(run->status);
    starts[0] = 0;
    for (int64_t i = 0; i < x->rows; i++) {
        if (x->categories)
            append_table_row(&c, x->values, fr_stored_row(x, i));
        else
            append_sparse_row(&c, x, fr_stored_row(x, i));
        starts[i + 1] = c.stored;
    }
    for (int64_t j = 0; j < c.columns; j++) places[c.kept[j]] = 0;
    *kept = c.kept;
    *out = (fr_design){.rows = x->rows,
                       .columns = fr_max(1, c.columns),
                       .values = c.values,
                       .float32 = c.float32,
                       .starts = starts,
                       .indices = c.indices,
                       .long_indices = true};
    fr_sparse_design(out, c.stored, places, &line);
    for (int64_t j = 0; j < c.columns; j++) places[j] = 0;
    return FR_OK;
}

fr_status fr_expand_rows(fr_run *run, fr_design *x) {
    const int64_t *starts = x->starts, *indices = x->indices;
    void *values = fr_alloc(run, x->rows * x->columns, x->float32 ? sizeof(float) : sizeof(double));
    FR_TRY(run->status);
    for (int64_t i = 0; i < x->rows; i++) {
        for (int64_t at = starts[i]; at < starts[i + 1]; at++)
            store(values, i * x->columns + indices[at], fr_value_at(x->values, at, x->float32),
                  x->float32);
    }
    *x = fr_dense_design(values, x->float32, x->rows, x->columns, x->columns, 1);
    return FR_OK;
}

#include "design/select.h"
#include "design/formats.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

#include <math.h>
#include <string.h>

enum { DENSE_ROWS = 64, SPARSE_ROWS = 2048 }; /* in a task */
enum { LONG_COLUMN = 8192 }; /* contiguous columns so long are read as fast where they lie */

typedef struct {
    const fr_design *x;
    const int64_t *columns;
    int64_t count;
    bool all_stored; /* no other column has an entry, so their places need not be set */
    int32_t *place;  /* of each column in the copy, or -1 */
    void *values, *indices, *starts;
} selection;

bool fr_can_select(const fr_design *x) {
    if (x->remote) return false;
    if (x->ops == fr_dense()) return !x->fill;
    /* A subset may repeat rows, and so hold more entries than its indices can count. */
    bool may_overflow = x->index && !x->long_indices && (double)x->rows * x->row_entries > 1e9;
    return x->ops == fr_sparse() && x->columns < INT32_MAX && !may_overflow;
}

FR_INLINE void copy_value(bool float32, const void *from, int64_t at, void *to, int64_t place) {
    if (float32)
        ((float *)to)[place] = ((const float *)from)[at];
    else
        ((double *)to)[place] = ((const double *)from)[at];
}

FR_INLINE void set_index(bool wide, void *array, int64_t at, int64_t index) {
    if (wide)
        ((int64_t *)array)[at] = index;
    else
        ((int32_t *)array)[at] = (int32_t)index;
}

/* Copies some rows, FR_PAD columns at a time if those are contiguous. */
FR_INLINE void copy_dense_as(bool float32, const selection *s, int64_t first, int64_t end) {
    const fr_design x = *s->x;
    const int64_t ld = fr_padded(s->count), count = s->count, *columns = s->columns;
    const int64_t grouped = x.row_stride == 1 ? count / FR_PAD * FR_PAD : 0;
    void *values = s->values;
    for (int64_t left = 0; left < grouped; left += FR_PAD) {
        int64_t starts[FR_PAD], next[FR_PAD];
        for (int k = 0; k < FR_PAD; k++) {
            starts[k] = fr_column_start(&x, columns[left + k]);
            next[k] = fr_column_start(&x, columns[fr_min(left + FR_PAD + k, count - 1)]);
        }
        for (int64_t i = first; i < end; i++) {
            const int64_t row = fr_stored_row(&x, i);
            /* Runs so short would end before the CPU began to fetch them by itself. */
            __builtin_prefetch((const char *)x.values +
                               (next[i % FR_PAD] + row) * (float32 ? 4 : 8));
            FR_UNROLL for (int k = 0; k < FR_PAD; k++)
                copy_value(float32, x.values, row + starts[k], values, i * ld + left + k);
        }
    }
    for (int64_t i = first; i < end; i++) {
        const int64_t row = fr_stored_row(&x, i) * x.row_stride;
        for (int64_t k = grouped; k < count; k++)
            copy_value(float32, x.values, row + fr_column_start(&x, columns[k]), values,
                       i * ld + k);
    }
}

static void copy_dense(void *context, int64_t task, int thread) {
    (void)thread;
    const selection *s = context;
    const int64_t first = task * DENSE_ROWS, end = fr_min(s->x->rows, first + DENSE_ROWS);
    s->x->float32 ? copy_dense_as(true, s, first, end) : copy_dense_as(false, s, first, end);
}

static int64_t start_of(const fr_design *x, int64_t line) {
    return fr_index_at(x->starts, line, x->long_indices);
}

/* Leaves each row's count of chosen entries where its end will go. */
static void count_rows(void *context, int64_t task, int thread) {
    (void)thread;
    const selection s = *(const selection *)context;
    const fr_design x = *s.x;
    for (int64_t i = task * SPARSE_ROWS; i < fr_min(x.rows, (task + 1) * SPARSE_ROWS); i++) {
        const int64_t row = fr_stored_row(&x, i), end = start_of(&x, row + 1);
        int64_t count = end - start_of(&x, row);
        for (int64_t at = start_of(&x, row); !s.all_stored && at < end; at++)
            count -= s.place[fr_index_at(x.indices, at, x.long_indices)] < 0;
        set_index(x.long_indices, s.starts, i + 1, count);
    }
}

/* Writes every entry, and moves on only after a chosen one: a branch would often guess wrong. */
static void copy_rows(void *context, int64_t task, int thread) {
    (void)thread;
    const selection s = *(const selection *)context;
    const fr_design x = *s.x;
    for (int64_t i = task * SPARSE_ROWS; i < fr_min(x.rows, (task + 1) * SPARSE_ROWS); i++) {
        const int64_t end = fr_index_at(s.starts, i + 1, x.long_indices);
        int64_t to = fr_index_at(s.starts, i, x.long_indices);
        for (int64_t at = start_of(&x, fr_stored_row(&x, i)); to < end; at++) {
            int32_t place = s.place[fr_index_at(x.indices, at, x.long_indices)];
            set_index(x.long_indices, s.indices, to, place);
            copy_value(x.float32, x.values, at, s.values, to);
            to += place >= 0;
        }
    }
}

static void copy_column(void *context, int64_t k, int thread) {
    (void)thread;
    const selection *s = context;
    const size_t value = s->x->float32 ? 4 : 8, index = s->x->long_indices ? 8 : 4;
    const size_t from = (size_t)start_of(s->x, s->columns[k]);
    const size_t count = (size_t)start_of(s->x, s->columns[k] + 1) - from;
    const size_t to = (size_t)fr_index_at(s->starts, k, s->x->long_indices);
    memcpy((char *)s->values + to * value, (const char *)s->x->values + from * value,
           count * value);
    memcpy((char *)s->indices + to * index, (const char *)s->x->indices + from * index,
           count * index);
}

static fr_status select_sparse(fr_run *run, selection *s, fr_design *copy) {
    const fr_design *x = s->x;
    const bool wide = x->long_indices;
    const int64_t lines = x->by_column ? s->count : x->rows;
    const int64_t tasks = x->by_column ? s->count : fr_ceil_div(x->rows, SPARSE_ROWS);
    const double work = 2 * (double)x->rows * x->row_entries;
    s->starts = fr_alloc(run, lines + 1, wide ? 8 : 4);
    s->place = fr_alloc_unset(run, x->columns, sizeof *s->place);
    FR_TRY(run->status);
    if (!s->all_stored) memset(s->place, -1, (size_t)x->columns * sizeof *s->place);
    for (int64_t k = 0; k < s->count; k++) {
        int64_t j = s->columns[k];
        s->place[j] = (int32_t)k;
        if (x->by_column) set_index(wide, s->starts, k + 1, start_of(x, j + 1) - start_of(x, j));
    }
    if (!x->by_column) FR_TRY(fr_parallel_for(run, tasks, work, count_rows, s));
    int64_t stored = 0;
    double pairs = 0;
    for (int64_t line = 1; line <= lines; line++) {
        int64_t count = fr_index_at(s->starts, line, wide);
        set_index(wide, s->starts, line, stored += count);
        pairs += (double)count * (double)count;
    }
    if (!wide && stored > INT32_MAX) FR_TRY(fr_require_memory(run, INFINITY));
    s->values = fr_alloc_unset(run, stored + FR_PAD, x->float32 ? 4 : 8);
    s->indices = fr_alloc_unset(run, stored + FR_PAD, wide ? 8 : 4);
    FR_TRY(fr_parallel_for(run, tasks, work, x->by_column ? copy_column : copy_rows, s));
    *copy = *x;
    copy->columns = s->count;
    copy->values = s->values, copy->indices = s->indices, copy->starts = s->starts;
    fr_complete_sparse(copy, stored, pairs);
    return FR_OK;
}

bool fr_suits_slots(const fr_design *x) { return x->ops == fr_dense() && fr_can_select(x); }

static bool has_contiguous_columns(const fr_design *x) { return x->row_stride == 1 && !x->index; }

bool fr_selects_in_place(const fr_design *x) {
    return fr_suits_slots(x) && has_contiguous_columns(x) && x->rows >= LONG_COLUMN;
}

static int64_t item_bytes(const fr_design *x) { return x->float32 ? 4 : 8; }

static const void *column_at(const fr_design *x, int64_t j) {
    return (const char *)x->values + fr_column_start(x, j) * item_bytes(x);
}

fr_status fr_column_slots_init(fr_run *run, const fr_design *x, int64_t room, fr_column_slots *s) {
    *s = (fr_column_slots){x, room, fr_alloc(run, room, sizeof *s->columns), NULL};
    if (!has_contiguous_columns(x))
        s->copies = fr_alloc_unset(run, room, (size_t)(fr_leading(x->rows) * item_bytes(x)));
    return run->status;
}

typedef struct {
    const fr_column_slots *slots;
    const int64_t *columns, *listed;
    int64_t count;
} slots_job;

/* Copies some rows of all the listed columns. */
static void copy_to_slots(void *context, int64_t task, int thread) {
    (void)thread;
    const slots_job job = *(const slots_job *)context;
    const fr_design x = *job.slots->x;
    const int64_t first = task * DENSE_ROWS, rows = fr_min(DENSE_ROWS, x.rows - first);
    int64_t starts[DENSE_ROWS];
    for (int64_t i = 0; i < rows; i++) starts[i] = fr_stored_row(&x, first + i) * x.row_stride;
    for (int64_t k = 0; k < job.count; k++) {
        const void *from = column_at(&x, job.columns[job.listed[k]]);
        const int64_t place = job.listed[k] * fr_leading(x.rows) + first;
        for (int64_t i = 0; i < rows; i++)
            copy_value(x.float32, from, starts[i], job.slots->copies, place + i);
    }
}

fr_status fr_fill_slots(fr_run *run, const fr_column_slots *s, const int64_t *columns,
                        const int64_t *listed, int64_t count) {
    const fr_design *x = s->x;
    for (const int64_t *slot = listed; slot < listed + count; slot++)
        s->columns[*slot] = s->copies ? s->copies + *slot * fr_leading(x->rows) * item_bytes(x)
                                      : column_at(x, columns[*slot]);
    if (!s->copies) return FR_OK;
    return fr_parallel_for(run, fr_ceil_div(x->rows, DENSE_ROWS), 4 * (double)(x->rows * count),
                           copy_to_slots, &(slots_job){s, columns, listed, count});
}

fr_status fr_slots_design(fr_run *run, const fr_column_slots *s, const int64_t *listed,
                          int64_t count, fr_design *design) {
    const void **columns = fr_alloc(run, count, sizeof *columns);
    int64_t *starts = fr_alloc(run, count + 1, sizeof *starts);
    FR_TRY(run->status);
    for (int64_t k = 0; k < count; k++) columns[k] = s->columns[listed ? listed[k] : k];
    *design = fr_columns_design(columns, s->x->float32, s->x->rows, count, starts);
    return FR_OK;
}

static fr_status select_in_place(fr_run *run, const selection *s, fr_design *part) {
    fr_column_slots slots;
    FR_TRY(fr_column_slots_init(run, s->x, s->count, &slots));
    for (int64_t k = 0; k < s->count; k++) slots.columns[k] = column_at(s->x, s->columns[k]);
    return fr_slots_design(run, &slots, NULL, s->count, part);
}

fr_status fr_select_columns(fr_run *run, const fr_design *x, const int64_t *columns, int64_t count,
                            fr_design *copy) {
    selection s = {.x = x, .columns = columns, .count = count};
    if (x->ops->sparse) return select_sparse(run, &s, copy);
    if (fr_selects_in_place(x)) return select_in_place(run, &s, copy);
    s.values = fr_alloc_unset(run, x->rows, (size_t)fr_padded(count) * (x->float32 ? 4 : 8));
    *copy = fr_dense_design(s.values, x->float32, x->rows, count, fr_padded(count), 1);
    double work = 4 * (double)x->rows * (double)count;
    return fr_parallel_for(run, fr_ceil_div(x->rows, DENSE_ROWS), work, copy_dense, &s);
}

fr_status fr_select_stored_columns(fr_run *run, const fr_design *x, const int64_t *columns,
                                   int64_t count, fr_design *copy) {
    selection s = {.x = x, .columns = columns, .count = count, .all_stored = true};
    return select_sparse(run, &s, copy);
}

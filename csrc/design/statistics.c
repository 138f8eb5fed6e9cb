#include "design/statistics.h"
#include "design/columns.h"
#include "design/formats.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

/* A batch of sparse rows has few entries for each column, and fr_describe_columns would spend most
 * of its time on the columns. So CSR is first summed as it is, with no shift and no scale. That is
 * accurate unless a column's size is outside this range, or its mean is far from zero: its square
 * FAR_MEAN variances, which costs the variance four digits. */
static const double LEAST_SIZE = 1e-100, MOST_SIZE = 1e100, FAR_MEAN = 1e4;

/* Each chunk of rows has sums of its own, so it must have many entries: in all, and per column. */
enum { CHUNK_ENTRIES = 1 << 15, ENTRIES_PER_COLUMN = 3, MOST_CHUNKS = 8, TASK_COLUMNS = 2048 };
static const double ENTRY_WORK = 4, COLUMN_WORK = 20; /* cycles */

typedef double pair __attribute__((vector_size(16)));

typedef struct {
    pair powers;         /* the weighted sums of x and of x^2 */
    double above, below; /* the largest x and -x, or 0 */
} column_sums;

typedef struct {
    const fr_data *data;
    bool centre;
    int64_t chunks;
    column_sums *sums; /* [chunk][column] */
    uint32_t *stored;  /* the same */
    double weight, *table;
    atomic_bool inaccurate;
} tabulation;

static inline double greater(double a, double b) { return a > b ? a : b; }

FR_INLINE void add_entries(bool float32, bool wide, const fr_design *x, int64_t first_row,
                           int64_t end_row, double weight, column_sums *sums, uint32_t *stored) {
    enum { AHEAD = 48 };
    const void *values = x->values, *indices = x->indices;
    const int64_t last = fr_index_at(x->starts, x->rows, wide) - 1;
    const int64_t end = fr_index_at(x->starts, end_row, wide);
    for (int64_t at = fr_index_at(x->starts, first_row, wide); at < end; at++) {
        const int64_t j = fr_index_at(indices, at, wide);
        __builtin_prefetch(sums + fr_index_at(indices, fr_min(at + AHEAD, last), wide));
        const double value = fr_value_at(values, at, float32), weighted = value * weight;
        sums[j].powers += (pair){weighted, weighted * value}; /* shows NaN even without weight */
        if (weight == 0) continue;
        sums[j].above = greater(sums[j].above, value);
        sums[j].below = greater(sums[j].below, -value);
        stored[j]++;
    }
}

static void sum_chunk(void *context, int64_t chunk, int thread) {
    (void)thread;
    const tabulation *t = context;
    const fr_design *x = t->data->x;
    const double *weights = t->data->weights;
    const int64_t first = chunk * x->rows / t->chunks, end = (chunk + 1) * x->rows / t->chunks;
    column_sums *sums = memset(t->sums + chunk * x->columns, 0, (size_t)x->columns * sizeof *sums);
    uint32_t *stored =
        memset(t->stored + chunk * x->columns, 0, (size_t)x->columns * sizeof *stored);
    FR_UNROLL for (int type = 0; type < 4; type++) {
        if (type != x->float32 + 2 * x->long_indices) continue;
        if (!weights) add_entries(type & 1, type & 2, x, first, end, 1, sums, stored);
        for (int64_t i = first; weights && i < end; i++)
            add_entries(type & 1, type & 2, x, i, i + 1, weights[i] * t->data->weight_unit, sums,
                        stored);
    }
}

static void finish_columns(void *context, int64_t task, int thread) {
    (void)thread;
    tabulation *t = context;
    const int64_t width = t->data->x->columns, end = fr_min(width, (task + 1) * TASK_COLUMNS);
    const double inverse_weight = 1 / t->weight, given_weight = t->weight / t->data->weight_unit;
    bool accurate = true;
    for (int64_t j = task * TASK_COLUMNS; j < end; j++) {
        column_sums s = t->sums[j];
        uint32_t stored = t->stored[j];
        for (int64_t at = j + width; at < t->chunks * width; at += width) {
            s.powers += t->sums[at].powers, stored += t->stored[at];
            s.above = greater(s.above, t->sums[at].above);
            s.below = greater(s.below, t->sums[at].below);
        }
        const pair means = s.powers * inverse_weight;
        const double mean = means[0], variance = greater(means[1] - mean * mean, 0);
        const double size = greater(s.above, s.below);
        accurate &= ((size == 0) | (size > LEAST_SIZE)) & (size < MOST_SIZE) & (mean == mean) &
                    !(t->centre & (mean * mean > FAR_MEAN * variance));
        const double column[] = {given_weight, mean, sqrt(variance), 0 - s.below, s.above, stored};
        FR_UNROLL for (int k = 0; k < FR_STATISTICS; k++) t->table[k * width + j] = column[k];
    }
    if (!accurate) t->inaccurate = true;
}

static fr_status tabulate_csr(fr_run *run, tabulation *t) {
    const fr_design *x = t->data->x;
    const double entries = (double)x->rows * x->row_entries, *weights = t->data->weights;
    /* A power of two, so that the usual thread counts share the chunks evenly. Each doubling saves
     * half as much time as the last, and so must cost half as much. */
    for (t->chunks = 1; t->chunks < MOST_CHUNKS; t->chunks *= 2) {
        const int64_t least = fr_max(CHUNK_ENTRIES, ENTRIES_PER_COLUMN * t->chunks * x->columns);
        if (2 * t->chunks * least > (int64_t)entries) break;
    }
    t->weight =
        weights ? fr_linalg()->sum(weights, x->rows) * t->data->weight_unit : (double)x->rows;
    fr_allocation *mark = fr_mark(run);
    t->sums = fr_alloc_unset(run, t->chunks * x->columns, sizeof *t->sums);
    t->stored = fr_alloc_unset(run, t->chunks * x->columns, sizeof *t->stored);
    FR_TRY(fr_parallel_for(run, t->chunks, ENTRY_WORK * entries, sum_chunk, t));
    FR_TRY(fr_parallel_for(run, fr_ceil_div(x->columns, TASK_COLUMNS),
                           COLUMN_WORK * (double)x->columns, finish_columns, t));
    fr_release(run, mark);
    if (!(t->weight > 0 && isfinite(t->weight))) t->inaccurate = true;
    return FR_OK;
}

fr_status fr_tabulate_columns(fr_run *run, const fr_data *data, bool centre, bool skip_nan,
                              double *table) {
    const fr_design *x = data->x;
    const bool is_csr = !x->remote && x->ops == fr_sparse() && !x->by_column && !x->index;
    /* Up to this many entries, a chunk is too short to keep Ctrl-C waiting. */
    const double most_entries = 2e8;
    if (is_csr && (double)x->rows * x->row_entries < most_entries) {
        tabulation t = {.data = data, .centre = centre, .table = table};
        FR_TRY(tabulate_csr(run, &t));
        if (!t.inaccurate) return FR_OK;
    }
    fr_columns c;
    FR_TRY(fr_describe_columns(run, data, centre, skip_nan, &c));
    fr_scale(1 / data->weight_unit, c.present, c.present, x->columns);
    const double *rows[] = {c.present, c.mean, c.deviation, c.low, c.high, c.stored};
    for (int k = 0; k < FR_STATISTICS; k++) fr_copy(rows[k], table + k * x->columns, x->columns);
    return FR_OK;
}

/* How the table kernels read a block. Its numbers are a block of a dense design, and go to the
 * dense kernels. A product with a category's indicators is a sum over the rows of each level. */
#ifndef FR_TABLE_VIEW_H
#define FR_TABLE_VIEW_H

#include "design/table.h"
#include "linalg/kernels.h"
#include "simd/vector.h"

/* Stands at the start of the block's scratch. */
typedef struct {
    const fr_table *table;
    fr_design numbers;
    fr_standardisation standardisation;
    fr_block block;
    /* [category][row]. A row that has no indicator has level 0, and 0 in `on` for the others' 1. */
    int32_t *level;
    double *on;
    double *values; /* [category][row], for those that have values: they, times `on` */
    /* 0, 1, 2, ... and ones, for as many as the rows of a block */
    int32_t *rising;
    double *ones;
} table_view;

static inline table_view *view_of(const fr_block *block) { return (table_view *)block->scratch; }

/* An operation takes its working arrays from the end of the scratch, downwards. */
static inline double *work_of(const fr_block *block) {
    return block->scratch + block->plan->scratch;
}
static inline double *take(double **work, int64_t count) { return *work -= fr_padded(count); }
static inline double *take_zeros(double **work, int64_t count) {
    fr_zero(take(work, count), fr_padded(count));
    return *work;
}

/* 1 for a row of positive weight. The others may hold any numbers, so they are left out. */
static inline double *counted_rows(const fr_block *block, double **work) {
    double *counted = take(work, block->ld);
    for (int64_t i = 0; i < block->ld; i += LANES)
        vstore(counted + i, vkeep((vmask)(vload(block->weight + i) > 0.0), vset(1)));
    return counted;
}

#define LANE_AT_LEVEL(k, array) (array)[level[k]]

/* Lane k is array[level[k]]. */
FR_INLINE vec gather(const double *array, const int32_t *level) {
    return (vec){EACH_LANE(LANE_AT_LEVEL, array)};
}

static inline bool has_values(const fr_block *block, int64_t c) {
    return view_of(block)->table->categories[c].values;
}

/* For each row, x in the column of its level. */
static inline const double *entries_of(const fr_block *block, int64_t c) {
    return (has_values(block, c) ? view_of(block)->values : view_of(block)->on) + c * block->ld;
}

/* out[i] = factor[i] times d, or with `scaled` s, in the column of the row's level. */
FR_INLINE void standardise_entries(bool scaled, const fr_block *block, int64_t c,
                                   const double *factor, double *out) {
    const table_view *view = view_of(block);
    const int64_t first = view->table->categories[c].first, ld = block->ld;
    const double *shift = block->standardisation->shift + first;
    const double *scale = block->standardisation->scale + first;
    const double *x = entries_of(block, c), *on = view->on + c * ld;
    const int32_t *level = view->level + c * ld;
    const bool shifted = block->standardisation->shifted;
    for (int64_t i = 0; i < ld; i += LANES) {
        vec d = vload(x + i);
        if (shifted) d -= gather(shift, level + i) * vload(on + i);
        d *= vload(factor + i);
        vstore(out + i, scaled ? d * gather(scale, level + i) : d);
    }
}

/* out = a b, entry by entry, for a block's arrays. */
static inline void multiply(const fr_block *block, const double *a, const double *b, double *out) {
    for (int64_t i = 0; i < block->ld; i += LANES) vstore(out + i, vload(a + i) * vload(b + i));
}

/* What s is where column j has a one. */
static inline double scaled_one(const fr_standardisation *standardisation, int64_t j) {
    return (1 - standardisation->shift[j]) * standardisation->scale[j];
}

/* Entry e adds amount[e], or that times row e of `values`, to level[e]. With few levels there is an
 * entry for each, already summed; with many, summing would save nothing, so there is one a row. */
typedef struct {
    int64_t count;
    const int32_t *level;
    const double *amount, *values;
} level_sums;

/* The sums of v by the levels of category c. Takes up to 2 arrays of work. */
static inline level_sums sum_by_level(const fr_block *block, int64_t c, const double *v,
                                      double *work) {
    enum { COPIES = 4 }; /* of each sum, so that neighbours of one level need not wait in turn */
    const table_view *view = view_of(block);
    const int64_t levels = view->table->categories[c].count, ld = block->ld;
    const int32_t *level = view->level + c * ld;
    const double *on = view->on + c * ld;
    double *amount = take(&work, ld);
    if (levels == 1 && block->rows == ld) {
        amount[0] = FR_KERNELS(fr_linalg).dot(v, on, ld);
        return (level_sums){1, view->rising, amount, NULL};
    }
    multiply(block, v, on, amount);
    if (levels * COPIES > ld || block->rows < ld)
        return (level_sums){block->rows, level, amount, NULL};
    double *bins = take_zeros(&work, levels * COPIES);
    for (int64_t i = 0; i < ld; i += COPIES) {
        FR_UNROLL for (int k = 0; k < COPIES; k++) {
            bins[(int64_t)level[i + k] * COPIES + k] += amount[i + k];
        }
    }
    for (int64_t l = 0; l < levels; l++, bins += COPIES)
        amount[l] = (bins[0] + bins[1]) + (bins[2] + bins[3]);
    return (level_sums){levels, view->rising, amount, NULL};
}

/* to += factor * from, in whole vectors */
FR_INLINE void add_multiple(double factor, const double *from, double *to, int64_t count) {
    for (int64_t k = 0; k < count; k += LANES)
        vstore(to + k, vfma(vset(factor), vload(from + k), vload(to + k)));
}

/* The same for weights[i] times row i of `values`, which has `width` items. Rows lie `stride`
 * apart, in the result too. Takes up to 1 + stride arrays of work. */
static inline level_sums sum_rows_by_level(const fr_block *block, int64_t c, const double *weights,
                                           const double *values, int64_t width, int64_t stride,
                                           double *work) {
    const table_view *view = view_of(block);
    const int64_t levels = view->table->categories[c].count, ld = block->ld, rows = block->rows;
    const int32_t *level = view->level + c * ld;
    const double *on = view->on + c * ld;
    double *amount = take(&work, ld);
    multiply(block, weights, on, amount);
    if (2 * levels > rows) return (level_sums){rows, level, amount, values};
    double *bins = take_zeros(&work, levels * stride);
    for (int64_t i = 0; i < rows; i++)
        add_multiple(amount[i], values + i * stride, bins + level[i] * stride, width);
    return (level_sums){levels, view->rising, view->ones, bins};
}

/* The work that the Gram matrix of `rows` rows takes. */
int64_t FR_KERNELS(fr_table_gram_room)(const fr_design *x, int64_t rows, int64_t outputs);
void FR_KERNELS(fr_table_gram)(fr_block *block, const fr_gram *gram, double *sum);

#endif

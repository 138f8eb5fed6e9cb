/* A table: dense columns of numbers, and categories that stand for their indicator columns.
 *
 * Interactions are categories too. That of two categories has a code for each pair of levels. That
 * of a category with a number has the number in place of the ones, and that with a spline basis is
 * one such category for each basis function.
 *
 * To a solver it is a sparse design, which stores in each row the numbers and an entry for each
 * category. */
#ifndef FR_TABLE_H
#define FR_TABLE_H

#include "design/design.h"
#include "runtime/run.h"

/* A code for each row: an unsigned integer of 1, 2 or 4 bytes. */
typedef struct {
    const void *items;
    int bytes;
} fr_codes;

FR_INLINE int64_t fr_code_at(fr_codes codes, int64_t row) {
    return codes.bytes == 1   ? ((const uint8_t *)codes.items)[row]
           : codes.bytes == 2 ? ((const uint16_t *)codes.items)[row]
                              : ((const uint32_t *)codes.items)[row];
}

/* The `count` columns from `first` on. A row has its entry in column first + level_of[its code], or
 * in none of them if that level is -1. */
typedef struct {
    fr_codes codes;
    const int32_t *level_of;
    int64_t first, count;
    const double *values; /* each row's entry; NULL for ones */
} fr_category;

FR_INLINE double fr_category_entry(const fr_category *category, int64_t row) {
    return category->values ? category->values[row] : 1;
}

/* Both lists are in rising order of column, and together they name every column once. */
typedef struct {
    fr_design numbers;             /* dense; may have no columns */
    const int64_t *number_columns; /* where each of them stands in the table */
    const fr_category *categories; /* at least one, and none without columns */
    int64_t category_count;
} fr_table;

FR_DECLARE_KERNELS(fr_design_ops, fr_tabular)

/* The table must outlive the design. */
fr_design fr_table_design(const fr_table *table);

/* counts[code] += the rows of positive weight that have it; `weights` may be NULL. Returns the
 * first row, of any weight, whose code is not below `limit`, or -1. */
int64_t fr_count_codes(fr_codes codes, int64_t rows, const double *weights, int64_t limit,
                       int64_t *counts);

#endif

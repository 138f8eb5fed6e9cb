/* A pass over the data: a sum, on all threads, of what a visitor adds for each block of rows. */
#ifndef FR_DESIGN_PASS_H
#define FR_DESIGN_PASS_H

#include "design/design.h"
#include "runtime/run.h"

typedef struct fr_data {
    const fr_design *x;
    /* Optional: what fr_measure_columns found before, which it then copies. */
    const struct fr_columns *measured;
    const void *y; /* rows x targets, row-major */
    int64_t targets;
    bool y_bytes;          /* y is uint8, not double */
    const double *weights; /* NULL for ones */
    double weight_unit;    /* passes see the weights times this, which keeps them near 1 */
    const double *offset;  /* added to the first linear predictor of each row; NULL for zeros */
    bool of_targets;       /* x is the targets of other data; see fr_targets_as_columns */
} fr_data;

/* The weight of row i, as passes see it. */
static inline double fr_weight_of(const fr_data *data, int64_t i) {
    return data->weights ? data->weights[i] * data->weight_unit : 1;
}

/* Data with no targets yet. */
fr_data fr_weighted_data(const fr_design *x, const double *weights);

/* Data whose design, which is written to `y`, is the targets of `data`. They must be doubles. */
fr_data fr_targets_as_columns(const fr_data *data, fr_design *y);

/* out[k][i] = y[i][k] for the block's rows, and zero for its padding. */
void fr_block_targets(const fr_data *data, const fr_block *block, double *out);

/* z[i] += the offset of the block's row i, if the data has one. */
void fr_block_add_offset(const fr_data *data, const fr_block *block, double *z);

typedef struct {
    const fr_data *data;
    const fr_standardisation *standardisation; /* NULL if the visitor does not read X */
    fr_use use;
    int64_t outputs; /* see fr_design_ops.plan */
    int64_t stride;  /* above 1, visits one block in every `stride`: the same ones each time */
    int64_t arrays;  /* how many arrays of block->ld doubles the visitor gets in block->arrays */
    double row_work; /* cycles */
    int64_t size;    /* of the sum */
    void *context;
    void (*visit)(void *context, fr_block *block, double *sum);
    /* See fr_sum.merge. */
    void (*merge)(void *context, double *total, double *part);
    double merge_work;
    bool in_order; /* one block at a time, so the visitor may write to what all blocks share */
} fr_pass;

/* What runs the passes over a design whose rows lie elsewhere; see remote/remote.h. */
typedef struct fr_remote {
    fr_status (*run_pass)(const struct fr_remote *self, fr_run *run, const fr_pass *pass,
                          double *total);
    int64_t rows_here;
    double delay; /* cycles that a pass takes, however little it does */
} fr_remote;

/* Overwrites `total`, which may be NULL for a sum of no size. */
fr_status fr_run_pass(fr_run *run, const fr_pass *pass, double *total);

/* The sum of a block's array. */
double fr_block_sum(const fr_block *block, const double *values);

/* The power of two that brings a positive `size` into [1, 2), within the normal range. */
double fr_unit_for(double size);

#endif

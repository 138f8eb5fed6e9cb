/* A run of shuffled rows, fetched and scaled ahead of the steps.
 *
 * The steps must follow one another, but fetching scattered rows takes longer than they do and
 * does not depend on them. So each thread fetches a batch and then waits its turn to learn it. */
#ifndef FR_BATCH_H
#define FR_BATCH_H

#include "sgd/sgd.h"

/* What a sparse entry needs of its column, side by side. */
typedef struct {
    double shift, scale;
    float decay;
} fr_sgd_column;

/* The problem's columns as the kernels read them. The arrays are padded with zeros. */
typedef struct {
    const fr_sgd_problem *problem;
    double *shift, *scale, *decay, *l1; /* the last two are the penalties on w */
    fr_sgd_column *columns;             /* sparse, unless plain */
} fr_sgd_frame;

typedef struct {
    double z;
    uint32_t column;
    float decay;
} fr_sgd_entry;

typedef struct {
    const int64_t *rows;
    int64_t count;
    const double *weights; /* of all rows, or NULL */
    double steps;          /* taken before it */
    bool learn;            /* false only measures the loss */
    /* One per row, padded. `norm` is |z|^2. */
    double *y, *weight, *rate, *norm;
    double *z; /* dense: rows of fr_padded(columns), the first whole vectors of which are set */
    /* Sparse: row i is entries[offsets[i]] up to the next offset, and starts at sources[i] in X. */
    fr_sgd_entry *entries;
    int64_t *offsets, *sources;
} fr_sgd_batch;

typedef struct {
    /* Sets the rates to rate (1 + t / span)^-power. */
    void (*rates)(fr_sgd_batch *batch, double rate, double span, double power);
    /* Fills in y, weight, norm, and z or the entries. */
    void (*fetch)(const fr_sgd_frame *frame, const fr_sgd_batch *batch);
} fr_batch_kernels;

FR_DECLARE_KERNELS(fr_batch_kernels, fr_batches)

#endif

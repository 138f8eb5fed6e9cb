/* Bringing what SGD learned on some columns back into a model of the full width, in place. */
#ifndef FR_SGD_PATCH_H
#define FR_SGD_PATCH_H

#include "runtime/run.h"

/* Entry (k, j) is at[k row_stride + j column_stride]. */
typedef struct {
    double *at;
    int64_t row_stride, column_stride;
} fr_strided;

/* gainer += (1 - keep) whole, whole *= keep, and then whole[:, places] = part. `gainer.at` may be
 * NULL. Unless `keep` is 1, the rows of `whole` and `gainer` must be contiguous. */
typedef struct {
    int64_t rows;
    fr_strided whole, part, gainer;
    double keep;
} fr_patch;

/* The caller owns the arrays. */
typedef struct {
    const fr_patch *list; /* applied in this order */
    int64_t count, width;
    const int64_t *places; /* in rising order */
    int64_t place_count;
} fr_patches;

/* Cannot fail or be interrupted. */
void fr_apply_patches(int threads, fr_patches *patches);

#endif

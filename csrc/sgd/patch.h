/* Bringing what SGD learned on some columns back into a model of the full width, in place. */
#ifndef FR_SGD_PATCH_H
#define FR_SGD_PATCH_H

#include "runtime/run.h"

/* whole *= keep, and then whole[:, places] = part. The caller owns the arrays, all in C order. */
typedef struct {
    int64_t rows, width, count;
    double *whole, keep;
    double *heir; /* optional, rows x (width - 1): gains what `keep` takes from whole[:, 1:] */
    const double *part;
    const int64_t *places; /* NULL for all */
} fr_patch;

/* Cannot fail or be interrupted. */
void fr_apply_patch(int threads, const fr_patch *patch);

#endif

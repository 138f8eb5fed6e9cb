/* Shifting and scaling the columns of X into a new array. Of a sparse X only the stored values are
 * written, and they are not shifted. */
#ifndef FR_DESIGN_RESCALE_H
#define FR_DESIGN_RESCALE_H

#include "design/design.h"
#include "runtime/run.h"

typedef struct {
    const fr_design *x;
    const double *shift, *scale;
    bool inverse;   /* x scale + shift instead of (x - shift) / scale */
    void *out;      /* the caller's: contiguous, and of X's type */
    bool by_column; /* `out` is in Fortran order, which X must be too */
} fr_rescaling;

/* NaN passes through. Fails with FR_NOT_FINITE if a result is infinite, or a shift or scale is not
 * finite. */
fr_status fr_rescale(fr_run *run, const fr_rescaling *job);

typedef struct {
    /* Does `count` rows from `start` on, and returns the largest magnitude written. */
    double (*rows)(const fr_rescaling *job, int64_t start, int64_t count);
} fr_rescale_kernel;

FR_DECLARE_KERNELS(fr_rescale_kernel, fr_rescaler)

#endif

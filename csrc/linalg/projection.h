/* The minimum-norm point of an affine space, by QR. */
#ifndef FR_LINALG_PROJECTION_H
#define FR_LINALG_PROJECTION_H

#include "runtime/run.h"

/* Subtracts from each of the `count` rows of x the combination of the `directions` rows of `span`
 * that leaves it the least norm. Rows have `length` entries; each whose index is a multiple of a
 * positive `period` (an intercept) moves along but does not count towards the norm. Overwrites
 * `span`. */
fr_status fr_project_out(fr_run *run, double *span, int64_t directions, double *x, int64_t count,
                         int64_t length, int64_t period);

#endif

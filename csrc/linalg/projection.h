#ifndef FR_LINALG_PROJECTION_H
#define FR_LINALG_PROJECTION_H

#include "runtime/run.h"

/* Subtracts from each of the `count` rows of x the combination of the `directions` rows of `span`
 * that makes it shortest. Rows have `length` entries; each whose index is a multiple of a positive
 * `period` (an intercept) moves along but does not count towards the length. Overwrites `span`. */
fr_status fr_shorten(fr_run *run, double *span, int64_t directions, double *x, int64_t count,
                     int64_t length, int64_t period);

#endif

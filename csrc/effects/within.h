/* The within transformation: replacing columns z with their residuals from a weighted least-squares
 * fit of the effects, z - D c.
 *
 * The other factors' part of c solves S u = B'WM z, in the terms of sweep.h. That is done by
 * conjugate gradients, whose preconditioner is strengthened whenever they prove slow. */
#ifndef FR_EFFECTS_WITHIN_H
#define FR_EFFECTS_WITHIN_H

#include "design/pass.h"
#include "effects/preconditioner.h"

/* The caller owns the arrays. All but the weights have rows of `width`, a multiple of FR_QUAD. */
typedef struct {
    const double *weights; /* by row, and positive in those that are kept; NULL for ones */
    int64_t width;
    double *z;
    double *coefficients; /* c is added to these: a row for each group, and then for each unknown */
    /* Three rows are written: the weighted sums of squares of z, of M z, and of the residuals. */
    double *squares;
    double tolerance;                   /* of the residuals, relative to their length */
    fr_preconditioning preconditioning; /* the one to start with; on return, the last one used */
    int64_t iterations;                 /* are added to this */
    bool converged;
} fr_within_job;

fr_status fr_take_within(fr_run *run, const fr_effects *effects, fr_within_job *job);

/* Writes the rows (x, y, zeros) of `width` doubles, with all zeros where `dropped` is not zero. y
 * is less the offset. `dropped` may be NULL. */
fr_status fr_load_columns(fr_run *run, const fr_data *data, const uint8_t *dropped, int64_t width,
                          double *z);

#endif

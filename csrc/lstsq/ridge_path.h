/* The ridge path: the systems (R'R + shift) x = b for many shifts, from one reduction.
 *
 * With R'^-1 R^-1 = Q T Q' and basis = Q' R'^-1, the inverse of R'R + shift is
 *
 *     basis' (I + shift T)^-1 basis.
 *
 * It works on the inverse of R, where columns of huge values are negligible; in R'R they would
 * swamp the rest. */
#ifndef FR_LSTSQ_RIDGE_PATH_H
#define FR_LSTSQ_RIDGE_PATH_H

#include "runtime/run.h"

typedef struct {
    int64_t unknowns, targets, count;
    const double *cholesky; /* R, upper triangular; a row of zeros holds its unknown at zero */
    const double *right;    /* [target][unknown]: b if `plain`, and otherwise R'^-1 b */
    bool plain;
    const double *normal; /* optional: x is confined to the vectors orthogonal to this */
    const double *shifts; /* `count` of them, rising from zero */
} fr_ridge_systems;

/* The run owns the arrays. */
typedef struct {
    int64_t unknowns, targets, size, ld;
    int64_t fits; /* the leading shifts that it serves: larger ones need a factor of their own */
    double *conditions; /* about the condition number of each one's system */
    double *basis;      /* size x unknowns, in rows of ld */
    double *lower,
        *inverse_pivots; /* [fit][size]: I + shift T, factored; see fr_tridiagonal_kernels */
    double *coordinates; /* [target][fit][size]: x is basis' coordinates */
} fr_ridge_path;

fr_status fr_ridge_path_init(fr_run *run, const fr_ridge_systems *systems, fr_ridge_path *f);

/* Adds x to `solutions`, which is [target][fit][ld]. Unless `diagonals` is NULL, writes to it those
 * of the inverses, as [fit][ld]. */
fr_status fr_ridge_path_solve(fr_run *run, const fr_ridge_path *f, double *solutions,
                              double *diagonals);

/* The same outputs, in rows of `unknowns`, from a Cholesky factor for each shift. That takes a
 * fifth of the reduction's time for each, but it works on R'R. So `condition` is set to about the
 * largest condition number, and the outputs hold only if that is at most `worst`. The right sides
 * must be `plain`, and R has no row of zeros. */
fr_status fr_ridge_solve_each(fr_run *run, const fr_ridge_systems *systems, double worst,
                              double *solutions, double *diagonals, double *condition);

#endif

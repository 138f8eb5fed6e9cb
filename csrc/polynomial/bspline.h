/* The B-spline basis of a column, by the Cox-de Boor recurrence on the knots t:
 *
 *   B[j, 0](x) = 1 if t[j] <= x < t[j + 1], and otherwise 0
 *   B[j, d](x) = (x - t[j]) / (t[j + d] - t[j]) B[j, d - 1](x)
 *              + (t[j + d + 1] - x) / (t[j + d + 1] - t[j + 1]) B[j + 1, d - 1](x)
 *
 * The first and last intervals reach to infinity, which continues their polynomials. */
#ifndef FR_BSPLINE_H
#define FR_BSPLINE_H

#include "runtime/run.h"

/* The caller owns all the arrays. */
typedef struct {
    int64_t count, degree;
    const double *knots; /* count + degree + 1, not falling, with each end degree + 1 times */
    const double *x;
    int64_t rows;
    double *out; /* count rows of fr_padded(rows): function j at each x */
} fr_bspline;

typedef struct {
    fr_status (*basis)(fr_run *run, const fr_bspline *spline);
} fr_bspline_kernels;

FR_DECLARE_KERNELS(fr_bspline_kernels, fr_bsplines)

#endif

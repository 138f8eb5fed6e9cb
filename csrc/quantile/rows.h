/* The work of an interior-point iteration on each row. It never sees X.
 *
 * A row's weighted residual is split as above - below, both positive. Its dual d lies between
 * quantile - 1 and quantile, at the distances `from_low` and `from_high`, which sum to 1. At the
 * optimum the products above from_high and below from_low are zero; on the way they are about mu.
 *
 * Arrays hold `count` doubles, a multiple of FR_PAD. A row of zero weight has a residual of zero,
 * whatever it holds. */
#ifndef FR_QUANTILE_ROWS_H
#define FR_QUANTILE_ROWS_H

#include "simd/isa.h"

typedef struct {
    int64_t count;
    const double *weight;
    double *above, *below, *from_low, *from_high;
    double *residual; /* weighted */
    double *above_step, *below_step, *dual_step;
    double *scaling; /* in Newton's step, the change in d for a unit of weighted residual */
} fr_interior_rows;

/* The lengths at which the primal and the dual part of a step are taken. */
typedef struct {
    double primal, dual;
} fr_step_lengths;

/* The corrector aims at this mu, and makes up for this share of what the predictor's step, being
 * linear, left out of the products. */
typedef struct {
    double mu, share;
} fr_correction;

/* Statistics of a step. The first two merge by maximum: they are 1 over the longest primal and
 * dual lengths that stay inside. At lengths (p, d) the products then sum to
 * GAP + p BY_PRIMAL + d BY_DUAL + p d BY_BOTH. */
enum {
    FR_STEP_PRIMAL_RATE,
    FR_STEP_DUAL_RATE,
    FR_STEP_GAP,
    FR_STEP_BY_PRIMAL,
    FR_STEP_BY_DUAL,
    FR_STEP_BY_BOTH,
};

typedef struct {
    /* Sets the weighted residuals from y and the fitted values z, and returns their summed size. */
    double (*residuals)(const fr_interior_rows *rows, const double *y, const double *z);
    /* Puts each row where both of its products are mu, with no step pending. */
    void (*centre)(const fr_interior_rows *rows, double mu);
    /* Takes the pending step, and sets up the next Newton system: `curvature` is the row's weight
     * in its matrix, `dual` is w d, and `right_side` is the rest of the predictor's right-hand
     * side. */
    void (*advance)(const fr_interior_rows *rows, fr_step_lengths lengths, double quantile,
                    double *curvature, double *dual, double *right_side);
    /* Mehrotra's predictor, which aims at mu = 0 and changes the fitted values by z. The
     * corrector's right-hand side is the predictor's + mu `centring` + share `second_order`. */
    void (*predict)(const fr_interior_rows *rows, const double *z, double *centring,
                    double *second_order, double *statistics);
    /* Replaces the predictor's step with the corrector's. */
    void (*correct)(const fr_interior_rows *rows, const double *z, fr_correction correction,
                    double *statistics);
} fr_interior_kernels;

FR_DECLARE_KERNELS(fr_interior_kernels, fr_interior)

#endif

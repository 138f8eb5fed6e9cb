/* The linear program of quantile regression, in standardised units: minimise over b
 *
 *     sum_i w[i] pinball(y[i] - b[0] - s[i]'b[1:]) + sum_j penalty[j] |b[j]| + linear'b,
 *
 * where pinball(r) is quantile r above zero and (quantile - 1) r below, s[i] is a standardised row
 * of X, and y is taken as (y - y_shift) y_scale. A program owns nothing that it points to. */
#ifndef FR_QUANTILE_PROGRAM_H
#define FR_QUANTILE_PROGRAM_H

#include "design/pass.h"
#include "linalg/kernels.h"

#include <math.h>

typedef struct {
    const fr_data *data;
    const fr_standardisation *standardisation;
    double y_shift, y_scale;    /* which bring a typical y near 1 */
    double quantile, tolerance; /* as in fr_quantile */
    double weight; /* the sum of w over the whole data, of which `data` may be a part */
    int64_t width; /* of b and of the next three: 1 + columns */
    const double *penalty, *linear;
    const bool *fixed;     /* these entries of b stay at zero */
    bool ill_conditioned;  /* normal equations would lose too many digits */
    bool may_be_unbounded; /* the linear term may outweigh the rest */
} fr_quantile_program;

typedef struct {
    double *b; /* the start, and then the solution */
    /* Optional, one for each row: the dual solution d, which is the pinball loss's derivative,
     * or where the residual is zero the subgradient that proves the optimum. */
    double *dual;
    int64_t iterations; /* counts up over all solves */
    bool optimal, unique;
} fr_quantile_solution;

/* 1 + sum |b[j]|: about the largest sum in a fitted value, to which its rounding is relative. */
static inline double fr_quantile_magnitude(const fr_quantile_program *p, const double *b) {
    double magnitude = 1;
    for (int64_t j = 0; j < p->width; j++) magnitude += fabs(b[j]);
    return magnitude;
}

/* Writes b as the design takes it: `coef` holds the slopes, padded, and then the intercept. */
static inline void fr_quantile_load(const fr_quantile_program *p, const double *b, double *coef) {
    for (int64_t j = 1; j < p->width; j++) coef[j - 1] = b[j] * p->standardisation->scale[j - 1];
    coef[fr_padded(p->width)] = b[0];
}

/* The doubles in such a `coef`, and in a `sum` below. */
static inline int64_t fr_quantile_size(const fr_quantile_program *p) {
    return fr_padded(p->width) + FR_PAD;
}

static inline void fr_quantile_predict(const fr_quantile_program *p, fr_block *block,
                                       const double *coef, double *z) {
    block->x->ops->linear_predictor(block, coef, coef + fr_padded(p->width), 1, z);
}

static inline void fr_quantile_targets(const fr_quantile_program *p, fr_block *block, double *y) {
    fr_block_targets(block->data, block, y);
    fr_linalg()->standardise(p->y_shift, p->y_scale, y, block->ld);
}

/* Adds v[i] (1, s[i]) over the block's rows to a sum that fr_quantile_unload reads. */
static inline void fr_quantile_add(const fr_quantile_program *p, fr_block *block, const double *v,
                                   double *sum) {
    block->x->ops->transposed(block, v, 1, sum);
    sum[fr_padded(p->width)] += fr_block_sum(block, v);
}

static inline void fr_quantile_unload(const fr_quantile_program *p, const double *sum,
                                      double *out) {
    out[0] = sum[fr_padded(p->width)];
    for (int64_t j = 1; j < p->width; j++) out[j] = sum[j - 1] * p->standardisation->scale[j - 1];
}

#endif

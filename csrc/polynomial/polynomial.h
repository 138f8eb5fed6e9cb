/* Polynomial regression: for each target, the minimum of sum w r^2 + alpha |raw slopes|^2.
 *
 * The fit is in a basis of products of one polynomial per column. A column's polynomials are about
 * orthonormal over its values, and follow from
 *
 *     p_0 = 1,   p_(k+1) = normaliser_k ((scale x - centre_k) p_k - beta_k p_(k-1)).
 *
 * Terms and raw monomials are both in the order 1, x1, ..., xp, x1 x1, x1 x2, ... */
#ifndef FR_POLYNOMIAL_H
#define FR_POLYNOMIAL_H

#include "design/pass.h"
#include "penalty/penalty.h"

typedef struct {
    double centre, beta, normaliser;
} fr_recurrence;

/* The caller owns the arrays. */
typedef struct {
    int64_t degree, terms; /* the terms include the constant */
    double *scales;        /* per column; powers of two */
    fr_recurrence *steps;  /* [column][degree] */
} fr_basis;

/* Chooses the basis, and fits. `coef` (in the basis) and `raw` are [target][terms]. X is dense.
 * Of the penalty it reads l2, which is alpha, and the factors. Sets `rank` only if alpha is zero.
 */
fr_status fr_fit_polynomial(fr_run *run, const fr_data *data, const fr_penalty *penalty,
                            const fr_basis *basis, double *coef, double *raw, int64_t *rank);

/* `slopes` is [target][terms - 1], and `out` is [row][target]. */
fr_status fr_predict_polynomial(fr_run *run, const fr_design *x, const fr_basis *basis,
                                const double *slopes, const double *intercepts, int64_t targets,
                                double *out);

#endif

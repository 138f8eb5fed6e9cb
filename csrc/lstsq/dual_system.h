/* Least squares through the rows. With A the centred rows times the roots of their weights, the
 * shortest solution is coef = A'v, where (A A' + alpha) v = the centred, weighted y. */
#ifndef FR_DUAL_SYSTEM_H
#define FR_DUAL_SYSTEM_H

#include "design/columns.h"
#include "linalg/factor.h"
#include "lstsq/weighted_rows.h"

/* It points into itself, so it must not be copied. The run owns the memory. */
typedef struct {
    fr_run *run;
    bool intercept;
    int64_t size, targets;
    int64_t most_rank; /* that A can have */
    fr_columns x, y;
    fr_weighted_rows a;
    double *right; /* [target][row], times the scales of y */
    double *gram;  /* A A', laid out as fr_gram's */
    double alpha;  /* of the factor, in the unit of A */
    fr_factor factor;
} fr_dual;

/* Whether X is stored densely and is wide enough for this to pay. */
bool fr_suits_dual(const fr_design *x);

/* `alpha` is the largest that will be used, against the weights as passes see them. */
fr_status fr_dual_init(fr_run *run, const fr_data *data, bool intercept, double alpha, fr_dual *d);

/* Takes d->gram. For `in_float32` see fr_gram. */
fr_status fr_dual_gram(fr_dual *d, bool in_float32);

/* Factors A A' + alpha, and estimates its condition number. Far past `worst_condition`, rows are
 * dropped. With an intercept and a penalty, the factor serves only vectors orthogonal to a.root. */
fr_status fr_dual_factor(fr_dual *d, double alpha, double worst_condition, double *condition);

/* amounts = v for each target, by the factor alone. */
void fr_dual_solve(const fr_dual *d, double *amounts);

/* The user's coefficients, intercept first, for `count` vectors v of the targets in turn. */
fr_status fr_dual_coefficients(const fr_dual *d, const double *amounts, int64_t count,
                               double *coef);

#endif

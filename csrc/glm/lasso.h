/* Least squares with an L1 penalty or positive coefficients: for a target, the minimum of
 *
 *     weighted mean of r^2 / 2 + l1 |coef|_1 + l2 |coef|^2 / 2.
 *
 * It is found from the normal equations where those are cheap, and otherwise on working sets. */
#ifndef FR_LASSO_H
#define FR_LASSO_H

#include "glm/covariance.h"
#include "glm/working_set.h"

/* It points into itself, so it must not be copied. The run owns the memory. */
typedef struct {
    fr_run *run;
    const fr_data *data;
    bool intercept;
    /* Of the last solve. */
    fr_result result;
    double duality_gap;

    bool by_covariance;
    fr_covariance covariance;
    int64_t target; /* that `search` is for, or -1 */
    fr_data column;
    double *y;
    fr_allocation *mark;
    fr_l1 search;
} fr_lasso;

/* `solves` is about how many penalties each target will be fitted with. */
fr_status fr_lasso_init(fr_run *run, const fr_data *data, bool intercept, int64_t solves,
                        fr_lasso *s);

/* The least l1 at which all of the first target's slopes are zero. */
fr_status fr_lasso_threshold(fr_lasso *s, bool positive, double *l1);

/* `coef` is the intercept and then the slopes; it is also the start, if `warm`. */
fr_status fr_lasso_fit(fr_lasso *s, int64_t target, fr_strength strength, bool warm,
                       const fr_options *options, double *coef);

/* Fits the first target at each of the falling `alphas` times `unit`, each from the one before.
 * Writes each fit's weighted mean squared error on `held_out`, and counts those that stop short. */
fr_status fr_lasso_path(fr_lasso *s, fr_strength unit, const double *alphas, int64_t count,
                        const fr_options *options, const fr_data *held_out, double *errors,
                        int64_t *unfinished);

#endif

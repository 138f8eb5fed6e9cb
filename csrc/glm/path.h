/* A regularisation path: the optimum under each of a falling list of multiples of a penalty. */
#ifndef FR_GLM_PATH_H
#define FR_GLM_PATH_H

#include "glm/problem.h"

/* The caller owns the arrays, which have an entry or a row for each of the `count` alphas. */
typedef struct {
    int64_t count;
    /* If `relative`, they are given as shares of the largest useful alpha, and come back whole. */
    double *alphas;
    bool relative;
    fr_options options;      /* its observer is called with the objective after each alpha */
    const fr_data *held_out; /* optional */

    double *coef;                 /* optional: rows of fr_parameters doubles */
    double *loss, *held_out_loss; /* weighted means, without the penalty */
    double *duality_gap;          /* as fr_result's */
    int64_t *iterations;
    uint8_t *converged;
    const double *separation; /* as fr_result's; the run owns it */
} fr_path;

/* The least multiple of the penalty at which every penalised coefficient is zero, or as near as its
 * bounds allow. Unpenalised ones are fitted first. Infinite without an L1 part. */
fr_status fr_largest_alpha(fr_run *run, const fr_problem *problem, double *alpha);

fr_status fr_fit_path(fr_run *run, const fr_problem *problem, fr_path *path);

#endif

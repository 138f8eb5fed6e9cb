/* Proximal Newton for a problem with an L1 penalty or bounds.
 *
 * Where the columns are many, it runs on a *working set* of them: those in use and those nearest to
 * it, at most half of all. A pass over the whole of X then shows whether any other column wants in.
 * The set and its Hessian last from one penalty to the next. */
#ifndef FR_GLM_WORKING_SET_H
#define FR_GLM_WORKING_SET_H

#include "glm/covariance.h"
#include "optim/proximal_newton.h"

/* It points into itself, so it must not be copied. */
typedef struct {
    fr_glm_objective whole;
    fr_scaled_penalty penalty; /* its alpha is the caller's to set */
    /* If the outputs may shift together, the one that stays at zero in unpenalised terms; or -1. */
    int64_t anchor;
    fr_point at;    /* without the penalty */
    bool evaluated; /* its value and gradient are up to date */
    double *last_step;
    int64_t solves;
    bool cold; /* it stands at the null model */

    int64_t *columns, count; /* the working set; all columns once it has grown too large */
    double *priority, *spare;
    fr_allocation *mark; /* the rest lives after this */
    fr_design design;
    fr_data data;
    fr_glm_objective part;
    fr_scaled_penalty part_penalty;
    fr_proximal newton;
} fr_working_set;

/* Measures the data, unless `covariance` stands for it, and stands at the null model. The run owns
 * the memory. A solve may release whatever is allocated after an earlier solve. */
fr_status fr_working_set_init(fr_run *run, const fr_problem *problem,
                              const fr_covariance *covariance, fr_working_set *s);

/* Sets the terms to the problem's. With `only_unpenalised`, the others are fixed near zero. */
void fr_working_set_penalise(fr_working_set *s, bool only_unpenalised);

/* Moves to the user's parameters `start`, unless they are far worse than the null model. */
fr_status fr_working_set_move(fr_working_set *s, const double *start);

/* Moves to the optimum. Carries on the search's count; its curve must have room already. */
fr_status fr_working_set_solve(fr_working_set *s, const fr_options *options, fr_search *search);

/* Brings the value and gradient of s->at up to date. */
fr_status fr_working_set_evaluate(fr_working_set *s);

/* The user's parameters where it stands. */
void fr_working_set_coefficients(const fr_working_set *s, double *coef);

#endif

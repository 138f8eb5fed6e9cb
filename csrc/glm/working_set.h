/* Proximal Newton for a problem with an L1 penalty or bounds.
 *
 * Where the columns are many, it runs on a *working set* of them: those in use and those nearest to
 * it, at most three quarters of all. A pass over the whole of X then shows whether any other column
 * wants in. The set and its Hessian last from one penalty to the next. */
#ifndef FR_GLM_WORKING_SET_H
#define FR_GLM_WORKING_SET_H

#include "glm/covariance.h"
#include "glm/set_gram.h"
#include "glm/set_size.h"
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
    bool cold; /* it stands at the null model */

    int64_t *columns, count; /* the working set; all columns once it has grown too large */
    bool *inside;            /* for each column, whether it is in the set */
    int64_t openings;        /* how many sets there have been */
    bool on_path;            /* the caller's to set, if each set will serve many alphas */
    double *priority, *spare;
    fr_allocation *gram_mark, *mark; /* `gram` lives after the first, and the rest after both */
    fr_set_gram gram;                /* in use if it has slots */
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

/* On wide least squares, the alpha below which rounding hides the whole penalty; otherwise zero.
 * Its fit is as near to that of any smaller alpha as can be told. */
double fr_least_alpha(const fr_working_set *s);

/* Moves to the optimum. Carries on the search's count; its curve must have room already. */
fr_status fr_working_set_solve(fr_working_set *s, const fr_options *options, fr_search *search);

/* The same on the columns that are not fixed at zero, which needs no pass over the others. */
fr_status fr_working_set_solve_free(fr_working_set *s, const fr_options *options,
                                    fr_search *search);

/* Brings the value and gradient of s->at up to date. */
fr_status fr_working_set_evaluate(fr_working_set *s);

/* The user's parameters where it stands. */
void fr_working_set_coefficients(const fr_working_set *s, double *coef);

/* The steps of a solve, for one that follows a path. */

static inline bool fr_has_all_columns(const fr_working_set *s) {
    return s->count == s->whole.width - 1;
}

/* Starts the solver on the `count` columns of highest priority, and perhaps some of the last set.
 */
fr_status fr_working_set_open(fr_working_set *s, int64_t count);

/* Hands s->at to the solver. */
fr_status fr_working_set_hand_over(fr_working_set *s);

/* All the unknowns, from those of the set. */
void fr_working_set_widen(const fr_working_set *s, const double *part, double *x);

/* Turns all the unknowns into the user's parameters, in place. */
void fr_working_set_to_user(const fr_working_set *s, double *x);

#endif

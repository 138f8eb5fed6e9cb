/* A generalised linear model with an L1 penalty or positive coefficients.
 *
 * Where the columns are many, proximal Newton runs on a copy of a *working set*: those in use and
 * those nearest to it, at most half of all. A pass over the whole of X then shows whether any
 * other column wants in. The set and its Hessian last from one penalty to the next. */
#ifndef FR_WORKING_SET_H
#define FR_WORKING_SET_H

#include "glm/glm.h"
#include "optim/proximal_newton.h"

/* It points into itself, so it must not be copied. */
typedef struct {
    fr_loss loss;
    fr_strength strength;
    int64_t anchor; /* the score whose intercept stays at zero, if the scores may shift; or -1 */
    int64_t solves;
    bool cold;
    bool closed; /* for one score: slopes at zero stay there */

    fr_glm_objective whole;
    fr_penalty penalty;
    fr_point at; /* without the penalty */
    bool evaluated;

    int64_t *columns, count; /* the working set; all columns once it has grown too large */
    double *priority, *spare;
    fr_allocation *mark; /* the rest lives after this */
    fr_design design;
    fr_data data;
    fr_glm_objective part;
    fr_penalty part_penalty;
    fr_proximal newton;
} fr_l1;

/* The model's penalty, against the mean of the loss. `weight` is the sum of the weights as passes
 * see them. */
fr_strength fr_strength_of(const fr_glm *model, double weight);

/* Measures the data and stands at the null model; the model's penalty is not read. The run owns
 * the memory. A solve may release whatever is allocated after an earlier solve. */
fr_status fr_l1_init(fr_run *run, const fr_glm *model, fr_l1 *s);

/* Moves to the optimum: from where it stands, or from the user's coefficients `start` unless those
 * are NULL or worse than the null model. result->curve must have its room already. */
fr_status fr_l1_solve(fr_l1 *s, fr_strength strength, const double *start, fr_options options,
                      fr_result *result);

/* Brings the value and gradient of s->at up to date. */
fr_status fr_l1_evaluate(fr_l1 *s);

/* The user's coefficients where it stands. */
void fr_l1_coefficients(const fr_l1 *s, double *coef);

/* An empty result with room for the curve. */
fr_status fr_l1_result(fr_run *run, int64_t max_iterations, fr_result *result);

/* fr_glm_fit for such a model. */
fr_status fr_l1_fit(fr_run *run, const fr_glm *model, const fr_glm_settings *settings, double *coef,
                    fr_glm_result *result);

#endif

/* A fit is a value: fr_fit(problem, settings) gives coefficients and an fr_result. */
#ifndef FR_GLM_PROBLEM_H
#define FR_GLM_PROBLEM_H

#include "design/pass.h"
#include "loss/loss.h"
#include "optim/minimize.h"
#include "penalty/penalty.h"

/* Minimise the weighted mean of loss(intercept + x'b + offset, extras) + penalty(b).
 *
 * Its parameters are held as [output][1 + columns], intercept first, and then the extras. Every
 * output has the same penalty. */
typedef struct {
    const fr_data *data;
    fr_family family;
    fr_penalty penalty;
    bool intercept;
    bool firth;    /* fr_fit adds Firth's penalty; see glm/firth.h */
    bool on_means; /* centres even a column with one outlying row on its mean */
} fr_problem;

static inline int64_t fr_parameters(const fr_problem *p) {
    return p->family.outputs * (1 + p->data->x->columns) + p->family.extras;
}

typedef struct {
    fr_solver solver;   /* for a smooth penalty; any other is fitted by proximal Newton */
    fr_options options; /* the fit sets `negligible` and `verifier` */
    bool warm;          /* start from the parameters passed in; an extra of NaN is not given */
    /* For FR_GD: a fixed rate or zero, and whether it steps in the user's units. */
    double rate;
    bool raw;
} fr_settings;

/* The run owns the arrays. */
typedef struct {
    fr_search search;
    int64_t rank; /* of the centred columns, or -1 if the Hessian was never factored */
    /* If the optimum lies at infinity: for each coefficient, how far it moves the linear predictor
     * on the way there. Otherwise NULL. */
    const double *separation;
    bool norm_unsure;   /* the fit is an optimum, but may not be the one of minimum norm */
    double duality_gap; /* of least squares with a penalty that is not smooth */
} fr_result;

#endif

/* Fitting a generalised linear model: the start, the solver, and the checks on where it ends. */
#ifndef FR_GLM_H
#define FR_GLM_H

#include "glm/objective.h"
#include "optim/minimize.h"

typedef enum { FR_AUTO, FR_NEWTON, FR_NEWTON_CG, FR_LBFGS, FR_BFGS, FR_DFP, FR_GD } fr_solver;

typedef struct {
    fr_solver solver;
    fr_options options; /* the fit sets `negligible` and `judge` */
    bool warm;          /* start from the coefficients passed in */
    /* For FR_GD: a fixed rate or zero, and whether it steps in the user's units. */
    double rate;
    bool raw;
} fr_glm_settings;

typedef struct {
    fr_result search;
    int64_t rank; /* of the centred columns, or -1 if the Hessian was never factored */
    /* If the optimum lies at infinity: for each unknown, how far it moves the scores on the way
     * there. Otherwise NULL. The run owns it. */
    const double *separation;
    bool longer; /* the fit is the best, but its slopes may not be the shortest that give it */
} fr_glm_result;

/* `coef` is [score][1 + columns], intercept first. Of equally good fits, gives the shortest. */
fr_status fr_glm_fit(fr_run *run, const fr_glm *model, const fr_glm_settings *settings,
                     double *coef, fr_glm_result *result);

#endif

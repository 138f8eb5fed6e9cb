/* Minimising a function of which nothing is known: the method, and the test of where it ends. */
#ifndef FR_OPTIM_MINIMIZE_FUNCTION_H
#define FR_OPTIM_MINIMIZE_FUNCTION_H

#include "optim/function.h"
#include "optim/minimize.h"

typedef struct {
    fr_solver solver;   /* not FR_AUTO */
    fr_options options; /* the call sets `stopping` and `verifier` */
    double rate;        /* for gradient descent: a fixed rate, or zero */
    /* If not negative, the only test is that no entry of the gradient is larger than this. */
    double gradient_tolerance;
    double *inverse_hessian; /* optional, for BFGS and DFP: size x size, to be written */
} fr_function_settings;

/* Moves x to a local minimum. result->at then holds the true value and gradient at x. */
fr_status fr_minimize_function(fr_run *run, const fr_function_callbacks *f,
                               const fr_function_settings *settings, double *x, fr_search *result);

#endif

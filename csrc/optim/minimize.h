/* The one driver: propose a step, test for convergence, search along it, learn from it. */
#ifndef FR_MINIMIZE_H
#define FR_MINIMIZE_H

#include "optim/direction.h"

typedef struct {
    /* Stops at a gap of at most tolerance |value| + negligible, after taking that last step. */
    double tolerance, negligible;
    int64_t max_iterations;
    /* Optional: a sound rule that checks each claim of convergence by one that is not. */
    fr_direction *judge;
    /* Optional: called after each iteration; true stops the run as interrupted. */
    bool (*observe)(void *host, double value);
    void *host;
} fr_options;

typedef enum {
    FR_CONVERGED,
    FR_ITERATION_LIMIT,
    FR_STALLED, /* no step lowers the value, though the gap is not small */
} fr_outcome;

/* Start from zeros; a second search with the same result carries on its count and its curve.
 * The run owns the arrays. */
typedef struct {
    fr_outcome outcome;
    int64_t iterations, evaluations;
    double value, gap;
    double *last_step;       /* as proposed */
    const fr_factor *factor; /* behind it, or NULL */
    double *curve;           /* the value after each iteration */
    int64_t curve_room;
} fr_result;

/* Moves x to the minimum. FR_NOT_FINITE means that the start is outside the domain. */
fr_status fr_minimize(fr_direction *direction, const fr_options *options, double *x,
                      fr_result *result);

#endif

/* The one driver: propose a step, test for convergence, search along it, learn from it. */
#ifndef FR_OPTIM_MINIMIZE_H
#define FR_OPTIM_MINIMIZE_H

#include "optim/direction.h"

/* A test of convergence for a function whose value says nothing of its scale. */
typedef struct fr_stopping fr_stopping;
struct fr_stopping {
    /* The gap to stop at; if `stalled`, the largest that rounding can account for. */
    double (*goal)(fr_stopping *self, const fr_point *at, bool stalled);
    /* Looks around a point that is claimed to be a minimum, along `step` and along `concave` (which
     * may be NULL). Writes a lower point to `to` if that refutes the claim, and otherwise the point
     * to end on. */
    fr_status (*confirm)(fr_stopping *self, const fr_point *at, const double *step,
                         const double *concave, fr_point *to, bool *confirmed);
};

typedef struct {
    /* Stops at a gap of at most tolerance |value| + negligible, after taking that last step. */
    double tolerance, negligible;
    int64_t max_iterations;
    /* Optional: in place of that test. */
    fr_stopping *stopping;
    /* Optional: a reliable rule that checks each claim of convergence by one that is not. Its step
     * is taken where the claim was wrong, or where the other's step led nowhere. */
    fr_direction *verifier;
    /* Optional: called after each iteration; true stops the run as interrupted. */
    bool (*observe)(void *host, double value);
    void *host;
} fr_options;

/* A search that can get no lower has converged if its gap is within this many times `negligible`:
 * the rounding of a gradient lies that far above the rounding of a perfect fit's value. */
#define FR_ROUNDING_MARGIN 1e8

typedef enum {
    FR_CONVERGED,
    FR_ITERATION_LIMIT,
    FR_STALLED,  /* no step lowers the value, though the gap is not small */
    FR_DIVERGED, /* a fixed rate is too high; x is left as it was */
} fr_outcome;

/* Start from zeros; a second search with the same result carries on its count and its curve.
 * The run owns the arrays. */
typedef struct {
    fr_outcome outcome;
    int64_t iterations;
    double value, gap;
    fr_point at; /* the latest point; without `stopping`, the last step leaves its gradient stale */
    double working_rate;     /* after FR_DIVERGED, a rate that does not diverge */
    double *last_step;       /* as proposed */
    const fr_factor *factor; /* behind it, or NULL */
    bool nearly_singular;    /* see fr_direction */
    double *curve;           /* the value after each iteration */
    int64_t curve_room;
} fr_search;

/* Counts an iteration that ended at `value`, adds it to the curve, and tells the observer. */
fr_status fr_record(fr_run *run, const fr_options *options, double value, fr_search *result);

/* Moves x to the minimum. FR_NOT_FINITE means that the start is outside the domain. */
fr_status fr_minimize(fr_direction *direction, const fr_options *options, double *x,
                      fr_search *result);

#endif

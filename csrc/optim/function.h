/* A caller's function as an objective. Derivatives that it lacks are taken by differences. */
#ifndef FR_OPTIM_FUNCTION_H
#define FR_OPTIM_FUNCTION_H

#include "optim/objective.h"

/* Each callback returns true to stop the run as interrupted. */
typedef struct {
    int64_t size;
    void *host;
    bool has_gradient;
    /* `gradient` is NULL without `has_gradient`, and need not be set if the value is not finite. */
    bool (*evaluate)(void *host, const double *x, double *value, double *gradient);
    /* Optional: the whole Hessian, in rows `ld` apart. */
    bool (*hessian)(void *host, const double *x, double *h, int64_t ld);
    /* Optional: out = Hessian v. */
    bool (*product)(void *host, const double *x, const double *v, double *out);
} fr_function_callbacks;

typedef struct {
    fr_objective base;
    fr_function_callbacks f;
    /* The size that each unknown is taken to have while it is near zero. */
    double *typical;
    /* The point of the Hessian, the gradient there, and 1 / the size of each unknown. */
    double *centre, *centre_gradient, *weight;
    double *moved, *nudged, *axis;
} fr_function_objective;

/* The run owns the memory. */
fr_status fr_function_init(fr_run *run, const fr_function_callbacks *f, const double *start,
                           fr_function_objective *o);

static inline double fr_size_of(const fr_function_objective *o, const double *x, int64_t j) {
    double size = __builtin_fabs(x[j]);
    return size > o->typical[j] ? size : o->typical[j];
}

#endif

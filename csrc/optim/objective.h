/* A smooth function to minimise: all that an optimiser knows of a problem. */
#ifndef FR_OPTIM_OBJECTIVE_H
#define FR_OPTIM_OBJECTIVE_H

#include "linalg/factor.h"

typedef struct fr_objective fr_objective;

struct fr_objective {
    fr_run *run;
    int64_t size;

    /* Outside the domain, the value is infinite or NaN. */
    fr_status (*evaluate)(fr_objective *self, const double *x, double *value, double *gradient);
    /* Writes the upper triangle of the Hessian to h->r: from one in `stride` of the function's
     * terms, and with `in_float32` to single precision. */
    fr_status (*hessian)(fr_objective *self, const double *x, int64_t stride, bool in_float32,
                         fr_factor *h);
    /* Fixes the point of the products that follow, and gives the Hessian's diagonal there. Where
     * `sensitivity` is set, `diagonal` may be NULL, which is cheaper. */
    fr_status (*linearise)(fr_objective *self, const double *x, double *diagonal);
    fr_status (*hessian_product)(fr_objective *self, const double *v, double *product);

    /* The rest are hints, each of which may be left zero. */

    /* The Hessian is at least this diagonal matrix. */
    const double *least_curvature;
    /* The Hessian is near a diagonal matrix plus u u'. `linearise` writes u here with a diagonal.
     */
    double *rank_one;
    /* Moving x[j] by 1 / sensitivity[j] may change the curvature by a factor of e. Unless the
     * function is a black box, NULL means that it is quadratic. */
    const double *sensitivity;
    /* The rounding already in the data behind x[j], as a share of their spread. */
    const double *resolution;
    /* Cycles for `evaluate`, and for `hessian` with a stride of 1. */
    double evaluate_work, hessian_work;
    bool offers_float32;
    /* Terms per unknown. The Hessian from a stride s errs by about sqrt(s / redundancy), while
     * s <= most_stride. */
    double redundancy;
    int64_t most_stride;
    /* The unknowns are this many like parts. The Hessian is near a block-diagonal one, whose blocks
     * are `h` times `shares`; `shared_hessian` writes both, in `shared_work` cycles. */
    int64_t parts;
    fr_status (*shared_hessian)(fr_objective *self, const double *x, fr_factor *h, double *shares);
    double shared_work;
    /* The unknowns outnumber the terms, with no penalty. A factor would then misjudge its rank. */
    bool underdetermined;
    /* The inverse of the Hessian may be nearly sparse. */
    bool may_be_local;
    /* The search starts at what is thought to be the minimum. */
    bool starts_solved;
    /* Given the gap of Newton's step from the start, how many times farther the minimum lies. */
    double (*first_step_factor)(double gap);
    /* The minimum may lie on the boundary of the domain, so the least step may leave it. */
    bool has_boundary;
    /* Nothing is known of the function: it need not be convex, its unknowns have no natural
     * scale, and its second derivatives may be differences. */
    bool black_box;
};

typedef struct {
    double *x, *gradient, value;
} fr_point;

/* Replaces v with M^-1 v, for a positive semidefinite guess M at the Hessian. */
typedef void fr_preconditioner(void *context, double *v);

/* The largest resolution; zero without that hint. */
static inline double fr_coarsest(const fr_objective *o) {
    return o->resolution ? fr_linalg()->largest(o->resolution, o->size) : 0;
}

/* The largest |step[j]| sensitivity[j]; zero without that hint. */
double fr_scaled_length(const fr_objective *objective, const double *step);

/* Scaled lengths. A step under the first changes no curvature by more than a third. A line search
 * starts no farther out than the second, from where it can still find its way back. */
#define FR_SHORT_STEP 0.3
#define FR_LONGEST_STEP 1e5

/* Whether a step is too short to do harm, so that it may be taken without a look at its end. */
static inline bool fr_is_safe(const fr_objective *objective, const double *step) {
    return !objective->has_boundary && fr_scaled_length(objective, step) < FR_SHORT_STEP;
}

#endif

/* Passes over the grouped rows, for four columns at once. A pass is bound by looking up each row's
 * levels, so four columns cost little more than one.
 *
 * M subtracts each group's weighted mean, and B holds the indicators of the other factors, so that
 * the Schur complement is S = B'WMB. */
#ifndef FR_EFFECTS_SWEEP_H
#define FR_EFFECTS_SWEEP_H

#include "effects/effects.h"

enum { FR_QUAD = 4 };
typedef double fr_quad
    __attribute__((vector_size(FR_QUAD * sizeof(double)), aligned(8), may_alias));

typedef struct {
    const fr_effects *effects;
    const double *weights; /* by place, or NULL for ones */
    fr_quad *z;            /* the columns of row i are z[i * stride] */
    int64_t stride;
    const fr_quad *u; /* a value for each unknown */
    fr_quad *means;   /* group g's is means[g * stride] */
} fr_sweep;

/* Each adds the part of one of the effects' tasks to `sum`, as an fr_sum does. */
typedef void fr_sweep_task(void *sweep, int64_t task, double *sum, double *scratch);

/* The first quads of a sum are weighted sums of squares: of what the pass finds, and of z. */
enum { FR_FOUND_SQUARES, FR_GIVEN_SQUARES, FR_SWEEP_SQUARES };

typedef struct {
    /* Finds M z. The squares are followed by B'WM z, and then by a double for each unknown that is
     * at least its diagonal entry of S. */
    fr_sweep_task *right_side;
    /* The squares stay zero, and are followed by S u. */
    fr_sweep_task *product;
    /* Replaces z with M (z - B u), and adds the groups' means of z - B u to `means`. */
    fr_sweep_task *residuals;
} fr_sweep_kernels;

FR_DECLARE_KERNELS(fr_sweep_kernels, fr_sweeps)

#endif

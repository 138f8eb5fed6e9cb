/* Passes over the grouped rows, for several columns at once. Much of a pass goes into finding each
 * row and its levels, so further columns cost less than the first. A *quad* is four columns.
 *
 * M subtracts each group's weighted mean, and B holds the indicators of the other factors, so that
 * the Schur complement is S = B'WMB. */
#ifndef FR_EFFECTS_SWEEP_H
#define FR_EFFECTS_SWEEP_H

#include "effects/effects.h"

enum { FR_QUAD = 4 };
enum { FR_MOST_QUADS = 4 }; /* in one pass, whose running sums then fit in registers */
typedef double fr_quad
    __attribute__((vector_size(FR_QUAD * sizeof(double)), aligned(8), may_alias));

typedef struct {
    const fr_effects *effects;
    const double *weights; /* by place, or NULL for ones */
    fr_quad *z;            /* the columns of row i start at z[i * stride] */
    int64_t stride, quads; /* the pass takes `quads` of a row's `stride` */
    const fr_quad *u;      /* [unknown][quads] */
    fr_quad *means;        /* those of group g start at means[g * stride] */
} fr_sweep;

/* Each adds the part of one of the effects' tasks to `sum`, as an fr_sum does. */
typedef void fr_sweep_task(void *sweep, int64_t task, double *sum, double *scratch);

/* A sum has rows of `quads`. The first are weighted sums of squares: of what the pass finds, and of
 * z. */
enum { FR_FOUND_SQUARES, FR_GIVEN_SQUARES, FR_SWEEP_SQUARES };

typedef struct {
    /* Finds M z. The squares are followed by B'WM z, and then by a double for each unknown that is
     * at least its diagonal entry of S. */
    fr_sweep_task *right_side;
    /* The squares stay zero, and are followed by S u. */
    fr_sweep_task *product;
    /* Replaces z with M (z - B u), and adds the groups' means of z - B u to `means`. */
    fr_sweep_task *residuals;

    /* For arrays of [count][quads], column by column: out = a'b, and out = a + factors b. The
     * second may overwrite a or b. */
    void (*dots)(const fr_quad *a, const fr_quad *b, int64_t count, int64_t quads, fr_quad *out);
    void (*combine)(const fr_quad *a, const fr_quad *factors, const fr_quad *b, int64_t count,
                    int64_t quads, fr_quad *out);
} fr_sweep_kernels;

FR_DECLARE_KERNELS(fr_sweep_kernels, fr_sweeps)

#endif

/* The parts of a direct least-squares solve.
 *
 * The system has 1 + columns unknowns, the intercept first; without one, that unknown is held at
 * zero. It is set up for s = (x - shift) scale and for (y - y_shift) y_scale. A vector t is
 * "equilibrated" if the factor's unit[j] t[j] are the coefficients of that system. */
#ifndef FR_LSTSQ_LS_SYSTEM_H
#define FR_LSTSQ_LS_SYSTEM_H

#include "design/columns.h"
#include "design/task.h"
#include "linalg/double_double.h"
#include "lstsq/least_squares.h"
#include "lstsq/sufficient_statistics.h"

#include <float.h>

/* The relative errors of a Gram matrix that is multiplied out in each type. */
static const double LS_FLOAT32_ROUNDING = 1e-7, LS_FLOAT64_ROUNDING = 2e-16;

typedef struct {
    fr_run *run;
    const fr_data *data;
    int64_t width, targets; /* the factor alone needs no targets */
    bool intercept;
    double alpha;                  /* against the weights as passes see them */
    const double *penalty_factors; /* as in fr_least_squares */

    int64_t stride; /* if above 1, the normal equations are those of a sample; see fr_pass */

    fr_standardisation standardisation, y_standardisation;
    bool measured;         /* they come from all rows, not from a guess */
    fr_factor factor;      /* its extra columns are the right-hand sides */
    double weight;         /* the sum of the weights */
    double *y_norm;        /* the root of each target's weighted sum of squares */
    double *residual_norm; /* the same of its residuals, to about the root of `rounding` */
    double rounding;       /* the relative error of the factored matrix */
    double condition;      /* about the condition number of the centred normal equations */
    double error_gain;     /* how much the factorisation's rounding grows in a solution */
} ls_system;

static inline ls_system ls_system_of(fr_run *run, const fr_data *data, bool intercept,
                                     double alpha) {
    return (ls_system){run,           data,      1 + data->x->columns,
                       data->targets, intercept, .alpha = alpha * data->weight_unit};
}

/* Allocates the factor and y_norm, which the run owns. */
fr_status ls_allocate(ls_system *s);

/* Sets both standardisations: from a few rows where that can serve, unless told to `measure`. */
fr_status ls_standardise(ls_system *s, bool measure);

/* QR's relative error in a column, which grows as the root of the number of operations. */
static inline double ls_qr_rounding(const ls_system *s) {
    return DBL_EPSILON * (8 + sqrt((double)(s->data->x->rows + 16 * s->width)) / 4);
}

/* The penalty on unknown j, which is not the intercept. */
static inline double ls_alpha(const ls_system *s, int64_t j) {
    return s->penalty_factors ? s->alpha * s->penalty_factors[j - 1] : s->alpha;
}

/* What visitors read of a system, given the address of a pointer to it. */
void ls_carry(fr_message *message, void *pointer);

/* Each fills the factor from one pass. The first leaves the normal equations, not yet
 * equilibrated; the second leaves R and Q'y. Both include the penalty. */
fr_status ls_normal_equations(ls_system *s, bool in_float32);
fr_status ls_triangularise(ls_system *s);

/* The first, and again under measured standardisations if guessed ones were far off. */
fr_status ls_checked_normal_equations(ls_system *s, bool in_float32);

/* Moves the right sides out of the factor, to `out`, which is [target][width]. */
void ls_take_right_sides(const ls_system *s, double *out);

/* Writes the rows as ls_triangularise would take them in, each as long as the factor's, but with
 * the intercept reflected out of them and into the factor's first row. */
fr_status ls_centred_rows(ls_system *s, double *rows);

/* The multiple of an equilibrated entry j that is the user's coefficient, for a y_scale of 1. */
static inline double ls_unit(const ls_system *s, int64_t j) {
    return s->factor.unit[j] * (j ? s->standardisation.scale[j - 1] : 1);
}

/* A target's coefficients are held in the units of X but times y_scale, and with the intercept of
 * the shifted columns and y. This gives the intercept of the raw ones. */
fr_dd ls_raw_intercept(const ls_system *s, int64_t target, const fr_dd *coef);

/* Iterative refinement of coef, which is [target][width], until it is as good as the input
 * allows. Makes no pass if it already is, unless `forced`. `converged` may come back false. */
fr_status ls_refine(ls_system *s, fr_dd *coef, bool forced, bool *converged);

/* Refines `count` equilibrated null vectors, and sets `norms` to the lengths of X times them. */
fr_status ls_refine_null_vectors(ls_system *s, double *vectors, int64_t count, double *norms);

/* Add the system's rows to sufficient statistics: through its equilibrated factor, with `right` the
 * Q'y of each target, or as they are. */
fr_status ls_merge_factor(const ls_system *s, const double *right, fr_ls_statistics *total);
fr_status ls_merge_rows(ls_system *s, fr_ls_statistics *total);

/* More columns than rows: solves through the rows' Gram matrix, if that is well conditioned. */
fr_status ls_solve_wide(const ls_system *s, double *coef, fr_ls_result *result);

/* Replaces z with weight (z + y) for double-double z. */
typedef struct {
    void (*weigh)(int64_t count, const double *y, const double *weight, fr_exact z);
} ls_exact_kernel;

FR_DECLARE_KERNELS(ls_exact_kernel, ls_exact)

#endif

/* A problem as a smooth function for the optimisers, which joins a design to a loss.
 *
 * Its unknowns have the layout of the problem's parameters, but belong to centred and scaled
 * columns. A smooth penalty may be part of the function; any other is left to proximal Newton.
 *
 * For a shift-invariant loss, a smooth penalty is on the coefficients less their mean over the
 * outputs, and the user's are returned so centred. The optimum is the same, and the shift is then
 * exactly free. */
#ifndef FR_GLM_OBJECTIVE_H
#define FR_GLM_OBJECTIVE_H

#include "design/columns.h"
#include "design/task.h"
#include "glm/problem.h"
#include "glm/sample.h"

/* Cycles for a row's linear predictors, loss and gradient. */
static inline double fr_glm_row_work(const fr_design *x, fr_family family) {
    return fr_products_work(x, family.outputs) + 8 * (double)fr_arguments(family);
}

/* For a pass over remote rows. The loss arrives as the same one for the instruction set there. */
void fr_carry_family(fr_message *message, fr_family *family);

/* What saves passes over the data. Only passes.c and hessian.c write to it. */
typedef struct {
    double *curvature; /* of every row, at the point of `linearise` */
    /* Remote rows keep no curvature: each pass finds it again from these. */
    double *anchor_coef, *anchor_intercepts;
    fr_point known; /* see fr_glm_remember */
    /* With few rows and one argument, an evaluation leaves its curvature for the Hessian. */
    struct {
        double *x, *curvature;
        bool valid;
    } latest;
    /* Where a pass is dearer than a Hessian, each evaluation brings that sum along. */
    struct {
        double *x, *sum;
        bool valid;
    } ahead;
} fr_glm_cache;

typedef struct {
    fr_objective base;
    const fr_data *data;
    fr_family family;
    fr_penalty penalty; /* against the mean, whether or not it is part of the function */
    bool intercept;
    int64_t width, coefficients; /* 1 + columns, and that many for each output */
    int64_t unpenalised;         /* how many columns have neither l1 nor l2 */
    bool free_shift;             /* the function is the same after a common shift of the outputs */

    fr_columns columns;
    /* Per entry of an output's row. An entry that is `fixed` stays at zero. */
    double *centre, *ridge;
    bool *fixed;
    bool off_centre;    /* some column is centred on a typical value, not on its mean */
    double *null_model; /* the unknowns that fit y without slopes */
    fr_loss_traits traits;

    int64_t stride;         /* of the sample that stands for the data; see fr_glm_use_sample */
    double rows_redundancy; /* base.redundancy and base.most_stride, for all the rows */
    int64_t rows_most_stride;
    const fr_samples *samples; /* if not NULL, these take the place of samples of blocks */

    double *coef, *intercepts, *sum; /* a pass's input and output; see blocks.h */
    fr_glm_cache cache;
    const struct fr_covariance *covariance; /* if not NULL, it stands for the data */
} fr_glm_objective;

/* Measures the data, and fails on values that are not finite. `with_penalty` makes the problem's
 * penalty, which must then be smooth, part of the function. The run owns the memory. */
fr_status fr_glm_init(fr_run *run, const fr_problem *problem, bool with_penalty,
                      fr_glm_objective *o);

/* The same without a pass and without the penalty, where the columns' statistics and the loss's
 * traits are known. The null model is left at zero. */
fr_status fr_glm_init_from(fr_run *run, const fr_problem *problem, const fr_columns *columns,
                           fr_loss_traits traits, fr_glm_objective *o);

/* The function `whole`, which has no penalty, of only some columns; `data` holds those. Their
 * unknowns keep their scale. */
fr_status fr_glm_restrict(const fr_glm_objective *whole, const fr_data *data,
                          const int64_t *columns, fr_glm_objective *part);

/* The values and gradients of `whole` at `count` points whose other coefficients are zero, given as
 * rows of the unknowns of `part`. It reads all of X once. Several points must have no extras. */
fr_status fr_glm_evaluate_through(const fr_glm_objective *whole, fr_glm_objective *part,
                                  const double *points, int64_t count, double *values,
                                  double *gradients);

/* The options with the tolerances that suit this function. */
fr_options fr_glm_options(const fr_glm_objective *o, fr_options options);

/* From now on, only one block of rows in `stride` counts. */
void fr_glm_use_sample(fr_glm_objective *o, int64_t stride);

/* From now on, the loss is this family's, which must take the same arguments. */
void fr_glm_use_family(fr_glm_objective *o, fr_family family);

/* Empties the cache, for a function that has changed. The two calls above do so. */
static inline void fr_glm_forget(fr_glm_objective *o) { fr_glm_use_family(o, o->family); }

/* Evaluates at x, and keeps the result for the next evaluation, which is free if it is at x too. */
fr_status fr_glm_remember(fr_glm_objective *o, const double *x, fr_point *at);

/* The value at x, which leaves what is remembered as it is. */
fr_status fr_glm_value(fr_glm_objective *o, const double *x, double *value);

/* Whether unknown `at` stays at zero. */
static inline bool fr_glm_is_fixed(const fr_glm_objective *o, int64_t at) {
    return at < o->coefficients && o->fixed[at % o->width];
}

/* The user's parameter for an unknown of 1; zero for an intercept or an extra. */
static inline double fr_glm_unit(const fr_glm_objective *o, int64_t at) {
    const int64_t j = at < o->coefficients ? at % o->width : 0;
    return j ? o->columns.standardisation.scale[j - 1] : 0;
}

/* Both convert in place. */
void fr_glm_to_user(const fr_glm_objective *o, double *x);
void fr_glm_from_user(const fr_glm_objective *o, double *x);

/* The most that `step` changes a linear predictor, or a difference of them, in a row of positive
 * weight. With `at`, predictors whose curvature has underflowed at that point are left out. */
fr_status fr_glm_largest_change(fr_glm_objective *o, const double *at, const double *step,
                                double *change);

/* Subtracts from entry j of each output their mean. */
void fr_glm_centre_entry(const fr_glm_objective *o, int64_t j, double *x);

/* Does so for every entry, if the shift is free. */
void fr_glm_centre_outputs(const fr_glm_objective *o, double *x);

#endif

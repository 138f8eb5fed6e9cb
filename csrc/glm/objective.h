/* The objective of a generalised linear model, which joins a design to a loss:
 *
 *     weighted mean of loss(intercept + x'coef + offset) + alpha |coef|^2 / 2.
 *
 * The optimiser's unknowns are [score][1 + columns], intercept first, and belong to centred and
 * scaled columns. Coefficients "of the user" have the same layout in the units of X.
 *
 * For a shift-invariant loss the penalty is on the coefficients less their mean over the scores,
 * and the user's are returned so centred. The optimum is the same, and the shift is exactly free.
 */
#ifndef FR_GLM_OBJECTIVE_H
#define FR_GLM_OBJECTIVE_H

#include "design/columns.h"
#include "design/task.h"
#include "glm/sample.h"
#include "loss/loss.h"
#include "optim/objective.h"

typedef struct {
    const fr_data *data;
    const fr_loss *loss;
    int64_t outputs;
    double alpha;
    bool alpha_is_for_sum; /* alpha is given against the weighted sum of the loss, not its mean */
    bool intercept;
    bool on_means; /* centres even a column with one far row on its mean */
    fr_family family;
    /* For fr_glm_fit: the share of alpha that is on |coef|_1, and a bar on negative slopes. */
    double l1_ratio;
    bool positive;
} fr_glm;

/* Cycles for a row's scores, loss and gradient. */
static inline double fr_glm_row_work(const fr_glm *model) {
    return fr_products_work(model->data->x, model->outputs) + 8 * (double)model->outputs;
}

/* What visitors read of a model. */
void fr_glm_carry(fr_message *message, fr_glm *model);

typedef struct {
    fr_objective base;
    fr_glm model;
    fr_columns columns;
    int64_t width;  /* 1 + columns */
    int64_t stride; /* of the sample that stands for the data; see fr_glm_use_sample */
    double alpha;   /* against the mean */
    /* Per entry of a score's row. An entry that is `fixed` stays at zero. */
    double *centre, *penalty;
    bool *fixed;
    bool off_centre;    /* some column is centred on a typical value, not on its mean */
    double *null_model; /* the unknowns that fit the intercepts alone */
    fr_loss_traits traits;

    double rows_redundancy;
    int64_t rows_most_stride;
    const fr_samples *samples; /* if not NULL, these take the place of samples of blocks */
    double *coef, *intercepts, *sum, *curvature;
    /* With few rows and one score, a whole evaluation leaves its curvature for the Hessian. */
    struct {
        double *x, *curvature;
        bool valid;
    } latest;
    fr_point known; /* see fr_glm_remember */
    /* Remote rows keep no curvature: each pass finds it again from these. */
    struct {
        double *coef, *intercepts;
    } anchor;
    /* Where a pass is dearer than a Hessian, each evaluation brings that sum along. */
    struct {
        double *x, *sum;
        bool valid;
    } ahead;
} fr_glm_objective;

/* Measures the data, and fails on values that are not finite. The run owns the memory. */
fr_status fr_glm_objective_init(fr_run *run, const fr_glm *model, fr_glm_objective *o);

/* From now on, only one block of rows in `stride` counts. */
void fr_glm_use_sample(fr_glm_objective *o, int64_t stride);

/* Evaluates at x, and keeps the result for the next evaluation, which is free if it is at x too. */
fr_status fr_glm_remember(fr_glm_objective *o, const double *x, double *value);

/* Whether unknown `at` stays at zero. */
static inline bool fr_glm_held(const fr_glm_objective *o, int64_t at) {
    const int64_t within = at - (o->base.size - o->width);
    return o->model.loss->constant_last && within >= 0 ? within > 0 : o->fixed[at % o->width];
}

/* Both convert in place. */
void fr_glm_to_user(const fr_glm_objective *o, double *x);
void fr_glm_from_user(const fr_glm_objective *o, double *x);

/* The most that `step` changes a score, or a difference of scores, in a row of positive weight.
 * With `at`, scores whose curvature has underflowed at that point are left out. */
fr_status fr_glm_largest_change(fr_glm_objective *o, const double *at, const double *step,
                                double *change);

/* Removes the mean over the scores from each entry, if the loss is shift-invariant. */
void fr_glm_centre_scores(const fr_glm_objective *o, double *x);

#endif

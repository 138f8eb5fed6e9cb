#include "glm/firth.h"
#include "glm/blocks.h"
#include "glm/hessian.h"
#include "glm/minimum_norm.h"
#include "glm/start.h"

#include <string.h>

/* A pivot of the information below this is a dependent column's. It is well above their rounding,
 * as the determinant must leave out the same columns at every point. */
static const double DEPENDENT_PIVOT = 1e-12;
/* Plain maximum likelihood is cheaper, and leads until it can gain less log-likelihood than this.
 * A separated level then has about that many expected events, where Firth's fit gives it 1/2. */
static const double PLAIN_GAIN = 0.3;
static const double SAME_MINIMUM = 1e-9; /* two values within this much log-likelihood */
enum { MOST_PLAIN_ITERATIONS = 30 };
/* The information is not the whole Hessian, so the last step does not square the error. */
static const double FINER_TOLERANCE = 1e-5;

/* The penalty can outweigh a row's curvature only if the variance of its predictor is above this.
 * The objective may then have several minima. */
static const double CONVEX_VARIANCE = 2;

typedef struct {
    fr_glm_objective glm; /* first, so that its `evaluate` can be replaced with the one below */
    fr_status (*plain)(fr_objective *self, const double *x, double *value, double *gradient);
    double most_variance;         /* CONVEX_VARIANCE, by the information of the mean loss */
    double per_weight;            /* 1 over the sum of the user's weights */
    fr_factor information, trial; /* of the mean loss, at the last point that was in range */
    int64_t rank;                 /* the highest that it has had */
    bool convex;                  /* near that point */
    /* The columns of R^-1 for R'R = the information, as the coefficients of `width` predictors. */
    double *inverse, *inverse_intercepts, *spare;
    fr_point
        last; /* the latest evaluation, unless its value is NaN. A search may ask for it again. */
    /* L-BFGS that starts each step from the information, which the evaluation has just factored. */
    fr_direction *scoring;
    const double *constraint; /* unless NULL, steps keep constraint'x as it is */
} firth;

static int64_t inverse_size(const fr_glm_objective *o) {
    return fr_padded(o->width) * fr_output_stride(o->width);
}

static void load_inverse(firth *f) {
    fr_glm_objective *o = &f->glm;
    const int64_t width = o->width, stride = fr_output_stride(width);
    fr_factor leading = f->information;
    for (int64_t k = 0; k < width; k++) {
        fr_zero(f->spare, width);
        f->spare[k] = 1, leading.size = k + 1;
        fr_solve_upper(&leading, f->spare);
        for (int64_t j = 0; j <= k; j++) f->spare[j] *= leading.unit[j];
        load(o, f->spare);
        f->inverse_intercepts[k] = o->intercepts[0];
        for (int64_t j = 0; j < width - 1; j++) f->inverse[j * stride + k] = o->coef[j];
    }
}

/* The gradient of log det(I) is the sum of x (x'I^-1 x) times the derivative of the row's curvature
 * by its predictor: mu for counts, and p (1 - p) (1 - 2 p) for the logit. */
static void visit_determinant(void *context, fr_block *block, double *sum) {
    const firth *f = context;
    const fr_glm_objective *o = &f->glm;
    const int64_t ld = block->ld;
    double *restrict mean = find_arguments(o, block, o->coef, o->intercepts);
    double *restrict variance = mean + ld, *restrict whitened = variance + ld;
    fr_block_add_offset(block->data, block, mean);
    fr_links()->invert(o->family.link, ld, mean);
    block->x->ops->linear_predictor(block, f->inverse, f->inverse_intercepts, o->width, whitened);
    fr_zero(variance, ld);
    for (int64_t k = 0; k < o->width; k++, whitened += ld) {
        for (int64_t i = 0; i < ld; i++) variance[i] += whitened[i] * whitened[i];
    }
    const double skew = o->family.link == FR_LOGIT; /* which spares the loop a branch */
    int64_t uncertain = 0;
    for (int64_t i = 0; i < ld; i++) {
        uncertain += (block->weight[i] > 0) & (variance[i] > f->most_variance);
        const double mu = mean[i], third = mu * (1 - skew * mu) * (1 - 2 * skew * mu);
        variance[i] = block->weight[i] > 0 ? block->weight[i] * third * variance[i] : 0;
    }
    sum[VALUE] += (double)uncertain;
    add_transposed(o, block, variance, sum);
}

static void carry_firth(fr_message *message, void *context) {
    firth *f = fr_carry_room(message, context, sizeof *f);
    carry_fields(message, &f->glm);
    FR_CARRY(message, f->most_variance);
    fr_carry_doubles(message, &f->inverse, inverse_size(&f->glm));
    fr_carry_doubles(message, &f->inverse_intercepts, f->glm.width);
}

const fr_remote_task fr_firth_tasks[] = {{visit_determinant, NULL, carry_firth}, {0}};

static fr_status evaluate(fr_objective *base, const double *x, double *value, double *gradient) {
    firth *f = (firth *)base;
    fr_glm_objective *o = &f->glm;
    if (!isnan(f->last.value) && !memcmp(x, f->last.x, (size_t)base->size * sizeof *x)) {
        *value = f->last.value, fr_copy(f->last.gradient, gradient, base->size);
        return FR_OK;
    }
    f->last.value = NAN;
    FR_TRY(f->plain(base, x, value, gradient));
    if (!isfinite(*value)) return FR_OK;
    fr_factor trial = f->trial;
    FR_TRY(base->hessian(base, x, 1, false, &trial));
    fr_equilibrate(&trial);
    FR_TRY(fr_cholesky(base->run, &trial, DEPENDENT_PIVOT));
    if (trial.rank < f->rank) { /* the determinant is zero to rounding */
        *value = INFINITY;
        return FR_OK;
    }
    f->trial = f->information, f->information = trial, f->rank = trial.rank;
    for (int64_t j = 0; j < trial.size; j++) {
        if (!fr_dropped(&trial, j))
            *value -= f->per_weight * log(trial.r[j * trial.ld + j] / trial.unit[j]);
    }

    load_inverse(f);
    load(o, x);
    fr_pass pass = products_pass(o, visit_determinant);
    pass.outputs = o->width, pass.arrays += 1 + o->width;
    pass.row_work += fr_products_work(o->data->x, o->width) / 2;
    FR_TRY(fr_run_pass(base->run, &pass, o->sum));
    f->convex = o->sum[VALUE] == 0;
    unload(o, o->sum, 1 / o->sum[WEIGHT], f->spare);
    fr_axpy(-f->per_weight / 2, f->spare, gradient, base->size);
    fr_copy(x, f->last.x, base->size), fr_copy(gradient, f->last.gradient, base->size);
    f->last.value = *value;
    return FR_OK;
}

/* Moves v to the nearest point, by the information, at which constraint'v is zero. */
static void constrain(const firth *f, double *v) {
    const int64_t width = f->glm.width;
    double *along = f->spare;
    fr_copy(f->constraint, along, width);
    fr_factor_solve(&f->information, along);
    fr_axpy(-fr_dot(f->constraint, v, width) / fr_dot(f->constraint, along, width), along, v,
            width);
}

static void precondition(void *context, double *v) {
    const firth *f = context;
    fr_factor_solve(&f->information, v);
    if (f->constraint) constrain(f, v);
}

static fr_status init(fr_run *run, const fr_problem *problem, firth *f) {
    *f = (firth){0};
    const double width = 1 + (double)problem->data->x->columns;
    FR_TRY(fr_require_memory(run, (5 + run->threads) * width * width * sizeof(double)));
    FR_TRY(fr_glm_init(run, problem, true, &f->glm));
    const fr_glm_objective *o = &f->glm;
    f->per_weight = o->data->weight_unit / o->columns.weight;
    f->most_variance = CONVEX_VARIANCE / f->per_weight;
    f->inverse = fr_doubles(run, inverse_size(o));
    f->inverse_intercepts = fr_doubles(run, o->width), f->spare = fr_doubles(run, o->width);
    f->last = (fr_point){fr_doubles(run, o->width), fr_doubles(run, o->width), NAN};
    FR_TRY(fr_factor_init(run, &f->information, o->width, 0));
    return fr_factor_init(run, &f->trial, o->width, 0);
}

/* From now on, the objective is Firth's. */
static fr_status add_determinant(firth *f) {
    fr_glm_forget(&f->glm);
    f->plain = f->glm.base.evaluate, f->glm.base.evaluate = evaluate;
    if (!(f->scoring = fr_lbfgs(&f->glm.base, precondition, f))) return FR_NO_MEMORY;
    f->scoring->reliable = true, f->scoring->factor = &f->information;
    return fr_glm_bring_hessians(&f->glm);
}

static fr_status start_from_plain_fit(firth *f, const fr_settings *settings, double *x) {
    fr_glm_objective *o = &f->glm;
    if (o->traits.unbounded) { /* every y is at one end, where the null model is far out */
        fr_zero(x, o->width);
        return FR_OK;
    }
    FR_TRY(fr_glm_start(o, &(fr_settings){.options = settings->options}, x));
    const fr_options options = {.negligible = PLAIN_GAIN * f->per_weight,
                                .max_iterations = MOST_PLAIN_ITERATIONS};
    fr_direction *direction = fr_adaptive(&o->base);
    FR_TRY(o->base.run->status);
    return fr_minimize(direction, &options, x, &(fr_search){0});
}

/* The determinant can bring the value near zero, so the tolerance is also taken of the penalty's
 * natural size, which is half a unit of log-likelihood for each coefficient. */
static fr_options with_floor(const firth *f, fr_options options) {
    options.negligible = options.tolerance * f->per_weight * (double)f->glm.width;
    return options;
}

/* Searches again from the usual start of Firth's method, and keeps the lower minimum. The first
 * search may also have started so far out that it took a column for a dependent one. */
static fr_status try_from_zero(firth *f, const fr_options *options, double *x, fr_search *search) {
    fr_objective *base = &f->glm.base;
    double *other = fr_doubles(base->run, base->size),
           *gradient = fr_doubles(base->run, base->size);
    fr_search second = {0};
    FR_TRY(base->run->status);
    const int64_t rank = f->rank;
    const bool convex = f->convex;
    FR_TRY(evaluate(base, other, &second.value, gradient));
    if (isfinite(second.value) &&
        (!convex || f->rank > rank)) { /* an offset may put zero far out */
        f->scoring->restart(f->scoring);
        FR_TRY(fr_minimize(f->scoring, options, other, &second));
        const bool lower = second.value < search->value - SAME_MINIMUM * f->per_weight;
        const bool better =
            second.outcome == FR_CONVERGED && (lower || search->outcome != FR_CONVERGED);
        if (better || f->rank > rank) fr_copy(other, x, base->size), *search = second;
    }
    return evaluate(base, x, &second.value, gradient); /* leaves the information at x */
}

fr_status fr_fit_firth(fr_run *run, const fr_problem *problem, const fr_settings *settings,
                       double *x, fr_result *result) {
    firth *f = fr_alloc(run, 1, sizeof *f); /* the result points to its factor */
    *result = (fr_result){.rank = -1};
    FR_TRY(run->status);
    FR_TRY(init(run, problem, f));
    FR_TRY(start_from_plain_fit(f, settings, x));
    FR_TRY(add_determinant(f));
    fr_options options = settings->options;
    options.tolerance *= FINER_TOLERANCE;
    options = with_floor(f, options);
    FR_TRY(fr_minimize(f->scoring, &options, x, &result->search));
    if (!f->convex || f->rank < f->glm.width)
        FR_TRY(try_from_zero(f, &options, x, &result->search));
    return fr_minimum_norm(&f->glm, options, x, result);
}

/* The row c with c'x = the user's coefficient j, up to a factor. */
static void write_constraint(const fr_glm_objective *o, int64_t j, double *c) {
    fr_zero(c, o->width);
    c[j] = 1;
    for (int64_t k = 1; j == 0 && k < o->width; k++)
        c[k] = -o->columns.mean[k - 1] * o->columns.standardisation.scale[k - 1];
}

fr_status fr_firth_tests(fr_run *run, const fr_problem *problem, fr_options options,
                         const double *coef, double *statistics) {
    firth f;
    FR_TRY(init(run, problem, &f));
    FR_TRY(add_determinant(&f));
    const int64_t width = f.glm.width;
    double *best = fr_doubles(run, width), *constraint = fr_doubles(run, width);
    double *gradient = fr_doubles(run, width), *starts = fr_doubles(run, width * width), least;
    FR_TRY(run->status);
    fr_copy(coef, best, width);
    fr_glm_from_user(&f.glm, best);
    FR_TRY(evaluate(&f.glm.base, best, &least, gradient));
    if (!isfinite(least)) return run->status = FR_NOT_FINITE;

    /* Each fit starts where the quadratic approximation about the optimum has its own. */
    f.constraint = constraint;
    for (int64_t j = 0; j < width; j++) {
        const bool absent = f.glm.fixed[j] || fr_dropped(&f.information, j);
        statistics[j] = absent ? NAN : 0;
        write_constraint(&f.glm, j, constraint);
        fr_copy(best, starts + j * width, width);
        if (!absent) constrain(&f, starts + j * width);
    }
    options = with_floor(&f, options);
    for (int64_t j = 0; j < width; j++) {
        if (isnan(statistics[j])) continue;
        fr_allocation *mark = fr_mark(run);
        double *x = starts + j * width;
        fr_search search = {0};
        FR_TRY(evaluate(&f.glm.base, x, &search.value, gradient));
        if (!isfinite(search.value)) fr_zero(x, width); /* which meets every such constraint */
        write_constraint(&f.glm, j, constraint);
        f.scoring->restart(f.scoring);
        FR_TRY(fr_minimize(f.scoring, &options, x, &search));
        statistics[j] = search.outcome == FR_CONVERGED
                            ? fmax(2 * (search.value - least) / f.per_weight, 0)
                            : NAN;
        fr_release(run, mark);
    }
    return FR_OK;
}

#include "glm/objective.h"
#include "glm/hessian.h"
#include "glm/null.h"
#include "glm/passes.h"

#include <string.h>

/* A sample must hold about this many of the rows that give a column its spread. */
static const double LEAST_SUPPORT = 8;
static const double LEAST_SAMPLE = 1500; /* rows: a sample is made of whole blocks */
/* With so many rows per unknown, even samples are good enough without favouring a large y. */
static const double AMPLE_REDUNDANCY = 5000;
/* No penalty holds an intercept or an extra. Its curvature is taken to be at least this share of
 * that at the null model. */
static const double LEAST_FREE_CURVATURE = 1e-4;
static const double BYTES_PER_UNKNOWN = 160; /* for the vectors of any optimiser */

/* Where one outlying row makes a column's spread, its mean lies far from all the other rows, and
 * centring there would cost them their digits. Such a column is centred on a typical value. */
static fr_status centre_despite_outliers(fr_glm_objective *o) {
    fr_columns *c = &o->columns;
    fr_standardisation typical = {0};
    if (!o->intercept || !o->data->x->ops->shifts_any_column) return FR_OK;
    for (int64_t j = 0; j < o->width - 1; j++) {
        /* One row then holds over half of the sum of squares. */
        if (!(c->radius[j] > c->deviation[j] * sqrt(fmax(c->weight, 100) / 2))) continue;
        if (!typical.shift) FR_TRY(fr_guess_standardisation(o->base.run, o->data, true, &typical));
        c->mean[j] = c->standardisation.shift[j] = typical.shift[j];
        o->off_centre = true;
    }
    return FR_OK;
}

/* Products with several outputs are faster if X needs no shift. That costs no digits if every mean
 * is within two standard deviations of zero. */
static void drop_small_shifts(fr_glm_objective *o) {
    fr_columns *c = &o->columns;
    if (o->family.outputs == 1 || !c->standardisation.shifted || o->off_centre) return;
    for (int64_t j = 0; j < o->width - 1; j++) {
        if (fabs(c->mean[j]) > 2 * c->deviation[j]) return;
    }
    fr_zero(c->standardisation.shift, o->width - 1);
    c->standardisation.shifted = false;
}

/* Scales column j so that its variance and its l2 add up to 1. Returns its largest scaled value. */
static double standardise(fr_glm_objective *o, int64_t j, double l2, double input_rounding) {
    const fr_columns *c = &o->columns;
    double mean = o->intercept ? c->mean[j] : 0, root = sqrt(l2);
    double spread = o->intercept ? c->deviation[j] : hypot(c->mean[j], c->deviation[j]);
    double rounding = l2 > 0 ? 0 : 2 * input_rounding * fabs(mean);
    double scale = 1 / (l2 > 0 ? hypot(spread, root) : spread);
    o->fixed[1 + j] = spread <= rounding || !isfinite(scale);
    c->standardisation.scale[j] = scale = o->fixed[1 + j] ? 0 : scale;
    o->centre[1 + j] = (mean - c->standardisation.shift[j]) * scale;
    o->ridge[1 + j] = o->fixed[1 + j] ? 1 : (root * scale) * (root * scale);
    return (c->radius[j] + fabs(c->mean[j] - mean)) * scale;
}

/* Decides how thin a sample of the rows may be. `support` is the least variance / largest square
 * over the columns: for a rare indicator, about the share of the rows that have it. */
static fr_status plan_samples(fr_glm_objective *o, double support) {
    const fr_design *x = o->data->x;
    const double rows = o->columns.weight * o->columns.weight / o->columns.weight_squares;
    o->rows_redundancy = rows / (1 + o->traits.concentration) / (double)o->width;
    if (!fr_can_skip_rows(x)) return FR_OK;
    o->rows_most_stride = (int64_t)fmin(rows * support / LEAST_SUPPORT, rows / LEAST_SAMPLE);

    const double worth = rows / FR_SAMPLE_WASTE, redundancy = worth / (double)o->width;
    const int64_t most = (int64_t)fmin(worth * support / LEAST_SUPPORT, rows / LEAST_SAMPLE);
    if (!o->traits.sampling_mean || !fr_can_take_rows(x) || most < FR_SAMPLE_RATIO ||
        redundancy < 1.5 * o->rows_redundancy || o->rows_redundancy > AMPLE_REDUNDANCY)
        return FR_OK;
    o->samples = fr_draw_samples(o->base.run, o->data, o->traits.sampling_mean, o->columns.weight);
    o->rows_redundancy = redundancy, o->rows_most_stride = most;
    return o->base.run->status;
}

void fr_carry_family(fr_message *message, fr_family *family) {
    char name[FR_LONGEST_LOSS_NAME + 1] = {0};
    if (!message->arriving) strncpy(name, fr_loss_name(family->loss), FR_LONGEST_LOSS_NAME);
    FR_CARRY(message, name);
    if (message->arriving) family->loss = fr_loss_named(name);
    FR_CARRY(message, family->outputs), FR_CARRY(message, family->extras);
    FR_CARRY(message, family->link), FR_CARRY(message, family->parameter);
    FR_CARRY(message, family->barrier), FR_CARRY(message, family->least_weight);
}

/* Each pass over remote rows is a round trip, so few passes count for more than cheap ones. */
static fr_status plan_rounds(fr_glm_objective *o) {
    fr_objective *base = &o->base;
    const double delay = o->data->x->remote->delay, size = (double)base->size;
    /* Every block sends its sum, and 200,000 doubles take as long as the round trip. */
    base->hessian_work += delay * size * size / 2e5;
    base->evaluate_work += delay, base->shared_work += delay;
    if (base->hessian_work > 3 * base->evaluate_work || o->family.loss->quadratic) {
        base->hessian_work += delay;
        return FR_OK;
    }
    base->hessian_work = 0, base->most_stride = 0, base->offers_float32 = false;
    return fr_glm_bring_hessians(o);
}

void fr_glm_use_sample(fr_glm_objective *o, int64_t stride) {
    const fr_design *x = o->data->x;
    double rows = (double)x->rows / (double)stride, outputs = (double)o->family.outputs;
    double row_work = fr_glm_row_work(x, o->family);
    double gram_work = outputs * (outputs + 1) / 2 * fr_gram_work(x, true);
    o->stride = stride;
    fr_glm_forget(o);
    o->base.evaluate_work = rows * row_work;
    o->base.hessian_work = rows * (row_work + gram_work);
    o->base.shared_work = rows * (row_work + fr_gram_work(x, true));
    o->base.redundancy = o->rows_redundancy / (double)stride;
    o->base.most_stride = o->rows_most_stride / stride;
}

static fr_status allocate(fr_run *run, const fr_problem *problem, fr_glm_objective *o) {
    const int64_t width = 1 + problem->data->x->columns, size = fr_parameters(problem);
    *o = (fr_glm_objective){.base = {.run = run, .size = size},
                            .data = problem->data,
                            .family = problem->family,
                            .penalty = problem->penalty,
                            .intercept = problem->intercept,
                            .width = width,
                            .coefficients = width * problem->family.outputs};
    FR_TRY(fr_require_memory(run, BYTES_PER_UNKNOWN * (double)size));
    o->centre = fr_doubles(run, width), o->ridge = fr_doubles(run, width);
    o->fixed = fr_alloc(run, width, sizeof *o->fixed);
    o->null_model = fr_doubles(run, size);
    FR_TRY(fr_glm_passes_init(o));
    o->ridge[0] = o->fixed[0] = !o->intercept;
    return FR_OK;
}

/* Scales the columns, and sets the hints for the optimisers. */
static fr_status describe(fr_glm_objective *o, bool with_penalty) {
    const fr_design *x = o->data->x;
    fr_objective *base = &o->base;
    double *sensitivity = fr_doubles(base->run, base->size);
    double *least = fr_doubles(base->run, base->size);
    double *resolution = fr_doubles(base->run, base->size);
    FR_TRY(base->run->status);
    o->penalty = fr_against_mean(o->penalty, o->columns.weight / o->data->weight_unit);
    const double rounding = fr_input_rounding(x);
    for (int64_t j = 0; j < x->columns; j++) {
        const fr_term term = fr_term_of(&o->penalty, j);
        const double l2 = with_penalty ? term.l2 : 0;
        o->unpenalised += fr_is_unpenalised(term);
        sensitivity[1 + j] = standardise(o, j, l2, rounding);
        least[1 + j] = o->ridge[1 + j];
        if (l2 == 0)
            resolution[1 + j] =
                rounding * (1 + fabs(o->columns.mean[j]) * o->columns.standardisation.scale[j]);
    }
    const double most = fr_linalg()->largest(sensitivity, o->width);
    const double free_curvature =
        LEAST_FREE_CURVATURE / (1 + o->traits.concentration) / fmax(o->traits.flatness, 1);
    sensitivity[0] = 1, least[0] = o->ridge[0] + free_curvature;
    for (int64_t at = o->width; at < base->size; at++) {
        const int64_t like = at < o->coefficients ? at - o->width : 0;
        sensitivity[at] = sensitivity[like], resolution[at] = resolution[like];
        least[at] = at < o->coefficients ? least[like] : free_curvature;
    }
    o->family.least_weight = 0.1 * o->columns.weight / (double)x->rows;
    o->free_shift = with_penalty && o->family.loss->shift_invariant;
    base->parts = o->free_shift ? o->family.outputs : 0;
    base->resolution = resolution;
    base->least_curvature = with_penalty && !o->unpenalised ? least : NULL;
    base->sensitivity = o->family.loss->quadratic ? NULL : sensitivity;
    base->underdetermined = o->unpenalised >= x->rows;
    base->has_boundary = o->traits.boundary;
    base->offers_float32 = x->ops->gram_in_float32;
    base->may_be_local = o->family.outputs == 1 && x->ops->few_rows_tell;
    FR_TRY(plan_samples(o, fmin(1, 1 / (most * most))));
    fr_glm_use_sample(o, 1);
    return x->remote ? plan_rounds(o) : FR_OK;
}

fr_status fr_glm_init(fr_run *run, const fr_problem *problem, bool with_penalty,
                      fr_glm_objective *o) {
    FR_TRY(allocate(run, problem, o));
    FR_TRY(fr_measure_columns(run, o->data, o->intercept, &o->columns));
    FR_TRY(fr_glm_fit_null(o));
    if (!problem->on_means) FR_TRY(centre_despite_outliers(o));
    drop_small_shifts(o);
    return describe(o, with_penalty);
}

fr_status fr_glm_init_from(fr_run *run, const fr_problem *problem, const fr_columns *columns,
                           fr_loss_traits traits, fr_glm_objective *o) {
    FR_TRY(allocate(run, problem, o));
    o->columns = *columns, o->traits = traits;
    o->columns.standardisation.scale = fr_doubles(run, o->width - 1);
    return describe(o, false);
}

fr_status fr_glm_restrict(const fr_glm_objective *whole, const fr_data *data,
                          const int64_t *columns, fr_glm_objective *part) {
    fr_run *run = whole->base.run;
    fr_columns c;
    FR_TRY(fr_take_columns(run, &whole->columns, columns, data->x, &c));
    const fr_problem problem = {
        .data = data, .family = whole->family, .intercept = whole->intercept};
    return fr_glm_init_from(run, &problem, &c, whole->traits, part);
}

fr_options fr_glm_options(const fr_glm_objective *o, fr_options options) {
    /* A penalty keeps the optimum of a separable problem above zero, however little. */
    const bool above_zero = o->family.loss->classes && !o->unpenalised && !o->traits.unbounded;
    options.negligible = above_zero ? 1e-300 : o->traits.negligible;
    /* The last step squares the error only if the curvature is the true one. */
    if (o->traits.nonconvex) options.tolerance *= 1e-4;
    return options;
}

void fr_glm_centre_entry(const fr_glm_objective *o, int64_t j, double *x) {
    double mean = 0;
    for (int64_t at = j; at < o->coefficients; at += o->width)
        mean += x[at] / (double)o->family.outputs;
    for (int64_t at = j; at < o->coefficients; at += o->width) x[at] -= mean;
}

void fr_glm_centre_outputs(const fr_glm_objective *o, double *x) {
    for (int64_t j = 0; o->free_shift && j < o->width; j++) fr_glm_centre_entry(o, j, x);
}

void fr_glm_to_user(const fr_glm_objective *o, double *x) {
    fr_glm_centre_outputs(o, x);
    for (double *row = x; row < x + o->coefficients; row += o->width) {
        for (int64_t j = 1; j < o->width; j++) row[j] *= o->columns.standardisation.scale[j - 1];
        row[0] = o->intercept ? row[0] - fr_dot(row + 1, o->columns.mean, o->width - 1) : 0;
    }
}

void fr_glm_from_user(const fr_glm_objective *o, double *x) {
    for (double *row = x; row < x + o->coefficients; row += o->width) {
        row[0] = o->intercept ? row[0] + fr_dot(row + 1, o->columns.mean, o->width - 1) : 0;
        for (int64_t j = 1; j < o->width; j++)
            row[j] = o->fixed[j] ? 0 : row[j] / o->columns.standardisation.scale[j - 1];
    }
}

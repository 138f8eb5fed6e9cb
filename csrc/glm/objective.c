#include "glm/objective.h"
#include "glm/hessian.h"
#include "glm/null.h"
#include "glm/passes.h"

#include <math.h>

/* A sample must hold about this many of the rows that give a column its spread. */
static const double LEAST_SUPPORT = 8;
static const double LEAST_SAMPLE = 1500; /* rows: a sample is made of whole blocks */
static const double AMPLE_REDUNDANCY = 5000;

/* Where one far row makes a column's spread, its mean lies far from all the other rows, and
 * centring there would cost them their digits. Such a column is centred on a typical value. */
static fr_status centre_on_the_bulk(fr_glm_objective *o) {
    const fr_data *data = o->model.data;
    fr_columns *c = &o->columns;
    fr_standardisation typical = {0};
    if (!o->model.intercept || o->model.on_means || data->x->ops->sparse) return FR_OK;
    for (int64_t j = 0; j < data->x->columns; j++) {
        if (!(c->reach[j] > c->deviation[j] * sqrt(fmax(c->weight, 100) / 2))) continue;
        if (!typical.shift) FR_TRY(fr_guess_standardisation(o->base.run, data, true, &typical));
        c->mean[j] = c->standardisation.shift[j] = typical.shift[j];
        o->off_centre = true;
    }
    return FR_OK;
}

/* Several scores are faster to find from X as it stands, which costs no digits near the origin. */
static void spare_the_shift(fr_glm_objective *o) {
    const fr_design *x = o->model.data->x;
    fr_columns *c = &o->columns;
    if (o->model.outputs == 1 || x->ops->sparse || o->off_centre) return;
    for (int64_t j = 0; j < x->columns; j++) {
        if (fabs(c->mean[j]) > 2 * c->deviation[j]) return;
    }
    fr_zero(c->standardisation.shift, x->columns);
    c->standardisation.shifted = false;
}

/* Scales column j so that its variance and its penalty add up to 1. Returns its support: the
 * number of rows, out of each one, that would give it its spread if all lay at its extreme. */
static double standardise(fr_glm_objective *o, int64_t j, double *reach) {
    const fr_columns *c = &o->columns;
    const bool centred = o->model.intercept;
    double mean = centred ? c->mean[j] : 0, root = sqrt(o->alpha);
    double spread = centred ? c->deviation[j] : hypot(c->mean[j], c->deviation[j]);
    double rounding = o->alpha > 0 ? 0 : 2 * fr_input_rounding(o->model.data->x) * fabs(mean);
    double scale = 1 / hypot(spread, root);
    o->fixed[1 + j] = spread <= rounding || !isfinite(scale);
    c->standardisation.scale[j] = scale = o->fixed[1 + j] ? 0 : scale;
    o->centre[1 + j] = (mean - c->standardisation.shift[j]) * scale;
    o->penalty[1 + j] = o->fixed[1 + j] ? 1 : (root * scale) * (root * scale);
    *reach = (c->reach[j] + fabs(c->mean[j] - mean)) * scale;
    return o->fixed[1 + j] ? 1 : 1 / (*reach * *reach);
}

/* Where a few rows of large y hold the curvature, prepares samples that favour them. */
static fr_status draw_samples(fr_glm_objective *o, double rows, double support) {
    const fr_data *data = o->model.data;
    const double worth = rows / FR_SAMPLE_WASTE, redundancy = worth / (double)o->width;
    const int64_t most = (int64_t)fmin(worth * support / LEAST_SUPPORT, rows / LEAST_SAMPLE);
    if (!o->traits.telling_mean || !fr_can_draw(data->x) || most < FR_SAMPLE_RATIO ||
        redundancy < 1.5 * o->rows_redundancy || o->rows_redundancy > AMPLE_REDUNDANCY)
        return FR_OK;
    o->samples = fr_draw_samples(o->base.run, data, o->traits.telling_mean, o->columns.weight);
    o->rows_redundancy = redundancy, o->rows_most_stride = most;
    return o->base.run->status;
}

void fr_glm_carry(fr_message *message, fr_glm *model) {
    if (message->arriving) model->data = message->data;
    fr_carry_loss(message, &model->loss);
    FR_CARRY(message, model->outputs), FR_CARRY(message, model->family.link);
    FR_CARRY(message, model->family.parameter), FR_CARRY(message, model->family.barrier);
    FR_CARRY(message, model->family.least_weight);
}

/* Each pass over remote rows is a round trip, so few passes count for more than cheap ones. */
static fr_status plan_rounds(fr_glm_objective *o) {
    fr_objective *base = &o->base;
    const double delay = o->model.data->x->remote->delay, size = (double)base->size;
    /* Every block sends its sum. */
    base->hessian_work += delay * size * size / 2e5;
    base->evaluate_work += delay, base->shared_work += delay;
    if (base->hessian_work > 3 * base->evaluate_work || o->model.loss->quadratic) {
        base->hessian_work += delay;
        return FR_OK;
    }
    base->hessian_work = 0, base->most_stride = 0, base->offers_rough = false;
    return fr_glm_bring_hessians(o);
}

void fr_glm_use_sample(fr_glm_objective *o, int64_t stride) {
    const fr_design *x = o->model.data->x;
    double rows = (double)x->rows / (double)stride, outputs = (double)o->model.outputs;
    double row_work = fr_glm_row_work(&o->model);
    double gram_work = outputs * (outputs + 1) / 2 * fr_gram_work(x, true);
    o->stride = stride;
    o->base.evaluate_work = rows * row_work;
    o->base.hessian_work = rows * (row_work + gram_work);
    o->base.shared_work = rows * (row_work + fr_gram_work(x, true));
    o->base.redundancy = o->rows_redundancy / (double)stride;
    o->base.most_stride = o->rows_most_stride / stride;
}

fr_status fr_glm_objective_init(fr_run *run, const fr_glm *model, fr_glm_objective *o) {
    const fr_design *x = model->data->x;
    const int64_t width = 1 + x->columns, size = width * model->outputs;
    *o = (fr_glm_objective){.base = {.run = run, .size = size}, .model = *model, .width = width};
    FR_TRY(fr_require_memory(run, 160.0 * (double)size));
    FR_TRY(fr_measure_columns(run, model->data, model->intercept, &o->columns));
    o->centre = fr_doubles(run, width);
    o->penalty = fr_doubles(run, width);
    o->fixed = fr_alloc(run, width, sizeof *o->fixed);
    o->null_model = fr_doubles(run, size);
    double *reach = fr_doubles(run, size), *least = fr_doubles(run, size);
    FR_TRY(fr_glm_passes_init(o));
    o->fixed[0] = !model->intercept;
    FR_TRY(fr_glm_fit_null(o));
    const double balance = 1 / (1 + o->traits.concentration);
    FR_TRY(centre_on_the_bulk(o));
    spare_the_shift(o);

    o->model.family.least_weight = 0.1 * o->columns.weight / (double)x->rows;
    o->alpha = model->alpha;
    if (model->alpha_is_for_sum) o->alpha *= model->data->weight_unit / o->columns.weight;
    o->penalty[0] = reach[0] = 1;
    if (model->intercept) o->penalty[0] = 0;
    double support = 1;
    for (int64_t j = 0; j < x->columns; j++)
        support = fmin(support, standardise(o, j, &reach[1 + j]));
    for (int64_t at = 0; at < size; at++) {
        reach[at] = reach[at % width];
        least[at] = o->penalty[at % width];
    }
    double *resolution = fr_doubles(run, size);
    FR_TRY(run->status);
    for (int64_t at = 0; o->alpha == 0 && at < size; at++) {
        const int64_t j = at % width - 1;
        if (j < 0) continue;
        resolution[at] = fr_input_rounding(x) *
                         (1 + fabs(o->columns.mean[j]) * o->columns.standardisation.scale[j]);
    }
    o->base.resolution = resolution;
    /* No penalty holds the intercept, but on centred columns its curvature is near the mean's. */
    for (int64_t at = 0; at < size; at += width)
        least[at] += 1e-4 * balance / fmax(o->traits.flatness, 1);

    double rows = o->columns.weight * o->columns.weight / o->columns.weight_squares;
    o->rows_redundancy = rows * balance / (double)width;
    /* CSC has no cheap way to skip rows. */
    if (!x->by_column)
        o->rows_most_stride = (int64_t)fmin(rows * support / LEAST_SUPPORT, rows / LEAST_SAMPLE);
    FR_TRY(draw_samples(o, rows, support));
    o->base.least_curvature = o->alpha > 0 ? least : NULL;
    o->base.reach = model->loss->quadratic ? NULL : reach;
    o->base.underdetermined = o->alpha == 0 && width > x->rows;
    o->base.confined = o->traits.edge;
    o->base.offers_rough = !x->ops->sparse;
    o->base.may_be_local = model->outputs == 1 && !x->ops->sparse;
    fr_glm_use_sample(o, 1);
    return x->remote ? plan_rounds(o) : FR_OK;
}

void fr_glm_centre_scores(const fr_glm_objective *o, double *x) {
    const int64_t size = o->base.size, width = o->width;
    for (int64_t j = 0; o->model.loss->shift_invariant && j < width; j++) {
        double mean = 0;
        for (int64_t at = j; at < size; at += width) mean += x[at] / (double)o->model.outputs;
        for (int64_t at = j; at < size; at += width) x[at] -= mean;
    }
}

void fr_glm_to_user(const fr_glm_objective *o, double *x) {
    const int64_t size = o->base.size, width = o->width;
    fr_glm_centre_scores(o, x);
    for (double *row = x; row < x + size; row += width) {
        for (int64_t j = 1; j < width; j++) row[j] *= o->columns.standardisation.scale[j - 1];
        row[0] = fr_glm_held(o, row - x) ? 0 : row[0] - fr_dot(row + 1, o->columns.mean, width - 1);
    }
}

void fr_glm_from_user(const fr_glm_objective *o, double *x) {
    for (double *row = x; row < x + o->base.size; row += o->width) {
        row[0] += fr_dot(row + 1, o->columns.mean, o->width - 1);
        if (fr_glm_held(o, row - x)) row[0] = 0;
        for (int64_t j = 1; j < o->width; j++)
            row[j] =
                fr_glm_held(o, row - x + j) ? 0 : row[j] / o->columns.standardisation.scale[j - 1];
    }
}

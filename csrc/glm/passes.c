#include "glm/passes.h"
#include "glm/blocks.h"
#include "glm/hessian.h"

#include <math.h>

enum { FEW_ROWS = 1 << 16 };

/* The transpose of `load`: out = the sum's totals, per unit of weight, as a gradient. */
static void unload(const fr_glm_objective *o, const double *sum, double *out) {
    const int64_t stride = fr_output_stride(o->model.outputs), width = o->width;
    const double *scale = o->columns.standardisation.scale, *by_column = sum + columns_at(o);
    const double mean = 1 / sum[WEIGHT];
    for (int64_t k = 0; k < o->model.outputs; k++, out += width) {
        double total = sum[TOTALS + k] * mean;
        out[0] = o->fixed[0] ? 0 : total;
        for (int64_t j = 1; j < width; j++)
            out[j] = by_column[(j - 1) * stride + k] * mean * scale[j - 1] - o->centre[j] * total;
    }
    if (!o->model.loss->constant_last) return;
    fr_zero(out - width, width);
    out[-width] = sum[TOTALS + o->model.outputs - 1] * mean;
}

/* Adds the penalty's gradient at x, and returns its value. */
static double add_penalty(const fr_glm_objective *o, const double *x, double *gradient) {
    const int64_t width = o->width, size = o->base.size - width * o->model.loss->constant_last;
    const double share = shared(o);
    double value = 0;
    for (int64_t at = size + 1; at < o->base.size; at++) /* held, as a fixed entry is */
        gradient[at] += x[at], value += x[at] * x[at];
    for (int64_t j = 0; j < width; j++) {
        double mean = 0;
        for (int64_t at = j; share && at < size; at += width) mean += share * x[at];
        for (int64_t at = j; at < size; at += width) {
            double slope = o->penalty[j] * (x[at] - mean);
            gradient[at] += slope;
            value += slope * (x[at] - mean);
        }
    }
    return value / 2;
}

static void visit_gradient(void *context, fr_block *block, double *sum) {
    const fr_glm_objective *o = context;
    sum[VALUE] += block_loss(o, block, o->latest.valid ? o->latest.curvature + block->start : NULL);
    add_transposed(o, block, scores_in(o, block), sum);
}

static fr_status evaluate(fr_objective *base, const double *x, double *value, double *gradient) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    const fr_point known = o->known;
    o->known.x = NULL;
    if (known.x && same_point(o, x, known.x)) {
        fr_copy(known.gradient, gradient, base->size);
        *value = known.value;
        return FR_OK;
    }
    load(o, x);
    o->latest.valid = o->latest.x && o->stride == 1 && !o->samples;
    if (o->latest.valid) fr_copy(x, o->latest.x, base->size);
    fr_pass pass = products_pass(o, visit_gradient);
    FR_TRY(o->ahead.sum ? fr_glm_evaluate_with_hessian(o, x) : run_pass(o, &pass, o->sum));
    unload(o, o->sum, gradient);
    *value = o->sum[VALUE] / o->sum[WEIGHT] + add_penalty(o, x, gradient);
    return FR_OK;
}

fr_status fr_glm_remember(fr_glm_objective *o, const double *x, double *value) {
    fr_point at = {fr_doubles(o->base.run, o->base.size), fr_doubles(o->base.run, o->base.size), 0};
    FR_TRY(o->base.run->status);
    fr_copy(x, at.x, o->base.size);
    FR_TRY(evaluate(&o->base, x, &at.value, at.gradient));
    o->known = at, *value = at.value;
    return FR_OK;
}

static double *curvature_place(const fr_glm_objective *o, const fr_block *block) {
    if (o->anchor.coef) return scores_in(o, block) + o->model.outputs * block->ld;
    return o->curvature + block->start * curvature_arrays(o);
}

/* At the point of `linearise`. May overwrite the block's scores. */
static const double *kept_curvature(const fr_glm_objective *o, fr_block *block) {
    if (o->anchor.coef) {
        fr_block_targets(block->data, block, block->arrays);
        block->x->ops->linear_predictor(block, o->anchor.coef, o->anchor.intercepts,
                                        o->model.outputs, scores_in(o, block));
        loss_of_scores(o, block, curvature_place(o, block));
    }
    return curvature_place(o, block);
}

static void visit_diagonal(void *context, fr_block *block, double *sum) {
    const fr_glm_objective *o = context;
    double *diagonal = scores_in(o, block);
    block_loss(o, block, curvature_place(o, block));
    for (int64_t k = 0; k < o->model.outputs; k++)
        curvature_entry(o, block, curvature_place(o, block), k, k, diagonal + k * block->ld);
    add_transposed(o, block, diagonal, sum);
    block->x->ops->squares(block, diagonal, o->model.outputs, sum + sum_size(o));
}

static void visit_curvature(void *context, fr_block *block, double *sum) {
    (void)sum;
    block_loss(context, block, curvature_place(context, block));
}

static fr_status keep_curvature(fr_glm_objective *o, const double *x) {
    FR_TRY(o->base.run->status);
    if (o->anchor.coef) return FR_OK;
    if (o->latest.valid && same_point(o, x, o->latest.x)) {
        fr_copy(o->latest.curvature, o->curvature, fr_padded(o->model.data->x->rows));
        return FR_OK;
    }
    fr_pass pass = products_pass(o, visit_curvature);
    pass.size = 0;
    return run_pass(o, &pass, o->sum);
}

static fr_status linearise(fr_objective *base, const double *x, double *diagonal) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    const int64_t outputs = o->model.outputs, stride = fr_output_stride(outputs);
    load(o, x);
    if (o->anchor.coef) {
        fr_copy(o->coef, o->anchor.coef, sum_size(o));
        fr_copy(o->intercepts, o->anchor.intercepts, outputs);
    } else if (!o->curvature) {
        int64_t rows = fr_padded(o->model.data->x->rows);
        o->curvature =
            fr_alloc_unset(base->run, rows, (size_t)curvature_arrays(o) * sizeof(double));
    }
    if (!diagonal) return keep_curvature(o, x);
    fr_pass pass = products_pass(o, visit_diagonal);
    pass.size *= 2;
    FR_TRY(run_pass(o, &pass, o->sum));
    unload(o, o->sum, diagonal);
    const double *squares = o->sum + sum_size(o), mean = 1 / o->sum[WEIGHT];
    for (int64_t k = 0; k < outputs; k++, diagonal += o->width) {
        double total = o->sum[TOTALS + k] * mean;
        for (int64_t j = 1; j < o->width; j++) {
            double c = o->centre[j], raw = squares[(j - 1) * stride + k] * mean;
            diagonal[j] =
                fmax(raw - c * (2 * diagonal[j] + c * total), 1e-14 * raw) + o->penalty[j];
            if (k == outputs - 1 && o->model.loss->constant_last) diagonal[j] = 1;
        }
    }
    return FR_OK;
}

static void visit_product(void *context, fr_block *block, double *sum) {
    const fr_glm_objective *o = context;
    const double *curvature = kept_curvature(o, block);
    fr_loss_rows rows = rows_of(o, block);
    double *u = scores_of(o, block);
    if (o->model.outputs > 1)
        o->model.loss->curvature_product(&rows, curvature, u);
    else
        for (int64_t i = 0; i < block->ld; i++) u[i] = curvature[i] ? u[i] * curvature[i] : 0;
    add_transposed(o, block, u, sum);
}

static fr_status hessian_product(fr_objective *base, const double *v, double *product) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    load(o, v);
    fr_pass pass = products_pass(o, visit_product);
    FR_TRY(run_pass(o, &pass, o->sum));
    unload(o, o->sum, product);
    add_penalty(o, v, product);
    return FR_OK;
}

typedef struct {
    const fr_glm_objective *o;
    bool curved_only;
} change_job;

static void visit_change(void *context, fr_block *block, double *largest) {
    const change_job *job = context;
    const fr_glm_objective *o = job->o;
    const double *curvature = job->curved_only ? kept_curvature(o, block) : NULL;
    const double *z = scores_of(o, block);
    for (int64_t i = 0; i < block->rows; i++) {
        double high = o->model.loss->shift_invariant ? -INFINITY : 0, low = -high;
        for (int64_t at = i; at < o->model.outputs * block->ld; at += block->ld) {
            if (curvature && !(curvature[at] > 0)) continue;
            high = z[at] > high ? z[at] : high, low = z[at] < low ? z[at] : low;
        }
        if (block->weight[i] > 0 && high - low > *largest) *largest = high - low;
    }
}

static void keep_larger(void *context, double *total, double *part) {
    (void)context;
    *total = fmax(*total, *part);
}

fr_status fr_glm_largest_change(fr_glm_objective *o, const double *at, const double *step,
                                double *change) {
    if (at) FR_TRY(linearise(&o->base, at, NULL));
    load(o, step);
    fr_pass pass = products_pass(o, visit_change);
    pass.context = &(change_job){o, at != NULL};
    pass.size = 1;
    pass.merge = keep_larger;
    return run_pass(o, &pass, change);
}

static void carry_change(fr_message *message, void **context) {
    change_job *job = fr_carry_room(message, context, sizeof *job);
    carry_objective(message, &job->o);
    FR_CARRY(message, job->curved_only);
}

const fr_remote_task fr_glm_tasks[] = {{visit_gradient, NULL, carry_products},
                                       {visit_diagonal, NULL, carry_products},
                                       {visit_product, NULL, carry_products},
                                       {visit_change, keep_larger, carry_change},
                                       {0}};

fr_status fr_glm_passes_init(fr_glm_objective *o) {
    fr_run *run = o->base.run;
    o->coef = fr_doubles(run, sum_size(o));
    o->intercepts = fr_doubles(run, o->model.outputs);
    o->sum = fr_doubles(run, 2 * sum_size(o));
    const int64_t rows = o->model.data->x->rows;
    if (o->model.data->x->remote) {
        o->anchor.coef = fr_doubles(run, sum_size(o));
        o->anchor.intercepts = fr_doubles(run, o->model.outputs);
    } else if (o->model.outputs == 1 && rows <= FEW_ROWS) {
        o->latest.x = fr_doubles(run, o->base.size);
        o->latest.curvature = fr_alloc_unset(run, fr_padded(rows), sizeof(double));
    }
    o->base.evaluate = evaluate;
    o->base.hessian = fr_glm_hessian;
    o->base.shared_hessian = fr_glm_shared_hessian;
    o->base.parts = o->model.loss->shift_invariant ? o->model.outputs : 0;
    o->base.linearise = linearise;
    o->base.hessian_product = hessian_product;
    return run->status;
}

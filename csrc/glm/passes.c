#include "glm/passes.h"
#include "design/select.h"
#include "design/transposed.h"
#include "glm/blocks.h"
#include "glm/hessian.h"

#include <math.h>

enum { FEW_ROWS = 1 << 16 }; /* whose curvature stays in the cache, so keeping it costs nothing */

/* Adds the penalty's gradient at x, and returns its value. */
static double add_penalty(const fr_glm_objective *o, const double *x, double *gradient) {
    const int64_t width = o->width, size = o->coefficients;
    const double share = shift_share(o);
    double value = 0;
    for (int64_t j = 0; j < width; j++) {
        double mean = 0;
        for (int64_t at = j; share && at < size; at += width) mean += share * x[at];
        for (int64_t at = j; at < size; at += width) {
            double pull = o->ridge[j] * (x[at] - mean);
            gradient[at] += pull;
            value += pull * (x[at] - mean);
        }
    }
    return value / 2;
}

static void visit_gradient(void *context, fr_block *block, double *sum) {
    const fr_glm_objective *o = context;
    sum[VALUE] += block_loss(
        o, block, o->cache.latest.valid ? o->cache.latest.curvature + block->start : NULL);
    add_transposed(o, block, arguments_in(o, block), sum);
}

static fr_status evaluate(fr_objective *base, const double *x, double *value, double *gradient) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    const fr_point known = o->cache.known;
    o->cache.known.x = NULL;
    if (known.x && same_point(o, x, known.x)) {
        fr_copy(known.gradient, gradient, base->size);
        *value = known.value;
        return FR_OK;
    }
    load(o, x);
    o->cache.latest.valid = o->cache.latest.x && o->stride == 1 && !o->samples;
    if (o->cache.latest.valid) fr_copy(x, o->cache.latest.x, base->size);
    fr_pass pass = products_pass(o, visit_gradient);
    FR_TRY(o->cache.ahead.sum ? fr_glm_evaluate_with_hessian(o, x) : run_pass(o, &pass, o->sum));
    unload(o, o->sum, 1 / o->sum[WEIGHT], gradient);
    *value = o->sum[VALUE] / o->sum[WEIGHT] + add_penalty(o, x, gradient);
    return FR_OK;
}

/* Several points are loaded as if they were further outputs. */
typedef struct {
    const fr_glm_objective *o;
    int64_t count;
    double *coef, *intercepts;
    double *derivatives; /* [point][output][padded rows] */
} derivatives_job;

static void visit_derivatives(void *context, fr_block *block, double *sum) {
    const derivatives_job *job = context;
    const fr_glm_objective *o = job->o;
    const int64_t outputs = o->family.outputs, ld = block->ld;
    const fr_loss_rows rows = rows_of(o, block);
    double *z = arguments_in(o, block), *derivatives = job->derivatives + block->start;
    if (job->count > 1)
        block->x->ops->linear_predictor(block, job->coef, job->intercepts, job->count * outputs, z);
    else
        find_arguments(o, block, job->coef, job->intercepts);
    for (int64_t point = 0; point < job->count; point++, sum += columns_at(o)) {
        fr_block_targets(block->data, block, block->arrays); /* the loss may overwrite them */
        fr_block_add_offset(block->data, block, z);
        sum[VALUE] += o->family.loss->evaluate(&rows, z, NULL), sum[WEIGHT] += block_weight(block);
        for (int64_t k = 0; k < arguments(o); k++, z += ld) {
            sum[TOTALS + k] += fr_block_sum(block, z);
            if (k < outputs) fr_copy(z, derivatives, ld), derivatives += fr_padded(block->x->rows);
        }
    }
}

static void load_points(fr_glm_objective *o, const double *points, const derivatives_job *job) {
    const int64_t outputs = o->family.outputs, stride = fr_output_stride(job->count * outputs);
    for (int64_t point = 0; point < job->count; point++) {
        load(o, points + point * o->base.size);
        fr_copy(o->intercepts, job->intercepts + point * outputs, arguments(o));
        for (int64_t k = 0; job->count > 1 && k < outputs; k++) {
            for (int64_t j = 0; j < o->width - 1; j++)
                job->coef[j * stride + point * outputs + k] =
                    o->coef[j * fr_output_stride(outputs) + k];
        }
    }
}

fr_status fr_glm_evaluate_through(const fr_glm_objective *whole, fr_glm_objective *part,
                                  const double *points, int64_t count, double *values,
                                  double *gradients) {
    fr_run *run = whole->base.run;
    const int64_t outputs = whole->family.outputs, width = whole->width, totals = columns_at(part);
    const int64_t ld = fr_padded(whole->data->x->rows), all = count * outputs;
    fr_allocation *mark = fr_mark(run);
    double *derivatives = fr_alloc_unset(run, all * ld, sizeof(double));
    double *sums = fr_doubles(run, count * totals);
    derivatives_job job = {part, count, part->coef, fr_doubles(run, count * arguments(part)),
                           derivatives};
    if (count > 1) job.coef = fr_doubles(run, fr_padded(part->width) * fr_output_stride(all));
    FR_TRY(run->status);
    load_points(part, points, &job);
    fr_pass pass = products_pass(part, visit_derivatives);
    pass.outputs = all, pass.arrays += all - outputs, pass.row_work *= (double)(1 + count) / 2;
    /* Short columns need no long runs, and the blocks for several outputs take less scratch. */
    if (!fr_selects_in_place(whole->data->x)) pass.outputs = fr_max(all, 2);
    pass.size = count * totals, pass.context = &job;
    FR_TRY(fr_run_pass(run, &pass, sums));
    const fr_standardisation *standardisation = &whole->columns.standardisation;
    FR_TRY(fr_multiply_transposed(run, &(fr_transposed){whole->data->x, standardisation, all, ld,
                                                        width, derivatives, gradients + 1}));
    for (const double *sum = sums; sum < sums + count * totals; sum += totals) {
        const double mean = 1 / sum[WEIGHT];
        *values++ = sum[VALUE] * mean;
        for (int64_t k = 0; k < outputs; k++, gradients += width) {
            const double total = sum[TOTALS + k] * mean;
            gradients[0] = whole->intercept ? total : 0;
            for (int64_t j = 1; j < width; j++)
                gradients[j] =
                    gradients[j] * mean * standardisation->scale[j - 1] - whole->centre[j] * total;
        }
        for (int64_t k = outputs; k < arguments(whole); k++) *gradients++ = sum[TOTALS + k] * mean;
    }
    fr_release(run, mark);
    return FR_OK;
}

fr_status fr_glm_remember(fr_glm_objective *o, const double *x, fr_point *at) {
    *at =
        (fr_point){fr_doubles(o->base.run, o->base.size), fr_doubles(o->base.run, o->base.size), 0};
    FR_TRY(o->base.run->status);
    fr_copy(x, at->x, o->base.size);
    FR_TRY(evaluate(&o->base, x, &at->value, at->gradient));
    o->cache.known = *at;
    return FR_OK;
}

fr_status fr_glm_value(fr_glm_objective *o, const double *x, double *value) {
    double *gradient = fr_doubles(o->base.run, o->base.size);
    FR_TRY(o->base.run->status);
    const fr_glm_cache kept = o->cache;
    o->cache = (fr_glm_cache){0};
    const fr_status status = evaluate(&o->base, x, value, gradient);
    o->cache = kept;
    return status;
}

void fr_glm_use_family(fr_glm_objective *o, fr_family family) {
    o->family = family;
    o->cache.known.x = NULL, o->cache.latest.valid = o->cache.ahead.valid = false;
}

static double *curvature_place(const fr_glm_objective *o, const fr_block *block) {
    if (o->cache.anchor_coef) return arguments_in(o, block) + arguments(o) * block->ld;
    return o->cache.curvature + block->start * curvature_arrays(o);
}

/* At the point of `linearise`. May overwrite the block's arguments. */
static const double *kept_curvature(const fr_glm_objective *o, fr_block *block) {
    double *curvature = curvature_place(o, block);
    if (o->cache.anchor_coef)
        loss_at(o, block, o->cache.anchor_coef, o->cache.anchor_intercepts, curvature);
    return curvature;
}

static void visit_diagonal(void *context, fr_block *block, double *sum) {
    const fr_glm_objective *o = context;
    double *diagonal = arguments_in(o, block);
    block_loss(o, block, curvature_place(o, block));
    for (int64_t k = 0; k < arguments(o); k++)
        curvature_entry(o, block, curvature_place(o, block), k, k, diagonal + k * block->ld);
    add_transposed(o, block, diagonal, sum);
    block->x->ops->squares(block, diagonal, o->family.outputs, sum + sum_size(o));
}

static void visit_curvature(void *context, fr_block *block, double *sum) {
    (void)sum;
    block_loss(context, block, curvature_place(context, block));
}

static fr_status keep_curvature(fr_glm_objective *o, const double *x) {
    FR_TRY(o->base.run->status);
    if (o->cache.anchor_coef) return FR_OK;
    if (o->cache.latest.valid && same_point(o, x, o->cache.latest.x)) {
        fr_copy(o->cache.latest.curvature, o->cache.curvature, fr_padded(o->data->x->rows));
        return FR_OK;
    }
    fr_pass pass = products_pass(o, visit_curvature);
    pass.size = 0;
    return run_pass(o, &pass, o->sum);
}

static fr_status linearise(fr_objective *base, const double *x, double *diagonal) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    const int64_t outputs = o->family.outputs, stride = fr_output_stride(outputs);
    load(o, x);
    if (o->cache.anchor_coef) {
        fr_copy(o->coef, o->cache.anchor_coef, sum_size(o));
        fr_copy(o->intercepts, o->cache.anchor_intercepts, arguments(o));
    } else if (!o->cache.curvature) {
        int64_t rows = fr_padded(o->data->x->rows);
        o->cache.curvature =
            fr_alloc_unset(base->run, rows, (size_t)curvature_arrays(o) * sizeof(double));
    }
    /* Least squares has the same curvature everywhere, which the columns' scales make 1. */
    const bool is_unit = o->family.loss->quadratic && !base->rank_one && !o->off_centre;
    for (int64_t j = 0; diagonal && is_unit && j < base->size; j++) diagonal[j] = 1;
    if (!diagonal || is_unit) return keep_curvature(o, x);
    fr_pass pass = products_pass(o, visit_diagonal);
    pass.size *= 2;
    FR_TRY(run_pass(o, &pass, o->sum));
    unload(o, o->sum, 1 / o->sum[WEIGHT], diagonal);
    const double *squares = o->sum + sum_size(o), mean = 1 / o->sum[WEIGHT];
    if (base->rank_one) {
        const double curvature = o->sum[TOTALS] * mean;
        fr_scale(curvature > 1e-200 ? 1 / sqrt(curvature) : 0, diagonal, base->rank_one, o->width);
    }
    for (int64_t k = 0; k < outputs; k++, diagonal += o->width) {
        double total = o->sum[TOTALS + k] * mean;
        for (int64_t j = 1; j < o->width; j++) {
            double c = o->centre[j], raw = squares[(j - 1) * stride + k] * mean;
            diagonal[j] = fmax(raw - c * (2 * diagonal[j] + c * total), 1e-14 * raw) + o->ridge[j];
        }
    }
    return FR_OK;
}

static void visit_product(void *context, fr_block *block, double *sum) {
    const fr_glm_objective *o = context;
    const double *curvature = kept_curvature(o, block);
    fr_loss_rows rows = rows_of(o, block);
    double *u = find_arguments(o, block, o->coef, o->intercepts);
    if (arguments(o) > 1)
        o->family.loss->curvature_product(&rows, curvature, u);
    else
        for (int64_t i = 0; i < block->ld; i++) u[i] = curvature[i] ? u[i] * curvature[i] : 0;
    add_transposed(o, block, u, sum);
}

static fr_status hessian_product(fr_objective *base, const double *v, double *product) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    load(o, v);
    fr_pass pass = products_pass(o, visit_product);
    FR_TRY(run_pass(o, &pass, o->sum));
    unload(o, o->sum, 1 / o->sum[WEIGHT], product);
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
    const double *z = find_arguments(o, block, o->coef, o->intercepts);
    for (int64_t i = 0; i < block->rows; i++) {
        double high = o->family.loss->shift_invariant ? -INFINITY : 0, low = -high;
        for (int64_t at = i; at < o->family.outputs * block->ld; at += block->ld) {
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
    fr_allocation *mark = fr_mark(o->base.run);
    double *const curvature = o->cache.curvature;
    if (at) FR_TRY(linearise(&o->base, at, NULL));
    load(o, step);
    fr_pass pass = products_pass(o, visit_change);
    pass.context = &(change_job){o, at != NULL};
    pass.size = 1;
    pass.merge = keep_larger;
    FR_TRY(run_pass(o, &pass, change));
    fr_release(o->base.run, mark), o->cache.curvature = curvature;
    return FR_OK;
}

static void carry_change(fr_message *message, void *context) {
    change_job *job = fr_carry_room(message, context, sizeof *job);
    carry_objective(message, &job->o);
    FR_CARRY(message, job->curved_only);
}

const fr_remote_task fr_glm_tasks[] = {{visit_gradient, NULL, carry_objective},
                                       {visit_diagonal, NULL, carry_objective},
                                       {visit_product, NULL, carry_objective},
                                       {visit_change, keep_larger, carry_change},
                                       {0}};

fr_status fr_glm_passes_init(fr_glm_objective *o) {
    fr_run *run = o->base.run;
    o->coef = fr_doubles(run, sum_size(o));
    o->intercepts = fr_doubles(run, arguments(o));
    o->sum = fr_doubles(run, 2 * sum_size(o));
    const int64_t rows = o->data->x->rows;
    if (o->data->x->remote) {
        o->cache.anchor_coef = fr_doubles(run, sum_size(o));
        o->cache.anchor_intercepts = fr_doubles(run, arguments(o));
    } else if (arguments(o) == 1 && rows <= FEW_ROWS) {
        o->cache.latest.x = fr_doubles(run, o->base.size);
        o->cache.latest.curvature = fr_alloc_unset(run, fr_padded(rows), sizeof(double));
    }
    /* Without an intercept the columns are not centred, so their means m put m m' in the Hessian.
     */
    if (!o->intercept && arguments(o) == 1) o->base.rank_one = fr_doubles(run, o->width);
    o->base.evaluate = evaluate;
    o->base.hessian = fr_glm_hessian;
    o->base.shared_hessian = fr_glm_shared_hessian;
    o->base.linearise = linearise;
    o->base.hessian_product = hessian_product;
    return run->status;
}

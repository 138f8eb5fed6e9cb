#include "glm/hessian.h"
#include "glm/blocks.h"

#include <math.h>

typedef struct {
    const fr_glm_objective *o;
    int64_t pairs;
    bool in_float32;
    const double *curvature; /* of all rows, if it is known */
    int64_t gradient_at;     /* where in the sum an evaluation's goes, or zero */
} hessian_job;

/* The sum is the weight, a Gram matrix for each pair of outputs k <= l, and then for each extra the
 * Hessian's column, as the sum of a product. */
static int64_t column_at(const fr_glm_objective *o, int64_t extra) {
    const int64_t pairs = o->family.outputs * (o->family.outputs + 1) / 2;
    return TOTALS + pairs * fr_gram_size(o->width - 1, 0) + extra * sum_size(o);
}

static void visit_hessian(void *context, fr_block *block, double *sum) {
    const hessian_job *job = context;
    const fr_glm_objective *o = job->o;
    const int64_t outputs = o->family.outputs, ld = block->ld;
    double *z = arguments_in(o, block), *curvature = z + arguments(o) * ld;
    double *weights = curvature + curvature_arrays(o) * ld;
    const double loss = job->curvature ? 0 : block_loss(o, block, curvature);
    if (job->gradient_at) {
        sum[job->gradient_at + VALUE] += loss;
        add_transposed(o, block, z, sum + job->gradient_at);
    }
    for (int64_t l = outputs; l < arguments(o); l++) {
        for (int64_t k = 0; k <= l; k++) curvature_entry(o, block, curvature, k, l, z + k * ld);
        add_transposed(o, block, z, sum + column_at(o, l - outputs));
    }
    for (int64_t k = 0, pair = 0; !job->curvature && k < outputs; k++) {
        for (int64_t l = k; l < outputs; l++)
            curvature_entry(o, block, curvature, k, l, weights + pair++ * ld);
    }
    sum[WEIGHT] += block_weight(block);
    fr_gram gram = {.count = job->pairs, .weights = weights, .in_float32 = job->in_float32};
    if (job->curvature) gram.weights = job->curvature + block->start;
    block->x->ops->gram(block, &gram, sum + TOTALS);
}

/* Writes the upper triangle of one pair's part of the Hessian. */
static void unload_gram(const fr_glm_objective *o, const double *gram, double mean, double *h,
                        int64_t h_ld) {
    const int64_t columns = o->width - 1, ld = fr_gram_ld(columns, 0);
    const double total = gram[columns * ld + columns] * mean, *c = o->centre;
    h[0] = total;
    for (int64_t j = 1; j <= columns; j++)
        h[j] = gram[(j - 1) * ld + columns] * mean - c[j] * total;
    for (int64_t i = 1; i <= columns; i++) {
        double raw = h[i] + c[i] * total;
        for (int64_t j = i; j <= columns; j++)
            h[i * h_ld + j] = gram[(i - 1) * ld + j - 1] * mean - c[i] * h[j] - raw * c[j];
    }
    if (o->fixed[0]) fr_zero(h, o->width);
}

/* Adds the penalty. Where a shift is free, also fixes it, by adding u u' / sum u for each entry,
 * with u that entry's diagonal over the outputs: this suits rare and common classes alike.
 * Without a penalty, entries take the first one's proportions where those are near their own, so
 * that columns which depend on each other in X still do so here. */
static void add_penalty_hessian(const fr_glm_objective *o, fr_factor *h) {
    const int64_t width = o->width, size = o->coefficients;
    const double share = shift_share(o);
    double *u = o->sum, *first = u + o->family.outputs;
    for (int64_t j = 0; j < width; j++) {
        double total = 0;
        for (int64_t a = j; a < size; a += width)
            total += u[a / width] = h->r[a * h->ld + a] + o->ridge[j];
        bool near = share && o->unpenalised && total > 0;
        if (j == 0) fr_scale(1 / total, u, first, o->family.outputs);
        for (int64_t k = 0; near && k < o->family.outputs; k++)
            near = u[k] > 0.01 * first[k] * total;
        if (near) fr_scale(total, first, u, o->family.outputs);
        for (int64_t a = j; a < size; a += width) {
            h->r[a * h->ld + a] += o->ridge[j];
            for (int64_t b = a; share && total > 0 && b < size; b += width)
                h->r[a * h->ld + b] += u[a / width] * u[b / width] / total - share * o->ridge[j];
        }
    }
}

static int64_t output_pairs(const fr_glm_objective *o) {
    return o->family.outputs * (o->family.outputs + 1) / 2;
}

static int64_t hessian_sum_size(const fr_glm_objective *o) {
    return column_at(o, o->family.extras);
}

static fr_status run_hessian_pass(fr_glm_objective *o, hessian_job *job, int64_t stride,
                                  double *sum) {
    fr_pass pass = products_pass(o, visit_hessian);
    pass.use = FR_USE_GRAM;
    pass.stride *= stride;
    pass.arrays += curvature_arrays(o) + job->pairs;
    pass.row_work += (double)job->pairs * fr_gram_work(o->data->x, job->in_float32);
    pass.size = job->gradient_at ? job->gradient_at + sum_size(o) : hessian_sum_size(o);
    pass.context = job;
    return run_pass(o, &pass, sum);
}

fr_status fr_glm_evaluate_with_hessian(fr_glm_objective *o, const double *x) {
    hessian_job job = {.o = o, .pairs = output_pairs(o), .gradient_at = hessian_sum_size(o)};
    FR_TRY(run_hessian_pass(o, &job, 1, o->cache.ahead.sum));
    fr_copy(o->cache.ahead.sum + job.gradient_at, o->sum, sum_size(o));
    fr_copy(x, o->cache.ahead.x, o->base.size);
    o->cache.ahead.valid = true;
    return FR_OK;
}

fr_status fr_glm_bring_hessians(fr_glm_objective *o) {
    o->cache.ahead.x = fr_doubles(o->base.run, o->base.size);
    o->cache.ahead.sum = fr_doubles(o->base.run, hessian_sum_size(o) + sum_size(o));
    return o->base.run->status;
}

fr_status fr_glm_hessian(fr_objective *base, const double *x, int64_t stride, bool in_float32,
                         fr_factor *h) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    const int64_t outputs = o->family.outputs, width = o->width, size = fr_gram_size(width - 1, 0);
    fr_allocation *mark = fr_mark(base->run);
    double *sum = o->cache.ahead.sum;
    if (!(o->cache.ahead.valid && same_point(o, x, o->cache.ahead.x))) {
        bool known = o->cache.latest.valid && same_point(o, x, o->cache.latest.x);
        hessian_job job = {o, output_pairs(o), in_float32, known ? o->cache.latest.curvature : NULL,
                           0};
        sum = fr_alloc_unset(base->run, hessian_sum_size(o), sizeof(double));
        load(o, x);
        FR_TRY(run_hessian_pass(o, &job, stride, sum));
    }

    const double *gram = sum + TOTALS, mean = sum[WEIGHT] > 0 ? 1 / sum[WEIGHT] : 0;
    for (int64_t k = 0; k < outputs; k++) {
        for (int64_t l = k; l < outputs; l++, gram += size) {
            double *part = h->r + k * width * h->ld + l * width;
            unload_gram(o, gram, mean, part, h->ld);
            for (int64_t i = 1; l > k && i < width; i++) {
                for (int64_t j = 0; j < i; j++) part[i * h->ld + j] = part[j * h->ld + i];
            }
        }
    }
    for (int64_t e = 0, at = o->coefficients; e < o->family.extras; e++, at++) {
        unload(o, sum + column_at(o, e), mean, o->sum);
        for (int64_t i = 0; i <= at; i++) h->r[i * h->ld + at] = o->sum[i];
    }
    add_penalty_hessian(o, h);
    fr_release(base->run, mark);
    return FR_OK;
}

/* The sum is the weight, each output's curvature, and a Gram matrix weighted by their total. */
static void visit_shared(void *context, fr_block *block, double *sum) {
    const fr_glm_objective *o = context;
    double *z = arguments_in(o, block), *curvature = z + o->family.outputs * block->ld;
    double *own = curvature + curvature_arrays(o) * block->ld;
    block_loss(o, block, curvature);
    fr_zero(z, block->ld);
    for (int64_t k = 0; k < o->family.outputs; k++) {
        curvature_entry(o, block, curvature, k, k, own);
        sum[TOTALS + k] += fr_block_sum(block, own);
        fr_axpy(1, own, z, block->ld);
    }
    sum[WEIGHT] += block_weight(block);
    fr_gram gram = {.count = 1, .weights = z, .in_float32 = true};
    block->x->ops->gram(block, &gram, sum + columns_at(o));
}

fr_status fr_glm_shared_hessian(fr_objective *base, const double *x, fr_factor *h, double *shares) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    const int64_t outputs = o->family.outputs;
    fr_pass pass = products_pass(o, visit_shared);
    pass.use = FR_USE_GRAM;
    pass.arrays += curvature_arrays(o) + 1;
    pass.row_work += fr_gram_work(o->data->x, true);
    pass.size = columns_at(o) + fr_gram_size(o->width - 1, 0);
    fr_allocation *mark = fr_mark(base->run);
    double *sum = fr_alloc_unset(base->run, pass.size, sizeof(double));
    load(o, x);
    FR_TRY(run_pass(o, &pass, sum));
    const double typical = fr_linalg()->sum(sum + TOTALS, outputs) / (double)outputs;
    for (int64_t k = 0; k < outputs; k++) shares[k] = fmax(sum[TOTALS + k] / typical, 1e-6);
    const double mean = sum[WEIGHT] > 0 ? 1 / sum[WEIGHT] : 0;
    unload_gram(o, sum + columns_at(o), mean / (double)outputs, h->r, h->ld);
    for (int64_t j = 0; j < o->width; j++) h->r[j * h->ld + j] += o->ridge[j];
    fr_release(base->run, mark);
    return FR_OK;
}

static void carry_hessian(fr_message *message, void *context) {
    hessian_job *job = fr_carry_room(message, context, sizeof *job);
    carry_objective(message, &job->o);
    FR_CARRY(message, job->pairs), FR_CARRY(message, job->in_float32),
        FR_CARRY(message, job->gradient_at);
}

const fr_remote_task fr_glm_hessian_tasks[] = {
    {visit_hessian, NULL, carry_hessian}, {visit_shared, NULL, carry_objective}, {0}};

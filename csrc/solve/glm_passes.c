#include "solve/glm_passes.h"

#include <math.h>
#include <string.h>

/* A pass's sum: the loss and the weight, a total per score, then one per column and score. */
enum { VALUE, WEIGHT, TOTALS = FR_PAD };
enum { FEW_ROWS = 1 << 16 };

static int64_t columns_at(const fr_glm_objective *o) { return TOTALS + fr_padded(o->model.scores); }

static int64_t sum_size(const fr_glm_objective *o) {
    return columns_at(o) + fr_padded(o->width) * fr_score_stride(o->model.scores);
}

/* Sets o->coef and o->intercepts to what the design needs for the scores of x. */
static void load(fr_glm_objective *o, const double *x) {
    const int64_t stride = fr_score_stride(o->model.scores), width = o->width;
    const double *scale = o->columns.frame.scale;
    for (int64_t k = 0; k < o->model.scores; k++, x += width) {
        o->intercepts[k] = o->fixed[0] ? 0 : x[0] - fr_dot(x, o->centre, width);
        for (int64_t j = 1; j < width; j++) o->coef[(j - 1) * stride + k] = x[j] * scale[j - 1];
    }
    if (!o->model.loss->constant_last) return;
    const int64_t last = o->model.scores - 1;
    o->intercepts[last] = x[-width];
    for (int64_t j = 1; j < width; j++) o->coef[(j - 1) * stride + last] = 0;
}

/* The transpose of `load`: out = the sum's totals, per unit of weight, as a gradient. */
static void unload(const fr_glm_objective *o, const double *sum, double *out) {
    const int64_t stride = fr_score_stride(o->model.scores), width = o->width;
    const double *scale = o->columns.frame.scale, *by_column = sum + columns_at(o);
    const double mean = 1 / sum[WEIGHT];
    for (int64_t k = 0; k < o->model.scores; k++, out += width) {
        double total = sum[TOTALS + k] * mean;
        out[0] = o->fixed[0] ? 0 : total;
        for (int64_t j = 1; j < width; j++)
            out[j] = by_column[(j - 1) * stride + k] * mean * scale[j - 1] - o->centre[j] * total;
    }
    if (!o->model.loss->constant_last) return;
    fr_zero(out - width, width);
    out[-width] = sum[TOTALS + o->model.scores - 1] * mean;
}

/* The share of the mean over scores that the penalty leaves out. */
static double shared(const fr_glm_objective *o) {
    return o->model.loss->shift_invariant ? 1 / (double)o->model.scores : 0;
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

/* The block's arrays are y, then the scores, then whatever a visitor needs. */
static double *scores_in(const fr_glm_objective *o, const fr_block *block) {
    return block->arrays + o->model.data->targets * block->ld;
}

static double *scores_of(const fr_glm_objective *o, fr_block *block) {
    double *z = scores_in(o, block);
    block->x->ops->scores(block, o->coef, o->intercepts, o->model.scores, z);
    return z;
}

static fr_loss_rows rows_of(const fr_glm_objective *o, const fr_block *block) {
    return (fr_loss_rows){block->ld,       o->model.scores, block->arrays, block->weight,
                          block->weighted, o->model.family, block->arrays};
}

/* From the scores that the block holds. */
static double loss_of_scores(const fr_glm_objective *o, fr_block *block, double *curvature) {
    fr_loss_rows rows = rows_of(o, block);
    fr_block_add_offset(block->data, block, scores_in(o, block));
    return o->model.loss->evaluate(&rows, scores_in(o, block), curvature);
}

static double block_loss(const fr_glm_objective *o, fr_block *block, double *curvature) {
    fr_block_targets(block->data, block, block->arrays);
    scores_of(o, block);
    return loss_of_scores(o, block, curvature);
}

static int64_t curvature_arrays(const fr_glm_objective *o) {
    return o->model.scores * (1 + o->model.loss->extra_curvature);
}

static double block_weight(const fr_block *block) {
    return block->weighted ? fr_block_sum(block, block->weight) : (double)block->rows;
}

static void add_transposed(const fr_glm_objective *o, fr_block *block, const double *v,
                           double *sum) {
    sum[WEIGHT] += block_weight(block);
    for (int64_t k = 0; k < o->model.scores; k++)
        sum[TOTALS + k] += fr_block_sum(block, v + k * block->ld);
    block->x->ops->transposed(block, v, o->model.scores, sum + columns_at(o));
}

static fr_pass products_pass(fr_glm_objective *o, void (*visit)(void *, fr_block *, double *)) {
    const fr_data *data = o->model.data;
    return (fr_pass){.data = data,
                     .frame = &o->columns.frame,
                     .scores = o->model.scores,
                     .stride = o->stride,
                     .arrays = data->targets + o->model.scores +
                               (o->anchor.coef ? curvature_arrays(o) : 0),
                     .row_work = fr_glm_row_work(&o->model),
                     .size = sum_size(o),
                     .context = o,
                     .visit = visit};
}

static fr_status run_pass(const fr_glm_objective *o, fr_pass *pass, double *sum) {
    if (o->samples)
        pass->data = fr_sample_for(o->samples, pass->data, pass->stride), pass->stride = 1;
    return fr_run_pass(o->base.run, pass, sum);
}

static void visit_gradient(void *context, fr_block *block, double *sum) {
    const fr_glm_objective *o = context;
    sum[VALUE] += block_loss(o, block, o->latest.valid ? o->latest.curvature + block->start : NULL);
    add_transposed(o, block, scores_in(o, block), sum);
}

static fr_status evaluate_with_hessian(fr_glm_objective *o, const double *x);

static fr_status evaluate(fr_objective *base, const double *x, double *value, double *gradient) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    const fr_point known = o->known;
    o->known.x = NULL;
    if (known.x && !memcmp(x, known.x, (size_t)base->size * sizeof *x)) {
        fr_copy(known.gradient, gradient, base->size);
        *value = known.value;
        return FR_OK;
    }
    load(o, x);
    o->latest.valid = o->latest.x && o->stride == 1 && !o->samples;
    if (o->latest.valid) fr_copy(x, o->latest.x, base->size);
    fr_pass pass = products_pass(o, visit_gradient);
    FR_TRY(o->ahead.sum ? evaluate_with_hessian(o, x) : run_pass(o, &pass, o->sum));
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

/* out = the second derivative of the block's rows by scores k and l */
static void curvature_entry(const fr_glm_objective *o, const fr_block *block,
                            const double *curvature, int64_t k, int64_t l, double *out) {
    fr_loss_rows rows = rows_of(o, block);
    if (o->model.scores == 1)
        fr_copy(curvature, out, block->ld);
    else
        o->model.loss->curvature_entry(&rows, curvature, k, l, out);
}

static double *curvature_place(const fr_glm_objective *o, const fr_block *block) {
    if (o->anchor.coef) return scores_in(o, block) + o->model.scores * block->ld;
    return o->curvature + block->start * curvature_arrays(o);
}

/* At the point of `linearise`. May overwrite the block's scores. */
static const double *kept_curvature(const fr_glm_objective *o, fr_block *block) {
    if (o->anchor.coef) {
        fr_block_targets(block->data, block, block->arrays);
        block->x->ops->scores(block, o->anchor.coef, o->anchor.intercepts, o->model.scores,
                              scores_in(o, block));
        loss_of_scores(o, block, curvature_place(o, block));
    }
    return curvature_place(o, block);
}

static void visit_diagonal(void *context, fr_block *block, double *sum) {
    const fr_glm_objective *o = context;
    double *diagonal = scores_in(o, block);
    block_loss(o, block, curvature_place(o, block));
    for (int64_t k = 0; k < o->model.scores; k++)
        curvature_entry(o, block, curvature_place(o, block), k, k, diagonal + k * block->ld);
    add_transposed(o, block, diagonal, sum);
    block->x->ops->squares(block, diagonal, o->model.scores, sum + sum_size(o));
}

static fr_status linearise(fr_objective *base, const double *x, double *diagonal) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    const int64_t scores = o->model.scores, stride = fr_score_stride(scores);
    load(o, x);
    if (o->anchor.coef) {
        fr_copy(o->coef, o->anchor.coef, sum_size(o));
        fr_copy(o->intercepts, o->anchor.intercepts, scores);
    } else if (!o->curvature) {
        int64_t rows = fr_padded(o->model.data->x->rows);
        o->curvature =
            fr_alloc_unset(base->run, rows, (size_t)curvature_arrays(o) * sizeof(double));
    }
    fr_pass pass = products_pass(o, visit_diagonal);
    pass.size *= 2;
    FR_TRY(run_pass(o, &pass, o->sum));
    unload(o, o->sum, diagonal);
    const double *squares = o->sum + sum_size(o), mean = 1 / o->sum[WEIGHT];
    for (int64_t k = 0; k < scores; k++, diagonal += o->width) {
        double total = o->sum[TOTALS + k] * mean;
        for (int64_t j = 1; j < o->width; j++) {
            double c = o->centre[j], raw = squares[(j - 1) * stride + k] * mean;
            diagonal[j] =
                fmax(raw - c * (2 * diagonal[j] + c * total), 1e-14 * raw) + o->penalty[j];
            if (k == scores - 1 && o->model.loss->constant_last) diagonal[j] = 1;
        }
    }
    return FR_OK;
}

static void visit_product(void *context, fr_block *block, double *sum) {
    const fr_glm_objective *o = context;
    const double *curvature = kept_curvature(o, block);
    fr_loss_rows rows = rows_of(o, block);
    double *u = scores_of(o, block);
    if (o->model.scores > 1)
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
    int64_t pairs;
    bool rough;
    const double *curvature; /* of all rows, if it is known */
    int64_t gradient_at;     /* where in the sum an evaluation's goes, or zero */
} hessian_job;

/* The sum is the weight, then a Gram matrix for each pair of scores k <= l. */
static void visit_hessian(void *context, fr_block *block, double *sum) {
    const hessian_job *job = context;
    const fr_glm_objective *o = job->o;
    const int64_t scores = o->model.scores, ld = block->ld;
    double *curvature = scores_in(o, block) + scores * ld;
    double *weights = curvature + curvature_arrays(o) * ld;
    const double loss = job->curvature ? 0 : block_loss(o, block, curvature);
    if (job->gradient_at) {
        sum[job->gradient_at + VALUE] += loss;
        add_transposed(o, block, scores_in(o, block), sum + job->gradient_at);
    }
    for (int64_t k = 0, pair = 0; !job->curvature && k < scores; k++) {
        for (int64_t l = k; l < scores; l++)
            curvature_entry(o, block, curvature, k, l, weights + pair++ * ld);
    }
    sum[WEIGHT] += block_weight(block);
    fr_gram gram = {.count = job->pairs, .weights = weights, .rough = job->rough};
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
    if (o->fixed[0] && !o->model.loss->constant_last) fr_zero(h, o->width);
}

/* Cuts the entries that are held at zero loose from the rest. */
static void hold_constant_score(const fr_glm_objective *o, fr_factor *h) {
    for (int64_t a = 0; a < h->size; a++) {
        if (!fr_glm_held(o, a)) continue;
        for (int64_t b = 0; b < a; b++) h->r[b * h->ld + a] = 0;
        fr_zero(h->r + a * h->ld + a, h->size - a);
        h->r[a * h->ld + a] = 1;
    }
}

/* Adds the penalty. Where a shift is free, also fixes it, by adding u u' / sum u for each entry,
 * with u that entry's diagonal over the scores: this suits rare and common classes alike.
 * Without a penalty, entries take the first one's proportions where those are near their own, so
 * that columns which depend on each other in X still do so here. */
static void add_penalty_hessian(const fr_glm_objective *o, fr_factor *h) {
    const int64_t width = o->width, size = h->size - width * o->model.loss->constant_last;
    const double share = shared(o);
    double *u = o->sum, *first = u + o->model.scores;
    for (int64_t j = 0; j < width; j++) {
        double total = 0;
        for (int64_t a = j; a < size; a += width)
            total += u[a / width] = h->r[a * h->ld + a] + o->penalty[j];
        bool near = share && o->alpha == 0 && total > 0;
        if (j == 0) fr_scale(1 / total, u, first, o->model.scores);
        for (int64_t k = 0; near && k < o->model.scores; k++) near = u[k] > 0.01 * first[k] * total;
        if (near) fr_scale(total, first, u, o->model.scores);
        for (int64_t a = j; a < size; a += width) {
            h->r[a * h->ld + a] += o->penalty[j];
            for (int64_t b = a; share && total > 0 && b < size; b += width)
                h->r[a * h->ld + b] += u[a / width] * u[b / width] / total - share * o->penalty[j];
        }
    }
}

static int64_t score_pairs(const fr_glm_objective *o) {
    return o->model.scores * (o->model.scores + 1) / 2;
}

static int64_t hessian_sum_size(const fr_glm_objective *o) {
    return TOTALS + score_pairs(o) * fr_gram_size(o->width - 1, 0);
}

static fr_status run_hessian_pass(fr_glm_objective *o, hessian_job *job, int64_t stride,
                                  double *sum) {
    fr_pass pass = products_pass(o, visit_hessian);
    pass.use = FR_USE_GRAM;
    pass.stride *= stride;
    pass.arrays += curvature_arrays(o) + job->pairs;
    pass.row_work += (double)job->pairs * fr_gram_work(o->model.data->x, job->rough);
    pass.size = job->gradient_at ? job->gradient_at + sum_size(o) : hessian_sum_size(o);
    pass.context = job;
    return run_pass(o, &pass, sum);
}

static fr_status evaluate_with_hessian(fr_glm_objective *o, const double *x) {
    hessian_job job = {.o = o, .pairs = score_pairs(o), .gradient_at = hessian_sum_size(o)};
    FR_TRY(run_hessian_pass(o, &job, 1, o->ahead.sum));
    fr_copy(o->ahead.sum + job.gradient_at, o->sum, sum_size(o));
    fr_copy(x, o->ahead.x, o->base.size);
    return FR_OK;
}

fr_status fr_glm_bring_hessians(fr_glm_objective *o) {
    o->ahead.x = fr_doubles(o->base.run, o->base.size);
    o->ahead.sum = fr_doubles(o->base.run, hessian_sum_size(o) + sum_size(o));
    return o->base.run->status;
}

static bool same_point(const fr_glm_objective *o, const double *x, const double *other) {
    return !memcmp(x, other, (size_t)o->base.size * sizeof *x);
}

static fr_status hessian(fr_objective *base, const double *x, int64_t stride, bool rough,
                         fr_factor *h) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    const int64_t scores = o->model.scores, width = o->width, size = fr_gram_size(width - 1, 0);
    fr_allocation *mark = fr_mark(base->run);
    double *sum = o->ahead.sum;
    if (!(sum && sum[WEIGHT] > 0 && same_point(o, x, o->ahead.x))) {
        bool known = o->latest.valid && same_point(o, x, o->latest.x);
        hessian_job job = {o, score_pairs(o), rough, known ? o->latest.curvature : NULL, 0};
        sum = fr_alloc_unset(base->run, hessian_sum_size(o), sizeof(double));
        load(o, x);
        FR_TRY(run_hessian_pass(o, &job, stride, sum));
    }

    const double *gram = sum + TOTALS, mean = sum[WEIGHT] > 0 ? 1 / sum[WEIGHT] : 0;
    for (int64_t k = 0; k < scores; k++) {
        for (int64_t l = k; l < scores; l++, gram += size) {
            double *part = h->r + k * width * h->ld + l * width;
            unload_gram(o, gram, mean, part, h->ld);
            for (int64_t i = 1; l > k && i < width; i++) {
                for (int64_t j = 0; j < i; j++) part[i * h->ld + j] = part[j * h->ld + i];
            }
        }
    }
    add_penalty_hessian(o, h);
    if (o->model.loss->constant_last) hold_constant_score(o, h);
    fr_release(base->run, mark);
    return FR_OK;
}

/* The sum is the weight, each score's curvature, and a Gram matrix weighted by their total. */
static void visit_shared(void *context, fr_block *block, double *sum) {
    const fr_glm_objective *o = context;
    double *z = scores_in(o, block), *curvature = z + o->model.scores * block->ld;
    double *own = curvature + curvature_arrays(o) * block->ld;
    block_loss(o, block, curvature);
    fr_zero(z, block->ld);
    for (int64_t k = 0; k < o->model.scores; k++) {
        curvature_entry(o, block, curvature, k, k, own);
        sum[TOTALS + k] += fr_block_sum(block, own);
        fr_axpy(1, own, z, block->ld);
    }
    sum[WEIGHT] += block_weight(block);
    fr_gram gram = {.count = 1, .weights = z, .rough = true};
    block->x->ops->gram(block, &gram, sum + columns_at(o));
}

static fr_status shared_hessian(fr_objective *base, const double *x, fr_factor *h, double *shares) {
    fr_glm_objective *o = (fr_glm_objective *)base;
    const int64_t scores = o->model.scores;
    fr_pass pass = products_pass(o, visit_shared);
    pass.use = FR_USE_GRAM;
    pass.arrays += curvature_arrays(o) + 1;
    pass.row_work += fr_gram_work(o->model.data->x, true);
    pass.size = columns_at(o) + fr_gram_size(o->width - 1, 0);
    fr_allocation *mark = fr_mark(base->run);
    double *sum = fr_alloc_unset(base->run, pass.size, sizeof(double));
    load(o, x);
    FR_TRY(run_pass(o, &pass, sum));
    const double typical = fr_linalg()->sum(sum + TOTALS, scores) / (double)scores;
    for (int64_t k = 0; k < scores; k++) shares[k] = fmax(sum[TOTALS + k] / typical, 1e-6);
    const double mean = sum[WEIGHT] > 0 ? 1 / sum[WEIGHT] : 0;
    unload_gram(o, sum + columns_at(o), mean / (double)scores, h->r, h->ld);
    for (int64_t j = 0; j < o->width; j++) h->r[j * h->ld + j] += o->penalty[j];
    fr_release(base->run, mark);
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
        for (int64_t at = i; at < o->model.scores * block->ld; at += block->ld) {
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
    if (at) {
        double *diagonal = fr_doubles(o->base.run, o->base.size);
        FR_TRY(linearise(&o->base, at, diagonal));
    }
    load(o, step);
    fr_pass pass = products_pass(o, visit_change);
    pass.context = &(change_job){o, at != NULL};
    pass.size = 1;
    pass.merge = keep_larger;
    return run_pass(o, &pass, change);
}

static void carry_objective(fr_parcel *parcel, void *pointer) {
    fr_glm_objective *o = fr_carry_room(parcel, pointer, sizeof *o);
    fr_glm_carry(parcel, &o->model);
    FR_CARRY(parcel, o->width);
    fr_carry_doubles(parcel, &o->coef, sum_size(o));
    fr_carry_doubles(parcel, &o->intercepts, o->model.scores);
    fr_carry_doubles(parcel, &o->anchor.coef, sum_size(o));
    fr_carry_doubles(parcel, &o->anchor.intercepts, o->model.scores);
}

static void carry_products(fr_parcel *parcel, void **context) { carry_objective(parcel, context); }

static void carry_hessian(fr_parcel *parcel, void **context) {
    hessian_job *job = fr_carry_room(parcel, context, sizeof *job);
    carry_objective(parcel, &job->o);
    FR_CARRY(parcel, job->pairs), FR_CARRY(parcel, job->rough), FR_CARRY(parcel, job->gradient_at);
}

static void carry_change(fr_parcel *parcel, void **context) {
    change_job *job = fr_carry_room(parcel, context, sizeof *job);
    carry_objective(parcel, &job->o);
    FR_CARRY(parcel, job->curved_only);
}

const fr_errand fr_glm_errands[] = {{visit_gradient, NULL, carry_products},
                                    {visit_diagonal, NULL, carry_products},
                                    {visit_product, NULL, carry_products},
                                    {visit_shared, NULL, carry_products},
                                    {visit_hessian, NULL, carry_hessian},
                                    {visit_change, keep_larger, carry_change},
                                    {0}};

fr_status fr_glm_passes_init(fr_glm_objective *o) {
    fr_run *run = o->base.run;
    o->coef = fr_doubles(run, sum_size(o));
    o->intercepts = fr_doubles(run, o->model.scores);
    o->sum = fr_doubles(run, 2 * sum_size(o));
    const int64_t rows = o->model.data->x->rows;
    if (o->model.data->x->remote) {
        o->anchor.coef = fr_doubles(run, sum_size(o));
        o->anchor.intercepts = fr_doubles(run, o->model.scores);
    } else if (o->model.scores == 1 && rows <= FEW_ROWS) {
        o->latest.x = fr_doubles(run, o->base.size);
        o->latest.curvature = fr_alloc_unset(run, fr_padded(rows), sizeof(double));
    }
    o->base.evaluate = evaluate;
    o->base.hessian = hessian;
    o->base.shared_hessian = shared_hessian;
    o->base.parts = o->model.loss->shift_invariant ? o->model.scores : 0;
    o->base.linearise = linearise;
    o->base.hessian_product = hessian_product;
    return run->status;
}

/* What the passes of the GLM objective share: the layout of their sums, and their work on a block.
 * Private to glm_passes.c and glm_hessian.c. */
#ifndef FR_GLM_BLOCKS_H
#define FR_GLM_BLOCKS_H

#include "glm/objective.h"

#include <string.h>

/* A pass's sum: the loss and the weight, a total per score, then one per column and score. */
enum { VALUE, WEIGHT, TOTALS = FR_PAD };

static inline int64_t columns_at(const fr_glm_objective *o) {
    return TOTALS + fr_padded(o->model.outputs);
}

static inline int64_t sum_size(const fr_glm_objective *o) {
    return columns_at(o) + fr_padded(o->width) * fr_output_stride(o->model.outputs);
}

/* Sets o->coef and o->intercepts to what the design needs for the scores of x. */
static inline void load(fr_glm_objective *o, const double *x) {
    const int64_t stride = fr_output_stride(o->model.outputs), width = o->width;
    const double *scale = o->columns.standardisation.scale;
    for (int64_t k = 0; k < o->model.outputs; k++, x += width) {
        o->intercepts[k] = o->fixed[0] ? 0 : x[0] - fr_dot(x, o->centre, width);
        for (int64_t j = 1; j < width; j++) o->coef[(j - 1) * stride + k] = x[j] * scale[j - 1];
    }
    if (!o->model.loss->constant_last) return;
    const int64_t last = o->model.outputs - 1;
    o->intercepts[last] = x[-width];
    for (int64_t j = 1; j < width; j++) o->coef[(j - 1) * stride + last] = 0;
}

/* The share of the mean over scores that the penalty leaves out. */
static inline double shared(const fr_glm_objective *o) {
    return o->model.loss->shift_invariant ? 1 / (double)o->model.outputs : 0;
}

/* The block's arrays are y, then the scores, then whatever a visitor needs. */
static inline double *scores_in(const fr_glm_objective *o, const fr_block *block) {
    return block->arrays + o->model.data->targets * block->ld;
}

static inline double *scores_of(const fr_glm_objective *o, fr_block *block) {
    double *z = scores_in(o, block);
    block->x->ops->linear_predictor(block, o->coef, o->intercepts, o->model.outputs, z);
    return z;
}

static inline fr_loss_rows rows_of(const fr_glm_objective *o, const fr_block *block) {
    return (fr_loss_rows){block->ld,       o->model.outputs, block->arrays, block->weight,
                          block->weighted, o->model.family,  block->arrays};
}

/* From the scores that the block holds. */
static inline double loss_of_scores(const fr_glm_objective *o, fr_block *block, double *curvature) {
    fr_loss_rows rows = rows_of(o, block);
    fr_block_add_offset(block->data, block, scores_in(o, block));
    return o->model.loss->evaluate(&rows, scores_in(o, block), curvature);
}

static inline double block_loss(const fr_glm_objective *o, fr_block *block, double *curvature) {
    fr_block_targets(block->data, block, block->arrays);
    scores_of(o, block);
    return loss_of_scores(o, block, curvature);
}

static inline int64_t curvature_arrays(const fr_glm_objective *o) {
    return o->model.outputs * (1 + o->model.loss->extra_curvature);
}

static inline double block_weight(const fr_block *block) {
    return block->weighted ? fr_block_sum(block, block->weight) : (double)block->rows;
}

static inline void add_transposed(const fr_glm_objective *o, fr_block *block, const double *v,
                                  double *sum) {
    sum[WEIGHT] += block_weight(block);
    for (int64_t k = 0; k < o->model.outputs; k++)
        sum[TOTALS + k] += fr_block_sum(block, v + k * block->ld);
    block->x->ops->transposed(block, v, o->model.outputs, sum + columns_at(o));
}

static inline fr_pass products_pass(fr_glm_objective *o,
                                    void (*visit)(void *, fr_block *, double *)) {
    const fr_data *data = o->model.data;
    return (fr_pass){.data = data,
                     .standardisation = &o->columns.standardisation,
                     .outputs = o->model.outputs,
                     .stride = o->stride,
                     .arrays = data->targets + o->model.outputs +
                               (o->anchor.coef ? curvature_arrays(o) : 0),
                     .row_work = fr_glm_row_work(&o->model),
                     .size = sum_size(o),
                     .context = o,
                     .visit = visit};
}

static inline fr_status run_pass(const fr_glm_objective *o, fr_pass *pass, double *sum) {
    if (o->samples)
        pass->data = fr_sample_for(o->samples, pass->data, pass->stride), pass->stride = 1;
    return fr_run_pass(o->base.run, pass, sum);
}

/* out = the second derivative of the block's rows by scores k and l */
static inline void curvature_entry(const fr_glm_objective *o, const fr_block *block,
                                   const double *curvature, int64_t k, int64_t l, double *out) {
    fr_loss_rows rows = rows_of(o, block);
    if (o->model.outputs == 1)
        fr_copy(curvature, out, block->ld);
    else
        o->model.loss->curvature_entry(&rows, curvature, k, l, out);
}

static inline bool same_point(const fr_glm_objective *o, const double *x, const double *other) {
    return !memcmp(x, other, (size_t)o->base.size * sizeof *x);
}

static inline void carry_objective(fr_message *message, void *pointer) {
    fr_glm_objective *o = fr_carry_room(message, pointer, sizeof *o);
    fr_glm_carry(message, &o->model);
    FR_CARRY(message, o->width);
    fr_carry_doubles(message, &o->coef, sum_size(o));
    fr_carry_doubles(message, &o->intercepts, o->model.outputs);
    fr_carry_doubles(message, &o->anchor.coef, sum_size(o));
    fr_carry_doubles(message, &o->anchor.intercepts, o->model.outputs);
}

static inline void carry_products(fr_message *message, void **context) {
    carry_objective(message, context);
}

#endif

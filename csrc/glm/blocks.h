/* What the passes of the GLM objective share: the layout of their sums, and their work on a block.
 * Private to passes.c, hessian.c and firth.c. */
#ifndef FR_GLM_BLOCKS_H
#define FR_GLM_BLOCKS_H

#include "glm/objective.h"

#include <string.h>

/* A pass's sum: the loss and the weight, a total per argument, then one per column and output. */
enum { VALUE, WEIGHT, TOTALS = FR_PAD };

static inline int64_t arguments(const fr_glm_objective *o) { return fr_arguments(o->family); }

static inline int64_t columns_at(const fr_glm_objective *o) {
    return TOTALS + fr_padded(arguments(o));
}

static inline int64_t sum_size(const fr_glm_objective *o) {
    return columns_at(o) + fr_padded(o->width) * fr_output_stride(o->family.outputs);
}

/* Sets o->coef and o->intercepts to what the design needs for the linear predictors of x. The
 * extras follow the intercepts. */
static inline void load(fr_glm_objective *o, const double *x) {
    const int64_t stride = fr_output_stride(o->family.outputs), width = o->width;
    const double *scale = o->columns.standardisation.scale;
    for (int64_t k = 0; k < o->family.outputs; k++, x += width) {
        o->intercepts[k] = o->fixed[0] ? 0 : x[0] - fr_dot(x, o->centre, width);
        for (int64_t j = 1; j < width; j++) o->coef[(j - 1) * stride + k] = x[j] * scale[j - 1];
    }
    fr_copy(x, o->intercepts + o->family.outputs, o->family.extras);
}

/* The transpose of `load`: out = the sum's totals times `mean`, as a gradient. */
static inline void unload(const fr_glm_objective *o, const double *sum, double mean, double *out) {
    const int64_t stride = fr_output_stride(o->family.outputs), width = o->width;
    const double *scale = o->columns.standardisation.scale, *by_column = sum + columns_at(o);
    for (int64_t k = 0; k < o->family.outputs; k++, out += width) {
        double total = sum[TOTALS + k] * mean;
        out[0] = o->fixed[0] ? 0 : total;
        for (int64_t j = 1; j < width; j++)
            out[j] = by_column[(j - 1) * stride + k] * mean * scale[j - 1] - o->centre[j] * total;
    }
    for (int64_t e = 0; e < o->family.extras; e++)
        out[e] = sum[TOTALS + o->family.outputs + e] * mean;
}

/* The share of the mean over the outputs that the penalty leaves out. */
static inline double shift_share(const fr_glm_objective *o) {
    return o->free_shift ? 1 / (double)o->family.outputs : 0;
}

/* The block's arrays are y, then the loss's arguments, then whatever a visitor needs. */
static inline double *arguments_in(const fr_glm_objective *o, const fr_block *block) {
    return block->arrays + o->data->targets * block->ld;
}

static inline double *find_arguments(const fr_glm_objective *o, fr_block *block, const double *coef,
                                     const double *intercepts) {
    double *z = arguments_in(o, block);
    block->x->ops->linear_predictor(block, coef, intercepts, o->family.outputs, z);
    for (int64_t k = o->family.outputs; k < arguments(o); k++) {
        for (int64_t i = 0; i < block->ld; i++) z[k * block->ld + i] = intercepts[k];
    }
    return z;
}

static inline fr_loss_rows rows_of(const fr_glm_objective *o, const fr_block *block) {
    return (fr_loss_rows){block->ld,       block->arrays, block->weight,
                          block->weighted, o->family,     block->arrays};
}

/* Leaves the derivatives in place of the arguments. */
static inline double loss_at(const fr_glm_objective *o, fr_block *block, const double *coef,
                             const double *intercepts, double *curvature) {
    const fr_loss_rows rows = rows_of(o, block);
    fr_block_targets(block->data, block, block->arrays);
    double *z = find_arguments(o, block, coef, intercepts);
    fr_block_add_offset(block->data, block, z);
    return o->family.loss->evaluate(&rows, z, curvature);
}

/* At the point that is loaded. */
static inline double block_loss(const fr_glm_objective *o, fr_block *block, double *curvature) {
    return loss_at(o, block, o->coef, o->intercepts, curvature);
}

static inline int64_t curvature_arrays(const fr_glm_objective *o) {
    return arguments(o) == 1 ? 1 : arguments(o) * (1 + o->family.loss->more_curvature);
}

static inline double block_weight(const fr_block *block) {
    return block->weighted ? fr_block_sum(block, block->weight) : (double)block->rows;
}

static inline void add_transposed(const fr_glm_objective *o, fr_block *block, const double *v,
                                  double *sum) {
    sum[WEIGHT] += block_weight(block);
    for (int64_t k = 0; k < arguments(o); k++)
        sum[TOTALS + k] += fr_block_sum(block, v + k * block->ld);
    block->x->ops->transposed(block, v, o->family.outputs, sum + columns_at(o));
}

static inline fr_pass products_pass(fr_glm_objective *o,
                                    void (*visit)(void *, fr_block *, double *)) {
    const int64_t curvature = o->cache.anchor_coef ? curvature_arrays(o) : 0;
    return (fr_pass){.data = o->data,
                     .standardisation = &o->columns.standardisation,
                     .outputs = o->family.outputs,
                     .stride = o->stride,
                     .arrays = o->data->targets + arguments(o) + curvature,
                     .row_work = fr_glm_row_work(o->data->x, o->family),
                     .size = sum_size(o),
                     .context = o,
                     .visit = visit};
}

static inline fr_status run_pass(const fr_glm_objective *o, fr_pass *pass, double *sum) {
    if (o->samples)
        pass->data = fr_sample_for(o->samples, pass->data, pass->stride), pass->stride = 1;
    return fr_run_pass(o->base.run, pass, sum);
}

/* out = the second derivative of the block's rows by arguments k and l */
static inline void curvature_entry(const fr_glm_objective *o, const fr_block *block,
                                   const double *curvature, int64_t k, int64_t l, double *out) {
    fr_loss_rows rows = rows_of(o, block);
    if (arguments(o) == 1)
        fr_copy(curvature, out, block->ld);
    else
        o->family.loss->curvature_entry(&rows, curvature, k, l, out);
}

static inline bool same_point(const fr_glm_objective *o, const double *x, const double *other) {
    return !memcmp(x, other, (size_t)o->base.size * sizeof *x);
}

static inline void carry_fields(fr_message *message, fr_glm_objective *o) {
    if (message->arriving) o->data = message->data;
    fr_carry_family(message, &o->family);
    FR_CARRY(message, o->width);
    fr_carry_doubles(message, &o->coef, sum_size(o));
    fr_carry_doubles(message, &o->intercepts, arguments(o));
    fr_carry_doubles(message, &o->cache.anchor_coef, sum_size(o));
    fr_carry_doubles(message, &o->cache.anchor_intercepts, arguments(o));
}

static inline void carry_objective(fr_message *message, void *pointer) {
    carry_fields(message, fr_carry_room(message, pointer, sizeof(fr_glm_objective)));
}

#endif

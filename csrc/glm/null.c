#include "glm/null.h"

#include <math.h>

/* With d the offset less that of some row: the largest d and -d, the sums of w d and w d^2, of
 * w y^2, and then of w y for each target, or of w in each class. */
enum { ABOVE, BELOW, OFFSET, OFFSET_SQUARES, SQUARES, MEANS };

typedef struct {
    fr_family family;
    double origin;
} summary_job;

/* Ordered classes are one more than the loss's arguments. */
static int64_t sum_size(fr_family family) { return MEANS + fr_arguments(family) + 1; }

static void add_offsets(const double *offset, double origin, const fr_block *block, double *sum) {
    double *d = block->arrays, *wd = d + block->ld, above = sum[ABOVE], least = -sum[BELOW];
    for (int64_t i = 0; i < block->rows; i++) {
        d[i] = block->weight[i] > 0 ? offset[i] - origin : 0;
        wd[i] = block->weight[i] * d[i];
        above = d[i] > above ? d[i] : above, least = d[i] < least ? d[i] : least;
    }
    sum[ABOVE] = above, sum[BELOW] = -least;
    sum[OFFSET] += fr_linalg()->sum(wd, block->rows);
    sum[OFFSET_SQUARES] += fr_dot(wd, d, block->rows);
}

static void visit(void *context, fr_block *block, double *sum) {
    const summary_job *job = context;
    const fr_data *data = block->data;
    double *wy = block->arrays, *y = wy + block->ld;
    if (data->offset) add_offsets(data->offset + block->start, job->origin, block, sum);
    fr_block_targets(data, block, y);
    if (job->family.loss->classes && fr_arguments(job->family) > 1) {
        for (int64_t i = 0; i < block->rows; i++) sum[MEANS + (int64_t)y[i]] += block->weight[i];
        return;
    }
    for (int64_t k = 0; k < data->targets; k++, y += block->ld) {
        sum[MEANS + k] += fr_dot(block->weight, y, block->ld);
        if (job->family.loss->classes) continue;
        for (int64_t i = 0; i < block->ld; i++) wy[i] = block->weight[i] * y[i];
        sum[SQUARES] += fr_dot(wy, y, block->ld);
    }
}

static void merge(void *context, double *total, double *part) {
    const summary_job *job = context;
    for (int at = ABOVE; at <= BELOW; at++) total[at] = fmax(total[at], part[at]);
    fr_axpy(1, part + OFFSET, total + OFFSET, sum_size(job->family) - OFFSET);
}

static void carry(fr_message *message, void *context) {
    summary_job *job = fr_carry_room(message, context, sizeof *job);
    fr_carry_family(message, &job->family);
    FR_CARRY(message, job->origin);
}

const fr_remote_task fr_glm_null_tasks[] = {{visit, merge, carry}, {0}};

/* The intercept that puts a typical row at `predictor`, or as near as keeps every row in range. */
static double allow_for_offset(const fr_glm_objective *o, const double *sum, double predictor) {
    const double lowest = o->traits.lowest, highest = o->traits.highest;
    double typical = sum[OFFSET];
    /* The log of the mean exposure, if exposures are log-normal. */
    if (o->family.link == FR_LOG_LINK)
        typical = fmin(typical + (sum[OFFSET_SQUARES] - typical * typical) / 2, sum[ABOVE]);
    if (lowest == highest) return predictor - typical;
    double low = lowest + sum[BELOW], high = highest - sum[ABOVE];
    double margin = fmin(fmin(predictor - lowest, highest - predictor), high - low) / 2;
    return fmin(fmax(predictor - typical, low + margin), high - margin);
}

fr_status fr_glm_fit_null(fr_glm_objective *o) {
    const fr_data *data = o->data;
    summary_job job = {o->family, 0};
    if (data->offset) {
        int64_t row;
        fr_spread_rows(data, &row, 1);
        job.origin = data->offset[row];
    }
    fr_pass pass = {.data = data,
                    .arrays = 1 + data->targets,
                    .row_work = 3 * (double)(data->targets + !!data->offset),
                    .size = sum_size(o->family),
                    .context = &job,
                    .visit = visit,
                    .merge = merge};
    double *sum = o->sum, *means = sum + MEANS;
    FR_TRY(fr_run_pass(o->base.run, &pass, sum));
    fr_scale(1 / o->columns.weight, sum + OFFSET, sum + OFFSET, pass.size - OFFSET);
    if (!isfinite(sum[SQUARES] + means[0])) return o->base.run->status = FR_NOT_FINITE;
    o->traits = o->family.loss->start(o->family, means, sum[SQUARES]);
    if (data->offset) means[0] = allow_for_offset(o, sum, means[0]) - job.origin;
    for (int64_t k = 0; o->intercept && k < o->family.outputs; k++)
        o->null_model[k * o->width] = means[k];
    fr_copy(means + o->family.outputs, o->null_model + o->coefficients, o->family.extras);
    return FR_OK;
}

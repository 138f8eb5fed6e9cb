#include "glm/cost.h"
#include "glm/objective.h"

typedef struct {
    fr_family family;
    int64_t count;
    bool moments;
    const double *slopes, *intercepts, *extras; /* of all the fits, as if they were outputs */
} cost_job;

/* The sum is each fit's loss and then the weight, or else the two moments. */
static void visit(void *context, fr_block *block, double *sum) {
    const cost_job *job = context;
    const fr_family family = job->family;
    const int64_t ld = block->ld, predictors = family.outputs * ld;
    double *y = block->arrays, *spare = y + block->data->targets * ld;
    double *z = spare + block->data->targets * ld, *all = z + fr_arguments(family) * ld;
    const fr_loss_rows rows = {ld, y, block->weight, block->weighted, family, spare};
    fr_block_targets(block->data, block, y);
    block->x->ops->linear_predictor(block, job->slopes, job->intercepts,
                                    job->count * family.outputs, all);
    for (int64_t fit = 0; fit < job->count; fit++) {
        fr_copy(all + fit * predictors, z, predictors);
        fr_block_add_offset(block->data, block, z);
        if (job->moments) {
            family.loss->moments(&rows, z, sum);
            return;
        }
        for (int64_t e = 0; e < family.extras; e++) {
            for (int64_t i = 0; i < ld; i++)
                z[predictors + e * ld + i] = job->extras[fit * family.extras + e];
        }
        sum[fit] += 0 * fr_linalg()->sum(z, predictors); /* a loss may hide infinity */
        sum[fit] += family.loss->evaluate(&rows, z, NULL);
    }
    sum[job->count] += fr_block_sum(block, block->weight);
}

static void carry(fr_message *message, void *context) {
    cost_job *job = fr_carry_room(message, context, sizeof *job);
    fr_carry_family(message, &job->family);
    FR_CARRY(message, job->count), FR_CARRY(message, job->moments);
    const int64_t outputs = job->count * job->family.outputs;
    fr_carry_doubles(message, &job->slopes,
                     fr_padded(message->data->x->columns) * fr_output_stride(outputs));
    fr_carry_doubles(message, &job->intercepts, outputs);
    fr_carry_doubles(message, &job->extras, job->count * job->family.extras);
}

const fr_remote_task fr_glm_cost_tasks[] = {{visit, NULL, carry}, {0}};

/* Writes the ratio of each sum to the last. */
static fr_status run_job(fr_run *run, const fr_problem *problem, const double *coef, int64_t count,
                         bool moments, double *ratios) {
    const fr_design *x = problem->data->x;
    const fr_family family = problem->family;
    const int64_t outputs = count * family.outputs, stride = fr_output_stride(outputs);
    fr_allocation *mark = fr_mark(run);
    double *slopes = fr_doubles(run, fr_padded(x->columns) * stride);
    double *intercepts = fr_doubles(run, outputs), *extras = fr_doubles(run, count * family.extras);
    double *sum = fr_doubles(run, count + 1);
    fr_standardisation standardisation;
    FR_TRY(fr_no_standardisation(run, x->columns, &standardisation));
    for (int64_t fit = 0, k = 0; fit < count; fit++) {
        for (; k < (fit + 1) * family.outputs; k++) {
            intercepts[k] = *coef++;
            for (int64_t j = 0; j < x->columns; j++) slopes[j * stride + k] = *coef++;
        }
        for (int64_t e = 0; e < family.extras; e++) extras[fit * family.extras + e] = *coef++;
    }
    fr_pass pass = {.data = problem->data,
                    .standardisation = &standardisation,
                    .outputs = outputs,
                    .arrays = 2 * problem->data->targets + fr_arguments(family) + outputs,
                    .row_work = fr_products_work(x, outputs) + 8 * (double)outputs,
                    .size = count + 1,
                    .context = &(cost_job){family, count, moments, slopes, intercepts, extras},
                    .visit = visit};
    FR_TRY(fr_run_pass(run, &pass, sum));
    for (int64_t fit = 0; fit < count; fit++) ratios[fit] = sum[fit] / sum[count];
    fr_release(run, mark);
    return FR_OK;
}

fr_status fr_mean_losses(fr_run *run, const fr_problem *problem, const double *coef, int64_t count,
                         double *losses) {
    return run_job(run, problem, coef, count, false, losses);
}

fr_status fr_scale_by_moments(fr_run *run, const fr_problem *problem, const double *coef,
                              double *scale) {
    return run_job(run, problem, coef, 1, true, scale);
}

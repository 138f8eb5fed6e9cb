#include "glm/cost.h"

typedef struct {
    const fr_glm *model;
    const double *slopes, *intercepts;
} cost_job;

static void visit(void *context, fr_block *block, double *sum) {
    const cost_job *job = context;
    const fr_glm *model = job->model;
    double *y = block->arrays, *z = y + model->data->targets * block->ld;
    fr_loss_rows rows = {block->ld,       model->outputs, y, block->weight,
                         block->weighted, model->family,  y};
    fr_block_targets(model->data, block, y);
    block->x->ops->linear_predictor(block, job->slopes, job->intercepts, model->outputs, z);
    fr_block_add_offset(model->data, block, z);
    sum[0] += 0 * fr_linalg()->sum(z, model->outputs * block->ld); /* a loss may hide infinity */
    sum[0] += model->loss->evaluate(&rows, z, NULL);
    sum[1] += fr_block_sum(block, block->weight);
}

static void carry(fr_message *message, void **context) {
    cost_job *job = fr_carry_room(message, context, sizeof *job);
    fr_glm_carry(message, fr_carry_room(message, &job->model, sizeof(fr_glm)));
    const int64_t outputs = job->model->outputs, columns = fr_padded(message->data->x->columns);
    fr_carry_doubles(message, &job->slopes, columns * fr_output_stride(outputs));
    fr_carry_doubles(message, &job->intercepts, outputs);
}

const fr_remote_task fr_glm_cost_tasks[] = {{visit, NULL, carry}, {0}};

fr_status fr_glm_cost(fr_run *run, const fr_glm *model, const double *coef, double *value) {
    const fr_design *x = model->data->x;
    const int64_t outputs = model->outputs, stride = fr_output_stride(outputs);
    double *slopes = fr_doubles(run, fr_padded(x->columns) * stride), sum[2];
    double *intercepts = fr_doubles(run, outputs);
    fr_standardisation standardisation;
    FR_TRY(fr_no_standardisation(run, x->columns, &standardisation));
    for (int64_t k = 0; k < outputs; k++) {
        intercepts[k] = *coef++;
        for (int64_t j = 0; j < x->columns; j++) slopes[j * stride + k] = *coef++;
    }
    fr_pass pass = {.data = model->data,
                    .standardisation = &standardisation,
                    .outputs = outputs,
                    .arrays = model->data->targets + outputs,
                    .row_work = fr_glm_row_work(model),
                    .size = 2,
                    .context = &(cost_job){model, slopes, intercepts},
                    .visit = visit};
    FR_TRY(fr_run_pass(run, &pass, sum));
    *value = sum[0] / sum[1];
    return FR_OK;
}

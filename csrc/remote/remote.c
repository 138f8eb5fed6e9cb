#include "remote/remote.h"
#include "design/task.h"
#include "linalg/kernels.h"

#include <string.h>

static const fr_remote_task *const TASKS[] = {
    fr_column_tasks,   fr_glm_tasks,   fr_glm_hessian_tasks, fr_glm_null_tasks,
    fr_glm_cost_tasks, fr_firth_tasks, ls_factor_tasks,      ls_refine_tasks};
/* Cycles that a scheduler takes for a round of tasks, and for each task in it. */
static const double ROUND_DELAY = 8e7, BLOCK_DELAY = 1e7;

typedef struct {
    int64_t list, entry; /* in TASKS */
    int64_t columns, targets;
    double weight_unit;
    bool of_targets, reads_x;
} header;

static bool find_task(const fr_pass *pass, header *h) {
    for (h->list = 0; h->list < (int64_t)(sizeof TASKS / sizeof *TASKS); h->list++) {
        for (h->entry = 0; TASKS[h->list][h->entry].visit; h->entry++) {
            if (TASKS[h->list][h->entry].visit == pass->visit) return true;
        }
    }
    return false;
}

/* All that follows the header. */
static void carry_pass(fr_message *message, const header *h, fr_pass *pass) {
    const fr_remote_task *task = &TASKS[h->list][h->entry];
    pass->visit = task->visit, pass->merge = task->merge;
    FR_CARRY(message, pass->use), FR_CARRY(message, pass->outputs), FR_CARRY(message, pass->stride);
    FR_CARRY(message, pass->arrays), FR_CARRY(message, pass->size);
    FR_CARRY(message, pass->row_work), FR_CARRY(message, pass->merge_work);
    if (h->reads_x)
        fr_carry_standardisation(
            message, fr_carry_room(message, &pass->standardisation, sizeof(fr_standardisation)),
            h->columns);
    task->carry(message, &pass->context);
}

static fr_status send_pass(const fr_remote *remote, fr_run *run, const fr_pass *given,
                           double *total) {
    const fr_transport *transport = (const fr_transport *)remote;
    const fr_data *data = given->data;
    header h;
    memset(&h, 0, sizeof h); /* its padding travels too */
    h.columns = data->x->columns, h.targets = data->targets, h.weight_unit = data->weight_unit;
    h.of_targets = data->of_targets, h.reads_x = given->standardisation;
    fr_allocation *mark = fr_mark(run);
    fr_message message = {.data = data};
    for (int turn = 0; turn < 2 && find_task(given, &h); turn++) {
        if (turn) message.bytes = fr_alloc(run, message.used, 1);
        FR_TRY(run->status);
        fr_pass pass = *given;
        message.used = 0;
        FR_CARRY(&message, h);
        carry_pass(&message, &h, &pass);
    }
    if (transport->ask(transport->host, run, message.bytes, message.used, total, given->size))
        run->status = FR_INTERRUPTED;
    fr_release(run, mark);
    return run->status;
}

fr_design fr_remote_design(const fr_design *stand_in, int64_t rows, int64_t blocks,
                           fr_transport *transport) {
    transport->base =
        (fr_remote){send_pass, stand_in->rows, ROUND_DELAY + BLOCK_DELAY * (double)blocks};
    fr_design x = *stand_in;
    x.rows = rows, x.remote = &transport->base;
    return x;
}

/* Copies the request, because its arrays must be aligned and are used where they lie. */
static fr_status open_request(fr_run *run, const char *request, int64_t bytes, fr_message *message,
                              header *h) {
    *message = (fr_message){.bytes = fr_alloc_unset(run, bytes, 1), .arriving = true};
    FR_TRY(run->status);
    memcpy(message->bytes, request, (size_t)bytes);
    FR_CARRY(message, *h);
    return FR_OK;
}

fr_status fr_serve(fr_run *run, const char *request, int64_t bytes, const fr_data *block,
                   double **sum, int64_t *size) {
    fr_message message;
    header h;
    fr_design y;
    FR_TRY(open_request(run, request, bytes, &message, &h));
    fr_data data = h.of_targets ? fr_targets_as_columns(block, &y) : *block;
    data.weight_unit = h.weight_unit;
    fr_pass pass = {.data = message.data = &data};
    carry_pass(&message, &h, &pass);
    *sum = fr_doubles(run, *size = pass.size);
    FR_TRY(run->status);
    return fr_run_pass(run, &pass, *sum);
}

fr_status fr_merge_sums(fr_run *run, const char *request, int64_t bytes, const double *const *parts,
                        int64_t count, double **sum, int64_t *size) {
    fr_message message;
    header h;
    FR_TRY(open_request(run, request, bytes, &message, &h));
    const fr_data no_rows = {.x = &(fr_design){.columns = h.columns}, .targets = h.targets};
    fr_pass pass = {.data = message.data = &no_rows};
    carry_pass(&message, &h, &pass);
    double *total = *sum = fr_doubles(run, *size = pass.size), *part = fr_doubles(run, pass.size);
    FR_TRY(run->status);
    fr_copy(parts[0], total, pass.size);
    for (int64_t k = 1; k < count; k++) {
        fr_copy(parts[k], part, pass.size); /* a merge may overwrite it */
        if (pass.merge)
            pass.merge(pass.context, total, part);
        else
            fr_axpy(1, part, total, pass.size);
    }
    return FR_OK;
}

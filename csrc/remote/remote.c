#include "remote/remote.h"
#include "linalg/kernels.h"
#include "remote/errand.h"

#include <string.h>

static const fr_errand *const ERRANDS[] = {
    fr_column_errands,   fr_glm_errands,    fr_glm_hessian_errands, fr_glm_null_errands,
    fr_glm_cost_errands, ls_factor_errands, ls_refine_errands};
static const double ROUND_DELAY = 8e7, BLOCK_DELAY = 1e7; /* cycles */

typedef struct {
    int64_t list, entry; /* in ERRANDS */
    int64_t columns, targets;
    double weight_unit;
    bool of_targets, reads_x;
} heading;

static bool find_errand(const fr_pass *pass, heading *h) {
    for (h->list = 0; h->list < (int64_t)(sizeof ERRANDS / sizeof *ERRANDS); h->list++) {
        for (h->entry = 0; ERRANDS[h->list][h->entry].visit; h->entry++) {
            if (ERRANDS[h->list][h->entry].visit == pass->visit) return true;
        }
    }
    return false;
}

/* All that follows the heading. */
static void carry_pass(fr_parcel *parcel, const heading *h, fr_pass *pass) {
    const fr_errand *errand = &ERRANDS[h->list][h->entry];
    pass->visit = errand->visit, pass->merge = errand->merge;
    FR_CARRY(parcel, pass->use), FR_CARRY(parcel, pass->scores), FR_CARRY(parcel, pass->stride);
    FR_CARRY(parcel, pass->arrays), FR_CARRY(parcel, pass->size);
    FR_CARRY(parcel, pass->row_work), FR_CARRY(parcel, pass->merge_work);
    if (h->reads_x)
        fr_carry_frame(parcel, fr_carry_room(parcel, &pass->frame, sizeof(fr_frame)), h->columns);
    errand->carry(parcel, &pass->context);
}

static fr_status send_pass(const fr_remote *remote, fr_run *run, const fr_pass *given,
                           double *total) {
    const fr_courier *courier = (const fr_courier *)remote;
    const fr_data *data = given->data;
    heading h;
    memset(&h, 0, sizeof h); /* its padding travels too */
    h.columns = data->x->columns, h.targets = data->targets, h.weight_unit = data->weight_unit;
    h.of_targets = data->of_targets, h.reads_x = given->frame;
    fr_allocation *mark = fr_mark(run);
    fr_parcel parcel = {.data = data};
    for (int turn = 0; turn < 2 && find_errand(given, &h); turn++) {
        if (turn) parcel.bytes = fr_alloc(run, parcel.used, 1);
        FR_TRY(run->status);
        fr_pass pass = *given;
        parcel.used = 0;
        FR_CARRY(&parcel, h);
        carry_pass(&parcel, &h, &pass);
    }
    if (courier->ask(courier->host, run, parcel.bytes, parcel.used, total, given->size))
        run->status = FR_INTERRUPTED;
    fr_release(run, mark);
    return run->status;
}

fr_design fr_remote_design(const fr_design *stand_in, int64_t rows, int64_t blocks,
                           fr_courier *courier) {
    courier->base =
        (fr_remote){send_pass, stand_in->rows, ROUND_DELAY + BLOCK_DELAY * (double)blocks};
    fr_design x = *stand_in;
    x.rows = rows, x.remote = &courier->base;
    return x;
}

/* Copies the request, because its arrays must be aligned and are used where they lie. */
static fr_status open_request(fr_run *run, const char *request, int64_t bytes, fr_parcel *parcel,
                              heading *h) {
    *parcel = (fr_parcel){.bytes = fr_alloc_unset(run, bytes, 1), .arriving = true};
    FR_TRY(run->status);
    memcpy(parcel->bytes, request, (size_t)bytes);
    FR_CARRY(parcel, *h);
    return FR_OK;
}

fr_status fr_serve(fr_run *run, const char *request, int64_t bytes, const fr_data *block,
                   double **sum, int64_t *size) {
    fr_parcel parcel;
    heading h;
    fr_design y;
    FR_TRY(open_request(run, request, bytes, &parcel, &h));
    fr_data data = h.of_targets ? fr_targets_as_columns(block, &y) : *block;
    data.weight_unit = h.weight_unit;
    fr_pass pass = {.data = parcel.data = &data};
    carry_pass(&parcel, &h, &pass);
    *sum = fr_doubles(run, *size = pass.size);
    FR_TRY(run->status);
    return fr_run_pass(run, &pass, *sum);
}

fr_status fr_merge_sums(fr_run *run, const char *request, int64_t bytes, const double *const *parts,
                        int64_t count, double **sum, int64_t *size) {
    fr_parcel parcel;
    heading h;
    FR_TRY(open_request(run, request, bytes, &parcel, &h));
    const fr_data no_rows = {.x = &(fr_design){.columns = h.columns}, .targets = h.targets};
    fr_pass pass = {.data = parcel.data = &no_rows};
    carry_pass(&parcel, &h, &pass);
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

#include "glm/set_gram.h"
#include "runtime/parallel.h"

enum { BAND = 48 }; /* rows of the triangle that are computed together, and columns stored so */
enum { MOST_ROWS = 2 * BAND }; /* in one pass, which holds a copy of them for each thread */

fr_status fr_set_gram_init(const fr_glm_objective *whole, const fr_scaled_penalty *penalty,
                           int64_t room, fr_set_gram *g, fr_quadratic *matrix) {
    fr_run *run = whole->base.run;
    *g = (fr_set_gram){.whole = whole, .columns = fr_alloc(run, room, sizeof *g->columns)};
    FR_TRY(fr_column_slots_init(run, whole->data->x, room, &g->slots));
    const int64_t ld = fr_leading(1 + room);
    double *h = fr_alloc_unset(run, 1 + room, (size_t)ld * sizeof *h);
    FR_TRY(fr_quadratic_init(run, penalty, h, 1 + room, matrix));
    matrix->size = h[0] = 1;
    return fr_quadratic_reset(matrix, FR_DOUBLE_ROUNDING);
}

/* Lists the slots in `order`: first those that get a new column, whose count it returns, and then
 * the others. `wanted` has an entry for each column of X, and starts false. */
static int64_t assign_slots(fr_set_gram *g, const int64_t *chosen, int64_t count, bool *wanted,
                            int64_t *order) {
    const int64_t taken = g->count;
    int64_t joining = count;
    for (int64_t k = 0; k < count; k++) wanted[chosen[k]] = true;
    for (int64_t slot = 0; slot < taken; slot++) joining -= wanted[g->columns[slot]];
    g->count = fr_max(taken, count);
    for (int64_t slot = 0, freed = 0, kept = joining; slot < g->count; slot++) {
        const bool keeps = slot < taken && (wanted[g->columns[slot]] || freed == joining);
        order[keeps ? kept++ : freed++] = slot;
        if (keeps) wanted[g->columns[slot]] = false;
    }
    for (int64_t k = 0, next = 0; k < count; k++) {
        if (wanted[chosen[k]]) g->columns[order[next++]] = chosen[k];
    }
    return joining;
}

/* The first `joining` rows of the upper triangle of the sum over i of w[i] a a', where a holds row
 * i's scaled columns with the slots in `order`, and then a 1. */
typedef struct {
    const int64_t *order;
    int64_t count, joining, ld;
    double *sum, mean;
    fr_quadratic *matrix;
} new_rows;

static void visit(void *context, fr_block *block, double *sum) {
    const new_rows *r = context;
    const int64_t count = r->count, ld = r->ld;
    double *roots = block->arrays, *a = roots + block->ld;
    for (int64_t i = 0; i < block->ld; i++) roots[i] = sqrt(block->weight[i]);
    block->x->ops->rows(block, roots, a, ld);
    for (int64_t i = 0; i < block->ld; i++) a[i * ld + count] = roots[i];
    for (int64_t top = 0; top < r->joining; top += BAND)
        fr_multiply(1, a + top, 1, ld, a + top, ld, sum + top * ld + top, ld,
                    fr_min(BAND, r->joining - top), count + 1 - top, block->rows);
}

/* Writes a band of the sum's columns to both triangles of the matrix. */
static void store_band(void *context, int64_t task, int thread) {
    (void)thread;
    const new_rows r = *(const new_rows *)context;
    const int64_t left = task * BAND, right = fr_min(left + BAND, r.count), ld = r.matrix->ld;
    double *h = r.matrix->h + ld + 1; /* past the intercept */
    for (int64_t a = 0; a < r.joining; a++) {
        for (int64_t b = fr_max(left, a); b < right; b++)
            h[r.order[a] * ld + r.order[b]] = r.sum[a * r.ld + b] * r.mean;
    }
    for (int64_t b = left; b < right; b++) {
        for (int64_t a = 0; a < fr_min(r.joining, b); a++)
            h[r.order[b] * ld + r.order[a]] = r.sum[a * r.ld + b] * r.mean;
    }
}

/* The new rows against the `count` slots in `order`. A dense column's shift is its centre, so its s
 * (see design.h) is the column of its unknown. */
static fr_status add_rows(fr_set_gram *g, const int64_t *order, int64_t count, int64_t joining,
                          fr_quadratic *matrix) {
    const fr_glm_objective *o = g->whole;
    fr_run *run = o->base.run;
    fr_allocation *mark = fr_mark(run);
    const int64_t ld = fr_leading(count + 1);
    double *sum = fr_alloc_unset(run, joining * ld, sizeof *sum);
    new_rows r = {order, count, joining, ld, sum, 1 / o->columns.weight, matrix};
    const fr_standardisation ordered = {fr_doubles(run, ld), fr_doubles(run, ld), true};
    fr_design design;
    FR_TRY(fr_slots_design(run, &g->slots, order, count, &design));
    for (int64_t a = 0; a < count; a++) {
        ordered.shift[a] = o->columns.standardisation.shift[g->columns[order[a]]];
        ordered.scale[a] = o->columns.standardisation.scale[g->columns[order[a]]];
    }
    fr_data data = *o->data;
    data.x = &design;
    const double entries = (double)(joining * ld);
    const fr_pass pass = {.data = &data,
                          .standardisation = &ordered,
                          .use = FR_USE_ROWS,
                          .outputs = 1,
                          .arrays = 1 + ld,
                          .row_work = entries / 14 + (double)ld,
                          .size = joining * ld,
                          .context = &r,
                          .visit = visit};
    FR_TRY(fr_run_pass(run, &pass, sum));
    FR_TRY(fr_parallel_for(run, fr_ceil_div(count, BAND), 4 * entries, store_band, &r));
    for (int64_t a = 0; a < joining; a++) {
        const int64_t at = 1 + order[a];
        double *row = matrix->h + at * matrix->ld;
        row[0] = matrix->h[at] = o->intercept ? sum[a * ld + count] * r.mean : 0;
        row[at] += o->ridge[1 + g->columns[order[a]]];
        fr_quadratic_replace(matrix, at);
    }
    fr_release(run, mark);
    return FR_OK;
}

fr_status fr_set_gram_update(fr_set_gram *g, const int64_t *chosen, int64_t count,
                             fr_quadratic *matrix) {
    fr_run *run = g->whole->base.run;
    fr_allocation *mark = fr_mark(run);
    bool *wanted = fr_alloc(run, g->whole->width, sizeof *wanted);
    int64_t *order = fr_alloc(run, g->slots.room, sizeof *order);
    FR_TRY(run->status);
    const int64_t joining = assign_slots(g, chosen, count, wanted, order);
    FR_TRY(fr_fill_slots(run, &g->slots, g->columns, order, joining));
    for (int64_t done = 0; done < joining; done += MOST_ROWS)
        FR_TRY(
            add_rows(g, order + done, g->count - done, fr_min(MOST_ROWS, joining - done), matrix));
    fr_release(run, mark);
    return FR_OK;
}

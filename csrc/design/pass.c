#include "design/pass.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"
#include "runtime/random.h"

#include <math.h>
#include <string.h>

/* From so many columns, and up to so many rows, threads share each block of a Gram matrix. */
enum { SHARED_COLUMNS = 256, SHARED_ROWS = 4096 };

double fr_unit_for(double size) {
    if (!isfinite(size)) return 1;
    uint64_t bits; /* ilogb and ldexp would cost more than the rest of a column's statistics */
    memcpy(&bits, &size, sizeof bits);
    bits = (uint64_t)(1023 - fr_clamp((int64_t)(bits >> 52 & 0x7ff) - 1023, -1020, 1020)) << 52;
    memcpy(&size, &bits, sizeof size);
    return size;
}

fr_data fr_weighted_data(const fr_design *x, const double *weights) {
    fr_data data = {.x = x, .weights = weights, .weight_unit = 1};
    if (weights) data.weight_unit = fr_unit_for(fr_linalg()->largest(weights, x->rows));
    return data;
}

fr_data fr_targets_as_columns(const fr_data *data, fr_design *y) {
    *y = fr_dense_design(data->y, false, data->x->rows, data->targets, data->targets, 1);
    y->remote = data->x->remote;
    return (fr_data){
        .x = y, .weights = data->weights, .weight_unit = data->weight_unit, .of_targets = true};
}

double fr_block_sum(const fr_block *block, const double *values) {
    return fr_linalg()->sum(values, block->ld);
}

void fr_block_targets(const fr_data *data, const fr_block *block, double *out) {
    const int64_t targets = data->targets, rows = block->rows;
    if (data->y_bytes)
        fr_linalg()->widen((const uint8_t *)data->y + block->start, out, rows);
    else if (targets == 1)
        fr_copy((const double *)data->y + block->start, out, rows);
    else
        fr_linalg()->transpose((const double *)data->y + block->start * targets, targets, out,
                               block->ld, rows, targets);
    for (int64_t k = 0; rows < block->ld && k < targets; k++)
        fr_zero(out + k * block->ld + rows, block->ld - rows);
    if (block->next < data->x->rows) {
        int64_t row_bytes = data->y_bytes ? 1 : 8 * targets;
        const char *next = (const char *)data->y + block->next * row_bytes;
        int64_t bytes = fr_min(rows, data->x->rows - block->next) * row_bytes;
        for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(next + at, 0, 2);
    }
}

void fr_block_add_offset(const fr_data *data, const fr_block *block, double *z) {
    if (!data->offset) return;
    fr_axpy(1, data->offset + block->start, z, block->rows);
    for (int64_t i = block->next; i < fr_min(block->next + block->rows, data->x->rows); i += 8)
        __builtin_prefetch(data->offset + i, 0, 2);
}

typedef struct {
    const fr_pass *pass;
    fr_plan plan;
    int64_t blocks, stride;
    fr_run *team;
} layout;

/* A sample takes its block from a random place in each stretch, lest the rows have a period. */
static int64_t start_of(const layout *l, int64_t term) {
    int64_t first = term * l->stride, choices = fr_min(l->stride, l->blocks - first);
    if (choices > 1) first += (int64_t)(fr_hash((uint64_t)term) % (uint64_t)choices);
    return first * l->plan.rows;
}

static void add_block(void *context, int64_t term, double *sum, double *scratch) {
    const layout *l = context;
    const fr_pass *pass = l->pass;
    const fr_data *data = pass->data;
    const int64_t start = start_of(l, term), rows = fr_min(l->plan.rows, data->x->rows - start);
    double *weight = scratch;
    fr_block block = {.x = data->x,
                      .data = data,
                      .standardisation = pass->standardisation,
                      .start = start,
                      .rows = rows,
                      .ld = fr_padded(rows),
                      .next = start_of(l, term + 1),
                      .weight = weight,
                      .plan = &l->plan,
                      .team = l->team,
                      .arrays = weight + l->plan.rows};
    block.scratch = block.arrays + pass->arrays * l->plan.rows;
    block.weighted = data->weights || rows < block.ld;
    if (data->weights) {
        fr_scale(data->weight_unit, data->weights + start, weight, rows);
        for (int64_t i = block.next; i < fr_min(block.next + rows, data->x->rows); i += 8)
            __builtin_prefetch(data->weights + i, 0, 2);
    } else if (weight[l->plan.rows - 1] != 1) { /* the ones stay from block to block */
        for (int64_t i = 0; i < l->plan.rows; i++) weight[i] = 1;
    }
    if (rows < block.ld) fr_zero(weight + rows, l->plan.rows - rows);
    if (pass->standardisation) data->x->ops->open(&block);
    pass->visit(pass->context, &block, sum);
}

static void merge(void *context, double *total, double *part) {
    const fr_pass *pass = ((const layout *)context)->pass;
    pass->merge(pass->context, total, part);
}

/* Each chunk of a sum needs a copy of it. Where that is a wide Gram matrix and the rows are few,
 * the chunks are few too, and the threads do better to share each block. */
static bool shares_blocks(const fr_run *run, const fr_pass *pass, fr_sum *sum) {
    const fr_design *x = pass->data->x;
    if (pass->use != FR_USE_GRAM || x->categories || x->columns < SHARED_COLUMNS) return false;
    sum->one_chunk =
        !x->ops->sparse && x->rows / fr_max(1, pass->stride) <= fr_min(4 * x->columns, SHARED_ROWS);
    return run->threads >= 2 * fr_count_chunks(sum);
}

fr_status fr_run_pass(fr_run *run, const fr_pass *pass, double *total) {
    const fr_design *x = pass->data->x;
    if (x->remote)
        return run->status ? run->status : x->remote->run_pass(x->remote, run, pass, total);
    if (!x->rows) { /* as when every new row of a formula has a missing value */
        fr_zero(total, pass->size);
        return run->status;
    }
    layout l = {.pass = pass,
                .plan = {.rows = fr_min(512, fr_padded(x->rows))},
                .stride = fr_max(1, pass->stride)};
    if (pass->standardisation) l.plan = x->ops->plan(x, pass->use, pass->outputs, l.stride > 1);
    l.blocks = fr_ceil_div(x->rows, l.plan.rows);
    fr_sum sum = {.terms = fr_ceil_div(l.blocks, l.stride),
                  .size = pass->size,
                  .term_work = (double)l.plan.rows * pass->row_work,
                  .scratch = (1 + pass->arrays) * l.plan.rows + l.plan.scratch - l.plan.unset,
                  .unset = l.plan.unset,
                  .context = &l,
                  .add = add_block,
                  .merge = pass->merge ? merge : NULL,
                  .merge_work = pass->merge_work};
    if (shares_blocks(run, pass, &sum)) l.team = run;
    sum.in_order = pass->in_order || l.team;
    return fr_parallel_sum(run, &sum, total);
}

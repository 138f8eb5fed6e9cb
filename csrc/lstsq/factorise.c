/* The two passes that reduce the data to a square system. */
#include "lstsq/ls_system.h"

#include <math.h>

/* The block's targets in the system's units; zero in a row of zero weight, unless not finite. */
static void load_targets(const ls_system *s, const fr_block *block, double *y) {
    if (s->targets) fr_block_targets(s->data, block, y);
    for (int64_t k = 0; k < s->targets; k++, y += block->ld) {
        const double shift = s->y_standardisation.shift[k], scale = s->y_standardisation.scale[k];
        if (block->weighted)
            for (int64_t i = 0; i < block->ld; i++)
                y[i] = (y[i] - shift) * (block->weight[i] > 0 ? scale : 0);
        else
            fr_linalg()->standardise(shift, scale, y, block->ld);
    }
}

static double root_penalty(const ls_system *s, int64_t j) {
    return j ? sqrt(ls_alpha(s, j)) * s->standardisation.scale[j - 1] : !s->intercept;
}

typedef struct {
    const ls_system *s;
    bool in_float32;
} gram_job;

/* The sum is each target's sum of squares, then the Gram matrix. */
static void visit_gram(void *context, fr_block *block, double *sum) {
    const gram_job *job = context;
    const int64_t targets = job->s->targets, ld = block->ld;
    double *y = block->arrays, *wy = y + targets * ld;
    load_targets(job->s, block, y);
    for (int64_t k = 0; k < targets; k++) {
        for (int64_t i = 0; block->weighted && i < ld; i++)
            wy[i] = block->weight[i] * y[k * ld + i];
        sum[k] += fr_dot(block->weighted ? wy : y + k * ld, y + k * ld, ld);
    }
    fr_gram gram = {1, targets, block->weighted ? block->weight : NULL, y, job->in_float32};
    block->x->ops->gram(block, &gram, sum + fr_padded(targets));
}

fr_status ls_normal_equations(ls_system *s, bool in_float32) {
    const int64_t columns = s->width - 1, targets = s->targets, ld = fr_gram_ld(columns, targets);
    const fr_design *x = s->data->x;
    gram_job job = {s, in_float32};
    fr_pass pass = {.data = s->data,
                    .standardisation = &s->standardisation,
                    .use = FR_USE_GRAM,
                    .outputs = fr_max(1, targets),
                    .stride = s->stride,
                    .arrays = targets + 1,
                    .row_work = fr_gram_work(x, in_float32) + fr_products_work(x, targets) / 2,
                    .size = fr_padded(targets) + fr_gram_size(columns, targets),
                    .context = &job,
                    .visit = visit_gram};
    fr_allocation *mark = fr_mark(s->run);
    double *sum = fr_alloc_unset(s->run, pass.size, sizeof(double));
    FR_TRY(fr_run_pass(s->run, &pass, sum));

    const double *gram = sum + fr_padded(targets), *ones = gram + columns * ld + columns;
    fr_factor *f = &s->factor;
    s->weight = f->r[0] = ones[0];
    s->rounding = in_float32 ? LS_FLOAT32_ROUNDING : LS_FLOAT64_ROUNDING;
    fr_copy(ones + 1, f->r + s->width, targets);
    for (int64_t j = 1; j <= columns; j++, gram += ld) {
        f->r[j] = gram[columns];
        fr_copy(gram + j - 1, f->r + j * f->ld + j, s->width - j);
        fr_copy(gram + s->width, f->r + j * f->ld + s->width, targets);
    }
    if (!s->intercept) fr_zero(f->r, f->ld);
    for (int64_t j = 0; j < s->width; j++)
        f->r[j * f->ld + j] += pow(root_penalty(s, j), 2) / (double)fr_max(1, s->stride);
    for (int64_t k = 0; k < targets; k++) s->y_norm[k] = sqrt(sum[k]);
    fr_release(s->run, mark);
    return FR_OK;
}

/* Folds `count` rows of a matrix laid out as the factor into r. Overwrites them. */
static void absorb(const ls_system *s, double *r, double *rows, int64_t count, int64_t first) {
    fr_linalg()->qr_update(r, rows, count, s->factor.ld, first, s->width, s->width + s->targets);
}

/* The block's (1, s, y) times the roots of its weights, in rows like the factor's. */
static double *weighted_rows(const ls_system *s, fr_block *block) {
    const int64_t ld = s->factor.ld;
    double *y = block->arrays, *root = y + s->targets * block->ld, *rows = root + block->ld;
    load_targets(s, block, y);
    for (int64_t i = 0; i < block->ld; i++) root[i] = sqrt(block->weight[i]);
    block->x->ops->rows(block, root, rows + 1, ld);
    for (int64_t i = 0; i < block->rows; i++) {
        double *row = rows + i * ld;
        row[0] = s->intercept ? root[i] : 0;
        fr_zero(row + s->width, ld - s->width);
        for (int64_t k = 0; k < s->targets; k++) row[s->width + k] = y[k * block->ld + i] * root[i];
    }
    return rows;
}

static fr_pass rows_pass(const ls_system *s) {
    return (fr_pass){.data = s->data,
                     .standardisation = &s->standardisation,
                     .use = FR_USE_ROWS,
                     .outputs = 1,
                     .arrays = s->targets + 2 + s->factor.ld};
}

static void visit_qr(void *context, fr_block *block, double *r) {
    absorb(context, r, weighted_rows(context, block), block->rows, 0);
}

static void merge_qr(void *context, double *total, double *part) {
    const ls_system *s = context;
    for (int64_t i = 0; i < s->width; i += FR_QR_ROWS)
        absorb(s, total, part + i * s->factor.ld, fr_min(FR_QR_ROWS, s->width - i), i);
}

fr_status ls_triangularise(ls_system *s) {
    fr_factor *f = &s->factor;
    double width = (double)s->width, row_work = width * (width / 4 + (double)s->targets / 2 + 8);
    fr_pass pass = rows_pass(s);
    pass.row_work = row_work, pass.size = s->width * f->ld;
    pass.context = s, pass.visit = visit_qr;
    pass.merge = merge_qr, pass.merge_work = width * row_work / 3;
    FR_TRY(fr_run_pass(s->run, &pass, f->r));
    s->rounding = LS_FLOAT64_ROUNDING;

    fr_allocation *mark = fr_mark(s->run);
    double *rows = fr_doubles(s->run, FR_QR_ROWS * f->ld);
    for (int64_t first = 0; first < (s->alpha > 0 ? s->width : 1); first += FR_QR_ROWS) {
        FR_TRY(fr_poll(s->run));
        int64_t count = fr_min(FR_QR_ROWS, s->width - first);
        fr_zero(rows, count * f->ld);
        for (int64_t i = 0; i < count; i++)
            rows[i * f->ld + first + i] = root_penalty(s, first + i);
        absorb(s, f->r, rows, count, first);
    }
    fr_release(s->run, mark);
    return FR_OK;
}

typedef struct {
    const ls_system *s;
    double *rows;
} copy_job;

static void visit_copy(void *context, fr_block *block, double *sum) {
    (void)sum;
    const copy_job *job = context;
    const int64_t ld = job->s->factor.ld;
    fr_copy(weighted_rows(job->s, block), job->rows + block->start * ld, block->rows * ld);
}

fr_status ls_centred_rows(ls_system *s, double *rows) {
    const int64_t count = s->data->x->rows, ld = s->factor.ld;
    fr_pass pass = rows_pass(s);
    pass.row_work = 2 * (double)ld, pass.context = &(copy_job){s, rows}, pass.visit = visit_copy;
    FR_TRY(fr_run_pass(s->run, &pass, NULL));
    for (int64_t i = 0; i < count; i += FR_QR_ROWS) {
        fr_linalg()->qr_update(s->factor.r, rows + i * ld, fr_min(FR_QR_ROWS, count - i), ld, 0, 1,
                               s->width + s->targets);
    }
    return FR_OK;
}

void ls_carry(fr_message *message, void *pointer) {
    ls_system *s = fr_carry_room(message, pointer, sizeof *s);
    if (message->arriving) s->data = message->data;
    FR_CARRY(message, s->width), FR_CARRY(message, s->targets), FR_CARRY(message, s->intercept);
    FR_CARRY(message, s->factor.ld);
    fr_carry_standardisation(message, &s->y_standardisation, s->targets);
}

static void carry_gram(fr_message *message, void *context) {
    gram_job *job = fr_carry_room(message, context, sizeof *job);
    ls_carry(message, &job->s);
    FR_CARRY(message, job->in_float32);
}

const fr_remote_task ls_factor_tasks[] = {
    {visit_gram, NULL, carry_gram}, {visit_qr, merge_qr, ls_carry}, {0}};

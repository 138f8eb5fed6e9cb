#include "quantile/system.h"

#include <math.h>

/* A pivot of the equilibrated matrix below the first is rounding, as is an entry of R below the
 * second, which is in the units of X and not of its square. */
static const double CHOLESKY_NOISE = 1e-14, QR_NOISE = 1e-14;

static void add_gram(void *context, fr_block *block, double *sum) {
    (void)context;
    const fr_gram gram = {.count = 1, .weights = block->weighted ? block->weight : NULL};
    block->x->ops->gram(block, &gram, sum);
}

static fr_status by_cholesky(fr_run *run, const fr_quantile_program *p, const fr_data *data,
                             const double *diagonal, fr_factor *f) {
    const int64_t columns = p->width - 1, ld = fr_gram_ld(columns, 0);
    const fr_pass pass = {.data = data,
                          .standardisation = p->standardisation,
                          .use = FR_USE_GRAM,
                          .outputs = 1,
                          .row_work = fr_gram_work(data->x, false),
                          .size = fr_gram_size(columns, 0),
                          .visit = add_gram};
    double *gram = fr_alloc_unset(run, pass.size, sizeof *gram);
    FR_TRY(fr_run_pass(run, &pass, gram));
    f->r[0] = gram[columns * ld + columns];
    for (int64_t j = 1; j <= columns; j++, gram += ld) {
        f->r[j] = gram[columns];
        fr_copy(gram + j - 1, f->r + j * f->ld + j, p->width - j);
    }
    for (int64_t j = 0; j < p->width; j++) {
        f->r[j * f->ld + j] += diagonal[j];
        if (!p->fixed[j]) continue;
        for (int64_t i = 0; i < j; i++) f->r[i * f->ld + j] = 0;
        fr_zero(f->r + j * f->ld, f->ld);
    }
    fr_equilibrate(f);
    return fr_cholesky(run, f, CHOLESKY_NOISE);
}

typedef struct {
    const fr_quantile_program *program;
    int64_t ld;
} qr_job;

static void add_rows(void *context, fr_block *block, double *r) {
    const qr_job *job = context;
    const int64_t width = job->program->width, ld = job->ld;
    double *root = block->arrays, *rows = root + block->ld;
    for (int64_t i = 0; i < block->ld; i++) root[i] = sqrt(block->weight[i]);
    block->x->ops->rows(block, root, rows + 1, ld);
    for (int64_t i = 0; i < block->rows; i++) {
        double *row = rows + i * ld;
        row[0] = root[i];
        for (int64_t j = 0; j < width; j++) row[j] = job->program->fixed[j] ? 0 : row[j];
        fr_zero(row + width, ld - width);
    }
    fr_linalg()->qr_update(r, rows, block->rows, ld, 0, width, width);
}

static void merge_triangles(void *context, double *total, double *part) {
    const qr_job *job = context;
    const int64_t width = job->program->width;
    for (int64_t i = 0; i < width; i += FR_QR_ROWS)
        fr_linalg()->qr_update(total, part + i * job->ld, fr_min(FR_QR_ROWS, width - i), job->ld, i,
                               width, width);
}

static fr_status by_qr(fr_run *run, const fr_quantile_program *p, const fr_data *data,
                       const double *diagonal, fr_factor *f) {
    qr_job job = {p, f->ld};
    const double row_work = (double)p->width * ((double)p->width / 4 + 8);
    const fr_pass pass = {.data = data,
                          .standardisation = p->standardisation,
                          .use = FR_USE_ROWS,
                          .outputs = 1,
                          .arrays = 2 + f->ld,
                          .row_work = row_work,
                          .size = p->width * f->ld,
                          .context = &job,
                          .visit = add_rows,
                          .merge = merge_triangles,
                          .merge_work = (double)p->width * row_work / 3};
    double *roots = fr_doubles(run, pass.size), *noise = fr_doubles(run, p->width);
    FR_TRY(fr_run_pass(run, &pass, f->r));
    for (int64_t j = 0; j < p->width; j++) {
        roots[j * f->ld + j] = p->fixed[j] ? 0 : sqrt(diagonal[j]);
        noise[j] = QR_NOISE;
    }
    merge_triangles(&job, f->r, roots);
    fr_equilibrate_columns(f);
    return fr_reveal_rank(run, f, 0, noise);
}

fr_status fr_quantile_factor(fr_run *run, const fr_quantile_program *p, const double *weights,
                             const double *diagonal, fr_factor *f) {
    const fr_data reweighted = {.x = p->data->x, .weights = weights, .weight_unit = 1};
    fr_allocation *mark = fr_mark(run);
    FR_TRY((p->ill_conditioned ? by_qr : by_cholesky)(run, p, weights ? &reweighted : p->data,
                                                      diagonal, f));
    fr_release(run, mark);
    return FR_OK;
}

#include "solve/predict.h"
#include "design/columns.h"
#include "linalg/kernels.h"

#include <math.h>

typedef struct {
    const double *coef, *intercept;
    int64_t scores;
    const fr_loss *loss;
    fr_output output;
    void *out;
    const double *offset;
    fr_link link; /* serves FR_MEANS where there is no loss */
} prediction;

static void store_classes(const fr_block *block, const double *z, int64_t classes, int64_t *out) {
    for (int64_t i = 0; i < block->rows; i++) {
        int64_t best = 0;
        double top = z[i];
        for (int64_t k = 1; k < classes; k++) {
            double score = z[k * block->ld + i];
            best = score > top ? k : best, top = score > top ? score : top;
        }
        out[i] = best;
    }
}

void fr_store_prediction(const fr_block *block, double *z, int64_t width, fr_output output,
                         const fr_loss *loss, fr_link link, void *out) {
    const int64_t ld = block->ld, rows = block->rows;
    if (output >= FR_PROBABILITIES && width == 1) z -= ld, width = 2, fr_zero(z, ld);
    switch (output) {
    case FR_SCORES: break;
    case FR_MEANS: loss ? loss->mean(ld, width, z) : fr_links()->invert(link, ld, z); break;
    case FR_PROBABILITIES: fr_softmax_loss()->mean(ld, width, z); break;
    case FR_LOG_PROBABILITIES: fr_log_softmax()->apply(ld, width, z); break;
    case FR_CLASSES: store_classes(block, z, width, (int64_t *)out + block->start); return;
    }
    double *to = (double *)out + block->start * width;
    for (int64_t k = 0; k < width; k++) {
        for (int64_t i = 0; i < rows; i++) to[i * width + k] = z[k * ld + i];
    }
}

static void visit(void *context, fr_block *block, double *faults) {
    const prediction *p = context;
    const int64_t ld = block->ld, rows = block->rows;
    double *z =
        block->arrays + ld; /* after a row of zeros: the score of the first of two classes */
    int64_t width = p->scores;
    block->x->ops->scores(block, p->coef, p->intercept, width, z);
    if (p->offset) fr_axpy(1, p->offset + block->start, z, rows);
    if (!isfinite(fr_linalg()->sum(z, width * ld))) {
        for (int64_t at = 0; at < width * ld; at++) *faults += !isfinite(z[at]);
    }
    fr_store_prediction(block, z, width, p->output, p->loss, p->link, p->out);
}

static fr_status predict(fr_run *run, const fr_design *x, const double *coef, prediction p) {
    const int64_t scores = p.scores, stride = fr_score_stride(scores);
    fr_allocation *mark = fr_mark(run);
    fr_frame frame;
    double *by_column = fr_doubles(run, fr_padded(x->columns) * stride), faults;
    FR_TRY(fr_identity_frame(run, x->columns, &frame));
    for (int64_t k = 0; k < scores; k++) {
        for (int64_t j = 0; j < x->columns; j++)
            by_column[j * stride + k] = coef[k * x->columns + j];
    }
    p.coef = by_column;
    fr_data data = fr_weighted_data(x, NULL);
    fr_pass pass = {.data = &data,
                    .frame = &frame,
                    .scores = scores,
                    .arrays = 1 + scores,
                    .row_work = fr_products_work(x, scores) + 8 * (double)scores,
                    .size = 1,
                    .context = &p,
                    .visit = visit};
    FR_TRY(fr_run_pass(run, &pass, &faults));
    fr_release(run, mark);
    return faults ? run->status = FR_NOT_FINITE : FR_OK;
}

fr_status fr_predict(fr_run *run, const fr_design *x, const double *coef, const double *intercept,
                     int64_t scores, const fr_loss *loss, fr_output output, void *out) {
    return predict(
        run, x, coef,
        (prediction){
            .intercept = intercept, .scores = scores, .loss = loss, .output = output, .out = out});
}

fr_status fr_predict_linked(fr_run *run, const fr_design *x, const double *coef, double intercept,
                            const double *offset, fr_link link, double *out) {
    return predict(run, x, coef,
                   (prediction){.intercept = &intercept,
                                .scores = 1,
                                .output = FR_MEANS,
                                .out = out,
                                .offset = offset,
                                .link = link});
}

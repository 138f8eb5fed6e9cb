/* Between the caller's state, in the units of X, and the learners' arrays. */
#include "sgd/learner.h"

/* The batch kernels of these names, for output k of one of the learner's arrays. */
static void standardise(const fr_learner *l, int64_t k, const double *row, const double *more,
                        double *own) {
    own[l->slopes + k] = fr_batches()->standardise(&l->shared->standardisation, row, more,
                                                   own + k * l->output_stride, l->column_stride);
}

static void unstandardise(const fr_learner *l, int64_t k, const double *own, const double *pattern,
                          double *row) {
    const int64_t at = k * l->output_stride;
    fr_batches()->unstandardise(&l->shared->standardisation, own + at, l->column_stride,
                                own[l->slopes + k], pattern ? pattern + at : NULL, row);
}

void fr_load_learner(fr_learner *l, const fr_sgd_state *state, int64_t output) {
    const int64_t columns = l->shared->problem->data->x->columns;
    l->averaged = state->averaged, l->rate_sum = state->rate_sum;
    for (int64_t k = 0, at = output * (columns + 1); k < l->count; k++, at += columns + 1) {
        standardise(l, k, state->coef + at, state->lead + at, l->w);
        if (l->average) standardise(l, k, state->coef + at, NULL, l->average);
        for (int64_t j = 0; l->paid && j < columns; j++) {
            l->paid[k * l->output_stride + j * l->column_stride] =
                state->paid[at + 1 + j] * (l->rate_sum * l->shared->standardisation.l1[j]);
        }
    }
}

void fr_store_learner(const fr_learner *l, fr_sgd_state *state, int64_t output) {
    const int64_t columns = l->shared->problem->data->x->columns;
    /* An average alone would lose the exact zeros. */
    const bool zeros = l->paid && l->shared->settings->average == FR_AVERAGE_RECENT;
    state->averaged = l->averaged, state->rate_sum = l->rate_sum;
    for (int64_t k = 0, at = output * (columns + 1); k < l->count; k++, at += columns + 1) {
        double *coef = state->coef + at, *lead = state->lead + at;
        unstandardise(l, k, l->w, NULL, l->averaged > 0 ? lead : coef);
        if (l->averaged > 0) unstandardise(l, k, l->average, zeros ? l->w : NULL, coef);
        for (int64_t j = 0; j <= columns; j++) lead[j] = l->averaged > 0 ? lead[j] - coef[j] : 0;
        for (int64_t j = 0; l->paid && j < columns; j++) {
            state->paid[at + 1 + j] = l->paid[k * l->output_stride + j * l->column_stride] /
                                      (l->rate_sum * l->shared->standardisation.l1[j] + 1e-300);
        }
    }
}

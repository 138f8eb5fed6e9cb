/* A learner takes the steps for up to FR_PAD outputs. Learners share nothing that they write, so
 * each can be on a different thread. */
#ifndef FR_SGD_LEARNER_H
#define FR_SGD_LEARNER_H

#include "sgd/batch.h"

/* What all learners read. */
typedef struct {
    const fr_sgd_problem *problem;
    const fr_sgd_settings *settings;
    fr_sgd_standardisation standardisation;
    bool has_l1;
    double fastest_decay; /* the rate at which a step's L2 penalty leaves nothing */
    int64_t period;       /* steps between the samples of an average */
} fr_sgd_shared;

typedef struct {
    _Alignas(64) const fr_sgd_shared *shared;
    int64_t first, count; /* the class of its first output, and how many outputs */
    /* w[j] of output k is at k output_stride + j column_stride, and b at slopes + k. */
    int64_t output_stride, column_stride, slopes;
    double *w, *average;
    double *paid; /* the L1 penalty that each w has received */
    double rate_sum, averaged, unsampled;
    double shrink, lag; /* see fr_sgd_report */
    double recency;     /* the average weighs an iterate by its step to this power */
    /* Sparse only. The true slopes are `factor` w, and the sum of their `unsampled` latest values
     * is factor_sum w - excess, so that neither costs a pass over the columns at each step. */
    double factor, factor_sum, *excess;
    double loss, weight; /* sums over the rows visited */
    double *outputs;     /* of the batch's rows */
} fr_learner;

/* Between the learner and its rows of the state, the first of which is `output`. */
void fr_load_learner(fr_learner *learner, const fr_sgd_state *state, int64_t output);
void fr_store_learner(const fr_learner *learner, fr_sgd_state *state, int64_t output);

typedef struct {
    void (*dense)(fr_learner *learner, const fr_sgd_batch *batch);
    void (*sparse)(fr_learner *learner, const fr_sgd_batch *batch);
    /* Applies all that was put off, after which w and the average can be read. */
    void (*settle)(fr_learner *learner);
    /* Of all its outputs. Not finite if any coefficient is not. */
    double (*penalty)(const fr_learner *learner);
} fr_learner_kernels;

FR_DECLARE_KERNELS(fr_learner_kernels, fr_learners)

#endif

#ifndef FR_GROUPS_PREDICT_H
#define FR_GROUPS_PREDICT_H

#include "predict/predict.h"

/* The caller owns every array. */
typedef struct {
    const fr_design *x;   /* dense, CSR or a table, without an index */
    const int32_t *codes; /* each row's group */
    int64_t outputs;
    const double *coef;      /* [group][output][column] */
    const double *intercept; /* [group][output]; minus infinity rules a class out */
    const double *offset;    /* NULL, or added to the first output */
    fr_output output;
    fr_link link; /* serves FR_MEANS */
    void *out;
} fr_group_prediction;

/* As fr_predict, with each row's own coefficients. */
fr_status fr_predict_groups(fr_run *run, const fr_group_prediction *prediction);

#endif

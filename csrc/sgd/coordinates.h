/* Adding a batch to the columns' statistics, and choosing from them the coordinates in which its
 * steps are taken. Tables are as in design/statistics.h. The caller owns every array. */
#ifndef FR_SGD_COORDINATES_H
#define FR_SGD_COORDINATES_H

#include "design/statistics.h"

typedef struct {
    bool sparse, intercept;
    double penalty_size; /* the spread of a column in which the loss is as curved as the penalty */

    double *table; /* the batch's, which is overwritten with that of all batches */
    int64_t columns;
    double batch_rows;

    /* The earlier batches' table, or NULL. Statistic k of the batch's column j is at
     * k statistic_stride + places[j] column_stride, where NULL `places` stand for j. A column with
     * less than `past_weight` has been zero since it was last stored. */
    const double *past;
    int64_t statistic_stride, column_stride;
    const int64_t *places;
    double past_rows, past_weight;

    /* Rows of an intercept and the batch's slopes. Those that were learned from a column's first
     * few values are shrunk if the batch proves far wider, in such a way that the linear predictor
     * at the column's earlier mean stays the same. */
    double *coef;
    int64_t coef_rows;

    /* Result: the rows shift, scale and frequency of fr_sgd_problem, which make the objective's
     * curvature even. */
    double *axes;
    double dimension; /* result: the mean of |z|^2 over a sparse batch, or else over all rows */
} fr_sgd_survey;

typedef struct {
    fr_status (*survey)(fr_run *run, fr_sgd_survey *survey);
} fr_coordinate_kernels;

FR_DECLARE_KERNELS(fr_coordinate_kernels, fr_coordinates)

#endif

/* Choosing the coordinates in which steps are taken, from tables as in design/statistics.h.
 * The caller owns every array. */
#ifndef FR_SGD_COORDINATES_H
#define FR_SGD_COORDINATES_H

#include "design/statistics.h"

typedef struct {
    const double *table;
    int64_t columns;
    double rows; /* behind the table */
} fr_sgd_columns;

typedef struct {
    /* Writes the rows shift, scale and frequency of fr_sgd_problem, such that the objective's
     * curvature is even. The penalty is part of it: `penalty_size` is the spread of a column in
     * which the loss is as curved. `latest` describes the latest batch if X is sparse, and is
     * otherwise NULL. Returns the mean of |z|^2 over that batch, or over all. */
    double (*choose)(const fr_sgd_columns *all, const fr_sgd_columns *latest, bool intercept,
                     double penalty_size, double *standardisation);
    /* Caps each scale in `standardisation` at sqrt(frequency / decay). */
    void (*cap_scales)(double *standardisation, int64_t columns, double decay);
    /* Shrinks the slopes learned from a column's first few values, where later ones have proved
     * far wider, and keeps the linear predictors at its earlier mean. `coef` is [output][1 +
     * column]. */
    void (*shrink_early)(const fr_sgd_columns *before, const fr_sgd_columns *now, bool sparse,
                         int64_t outputs, double *coef);
} fr_coordinate_kernels;

FR_DECLARE_KERNELS(fr_coordinate_kernels, fr_coordinates)

#endif

/* Choosing the coordinates in which steps are taken, from tables as in design/statistics.h.
 * The caller owns every array. */
#ifndef FR_COORDINATES_H
#define FR_COORDINATES_H

#include "design/statistics.h"

typedef struct {
    const double *table;
    int64_t columns;
    double rows; /* behind the table */
} fr_sgd_survey;

typedef struct {
    /* Writes the rows shift, scale and frequency of fr_sgd_problem, such that the objective's
     * curvature is even. The penalty is part of it: `penalty_size` is the spread of a column in
     * which the loss is as curved. `latest` describes the latest batch if X is sparse, and is
     * otherwise NULL. Returns the mean of |z|^2 over that batch, or over all. */
    double (*choose)(const fr_sgd_survey *all, const fr_sgd_survey *latest, bool intercept,
                     double penalty_size, double *standardisation);
    /* Holds each scale in `standardisation` to sqrt(frequency / stiffness). */
    void (*steady)(double *standardisation, int64_t columns, double stiffness);
    /* Shrinks the slopes learned from a column's first few values, where later ones have proved
     * far wider, and keeps the scores at its earlier mean. `coef` is [score][1 + column]. */
    void (*temper)(const fr_sgd_survey *before, const fr_sgd_survey *now, bool sparse,
                   int64_t outputs, double *coef);
} fr_coordinate_kernels;

FR_DECLARE_KERNELS(fr_coordinate_kernels, fr_coordinates)

#endif

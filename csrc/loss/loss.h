/* A loss: a family's value, slope and curvature at the scores of a row. It never sees X.
 *
 * Arrays are [score][count], with `count` a multiple of FR_PAD. A row of zero weight adds exactly
 * nothing, whatever its scores. */
#ifndef FR_LOSS_H
#define FR_LOSS_H

#include "simd/isa.h"

typedef struct {
    int64_t count, scores;
    const double *y; /* for classes, the class's index */
    const double *weight;
    bool weighted; /* false if all weights are 1 */
} fr_loss_rows;

typedef struct {
    /* y is the index of a class: of two if there is one score, and otherwise of `scores`. */
    bool classes;
    /* The curvature is the same at all scores. */
    bool quadratic;
    /* Adding one number to all of a row's scores changes nothing. */
    bool shift_invariant;

    /* Returns the weighted sum of the loss and replaces z with its weighted slope. If `curvature`
     * is not NULL, leaves there what the next two need; with one score, that is the weighted
     * second derivative, which is never negative, and they are NULL. */
    double (*evaluate)(const fr_loss_rows *rows, double *z, double *curvature);
    /* out[i] = the weighted second derivative by scores k and l */
    void (*curvature_entry)(const fr_loss_rows *rows, const double *curvature, int64_t k, int64_t l,
                            double *out);
    /* Multiplies each row's u by its weighted matrix of second derivatives. */
    void (*curvature_product)(const fr_loss_rows *rows, const double *curvature, double *u);

    /* Replaces z with the expected y: for several scores, the probability of each class. */
    void (*mean)(int64_t count, int64_t scores, double *z);
    /* Replaces the weighted mean of y, or each class's share, with the scores that fit it best.
     * Returns the mean loss below which a fit counts as perfect. */
    double (*start)(int64_t scores, double *mean, double mean_square);
} fr_loss;

FR_DECLARE_KERNELS(fr_loss, fr_squared_loss)
FR_DECLARE_KERNELS(fr_loss, fr_logistic_loss)
FR_DECLARE_KERNELS(fr_loss, fr_softmax_loss)

#endif

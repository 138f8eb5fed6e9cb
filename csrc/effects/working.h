/* A step of iteratively reweighted least squares, for a loss with one linear predictor. It is one
 * pass, because the work is bound by memory. */
#ifndef FR_EFFECTS_WORKING_H
#define FR_EFFECTS_WORKING_H

#include "glm/problem.h"

/* The caller owns the arrays, which have a value for each row unless it says otherwise. */
typedef struct {
    /* As in effects/within.h: rows of `width`, of which column `target` is the target. */
    double *z;
    int64_t width, target;
    /* With g and h the weighted derivatives of a row's loss: h, and the working residual -g / h.
     * Both are zero in a row without weight. */
    double *curvatures, *residuals;
    double least_curvature; /* h is raised to this share of |g|, which bounds the residuals */
    /* If it is not NULL, first step = residuals + z combination. It has `width` entries. */
    const double *combination;
    double *step, share;
    const double *from;
    double *to;
    double loss; /* the weighted sum, which is not finite if a predictor is out of range */
    double gain; /* the sum of h step^2 / 2 before the move, if there is a combination */
} fr_working_step;

/* Sets the linear predictors `to` = from + share step. Then renews the curvatures and the
 * residuals, and makes those the target. The problem's X and offset are not read. */
fr_status fr_take_working_step(fr_run *run, const fr_problem *problem, fr_working_step *step);

#endif

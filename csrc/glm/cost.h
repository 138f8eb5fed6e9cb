/* The loss of given parameters, for scoring: it needs no statistics of X. */
#ifndef FR_GLM_COST_H
#define FR_GLM_COST_H

#include "glm/problem.h"

/* For each of `count` rows of parameters in `coef`, the weighted mean of the loss, without the
 * penalty, in one pass. It is not finite if the data is not, or if an argument is out of range. */
fr_status fr_mean_losses(fr_run *run, const fr_problem *problem, const double *coef, int64_t count,
                         double *losses);

/* The estimate of fr_loss.moments at the coefficients of the pilot. */
fr_status fr_scale_by_moments(fr_run *run, const fr_problem *problem, const double *coef,
                              double *scale);

#endif

/* Firth's bias reduction for the logit link and the log link of counts. With I = X'WX the
 * information, where the weights count repeats, it minimises
 *
 *     the summed loss - log det(I) / 2,
 *
 * which has a finite minimum even under separation. The problem has one output, no extra and no
 * other penalty, and its y is in the user's unit. */
#ifndef FR_GLM_FIRTH_H
#define FR_GLM_FIRTH_H

#include "glm/problem.h"

/* As fr_fit. */
fr_status fr_fit_firth(fr_run *run, const fr_problem *problem, const fr_settings *settings,
                       double *coef, fr_result *result);

/* The penalised likelihood-ratio statistic for each entry of `coef` being zero: twice the rise in
 * the objective when the others are fitted again, with I still that of all columns. `coef` is the
 * optimum, with zeros for the columns that depend on earlier ones. A statistic is NaN for those,
 * and if its fit stopped short. */
fr_status fr_firth_tests(fr_run *run, const fr_problem *problem, fr_options options,
                         const double *coef, double *statistics);

#endif

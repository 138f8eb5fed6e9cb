/* Fitting a problem: the start, the solver that suits its penalty, and the checks on its end. */
#ifndef FR_GLM_FIT_H
#define FR_GLM_FIT_H

#include "glm/working_set.h"

/* Writes the optimum to `coef`, which holds fr_parameters doubles. If the penalty is smooth and
 * several optima exist, it is the one of minimum norm. */
fr_status fr_fit(fr_run *run, const fr_problem *problem, const fr_settings *settings, double *coef,
                 fr_result *result);

/* fr_fit for each target of least squares with a penalty that is not smooth, which may share one
 * pass over X. `coef` has a row for each, and so has `results`. */
fr_status fr_fit_targets(fr_run *run, const fr_problem *problem, const fr_settings *settings,
                         double *coef, fr_result *results);

/* fr_fit on a working set that is ready, under `alpha` times its penalty. Unless settings->warm, it
 * starts from where the set stands. result->search must come from fr_reserve_curve. */
fr_status fr_fit_working_set(fr_working_set *set, double alpha, const fr_settings *settings,
                             double *coef, fr_result *result);

/* A search that has not begun, with room for its curve, so that it allocates none on the way. */
fr_status fr_reserve_curve(fr_run *run, int64_t max_iterations, fr_search *search);

/* See fr_loss.pilot. */
static inline bool fr_has_pilot(const fr_problem *p) {
    return p->family.extras && p->family.loss->pilot;
}

/* The problem itself, or that of its pilot if the parameters `coef` have a scale of zero. */
fr_problem fr_problem_at(const fr_problem *problem, const double *coef);

#endif

#include "glm/fit.h"
#include "glm/boundary.h"
#include "glm/cost.h"
#include "glm/descent.h"
#include "glm/diagnosis.h"
#include "glm/firth.h"
#include "glm/minimum_norm.h"
#include "glm/start.h"

enum { LONGEST_CURVE = 100000 }; /* iterations of proximal Newton, which seldom takes 100 */
/* Where rounding hides an L1 penalty, the duality gap stays above this share of the objective. */
static const double HIDDEN_PENALTY_GAP = 1e-4;

/* An fr_barrier_stage. */
static fr_status smooth_stage(fr_glm_objective *o, void *x, const fr_options *options, bool hard,
                              fr_search *search) {
    fr_direction *direction = hard ? fr_exact_newton(&o->base) : fr_adaptive(&o->base);
    FR_TRY(o->base.run->status);
    return fr_minimize(direction, options, x, search);
}

static fr_status fit_smooth(fr_run *run, const fr_problem *problem, const fr_settings *settings,
                            double *x, fr_result *result) {
    fr_glm_objective o;
    fr_search *search = &result->search;
    FR_TRY(fr_glm_init(run, problem, true, &o));
    FR_TRY(fr_glm_start(&o, settings, x));
    fr_options options = fr_glm_options(&o, settings->options);
    FR_TRY(fr_approach_boundary(&o, smooth_stage, x, &options, search));
    fr_direction *direction = settings->solver == FR_GD && settings->raw
                                  ? fr_glm_raw_descent(&o, settings->rate)
                                  : fr_new_direction(&o.base, settings->solver, settings->rate);
    if (direction && !direction->reliable) options.verifier = fr_exact_newton(&o.base);
    FR_TRY(run->status);
    FR_TRY(fr_minimize(direction, &options, x, search));
    fr_end_at_boundary(&o, x, search);
    if (settings->solver == FR_GD) FR_TRY(fr_glm_look_ahead(&o, options, x, result));
    FR_TRY(fr_find_separation(&o, &options, x, result));
    return fr_minimum_norm(&o, options, x, result);
}

/* An fr_barrier_stage. */
static fr_status proximal_stage(fr_glm_objective *o, void *set, const fr_options *options,
                                bool hard, fr_search *search) {
    (void)o, (void)hard;
    return fr_working_set_solve(set, options, search);
}

/* Wide data can be fitted exactly in many ways, among which only the penalty chooses. One that is
 * below the rounding of the loss cannot, and the search then ends on a fit that is not the best. */
static fr_status measure_duality_gap(fr_working_set *s, double alpha, double tolerance,
                                     fr_result *result) {
    FR_TRY(fr_working_set_evaluate(s));
    const double penalty = fr_penalty_change(&s->penalty, NULL, s->at.x);
    const bool raised = s->penalty.alpha > alpha && penalty > tolerance * s->at.value;
    s->penalty.alpha = alpha;
    result->duality_gap = fr_duality_gap(&s->penalty, s->at.x, s->at.gradient, s->at.value);
    const bool hidden = s->whole.width >= s->whole.data->x->rows && s->at.value < penalty &&
                        s->whole.penalty.l1 > 0 &&
                        result->duality_gap > HIDDEN_PENALTY_GAP * penalty;
    if ((raised || hidden) && result->search.outcome == FR_CONVERGED)
        result->search.outcome = FR_STALLED, result->search.gap = result->duality_gap;
    return FR_OK;
}

fr_status fr_fit_working_set(fr_working_set *s, double alpha, const fr_settings *settings,
                             double *coef, fr_result *result) {
    fr_glm_objective *o = &s->whole;
    fr_search *search = &result->search;
    fr_options options = fr_glm_options(o, settings->options);
    options.max_iterations = fr_min(options.max_iterations, search->curve_room);
    search->iterations = 0, s->penalty.alpha = fmax(alpha, fr_least_alpha(s));
    if (settings->warm) FR_TRY(fr_working_set_move(s, coef));
    FR_TRY(fr_approach_boundary(o, proximal_stage, s, &options, search));
    FR_TRY(fr_working_set_solve(s, &options, search));
    fr_end_at_boundary(o, s->at.x, search);
    FR_TRY(fr_find_separation(o, NULL, s->at.x, result));
    if (o->family.loss->quadratic) FR_TRY(measure_duality_gap(s, alpha, options.tolerance, result));
    fr_working_set_coefficients(s, coef);
    return FR_OK;
}

fr_status fr_reserve_curve(fr_run *run, int64_t max_iterations, fr_search *search) {
    *search = (fr_search){.curve_room = fr_min(max_iterations, LONGEST_CURVE)};
    search->curve = fr_alloc_unset(run, search->curve_room, sizeof(double));
    return run->status;
}

/* The data with only target k, which the run owns. */
static fr_status take_target(fr_run *run, const fr_data *data, int64_t k, fr_data *one) {
    *one = *data;
    if (data->targets == 1) return FR_OK;
    double *y = fr_alloc_unset(run, data->x->rows, sizeof *y);
    FR_TRY(run->status);
    for (int64_t i = 0; i < data->x->rows; i++)
        y[i] = ((const double *)data->y)[i * data->targets + k];
    one->y = y, one->targets = 1;
    return FR_OK;
}

static fr_status fit_target(fr_run *run, fr_problem problem, fr_covariance *covariance, int64_t k,
                            fr_settings settings, double *coef, fr_result *result) {
    fr_working_set set;
    fr_data data;
    if (covariance) {
        fr_settings first = settings;
        first.warm = false; /* a start would save no pass over X */
        covariance->target = k;
        FR_TRY(fr_working_set_init(run, &problem, covariance, &set));
        FR_TRY(fr_fit_working_set(&set, 1, &first, coef, result));
        if (set.newton.exact) return FR_OK;
        settings.warm = true; /* gradients from the data itself restore the digits */
    }
    FR_TRY(take_target(run, problem.data, k, &data));
    problem.data = &data;
    FR_TRY(fr_working_set_init(run, &problem, NULL, &set));
    return fr_fit_working_set(&set, 1, &settings, coef, result);
}

fr_status fr_fit_targets(fr_run *run, const fr_problem *problem, const fr_settings *settings,
                         double *coef, fr_result *results) {
    fr_covariance *covariance = NULL;
    if (fr_covariance_pays(run, problem, 1)) FR_TRY(fr_new_covariance(run, problem, &covariance));
    for (int64_t k = 0; k < problem->data->targets; k++, coef += fr_parameters(problem)) {
        results[k] = (fr_result){.rank = -1};
        FR_TRY(fr_reserve_curve(run, settings->options.max_iterations, &results[k].search));
        fr_allocation *mark = fr_mark(run);
        FR_TRY(fit_target(run, *problem, covariance, k, *settings, coef, &results[k]));
        fr_release(run, mark);
    }
    return FR_OK;
}

static fr_status fit_jointly(fr_run *run, const fr_problem *problem, const fr_settings *settings,
                             double *coef, fr_result *result) {
    fr_working_set set;
    *result = (fr_result){.rank = -1};
    if (fr_is_smooth(&problem->penalty)) return fit_smooth(run, problem, settings, coef, result);
    if (problem->family.loss->quadratic)
        return fr_fit_targets(run, problem, settings, coef, result);
    FR_TRY(fr_reserve_curve(run, settings->options.max_iterations, &result->search));
    FR_TRY(fr_working_set_init(run, problem, NULL, &set));
    return fr_fit_working_set(&set, 1, settings, coef, result);
}

static fr_problem pilot_of(const fr_problem *problem) {
    fr_problem pilot = *problem;
    pilot.family.loss = fr_loss_named(problem->family.loss->pilot), pilot.family.extras = 0;
    return pilot;
}

fr_problem fr_problem_at(const fr_problem *p, const double *coef) {
    return fr_has_pilot(p) && !isfinite(coef[fr_parameters(p) - 1]) ? pilot_of(p) : *p;
}

fr_status fr_fit(fr_run *run, const fr_problem *problem, const fr_settings *settings, double *coef,
                 fr_result *result) {
    if (problem->firth) return fr_fit_firth(run, problem, settings, coef, result);
    if (!fr_has_pilot(problem)) return fit_jointly(run, problem, settings, coef, result);
    fr_columns columns;
    fr_data data = *problem->data;
    fr_problem measured = *problem;
    FR_TRY(fr_measure_columns(run, &data, problem->intercept, &columns));
    data.measured = &columns, measured.data = &data;
    const fr_problem pilot = pilot_of(&measured);
    double scale, *extra = coef + fr_parameters(&pilot);
    FR_TRY(fit_jointly(run, &pilot, settings, coef, result));
    FR_TRY(fr_scale_by_moments(run, &measured, coef, &scale));
    *extra = scale > 0 ? log(scale) : -INFINITY;
    if (!(scale > 0) || result->search.outcome == FR_DIVERGED) return FR_OK;
    fr_settings from_pilot = *settings;
    from_pilot.warm = true;
    return fit_jointly(run, &measured, &from_pilot, coef, result);
}

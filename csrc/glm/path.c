#include "glm/path.h"
#include "glm/cost.h"
#include "glm/fit.h"

/* The derivatives at the null model set the first alpha, so that fit goes on to rounding. */
static const fr_options NULL_OPTIONS = {.tolerance = 1e-14, .max_iterations = 200};

static bool has_pilot(const fr_problem *p) { return p->family.extras && p->family.loss->pilot; }

/* The problem with its penalised coefficients fixed. The run owns its bounds. */
static fr_status only_unpenalised(fr_run *run, fr_problem *p) {
    const int64_t columns = p->data->x->columns;
    double *lower = fr_doubles(run, columns), *upper = fr_doubles(run, columns);
    FR_TRY(run->status);
    for (int64_t j = 0; j < columns; j++) {
        fr_term term = fr_term_of(&p->penalty, j);
        if (!fr_is_unpenalised(term)) term = fr_fixed_term(term);
        lower[j] = term.lower, upper[j] = term.upper;
    }
    p->penalty.lower = lower, p->penalty.upper = upper;
    return FR_OK;
}

/* Readies the set for `solves` fits, at the optimum under an infinite penalty. */
static fr_status start_at_null(fr_run *run, fr_problem problem, int64_t solves, fr_working_set *s,
                               double *coef, fr_result *result, double *largest) {
    fr_settings settings = {.options = NULL_OPTIONS};
    fr_covariance *covariance = NULL;
    if (has_pilot(&problem)) {
        fr_problem null = problem;
        FR_TRY(only_unpenalised(run, &null));
        FR_TRY(fr_fit(run, &null, &settings, coef, result));
        if (!isfinite(coef[fr_parameters(&problem) - 1])) problem = fr_pilot_of(&problem);
        settings.warm = true;
    }
    *result = (fr_result){.rank = -1};
    FR_TRY(fr_reserve_curve(run, INT64_MAX, &result->search));
    if (fr_covariance_pays(run, &problem, solves))
        FR_TRY(fr_new_covariance(run, &problem, &covariance));
    FR_TRY(fr_working_set_init(run, &problem, covariance, s));
    fr_working_set_penalise(s, true);
    FR_TRY(fr_fit_working_set(s, 1, &settings, coef, result));
    FR_TRY(fr_working_set_evaluate(s));
    fr_working_set_penalise(s, false);
    *largest = 0;
    for (int64_t at = 0; at < s->penalty.size; at++) {
        const fr_term term = s->penalty.terms[at];
        if (!fr_is_unpenalised(term))
            *largest = fmax(*largest, fr_entry_alpha(term, s->at.x[at], s->at.gradient[at]));
    }
    return FR_OK;
}

fr_status fr_largest_alpha(fr_run *run, const fr_problem *problem, double *alpha) {
    fr_working_set set;
    fr_result result;
    double *coef = fr_doubles(run, fr_parameters(problem));
    FR_TRY(run->status);
    return start_at_null(run, *problem, 0, &set, coef, &result, alpha);
}

static fr_status mean_loss(fr_run *run, fr_problem problem, const fr_data *data, const double *coef,
                           double *loss) {
    if (has_pilot(&problem) && !isfinite(coef[fr_parameters(&problem) - 1]))
        problem = fr_pilot_of(&problem);
    problem.data = data;
    return fr_mean_losses(run, &problem, coef, 1, loss);
}

fr_status fr_fit_path(fr_run *run, const fr_problem *problem, fr_path *path) {
    const int64_t size = fr_parameters(problem);
    fr_settings settings = {.options = path->options};
    fr_working_set set;
    fr_result result;
    double largest, *coef = fr_doubles(run, size), *separation = fr_doubles(run, size);
    FR_TRY(run->status);
    settings.options.observe = NULL;
    FR_TRY(start_at_null(run, *problem, path->count, &set, coef, &result, &largest));
    if (result.separation)
        fr_copy(result.separation, separation, size), path->separation = separation;
    for (int64_t k = 0; k < path->count; k++) {
        if (path->relative) path->alphas[k] *= largest;
        const double alpha = path->alphas[k];
        if (alpha >= largest) {
        } else if (has_pilot(problem)) {
            fr_problem one = *problem;
            fr_allocation *mark = fr_mark(run);
            one.penalty.l1 *= alpha, one.penalty.l2 *= alpha, settings.warm = true;
            FR_TRY(fr_fit(run, &one, &settings, coef, &result));
            fr_release(run, mark);
        } else {
            FR_TRY(fr_fit_working_set(&set, alpha, &settings, coef, &result));
        }
        path->duality_gap[k] = result.duality_gap;
        path->iterations[k] = result.search.iterations;
        path->converged[k] = result.search.outcome == FR_CONVERGED;
        if (path->coef) fr_copy(coef, path->coef + k * size, size);
        FR_TRY(mean_loss(run, *problem, problem->data, coef, &path->loss[k]));
        if (path->held_out)
            FR_TRY(mean_loss(run, *problem, path->held_out, coef, &path->held_out_loss[k]));
        if (path->options.observe && path->options.observe(path->options.host, result.search.value))
            return run->status = FR_INTERRUPTED;
    }
    return FR_OK;
}

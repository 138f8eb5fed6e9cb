#include "glm/path.h"
#include "glm/diagnosis.h"
#include "glm/fit.h"
#include "glm/screening.h"
#include "glm/wide.h"

/* The derivatives at the null model set the first alpha, so that fit goes on to rounding. */
static const fr_options NULL_OPTIONS = {.tolerance = 1e-14, .max_iterations = 200};

/* The fit under an infinite penalty, from which a path on working sets begins. It points into
 * itself, so it must not be copied. */
typedef struct {
    fr_working_set set;
    fr_screening screening;
    fr_result result;
    double *coef;
    double largest; /* alpha */
} walk;

/* Fixes the problem's penalised coefficients. The run owns the new bounds. */
static fr_status keep_unpenalised(fr_run *run, fr_problem *p) {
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

static fr_status fit_unpenalised(walk *w, bool warm) {
    fr_working_set *s = &w->set;
    const fr_settings settings = {.options = NULL_OPTIONS, .warm = warm};
    if (warm || s->whole.traits.boundary)
        return fr_fit_working_set(s, 1, &settings, w->coef, &w->result);
    const fr_options options = fr_glm_options(&s->whole, NULL_OPTIONS);
    FR_TRY(fr_working_set_solve_free(s, &options, &w->result.search));
    FR_TRY(fr_find_separation(&s->whole, NULL, s->at.x, &w->result));
    fr_working_set_coefficients(s, w->coef);
    return FR_OK;
}

/* `solves` is how many alphas will follow. */
static fr_status begin(fr_run *run, const fr_problem *given, int64_t solves, walk *w) {
    fr_problem problem = *given;
    fr_working_set *s = &w->set;
    fr_covariance *covariance = NULL;
    w->coef = fr_doubles(run, fr_parameters(given)), w->largest = 0;
    FR_TRY(run->status);
    if (fr_has_pilot(given)) {
        FR_TRY(keep_unpenalised(run, &problem));
        FR_TRY(fr_fit(run, &problem, &(fr_settings){.options = NULL_OPTIONS}, w->coef, &w->result));
        problem = fr_problem_at(given, w->coef);
    }
    w->result = (fr_result){.rank = -1};
    FR_TRY(fr_reserve_curve(run, INT64_MAX, &w->result.search));
    if (fr_covariance_pays(run, &problem, solves))
        FR_TRY(fr_new_covariance(run, &problem, &covariance));
    FR_TRY(fr_working_set_init(run, &problem, covariance, s));
    if (solves) FR_TRY(fr_screening_init(s, &w->screening));
    fr_working_set_penalise(s, true);
    FR_TRY(fit_unpenalised(w, fr_has_pilot(given)));
    FR_TRY(fr_working_set_evaluate(s));
    fr_working_set_penalise(s, false);
    for (int64_t at = 0; at < s->penalty.size; at++) {
        const fr_term term = s->penalty.terms[at];
        if (fr_is_unpenalised(term)) continue;
        const double alpha = fr_entry_alpha(term, s->at.x[at], s->at.gradient[at]);
        if (alpha > w->largest) w->largest = alpha;
    }
    w->screening.alpha = w->largest;
    return FR_OK;
}

fr_status fr_largest_alpha(fr_run *run, const fr_problem *problem, double *alpha) {
    walk w;
    FR_TRY(begin(run, problem, 0, &w));
    *alpha = w.largest;
    return FR_OK;
}

/* Follows the path as far as it has a penalty. */
static fr_status fit_on_working_sets(walk *w, fr_settings settings, fr_recorder *r) {
    fr_working_set *set = &w->set;
    const double *alphas = r->path->alphas;
    fr_options options = fr_glm_options(&set->whole, settings.options);
    options.max_iterations = fr_min(options.max_iterations, w->result.search.curve_room);
    const double least = fr_least_alpha(set);
    int64_t visible = r->path->count;
    while (visible && alphas[visible - 1] < least) visible--;
    while (r->done < r->path->count && alphas[r->done] > 0) {
        int64_t solved = 0;
        if (!set->whole.traits.boundary && r->done < visible)
            FR_TRY(fr_solve_batch(&w->screening, alphas + r->done, visible - r->done, &options,
                                  &w->result.search, &solved));
        for (int64_t k = 0; k < solved; k++) {
            fr_batch_coefficients(&w->screening, k, fr_next_row(r));
            FR_TRY(fr_record_point(r, w->screening.points[k]));
        }
        if (solved) continue;
        w->result.separation = NULL;
        FR_TRY(fr_fit_working_set(set, alphas[r->done], &settings, w->coef, &w->result));
        FR_TRY(fr_working_set_evaluate(set));
        w->screening.alpha = alphas[r->done], w->screening.opening = -1;
        FR_TRY(fr_record_fit(r, w->coef, &w->result, set->at.value));
    }
    return FR_OK;
}

/* The steps between a ridge path's solutions shrink at a steady rate, or not at all if classes are
 * separable. Moves `coef` on by its last `step`, times that rate. */
static void step_on(const double *step, const double *before, double *coef, int64_t size) {
    const double rate = fr_dot(step, before, size) / fr_dot(before, before, size);
    if (rate > 0) fr_axpy(fmin(rate, 1), step, coef, size);
}

/* Fits each remaining alpha by fr_fit, starting from the solution before, which `coef` holds if the
 * start is warm. With `square`, that is the problem to solve. */
static fr_status fit_each(fr_recorder *r, fr_problem problem, const fr_square *square,
                          fr_settings settings, double *coef) {
    fr_run *run = r->run;
    const int64_t size = fr_parameters(&problem) - problem.family.extras;
    double *latest = fr_doubles(run, size), *step = fr_doubles(run, size);
    double *before = fr_doubles(run, size), *expanded = fr_doubles(run, fr_parameters(r->problem));
    fr_columns columns;
    fr_data data = *problem.data;
    FR_TRY(fr_measure_columns(run, &data, problem.intercept, &columns));
    data.measured = &columns, problem.data = &data;
    const fr_penalty unit = problem.penalty =
        fr_against_mean(problem.penalty, columns.weight / data.weight_unit);
    for (int64_t fits = 0; r->done < r->path->count; fits++, settings.warm = true) {
        fr_allocation *mark = fr_mark(run);
        const double alpha = r->path->alphas[r->done];
        fr_result result;
        problem.penalty.l1 = alpha * unit.l1, problem.penalty.l2 = alpha * unit.l2;
        if (fits > 2 && fr_is_smooth(&unit)) step_on(step, before, coef, size);
        FR_TRY(fr_fit(run, &problem, &settings, coef, &result));
        fr_copy(step, before, size);
        for (int64_t j = 0; j < size; j++) step[j] = coef[j] - latest[j], latest[j] = coef[j];
        if (square) FR_TRY(fr_expand_square(square, coef, expanded));
        const double loss =
            result.search.value -
            fr_penalty_value(&problem.penalty, coef, problem.family.outputs, data.x->columns);
        FR_TRY(fr_record_fit(r, square ? expanded : coef, &result, loss));
        fr_release(run, mark);
    }
    return FR_OK;
}

static fr_status fit_ridge_path(fr_recorder *r, fr_settings settings) {
    const fr_problem *problem = r->problem;
    double *coef = fr_doubles(r->run, fr_parameters(problem));
    fr_square square = {0};
    FR_TRY(r->run->status);
    if (r->path->alphas[r->path->count - 1] > 0)
        FR_TRY(fr_square_for_path(r->run, problem, r->path->alphas[0], &square));
    if (!square.exact) return fit_each(r, *problem, NULL, settings, coef);
    return fit_each(r, square.problem, &square, settings, coef);
}

fr_status fr_fit_path(fr_run *run, const fr_problem *problem, fr_path *path) {
    fr_settings settings = {.options = path->options};
    settings.options.observe = NULL;
    fr_recorder r;
    walk w;
    if (!path->count) return FR_OK;
    run->recycles = true;
    FR_TRY(fr_recorder_init(run, problem, path, &r));
    if (fr_is_smooth(&problem->penalty) && !path->relative &&
        !fr_covariance_pays(run, problem, path->count))
        return fit_ridge_path(&r, settings);
    FR_TRY(begin(run, problem, path->count, &w));
    for (int64_t k = 0; path->relative && k < path->count; k++) path->alphas[k] *= w.largest;
    while (r.done < path->count && path->alphas[r.done] >= w.largest * (1 - FR_TIE))
        FR_TRY(fr_record_fit(&r, w.coef, &w.result, w.set.at.value));
    if (!fr_has_pilot(problem)) FR_TRY(fit_on_working_sets(&w, settings, &r));
    if (r.done == path->count) return FR_OK;
    /* A loss with a pilot must fit that for each alpha. An alpha of zero gets the fit of minimum
     * norm, and may meet separation. */
    settings.warm = true;
    return fit_each(&r, *problem, NULL, settings, w.coef);
}

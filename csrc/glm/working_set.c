#include "glm/working_set.h"
#include "glm/start.h"

#include "linalg/select.h"

#include <float.h>
#include <string.h>

static const double DEAR_MATRIX =
    100; /* evaluations: worth paying only once products have failed */
/* Where the penalty is below rounding, the search stalls on every set, and some columns outside
 * always seem to want in. */
enum { MOST_STALLS = 3 };
static const double VISIBLE_PENALTY = 300; /* times the rounding: any less, and the search crawls */

static int64_t all_columns(const fr_working_set *s) { return s->whole.width - 1; }
static bool is_quadratic(const fr_working_set *s) { return s->whole.family.loss->quadratic; }

/* Whether only the anchor decides the common shift of entry j over the outputs. */
static bool is_anchored(const fr_working_set *s, int64_t j) {
    if (s->anchor < 0 || j == 0) return s->anchor >= 0;
    const fr_term term = fr_term_of(&s->whole.penalty, j - 1);
    return fr_is_unpenalised(term) && fr_is_unbounded(term);
}

/* Makes x one that the penalty allows. */
static void admit(const fr_working_set *s, double *x) {
    const fr_glm_objective *o = &s->whole;
    for (int64_t j = 0; s->anchor >= 0 && j < o->width; j++) {
        const double shift = is_anchored(s, j) ? x[s->anchor * o->width + j] : 0;
        for (int64_t at = j; at < o->coefficients; at += o->width) x[at] -= shift;
    }
    for (int64_t at = 0; at < o->coefficients; at++)
        x[at] = fr_within(x[at], s->penalty.terms[at].lower, s->penalty.terms[at].upper);
}

/* Where unknown `at` of the working set stands among all the unknowns. */
static int64_t place_of(const fr_working_set *s, int64_t at) {
    const int64_t width = 1 + s->count, k = at / width, j = at % width;
    if (k >= s->whole.family.outputs) return s->whole.base.size - (s->newton.objective->size - at);
    return k * s->whole.width + (j && !fr_has_all_columns(s) ? 1 + s->columns[j - 1] : j);
}

static void take_terms(fr_working_set *s) {
    for (int64_t at = 0; s->count && !fr_has_all_columns(s) && at < s->part_penalty.size; at++)
        s->part_penalty.terms[at] = s->penalty.terms[place_of(s, at)];
}

void fr_working_set_penalise(fr_working_set *s, bool only_unpenalised) {
    const fr_glm_objective *o = &s->whole;
    const fr_term free = {0, 0, -INFINITY, INFINITY};
    for (int64_t j = 0; j < o->width; j++) {
        fr_term term = j ? fr_term_of(&o->penalty, j - 1) : free;
        if (only_unpenalised && !fr_is_unpenalised(term)) term = fr_fixed_term(term);
        term = fr_scale_term(term, j ? o->columns.standardisation.scale[j - 1] : o->intercept);
        for (int64_t at = j; at < o->coefficients; at += o->width) s->penalty.terms[at] = term;
        if (is_anchored(s, j)) s->penalty.terms[s->anchor * o->width + j] = (fr_term){0};
    }
    for (int64_t at = o->coefficients; at < o->base.size; at++) s->penalty.terms[at] = free;
    take_terms(s);
}

fr_status fr_working_set_init(fr_run *run, const fr_problem *problem,
                              const fr_covariance *covariance, fr_working_set *s) {
    *s = (fr_working_set){.anchor = -1, .cold = true};
    run->recycles = true; /* each set is a little larger than the last */
    fr_glm_objective *o = &s->whole;
    FR_TRY(covariance ? fr_covariance_objective(covariance, problem, o)
                      : fr_glm_init(run, problem, false, o));
    const int64_t size = o->base.size, width = o->width;
    /* The commonest class has the best determined intercept. */
    for (int64_t k = 0; o->family.loss->shift_invariant && k < o->family.outputs; k++) {
        if (k == 0 || o->null_model[k * width] > o->null_model[s->anchor * width]) s->anchor = k;
    }
    s->at.x = fr_doubles(run, size), s->at.gradient = fr_doubles(run, size);
    s->last_step = fr_doubles(run, size), s->spare = fr_doubles(run, size);
    s->priority = fr_doubles(run, width), s->columns = fr_alloc(run, width, sizeof *s->columns);
    s->inside = fr_alloc(run, width, sizeof *s->inside);
    s->penalty = (fr_scaled_penalty){size, fr_alloc_unset(run, size, sizeof(fr_term)), 1,
                                     s->anchor >= 0 ? width : 0};
    FR_TRY(run->status);
    fr_working_set_penalise(s, false);
    admit(s, o->null_model);
    fr_copy(o->null_model, s->at.x, size);
    return FR_OK;
}

fr_status fr_working_set_evaluate(fr_working_set *s) {
    fr_objective *o = &s->whole.base;
    if (s->evaluated) return FR_OK;
    s->evaluated = true;
    if (!s->count || fr_has_all_columns(s))
        return o->evaluate(o, s->at.x, &s->at.value, s->at.gradient);
    for (int64_t at = 0; at < s->part.base.size; at++) s->spare[at] = s->at.x[place_of(s, at)];
    fr_glm_use_family(&s->part, s->whole.family);
    return fr_glm_evaluate_through(&s->whole, &s->part, s->spare, 1, &s->at.value, s->at.gradient);
}

void fr_working_set_widen(const fr_working_set *s, const double *part, double *x) {
    fr_zero(x, s->penalty.size);
    for (int64_t at = 0; at < s->newton.objective->size; at++) x[place_of(s, at)] = part[at];
}

fr_status fr_working_set_move(fr_working_set *s, const double *start) {
    fr_copy(start, s->at.x, s->penalty.size);
    fr_read_start(&s->whole, s->at.x);
    admit(s, s->at.x);
    s->evaluated = s->cold = false;
    if (!fr_has_all_columns(s)) s->count = 0;
    s->newton.stale = true;
    FR_TRY(fr_reject_bad_start(&s->whole, &s->penalty, s->at.x));
    return fr_working_set_evaluate(s);
}

/* The nearest coefficient within the bounds, which is the bound itself if only rounding differs. */
static double snap(double b, fr_term t) {
    const double rounding = 4 * DBL_EPSILON * fabs(b);
    return b <= t.lower + rounding ? t.lower : b >= t.upper - rounding ? t.upper : b;
}

void fr_working_set_to_user(const fr_working_set *s, double *coef) {
    const fr_glm_objective *o = &s->whole;
    fr_shift_to_least(&s->penalty, coef);
    fr_glm_to_user(o, coef);
    for (int64_t at = 0; (o->penalty.lower || o->penalty.upper) && at < o->coefficients; at++) {
        const int64_t j = at % o->width;
        if (j == 0) continue;
        const double b = snap(coef[at], fr_term_of(&o->penalty, j - 1));
        /* A constant column may be bounded away from zero. */
        if (o->intercept) coef[at - j] -= (b - coef[at]) * o->columns.mean[j - 1];
        coef[at] = b;
    }
    for (int64_t j = 0; s->anchor >= 0 && j < o->width; j++) {
        if (is_anchored(s, j)) fr_glm_centre_entry(o, j, coef);
    }
}

void fr_working_set_coefficients(const fr_working_set *s, double *coef) {
    fr_copy(s->at.x, coef, s->penalty.size);
    fr_working_set_to_user(s, coef);
}

/* Sets each column's priority: infinite if it is in use, and positive if it wants to be. */
static fr_census rank_columns(fr_working_set *s) {
    fr_census c = {0};
    for (int64_t j = 0; j < all_columns(s); j++) {
        double priority = -INFINITY;
        for (int64_t at = 1 + j; at < s->whole.coefficients; at += s->whole.width) {
            double own = s->at.x[at] != 0 ? INFINITY
                                          : fr_excess(s->penalty.terms[at], s->penalty.alpha,
                                                      s->at.gradient[at]);
            if (own > priority) priority = own;
        }
        s->priority[j] = priority;
        c.used += priority == INFINITY;
        c.wanting += priority > 0 && priority < INFINITY;
        c.wanting_outside += priority > 0 && !s->inside[j];
    }
    return c;
}

/* Lists the `count` columns of highest priority, in rising order. */
static fr_status choose_columns(fr_working_set *s, int64_t count) {
    fr_run *run = s->whole.base.run;
    const int64_t all = all_columns(s);
    fr_allocation *mark = fr_mark(run);
    fr_keyed *ranked = fr_alloc_unset(run, all, sizeof *ranked);
    FR_TRY(run->status);
    for (int64_t j = 0; j < all; j++) ranked[j] = (fr_keyed){-s->priority[j], j};
    fr_select_smallest(ranked, all, count);
    for (int64_t k = 0; k < all; k++) s->inside[ranked[k].row] = k < count;
    s->count = 0;
    for (int64_t j = 0; j < all; j++) s->columns[s->count] = j, s->count += s->inside[j];
    fr_release(run, mark);
    return FR_OK;
}

/* Puts the chosen columns in the slots of the Gram matrix, which may keep others too. */
static fr_status update_gram(fr_working_set *s, int64_t room, fr_quadratic *matrix) {
    fr_run *run = s->whole.base.run;
    if (!s->gram.slots.room) {
        FR_TRY(fr_set_gram_init(&s->whole, &s->part_penalty, room, &s->gram, matrix));
        s->mark = fr_mark(run);
    }
    FR_TRY(fr_set_gram_update(&s->gram, s->columns, s->count, matrix));
    s->count = s->gram.count;
    for (int64_t k = 0; k < s->count; k++) s->inside[s->columns[k] = s->gram.columns[k]] = true;
    return fr_slots_design(run, &s->gram.slots, NULL, s->count, &s->design);
}

fr_status fr_working_set_open(fr_working_set *s, int64_t count) {
    fr_run *run = s->whole.base.run;
    /* Products that failed on a smaller set would fail again. */
    const bool hard = s->newton.hard;
    const int64_t room = s->on_path ? fr_gram_room(&s->whole, count) : 0;
    fr_quadratic matrix = s->newton.matrix;
    if (!s->openings++) s->gram_mark = fr_mark(run);
    if (!room || count > s->gram.slots.room) s->mark = s->gram_mark, s->gram = (fr_set_gram){0};
    fr_release(run, s->mark);
    if (count == all_columns(s)) {
        s->count = count;
        FR_TRY(fr_proximal_init(&s->whole.base, &s->penalty, &s->newton));
        s->newton.by_matrix |= fr_whole_matrix_pays(&s->whole);
    } else {
        FR_TRY(choose_columns(s, count));
        FR_TRY(room ? update_gram(s, room, &matrix)
                    : fr_select_columns(run, s->whole.data->x, s->columns, count, &s->design));
        s->data = *s->whole.data, s->data.x = &s->design;
        FR_TRY(fr_glm_restrict(&s->whole, &s->data, s->columns, &s->part));
        const int64_t size = s->part.base.size;
        s->part_penalty = (fr_scaled_penalty){size, fr_alloc_unset(run, size, sizeof(fr_term)),
                                              .period = s->anchor >= 0 ? s->part.width : 0};
        FR_TRY(fr_proximal_init(&s->part.base, &s->part_penalty, &s->newton));
        if (room) fr_proximal_take_matrix(&s->newton, &matrix);
        take_terms(s);
    }
    s->newton.hard = hard;
    s->newton.by_matrix |= hard && fr_matrix_cost(s->newton.objective) < DEAR_MATRIX;
    return FR_OK;
}

fr_status fr_working_set_hand_over(fr_working_set *s) {
    fr_proximal *n = &s->newton;
    s->part_penalty.alpha = s->penalty.alpha;
    if (!fr_has_all_columns(s)) fr_glm_use_family(&s->part, s->whole.family);
    FR_TRY(fr_working_set_evaluate(s));
    for (int64_t at = 0; at < n->objective->size; at++) {
        const int64_t place = place_of(s, at);
        n->at.x[at] = s->at.x[place], n->at.gradient[at] = s->at.gradient[place];
    }
    n->at.value = s->at.value;
    fr_proximal_resume(n);
    return isfinite(n->value) ? FR_OK : (s->whole.base.run->status = FR_NOT_FINITE);
}

static void take_back(fr_working_set *s) {
    const fr_proximal *n = &s->newton;
    fr_zero(s->last_step, s->penalty.size);
    for (int64_t at = 0; at < n->objective->size; at++) {
        const int64_t place = place_of(s, at);
        s->at.x[place] = n->at.x[at], s->at.gradient[place] = n->at.gradient[at];
        s->last_step[place] = n->step[at];
    }
    s->at.value = n->at.value;
    /* The last step is taken without an evaluation, which only a quadratic's model can replace. */
    s->evaluated = fr_has_all_columns(s) && is_quadratic(s);
}

double fr_least_alpha(const fr_working_set *s) {
    if (!is_quadratic(s) || s->whole.width < s->whole.data->x->rows) return 0;
    const double least_l1 = VISIBLE_PENALTY * sqrt(s->whole.traits.negligible);
    double least = INFINITY;
    for (const fr_term *t = s->penalty.terms; t < s->penalty.terms + s->penalty.size; t++) {
        if (t->l1 > 0) least = fmin(least, least_l1 / t->l1);
        if (t->l2 > 0) least = fmin(least, VISIBLE_PENALTY * DBL_EPSILON / t->l2);
    }
    return isfinite(least) && s->whole.penalty.l1 > 0 ? least : 0;
}

/* Whether the objective is zero to rounding. Then only rounding would let more columns in. */
static bool fits_exactly(const fr_working_set *s) {
    const double value = s->at.value + fr_penalty_change(&s->penalty, NULL, s->at.x);
    const double terms = fr_dot(s->at.x, s->at.x, s->penalty.size);
    return is_quadratic(s) && value <= 1e4 * (s->whole.traits.negligible + 1e-33 * terms);
}

/* Opens the set of the columns in use, and with `free` of all that may be. The gradient is cheaper
 * to find through it. */
static fr_status open_first(fr_working_set *s, bool free) {
    int64_t count = 0;
    for (int64_t j = 0; j < all_columns(s); j++) {
        bool in = false;
        for (int64_t at = 1 + j; at < s->whole.coefficients; at += s->whole.width)
            in |= s->at.x[at] != 0 ||
                  (free && s->penalty.terms[at].lower < s->penalty.terms[at].upper);
        s->priority[j] = in, count += in;
    }
    const bool all = fr_needs_all_columns(&s->whole) || count > 2 * all_columns(s) / 5;
    return fr_working_set_open(s, all ? all_columns(s) : fr_max(count, 1));
}

fr_status fr_working_set_solve_free(fr_working_set *s, const fr_options *options,
                                    fr_search *search) {
    fr_proximal *n = &s->newton;
    FR_TRY(open_first(s, true));
    s->part_penalty.alpha = s->penalty.alpha, s->cold = false, search->last_step = s->last_step;
    for (int64_t at = 0; at < n->objective->size; at++) n->at.x[at] = s->at.x[place_of(s, at)];
    FR_TRY(fr_proximal_start(n));
    if (!isfinite(n->value)) return s->whole.base.run->status = FR_NOT_FINITE;
    FR_TRY(fr_proximal_minimize(n, options, 0, search));
    take_back(s);
    return FR_OK;
}

fr_status fr_working_set_solve(fr_working_set *s, const fr_options *options, fr_search *search) {
    s->evaluated &= !s->whole.traits.boundary; /* the barrier may have changed */
    if (!s->count) FR_TRY(open_first(s, false));
    search->outcome = FR_ITERATION_LIMIT, search->last_step = s->last_step;
    int64_t stalls = 0;
    for (bool started = false;; started = true) {
        bool opened = false;
        double progress = 0;
        if (!fr_has_all_columns(s)) {
            FR_TRY(fr_working_set_evaluate(s));
            fr_census c = rank_columns(s);
            opened = c.wanting_outside && !fits_exactly(s);
            progress = fr_next_set_progress(&s->whole, c);
            if (opened) search->outcome = FR_ITERATION_LIMIT;
            if (opened && search->iterations < options->max_iterations)
                FR_TRY(fr_working_set_open(s, fr_next_set_size(&s->whole, c, s->cold)));
        }
        if (search->outcome != FR_ITERATION_LIMIT || search->iterations >= options->max_iterations)
            return FR_OK;
        if (s->cold && fr_has_all_columns(s)) {
            FR_TRY(fr_start_from_sample(&s->whole, &s->penalty, s->at.x));
            s->evaluated &=
                !memcmp(s->at.x, s->whole.null_model, (size_t)s->penalty.size * sizeof(double));
        }
        s->cold = false;
        /* Products on columns that are read in place are dearer than their cost says. */
        const bool dear = is_quadratic(s) && fr_selects_in_place(s->whole.data->x);
        if (opened && (!progress || dear))
            s->newton.by_matrix |= fr_matrix_cost(s->newton.objective) <= FR_PRODUCTS_TO_FINISH;
        if (opened || !started) FR_TRY(fr_working_set_hand_over(s));
        if (fr_has_all_columns(s)) progress = 0;
        FR_TRY(fr_proximal_minimize(&s->newton, options, progress, search));
        take_back(s);
        if (search->outcome == FR_STALLED && ++stalls == MOST_STALLS) return FR_OK;
    }
}

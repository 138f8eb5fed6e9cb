#include "glm/screening.h"

/* A set is chosen for so many alphas, but not beyond where alpha has fallen by this factor: the
 * lines then say little. */
enum { LOOK_AHEAD = FR_TRANSPOSED_GROUP };
static const double WIDEST_FALL = 0.5;
/* A column is in the set if its line comes within so many errors of entering. A larger set slows
 * every step, and a smaller one fails more checks. */
static const double MARGIN = 1.25;
/* Entries in a column, below which clearing its sums costs a check more than reading it does. */
static const double LONG_COLUMN = 32;

fr_status fr_screening_init(fr_working_set *set, fr_screening *s) {
    const fr_glm_objective *o = &set->whole;
    const fr_design *x = o->data->x;
    const bool together =
        !o->family.extras && (double)x->rows * x->row_entries >= LONG_COLUMN * (double)x->columns;
    *s = (fr_screening){.set = set, .opening = -1}, set->on_path = true;
    s->room = together ? fr_max(1, FR_TRANSPOSED_GROUP / o->family.outputs) : 1;
    s->slope = fr_doubles(o->base.run, o->base.size);
    s->earlier = fr_doubles(o->base.run, o->base.size);
    s->outside_l1 = fr_doubles(o->base.run, o->base.size);
    s->x = fr_alloc_unset(o->base.run, s->room * o->base.size, sizeof(double));
    s->gradients = fr_alloc_unset(o->base.run, s->room * o->base.size, sizeof(double));
    return o->base.run->status;
}

/* Draws the lines through the gradient where the last set was chosen, and that of now. */
static void draw_lines(fr_screening *s) {
    const int64_t size = s->set->penalty.size;
    const double *gradient = s->set->at.gradient, fall = s->earlier_alpha - s->alpha;
    if (fall > 0 && isfinite(fall)) {
        double squares = 0;
        for (int64_t at = 0; at < size; at++) {
            const double slope = (s->earlier[at] - gradient[at]) / fall;
            squares += (slope - s->slope[at]) * (slope - s->slope[at]), s->slope[at] = slope;
        }
        s->error = sqrt(squares / (double)size);
    }
    fr_copy(gradient, s->earlier, size), s->earlier_alpha = s->alpha;
}

/* Opens the set that should serve down to `alpha`. */
static fr_status open_for(fr_screening *s, double alpha) {
    fr_working_set *set = s->set;
    const int64_t width = set->whole.width;
    const double fall = s->alpha - alpha, margin = MARGIN * s->error * fall;
    const double *x = set->at.x, *gradient = set->at.gradient;
    int64_t used = 0, near = 0;
    for (int64_t j = 1; j < width; j++) {
        double priority = -INFINITY;
        for (int64_t at = j; at < set->whole.coefficients; at += width) {
            const fr_term term = set->penalty.terms[at];
            const double now = fr_excess(term, s->alpha, gradient[at]);
            const double then = fr_excess(term, alpha, gradient[at] - fall * s->slope[at]);
            const double own = x[at] != 0 ? INFINITY : now > then ? now : then;
            priority = own > priority ? own : priority;
        }
        set->priority[j - 1] = priority;
        used += priority == INFINITY, near += priority > -margin;
    }
    return fr_working_set_open(set, fr_path_set_size(set->whole.data->x, used, near));
}

/* A check reads these for each alpha, as they are a quarter of the size of the terms. */
static void list_outside_l1(fr_screening *s) {
    const fr_working_set *set = s->set;
    const int64_t width = set->whole.width;
    for (int64_t first = 0; first < set->whole.coefficients; first += width) {
        for (int64_t j = 0, at = first; j < width; j++, at++) {
            const fr_term term = set->penalty.terms[at];
            const bool outside = j && !set->inside[j - 1] && term.lower < term.upper;
            s->outside_l1[at] = outside ? term.l1 : INFINITY;
        }
    }
}

static bool passes_check(const fr_screening *s, double alpha, const double *gradient) {
    for (int64_t at = 0; at < s->set->whole.coefficients; at++) {
        if (fabs(gradient[at]) > alpha * s->outside_l1[at] &&
            fr_excess(s->set->penalty.terms[at], alpha, gradient[at]) > 0)
            return false;
    }
    return true;
}

static fr_status solve_next(fr_screening *s, double alpha, const fr_options *options,
                            fr_search *search, fr_path_point *point) {
    fr_working_set *set = s->set;
    fr_proximal *n = &set->newton;
    set->penalty.alpha = set->part_penalty.alpha = alpha, search->iterations = 0;
    FR_TRY(fr_continuation_predict(&s->continuation));
    FR_TRY(fr_proximal_minimize(n, options, 0, search));
    fr_continuation_add(&s->continuation, alpha);
    *point = (fr_path_point){n->at.value, n->value, 0, search->iterations,
                             search->outcome == FR_CONVERGED};
    if (set->whole.family.loss->quadratic)
        point->duality_gap = fr_duality_gap(n->penalty, n->at.x, n->at.gradient, n->at.value);
    return FR_OK;
}

fr_status fr_solve_batch(fr_screening *s, const double *alphas, int64_t count,
                         const fr_options *options, fr_search *search, int64_t *solved) {
    fr_working_set *set = s->set;
    fr_proximal *n = &set->newton;
    int64_t ahead = fr_min(count, LOOK_AHEAD);
    while (ahead && !(alphas[ahead - 1] >= WIDEST_FALL * s->alpha)) ahead--;
    const int64_t left = count;
    *solved = 0, count = fr_min(ahead, s->room);
    if (!count) return FR_OK;
    if (!fr_has_all_columns(set) &&
        (s->opening != set->openings || alphas[count - 1] < s->horizon)) {
        FR_TRY(fr_working_set_evaluate(set));
        draw_lines(s);
        FR_TRY(open_for(s, s->horizon = alphas[ahead - 1]));
    }
    if (s->opening != set->openings) {
        FR_TRY(fr_working_set_hand_over(set));
        fr_proximal_expect_path(n, fr_has_all_columns(set)
                                       ? left
                                       : fr_alphas_for_matrix(set->whole.data->x, LOOK_AHEAD));
        FR_TRY(fr_continuation_init(n, &s->continuation));
        fr_continuation_add(&s->continuation, s->alpha);
        list_outside_l1(s);
        s->opening = set->openings;
    }
    const int64_t size = n->objective->size;
    for (int64_t k = 0; k < count; k++) {
        FR_TRY(solve_next(s, alphas[k], options, search, &s->points[k]));
        fr_copy(n->at.x, s->x + k * size, size);
    }
    if (fr_has_all_columns(set)) {
        fr_copy(n->at.x, set->at.x, size);
        set->evaluated = false, s->alpha = alphas[count - 1], *solved = count;
        return FR_OK;
    }
    double losses[FR_TRANSPOSED_GROUP];
    const int64_t all = set->penalty.size;
    FR_TRY(fr_glm_evaluate_through(&set->whole, &set->part, s->x, count, losses, s->gradients));
    while (*solved < count && passes_check(s, alphas[*solved], s->gradients + *solved * all))
        ++*solved;
    if (*solved < count) s->horizon = INFINITY;
    const int64_t last = fr_min(*solved, count - 1);
    fr_working_set_widen(set, s->x + last * size, set->at.x);
    fr_copy(s->gradients + last * all, set->at.gradient, all);
    set->at.value = losses[last], set->evaluated = true, s->alpha = alphas[last];
    return FR_OK;
}

void fr_batch_coefficients(const fr_screening *s, int64_t k, double *coef) {
    fr_working_set_widen(s->set, s->x + k * s->set->newton.objective->size, coef);
    fr_working_set_to_user(s->set, coef);
}

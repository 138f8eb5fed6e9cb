#include "glm/working_set.h"
#include "design/select.h"
#include "glm/edge.h"

enum { LEAST_ROOM = 64, MOST_ITERATIONS = 100000, SAMPLE_ITERATIONS = 25, WIDEST_SAMPLE = 16 };
static const double SAMPLE_REDUNDANCY = 40;
static const double PRODUCTS_TO_FINISH = 30;
/* A set that may yet prove wrong is solved on only until its gap has shrunk by such a factor. */
static const double ROUND_PROGRESS = 0.05;
static const double FIRST_PULL = 1e-8, LEAST_PULL = 1e-12, PULL_STEP = 1e-3;

static int64_t all_columns(const fr_l1 *s) { return s->whole.width - 1; }
static bool is_whole(const fr_l1 *s) { return s->count == all_columns(s); }

fr_strength fr_strength_of(const fr_glm *model, double weight) {
    double alpha = model->alpha * (model->alpha_is_for_sum ? model->data->weight_unit / weight : 1);
    alpha = fmin(alpha, FR_BARRED);
    return (fr_strength){alpha * model->l1_ratio, alpha * (1 - model->l1_ratio), model->positive};
}

static void set_penalty(const fr_l1 *s, const fr_glm_objective *o, fr_penalty *p) {
    for (int64_t k = 0; k < o->model.outputs; k++) {
        fr_penalise(p, k * o->width, (fr_strength){0}, !o->fixed[0] && k != s->anchor);
        for (int64_t j = 1; j < o->width; j++) {
            bool out = s->closed && s->at.x[o == &s->whole ? j : 1 + s->columns[j - 1]] == 0;
            fr_penalise(p, k * o->width + j, s->strength,
                        out ? 0 : o->columns.standardisation.scale[j - 1]);
        }
    }
    p->period = s->anchor >= 0 && !s->strength.positive ? o->width : 0;
}

/* Makes x one that the penalty allows. */
static void admit(const fr_l1 *s, const fr_glm_objective *o, const fr_penalty *p, double *x) {
    const double shift = s->anchor >= 0 ? x[s->anchor * o->width] : 0;
    for (int64_t at = 0; at < p->size; at += o->width) x[at] -= shift;
    for (int64_t j = 0; j < p->size; j++) {
        if ((x[j] > 0 ? p->up[j] : p->down[j]) == FR_BARRED) x[j] = 0;
    }
}

fr_status fr_l1_init(fr_run *run, const fr_glm *model, fr_l1 *s) {
    /* The objective is left without a penalty, and with no say in how the scores are shifted. */
    *s = (fr_l1){.loss = *model->loss, .anchor = -1, .cold = true};
    s->loss.shift_invariant = false;
    fr_glm smooth = *model;
    smooth.loss = &s->loss, smooth.alpha = 0;
    FR_TRY(fr_glm_objective_init(run, &smooth, &s->whole));
    const int64_t size = s->whole.base.size, width = s->whole.width;
    const double *null = s->whole.null_model;
    for (int64_t k = 0; model->loss->shift_invariant && k < model->outputs; k++) {
        if (k == 0 || null[k * width] > null[s->anchor * width]) s->anchor = k;
    }
    s->at.x = fr_doubles(run, size), s->at.gradient = fr_doubles(run, size);
    s->priority = fr_doubles(run, width), s->spare = fr_doubles(run, size);
    s->columns = fr_alloc(run, width, sizeof *s->columns);
    FR_TRY(fr_penalty_init(run, size, &s->penalty));
    fr_copy(null, s->at.x, size);
    return FR_OK;
}

fr_status fr_l1_evaluate(fr_l1 *s) {
    fr_objective *o = &s->whole.base;
    if (!s->evaluated) FR_TRY(o->evaluate(o, s->at.x, &s->at.value, s->at.gradient));
    s->evaluated = true;
    return FR_OK;
}

void fr_l1_coefficients(const fr_l1 *s, double *coef) {
    const int64_t size = s->whole.base.size, width = s->whole.width;
    fr_copy(s->at.x, coef, size);
    fr_shift_to_least(&s->penalty, coef);
    fr_glm_to_user(&s->whole, coef);
    double sum = 0;
    for (int64_t at = 0; s->anchor >= 0 && at < size; at += width) sum += coef[at];
    for (int64_t at = 0; at < size; at += width) coef[at] -= sum / (double)s->whole.model.outputs;
}

/* Copies the point between all the columns and the working set, through the user's units. */
static void to_working_set(fr_l1 *s) {
    double *x = s->newton.at.x;
    fr_copy(s->at.x, s->spare, s->whole.base.size);
    fr_glm_to_user(&s->whole, s->spare);
    for (int64_t k = 0; k < s->whole.model.outputs; k++) {
        const double *from = s->spare + k * s->whole.width;
        double *to = x + k * s->part.width;
        to[0] = from[0];
        for (int64_t a = 0; a < s->count; a++) to[1 + a] = from[1 + s->columns[a]];
    }
    fr_glm_from_user(&s->part, x);
    admit(s, &s->part, &s->part_penalty, x);
}

static void from_working_set(fr_l1 *s) {
    const bool whole = is_whole(s);
    s->evaluated = false;
    fr_copy(s->newton.at.x, whole ? s->at.x : s->spare, s->newton.objective->size);
    if (whole) return;
    fr_glm_to_user(&s->part, s->spare);
    fr_zero(s->at.x, s->whole.base.size);
    for (int64_t k = 0; k < s->whole.model.outputs; k++) {
        const double *from = s->spare + k * s->part.width;
        double *to = s->at.x + k * s->whole.width;
        to[0] = from[0];
        for (int64_t a = 0; a < s->count; a++) to[1 + s->columns[a]] = from[1 + a];
    }
    fr_glm_from_user(&s->whole, s->at.x);
    admit(s, &s->whole, &s->penalty, s->at.x);
}

typedef struct {
    int64_t used, wanting, wanting_outside;
} census;

/* Sets each column's priority: infinite if it is in use, and positive if it wants to be. */
static census rank_columns(fr_l1 *s) {
    census c = {0};
    for (int64_t j = 0, next = 0; j < all_columns(s); j++) {
        double priority = -INFINITY;
        for (int64_t at = 1 + j; at < s->penalty.size; at += s->whole.width) {
            double own =
                s->at.x[at] != 0 ? INFINITY : fr_excess(&s->penalty, at, s->at.gradient[at]);
            if (own > priority) priority = own;
        }
        bool inside = next < s->count && s->columns[next] == j;
        next += inside;
        s->priority[j] = priority;
        c.used += priority == INFINITY;
        c.wanting += priority > 0 && priority < INFINITY;
        c.wanting_outside += priority > 0 && !inside;
    }
    return c;
}

/* The value that has k larger ones, by Hoare's selection. Reorders the values. */
static double kth_largest(double *values, int64_t count, int64_t k) {
    for (int64_t low = 0, high = count - 1; low < high;) {
        const double pivot = values[k];
        int64_t i = low, j = high;
        while (i <= j) {
            while (values[i] > pivot) i++;
            while (values[j] < pivot) j--;
            if (i > j) break;
            double swapped = values[i];
            values[i++] = values[j], values[j--] = swapped;
        }
        if (j < k) low = i;
        if (k < i) high = j;
    }
    return values[k];
}

static void choose_columns(fr_l1 *s, int64_t count) {
    const int64_t all = all_columns(s);
    fr_copy(s->priority, s->spare, all);
    const double least = kth_largest(s->spare, all, count - 1);
    int64_t ties = count;
    for (int64_t j = 0; j < all; j++) ties -= s->priority[j] > least;
    s->count = 0;
    for (int64_t j = 0; j < all; j++) {
        if (s->priority[j] > least || (s->priority[j] == least && ties-- > 0))
            s->columns[s->count++] = j;
    }
}

/* A quadratic needs one Hessian for all its steps. Whether that costs less than products. */
static bool whole_matrix_pays(const fr_l1 *s) {
    return s->loss.quadratic && fr_matrix_cost(&s->whole.base) <= PRODUCTS_TO_FINISH;
}

/* A set that is too small costs another pass over all of X, and one too large slows each step. */
static int64_t next_size(const fr_l1 *s, census c) {
    const fr_design *x = s->whole.model.data->x;
    /* With no penalty, a set far past the number of rows has many optima, and is slow to choose. */
    if (s->loss.quadratic && s->strength.l1 == 0 && s->strength.l2 == 0 && x->rows < x->columns) {
        const int64_t room = fr_min(x->rows - c.used, fr_max(c.used, LEAST_ROOM));
        const int64_t size = c.used + fr_max(room, x->rows / 4 + 4);
        if (size <= x->columns / 2) return size;
    }
    if (c.used > 2 * x->columns / 5) return x->columns;
    if (c.used + c.wanting > 3 * x->columns / 4 && x->rows > 8 * x->columns) return x->columns;
    /* Most that want in at first no longer do once the strongest are in. */
    int64_t most = fr_max(c.used, fr_min(x->columns / 32, x->rows));
    if (s->count) most = fr_max(most, x->rows / 8);
    int64_t room = fr_min(most, c.wanting + c.wanting / 3 + c.used / 4);
    if (s->solves > 1) room = fr_max(room, c.used / 2); /* for the penalties still to come */
    const int64_t size = c.used + fr_max(room, LEAST_ROOM);
    if (s->count && size > x->columns / 3 && whole_matrix_pays(s)) return x->columns;
    return fr_min(size, x->columns / 2);
}

/* Starts the search afresh on `count` columns. */
static fr_status open_working_set(fr_l1 *s, int64_t count) {
    fr_run *run = s->whole.base.run;
    fr_objective *before = s->newton.objective;
    /* Products that failed on a smaller set would fail again. */
    const bool hard = before && s->newton.hard;
    if (before) fr_release(run, s->mark);
    s->mark = fr_mark(run);
    if (count == all_columns(s)) {
        s->count = count;
        FR_TRY(fr_proximal_init(&s->whole.base, &s->penalty, &s->newton));
        fr_copy(s->at.x, s->newton.at.x, s->penalty.size);
    } else {
        fr_glm model = s->whole.model;
        choose_columns(s, count);
        FR_TRY(fr_select_columns(run, model.data->x, s->columns, count, &s->design));
        s->data = *model.data;
        s->data.x = &s->design, model.data = &s->data;
        FR_TRY(fr_glm_objective_init(run, &model, &s->part));
        FR_TRY(fr_penalty_init(run, s->part.base.size, &s->part_penalty));
        FR_TRY(fr_proximal_init(&s->part.base, &s->part_penalty, &s->newton));
        set_penalty(s, &s->part, &s->part_penalty);
        to_working_set(s);
    }
    s->newton.by_matrix |= is_whole(s) && whole_matrix_pays(s);
    s->newton.hard = hard;
    if (s->whole.traits.edge) fr_proximal_expect_edge(&s->newton);
    s->newton.by_matrix |= hard && fr_matrix_cost(s->newton.objective) < 100;
    return FR_OK;
}

/* Moves to the optimum of a sample of the rows, which costs about one pass and saves several. */
static fr_status start_from_sample(fr_l1 *s) {
    fr_objective *o = &s->whole.base;
    int64_t stride = fr_min((int64_t)(o->redundancy / SAMPLE_REDUNDANCY), o->most_stride);
    if (stride < 4 || s->loss.quadratic || s->whole.traits.edge || s->whole.model.data->x->remote)
        return FR_OK;
    fr_glm_use_sample(&s->whole, fr_min(stride, WIDEST_SAMPLE));
    fr_options options = {.tolerance = 0.5 / o->redundancy};
    fr_outcome outcome = FR_ITERATION_LIMIT;
    fr_proximal n;
    FR_TRY(fr_proximal_init(o, &s->penalty, &n));
    fr_copy(s->at.x, n.at.x, o->size);
    FR_TRY(fr_proximal_start(&n));
    for (int i = 0; i < SAMPLE_ITERATIONS && outcome == FR_ITERATION_LIMIT && isfinite(n.value);
         i++)
        FR_TRY(fr_proximal_iterate(&n, &options, &outcome));
    fr_glm_use_sample(&s->whole, 1);
    if (outcome == FR_CONVERGED) fr_copy(n.at.x, s->newton.at.x, o->size);
    return FR_OK;
}

/* Far out the curvature vanishes, so a start that is worse than no slopes at all is no help. */
static fr_status move_to(fr_l1 *s, const double *start) {
    fr_objective *o = &s->whole.base;
    double null;
    FR_TRY(o->evaluate(o, s->whole.null_model, &null, s->spare));
    fr_copy(start, s->at.x, o->size);
    fr_glm_from_user(&s->whole, s->at.x);
    admit(s, &s->whole, &s->penalty, s->at.x);
    s->evaluated = s->cold = false;
    FR_TRY(fr_l1_evaluate(s));
    if (!(s->at.value + fr_penalty_change(&s->penalty, NULL, s->at.x) <= null + fabs(null))) {
        fr_copy(s->whole.null_model, s->at.x, o->size);
        s->evaluated = false;
    }
    return FR_OK;
}

/* Iterates on the working set, until it is solved or it is time to look outside it. */
static fr_status run_round(fr_l1 *s, const fr_options *options, bool to_the_end,
                           fr_result *result) {
    fr_run *run = s->whole.base.run;
    double first_gap = -1;
    do {
        FR_TRY(fr_proximal_iterate(&s->newton, options, &result->outcome));
        result->gap = s->newton.gap;
        result->curve[result->iterations++] = result->value = s->newton.value;
        if (options->observe && options->observe(options->host, result->value))
            run->status = FR_INTERRUPTED;
        FR_TRY(fr_poll(run));
        first_gap = fmax(first_gap, result->gap);
    } while (result->outcome == FR_ITERATION_LIMIT &&
             result->iterations < options->max_iterations &&
             (to_the_end || result->gap > ROUND_PROGRESS * first_gap));
    from_working_set(s);
    return FR_OK;
}

static fr_status start_newton(fr_l1 *s) {
    const int64_t size = s->penalty.size;
    if (is_whole(s) && s->evaluated && s->loss.quadratic) {
        fr_copy(s->at.x, s->newton.at.x, size),
            fr_copy(s->at.gradient, s->newton.at.gradient, size);
        s->newton.at.value = s->at.value;
        fr_proximal_resume(&s->newton);
    } else {
        FR_TRY(fr_proximal_start(&s->newton));
    }
    if (!isfinite(s->newton.value) && is_whole(s)) { /* a sample's optimum may be out of range */
        fr_copy(s->at.x, s->newton.at.x, size);
        FR_TRY(fr_proximal_start(&s->newton));
    }
    return isfinite(s->newton.value) ? FR_OK : (s->whole.base.run->status = FR_NOT_FINITE);
}

/* Whether the objective is zero to rounding. Then only rounding would let more columns in. */
static bool fits_exactly(const fr_l1 *s) {
    const double value = s->at.value + fr_penalty_change(&s->penalty, NULL, s->at.x);
    const double terms = fr_dot(s->at.x, s->at.x, s->penalty.size);
    return s->loss.quadratic && value <= 1e4 * (s->whole.traits.negligible + 1e-33 * terms);
}

/* Carries on the result's count of iterations. */
static fr_status solve_at(fr_l1 *s, fr_strength strength, const double *start, fr_options options,
                          fr_result *result) {
    const fr_design *x = s->whole.model.data->x;
    options.max_iterations = fr_min(options.max_iterations, result->curve_room);
    options.negligible = s->loss.classes ? 1e-300 : s->whole.traits.negligible;
    s->strength = strength, s->solves++;
    set_penalty(s, &s->whole, &s->penalty);
    if (start) FR_TRY(move_to(s, start));
    admit(s, &s->whole, &s->penalty, s->at.x);

    bool few = x->columns <= 2 * LEAST_ROOM || fr_matrix_cost(&s->whole.base) <= 2;
    if (is_whole(s) ? start != NULL : few || !fr_can_select(x)) {
        s->whole.curvature = NULL; /* released with the search that it served */
        FR_TRY(open_working_set(s, x->columns));
    } else if (s->count && !is_whole(s)) {
        set_penalty(s, &s->part, &s->part_penalty);
        if (start) s->count = 0;
    }
    result->outcome = FR_ITERATION_LIMIT;
    for (bool started = false;; started = true) {
        bool opened = false, nearly_right = true;
        if (!is_whole(s)) {
            FR_TRY(fr_l1_evaluate(s));
            census c = rank_columns(s);
            opened = !s->count || (c.wanting_outside && !fits_exactly(s));
            nearly_right = c.wanting_outside <= c.used / 8;
            if (opened) result->outcome = FR_ITERATION_LIMIT;
            if (opened && result->iterations < options.max_iterations)
                FR_TRY(open_working_set(s, next_size(s, c)));
        }
        if (result->outcome != FR_ITERATION_LIMIT || result->iterations == options.max_iterations)
            return FR_OK;
        if (s->cold && is_whole(s)) FR_TRY(start_from_sample(s));
        s->cold = false;
        if (opened || !started) FR_TRY(start_newton(s));
        FR_TRY(run_round(s, &options, is_whole(s) || nearly_right, result));
    }
}

/* The least and the greatest pull of the penalty on a standardised slope of the size of y. */
static void measure_pull(const fr_l1 *s, fr_strength strength, double *least, double *most) {
    const double *scale = s->whole.columns.standardisation.scale, size = sqrt(2 * s->at.value);
    *least = INFINITY, *most = 0;
    for (int64_t j = 0; j < all_columns(s); j++) {
        const double pull = (strength.l1 / size + strength.l2 * scale[j]) * scale[j];
        if (scale[j] > 0 && pull < *least) *least = pull;
        if (scale[j] > 0 && pull > *most) *most = pull;
    }
}

/* Wide data can be fitted exactly in many ways, among which only the penalty chooses. One that is
 * below the Hessian's rounding cannot move the search, but by then the choice has long been made:
 * so the search starts under a stronger one. */
static fr_status solve_wide(fr_l1 *s, fr_strength strength, const double *start, fr_options options,
                            fr_result *result) {
    double least, most;
    FR_TRY(fr_l1_evaluate(s));
    measure_pull(s, strength, &least, &most);
    if (!(least > 0 && least < 10 * LEAST_PULL))
        return solve_at(s, strength, start, options, result);
    const double null = s->at.value;
    bool settled = most <= LEAST_PULL;
    for (double factor = FIRST_PULL / fmax(least, 1e-290); factor > 3 && factor * most > LEAST_PULL;
         factor *= PULL_STEP) {
        fr_strength stronger = {strength.l1 * factor, strength.l2 * factor, strength.positive};
        FR_TRY(solve_at(s, stronger, NULL, options, result));
        FR_TRY(fr_l1_evaluate(s));
        /* The residual falls with the pull on the columns in use, which may be far below `most`. */
        const double residual = sqrt(s->at.value / null);
        if (residual < LEAST_PULL * fmin(factor, 1 / PULL_STEP)) {
            settled = true;
            break;
        }
    }
    if (!settled || s->cold) return solve_at(s, strength, NULL, options, result);
    /* From here on rounding alone would let columns in. Those in use only have to close the fit. */
    const fr_outcome outcome = result->outcome;
    options.max_iterations = fr_min(options.max_iterations, result->iterations + 3);
    s->closed = true;
    FR_TRY(solve_at(s, strength, NULL, options, result));
    s->closed = false;
    set_penalty(s, &s->whole, &s->penalty);
    result->outcome = outcome;
    return FR_OK;
}

fr_status fr_l1_solve(fr_l1 *s, fr_strength strength, const double *start, fr_options options,
                      fr_result *result) {
    const bool wide = s->whole.width >= s->whole.model.data->x->rows;
    result->iterations = 0;
    if (wide && s->cold && s->loss.quadratic && strength.l1 > 0)
        return solve_wide(s, strength, start, options, result);
    return solve_at(s, strength, start, options, result);
}

fr_status fr_l1_result(fr_run *run, int64_t max_iterations, fr_result *result) {
    *result = (fr_result){.curve_room = fr_min(max_iterations, MOST_ITERATIONS)};
    result->curve = fr_alloc_unset(run, result->curve_room, sizeof(double));
    return run->status;
}

static void set_barrier(fr_l1 *s, double barrier) {
    s->whole.model.family.barrier = s->part.model.family.barrier = barrier;
    s->whole.latest.valid = s->part.latest.valid = s->evaluated = false;
    s->newton.stale = true;
}

/* As fr_glm_approach_edge does for a smooth fit. */
static fr_status solve_with_edge(fr_l1 *s, fr_strength strength, const double *start,
                                 fr_options options, fr_result *result) {
    for (int stage = 0; stage < FR_BARRIER_STAGES; stage++) {
        set_barrier(s, fr_barrier(stage));
        FR_TRY(solve_at(s, strength, stage ? NULL : start, options, result));
    }
    fr_glm_excuse_stall(&s->whole, result);
    fr_glm_leave_room(&s->whole, s->at.x);
    return FR_OK;
}

fr_status fr_l1_fit(fr_run *run, const fr_glm *model, const fr_glm_settings *settings, double *coef,
                    fr_glm_result *result) {
    fr_l1 s;
    *result = (fr_glm_result){.rank = -1};
    FR_TRY(fr_l1_result(run, settings->options.max_iterations, &result->search));
    FR_TRY(fr_l1_init(run, model, &s));
    FR_TRY((s.whole.traits.edge ? solve_with_edge : fr_l1_solve)(
        &s, fr_strength_of(model, s.whole.columns.weight), settings->warm ? coef : NULL,
        settings->options, &result->search));
    fr_l1_coefficients(&s, coef);
    return FR_OK;
}

#include "optim/proximal_newton.h"
#include "optim/line_search.h"
#include "optim/newton.h"

static const double CHEAP_MATRIX = 10;     /* evaluations: products would take at least as many */
static const double SMALL_HESSIAN = 1e6;   /* cycles: not worth approximating */
static const double SMALL_CHECK = 2e7;     /* cycles: worth spending to be sure of the end */
static const double REDUNDANCY = 100;      /* terms per unknown in a sample that errs by a tenth */
static const double ROUGH_REDUNDANCY = 16; /* in one that errs by a quarter */
/* With a smaller pivot, the rounding of the matrix shows in the solution: in float32 it spoils the
 * step, and in float64 it costs a quarter of the digits. */
static const double SAFE_PIVOT = 1e-4;
/* The model of a quadratic gives its value only while the fall is less than this many times what
 * is left, and, by products, only while the gap is above this share of the value. */
static const double TRUSTED_FALL = 1e5, TRUSTED_GAP = 1e-8;
/* Evaluations that products take for each penalty of a path, where the set is at its densest. */
static const double PATH_MATRIX = 30;
/* On a path, a matrix serves while the curvature may have changed by up to e to this power. The
 * gap that it gives is then at most 7 times too low, which the last step more than makes up. */
static const double PATH_DRIFT = 2;
/* The share of the squared subgradient that products leave: far from the minimum, and near it. */
static const double FAR_FORCING = 0.03, NEAR_FORCING = 0.003;
/* On a path, products stop once the squared subgradient is this share of the goal. */
static const double PATH_ENOUGH = 0.3;
static const double SURE_SHARE = 0.1; /* of the goal: a bound below it ends the search early */
static const double OLD_MATRIX_RATE = 0.01; /* about the share of the gap that its step leaves */
enum {
    MOST_PRESSES = 40,    /* each moves a predictor by about 1, which rounding hides after 40 */
    MOST_CRAWLS = 10,     /* fewer may be only the active set changing */
    MOST_PRODUCTS = 2000, /* for one step, after which a fresh linearisation does more good */
};

static bool is_quadratic(const fr_objective *o) { return !o->sensitivity; }

static bool takes_exact_hessians(const fr_objective *o) {
    return is_quadratic(o) || o->hessian_work < SMALL_HESSIAN;
}

/* With few rows a quadratic's Hessian is singular, and its solver would chase the rounding. */
static bool starts_in_float32(const fr_objective *o) {
    return o->offers_float32 && o->hessian_work >= SMALL_HESSIAN &&
           (!is_quadratic(o) || o->redundancy >= 1.5);
}

static int64_t first_stride(const fr_objective *o) {
    if (takes_exact_hessians(o)) return 1;
    return fr_max(1, fr_min((int64_t)(o->redundancy / REDUNDANCY), o->most_stride));
}

double fr_matrix_cost(const fr_objective *o) {
    const double size = (double)o->size;
    if (size > FR_LARGEST_MATRIX ||
        8 * size * size * (o->run->threads + 4) > o->run->memory_limit / 2)
        return INFINITY;
    double work = o->hessian_work / (double)first_stride(o) + fr_cholesky_work(size);
    return work < SMALL_HESSIAN ? 1 : work / o->evaluate_work;
}

fr_status fr_proximal_init(fr_objective *o, const fr_scaled_penalty *penalty, fr_proximal *n) {
    const int64_t width = fr_padded(o->size);
    double *all = fr_doubles(o->run, 7 * width);
    FR_TRY(o->run->status);
    *n = (fr_proximal){.objective = o,
                       .penalty = penalty,
                       .at = {all, all + width, 0},
                       .next = {all + 2 * width, all + 3 * width, 0},
                       .target = all + 4 * width,
                       .target_gradient = all + 5 * width,
                       .step = all + 6 * width,
                       .by_matrix = fr_matrix_cost(o) <= CHEAP_MATRIX,
                       .stride = first_stride(o),
                       .in_float32 = starts_in_float32(o),
                       .stale = true};
    /* Under a barrier single terms hold the curvature, and any step changes it. */
    if (o->has_boundary) n->in_float32 = false, n->stride = 1;
    if (o->has_boundary || !o->hessian_product) n->by_matrix = isfinite(fr_matrix_cost(o));
    return FR_OK;
}

void fr_proximal_take_matrix(fr_proximal *n, const fr_quadratic *matrix) {
    n->matrix = *matrix, n->by_matrix = true, n->stale = n->in_float32 = false;
}

void fr_proximal_expect_path(fr_proximal *n, int64_t solves) {
    const fr_objective *o = n->objective;
    const bool by_matrix = n->by_matrix || fr_matrix_cost(o) <= PATH_MATRIX * (double)solves;
    const bool in_float32 = n->in_float32 && !is_quadratic(o);
    n->stale |= by_matrix != n->by_matrix || in_float32 != n->in_float32;
    n->by_matrix = by_matrix, n->in_float32 = in_float32;
    n->on_path = true, n->stride = fr_max(1, n->stride / solves);
}

fr_status fr_proximal_start(fr_proximal *n) {
    fr_objective *o = n->objective;
    FR_TRY(o->evaluate(o, n->at.x, &n->at.value, n->at.gradient));
    fr_proximal_resume(n);
    return FR_OK;
}

void fr_proximal_resume(fr_proximal *n) {
    n->value = n->at.value + fr_penalty_change(n->penalty, NULL, n->at.x);
    n->gap = INFINITY, n->presses = n->steps = 0;
}

/* Makes `next` the present point. */
static void advance(fr_proximal *n) {
    const fr_point before = n->at;
    n->at = n->next, n->next = before;
    n->value = n->at.value + fr_penalty_change(n->penalty, NULL, n->at.x);
}

fr_status fr_proximal_try(fr_proximal *n) {
    fr_objective *o = n->objective;
    FR_TRY(o->evaluate(o, n->next.x, &n->next.value, n->next.gradient));
    if (!(n->next.value + fr_penalty_change(n->penalty, NULL, n->next.x) <= n->value))
        return fr_proximal_start(n);
    for (int64_t j = 0; j < o->size; j++) n->step[j] = n->next.x[j] - n->at.x[j];
    n->drift += fr_scaled_length(o, n->step);
    advance(n);
    return FR_OK;
}

static fr_status take_hessian(fr_proximal *n) {
    fr_objective *o = n->objective;
    fr_quadratic *q = &n->matrix;
    fr_factor h = {.size = o->size, .ld = q->h ? q->ld : fr_leading(o->size), .r = q->h};
    if (!h.r) h.r = fr_alloc_unset(o->run, h.size, (size_t)h.ld * sizeof(double));
    FR_TRY(o->run->status);
    FR_TRY(o->hessian(o, n->at.x, n->stride, n->in_float32, &h));
    if (!q->h) FR_TRY(fr_quadratic_init(o->run, n->penalty, h.r, h.size, q));
    for (int64_t j = 0; j < o->size; j++) {
        double *diagonal = q->h + j * q->ld + j;
        const double slope = n->at.gradient[j];
        /* No loss falls below zero, so a slope whose curvature has underflowed cannot go on far. */
        if (!is_quadratic(o) && n->value > 0)
            *diagonal = fmax(*diagonal, 1e-4 * slope * (slope / n->value));
        *diagonal += n->restraint;
    }
    FR_TRY(fr_quadratic_reset(q, n->in_float32 ? FR_FLOAT_ROUNDING : FR_DOUBLE_ROUNDING));
    n->stale = false, n->drift = n->wasted = 0;
    return FR_OK;
}

static void aim_at_start(fr_proximal *n) {
    fr_copy(n->at.x, n->target, n->objective->size);
    fr_copy(n->at.gradient, n->target_gradient, n->objective->size);
}

static void measure_step(fr_proximal *n) {
    const int64_t size = n->objective->size;
    for (int64_t j = 0; j < size; j++) n->step[j] = n->target[j] - n->at.x[j];
    double smooth =
        fr_dot(n->at.gradient, n->step, size) + fr_dot(n->target_gradient, n->step, size);
    n->gap = -smooth / 2 - fr_penalty_change(n->penalty, n->at.x, n->target);
    /* A huge step along a flat direction leaves a gap that is all rounding. */
    double rounding = 0;
    for (int64_t j = 0; j < size; j++) rounding += 1e-16 * fabs(n->at.gradient[j] * n->step[j]);
    if (!is_quadratic(n->objective) && fabs(n->gap) < rounding) n->gap = rounding;
}

static fr_status propose_by_products(fr_proximal *n, double goal, bool *finished) {
    fr_objective *o = n->objective;
    if (!n->cg.objective) FR_TRY(fr_projected_cg_init(o, n->penalty, &n->cg));
    if (n->stale || n->drift > FR_SHORT_STEP / 3) {
        /* The diagonal only preconditions, so an older one serves. */
        n->diagonal_drift = n->stale ? INFINITY : n->diagonal_drift + n->drift;
        const bool renew = n->diagonal_drift > PATH_DRIFT;
        FR_TRY(o->linearise(o, n->at.x, renew ? n->cg.diagonal : NULL));
        if (renew) n->diagonal_drift = 0;
        n->stale = false, n->drift = 0;
    }
    double cost = fr_matrix_cost(o),
           forcing = n->gap > 1e-4 * fabs(n->value) ? FAR_FORCING : NEAR_FORCING;
    n->cg.enough_share = n->on_path ? PATH_ENOUGH : 1e-8;
    aim_at_start(n);
    FR_TRY(fr_projected_cg_solve(&n->cg, forcing, goal, (int64_t)fmin(cost, MOST_PRODUCTS),
                                 n->target, n->target_gradient, finished));
    measure_step(n);
    n->hard |= !*finished;
    /* Products can miss a direction of almost no curvature, as between near twins. */
    bool check =
        n->gap <= goal && !(n->cg.bound <= goal) && (cost + 1) * o->evaluate_work <= SMALL_CHECK;
    if (check || (!*finished && isfinite(cost))) n->by_matrix = n->stale = true;
    return FR_OK;
}

static double most_drift(const fr_proximal *n) { return n->on_path ? PATH_DRIFT : FR_SHORT_STEP; }

static fr_status propose_by_matrix(fr_proximal *n, double goal, bool *finished) {
    do {
        if (n->stale) FR_TRY(take_hessian(n));
        aim_at_start(n);
        FR_TRY(fr_quadratic_solve(&n->matrix, goal, n->target, n->target_gradient, finished));
        fr_shift_to_least(n->penalty, n->target);
        measure_step(n);
        n->stale = n->gap <= goal && (n->drift > most_drift(n) || n->restraint > 0);
        if (n->stale) n->restraint = 0;
        if (!*finished || fr_quadratic_least_pivot(&n->matrix) < SAFE_PIVOT) {
            n->stale |= n->in_float32 || n->stride > 1;
            if (!n->in_float32) n->stride = 1;
            n->in_float32 = false;
        }
    } while (n->stale);
    return FR_OK;
}

/* A quadratic is its own model, so the target may need no evaluation. */
static bool trust_model(fr_proximal *n, bool finished) {
    const int64_t size = n->objective->size;
    if (!is_quadratic(n->objective)) return false;
    n->exact = n->by_matrix && finished && !n->in_float32 && n->stride == 1 &&
               fr_quadratic_least_pivot(&n->matrix) >= SAFE_PIVOT &&
               n->gap < TRUSTED_FALL * (n->value - n->gap);
    const bool far = n->gap > TRUSTED_GAP * fabs(n->value) && n->gap <= fabs(n->value) / 2;
    if (n->by_matrix ? !n->exact : !far) return false;
    fr_copy(n->target, n->next.x, size), fr_copy(n->target_gradient, n->next.gradient, size);
    n->next.value = n->at.value - n->gap - fr_penalty_change(n->penalty, n->at.x, n->target);
    return true;
}

/* Backtracks until the value falls. Leaves `length` at zero if it never does. */
static fr_status search_line(fr_proximal *n, double *length) {
    fr_objective *o = n->objective;
    const double slope = fr_dot(n->at.gradient, n->step, o->size) +
                         fr_penalty_change(n->penalty, n->at.x, n->target);
    double t = fmin(1, (FR_LONGEST_STEP + 100 * fr_scaled_length(o, n->at.x)) /
                           fr_scaled_length(o, n->step));
    *length = 0;
    for (int trial = 0; trial < FR_MOST_TRIALS && -t * slope > 1e-16 * fabs(n->value); trial++) {
        for (int64_t j = 0; j < o->size; j++)
            n->next.x[j] = t == 1 ? n->target[j] : n->at.x[j] + t * n->step[j];
        FR_TRY(o->evaluate(o, n->next.x, &n->next.value, n->next.gradient));
        double rise =
            n->next.value - n->at.value + fr_penalty_change(n->penalty, n->at.x, n->next.x);
        if (rise <= FR_SUFFICIENT_DECREASE * t * slope + (trial ? 0 : 1e-14 * fabs(n->value))) {
            *length = t;
            break;
        }
        t *= isfinite(rise) ? fmax(0.1, fmin(0.5, t * slope / (2 * (t * slope - rise)))) : 0.2;
    }
    return FR_OK;
}

/* The BFGS update, after a whole step. It corrects both a sample's error and the matrix's age. */
static void learn(fr_proximal *n) {
    fr_quadratic *q = &n->matrix;
    double *expected = n->target_gradient, *seen = n->target;
    for (int64_t j = 0; j < q->size; j++) {
        expected[j] -= n->at.gradient[j];
        seen[j] = n->next.gradient[j] - n->at.gradient[j];
    }
    double modelled = fr_dot(expected, n->step, q->size), actual = fr_dot(seen, n->step, q->size);
    n->stale = !(actual > 0.5 * modelled && actual < 2 * modelled);
    for (int64_t i = 0; !n->stale && i < q->size; i++) {
        fr_axpy(seen[i] / actual, seen, q->h + i * q->ld, q->size);
        fr_axpy(-expected[i] / modelled, expected, q->h + i * q->ld, q->size);
    }
    q->factored = false;
}

/* On a path, the matrix is renewed once its age has cost as many steps as a new one would. */
static bool worth_renewing(fr_proximal *n) {
    const fr_objective *o = n->objective;
    const double active = (double)n->matrix.factor.size;
    const double step_work = o->evaluate_work + active * (double)o->size;
    const double matrix_work = o->hessian_work / (double)n->stride + fr_cholesky_work(active);
    n->wasted += n->steps > 1;
    return n->wasted * step_work > matrix_work;
}

/* Decides, after a step, what the next one's matrix will be. */
static void review_matrix(fr_proximal *n, double length, double previous_gap) {
    const fr_objective *o = n->objective;
    if (is_quadratic(o) || o->has_boundary) return;
    bool slow = length < 1 || n->gap > 0.1 * previous_gap;
    n->steps++;
    n->stale = n->on_path ? length < 1 || worth_renewing(n) : slow;
    n->stale |= n->drift > most_drift(n) || takes_exact_hessians(o);
    if (length < 0.1) /* enough to shrink a step without curvature to the length that served */
        n->restraint += n->gap / (length * fr_dot(n->step, n->step, o->size));
    else if (length == 1)
        n->restraint *= 0.1;
    n->stale |= n->restraint > 0;
    /* An update costs a new factor. */
    if (!n->stale && fr_cholesky_work((double)n->matrix.factor.size) < o->evaluate_work / 4)
        learn(n);
    if (length < 1 || (slow && n->drift < FR_SHORT_STEP)) n->stride = fr_max(1, n->stride / 4);
}

static fr_status take_last_step(fr_proximal *n, double slack) {
    fr_objective *o = n->objective;
    if (!fr_is_safe(o, n->step)) {
        FR_TRY(o->evaluate(o, n->target, &n->next.value, n->next.gradient));
        if (!(n->next.value + fr_penalty_change(n->penalty, NULL, n->target) <= n->value + slack))
            return FR_OK;
    }
    fr_copy(n->target, n->at.x, o->size), fr_copy(n->target_gradient, n->at.gradient, o->size);
    n->value -= n->gap;
    n->at.value = n->value - fr_penalty_change(n->penalty, NULL, n->at.x);
    return FR_OK;
}

/* What counts against the goal if this step is the last.
 *
 * A path's old matrix leaves more of the gap than Newton's step would, so where a step is cheap it
 * takes about one more. By products, a step that only confirms the end is as dear as any, so there
 * the gap is taken to shrink once more as it just has. On a quadratic, a ridge bounds what is left.
 */
static double gap_at_end(const fr_proximal *n, double previous_gap) {
    double gap = fabs(n->gap);
    if (is_quadratic(n->objective) && !n->by_matrix && gap <= TRUSTED_GAP * fabs(n->value))
        gap = fmin(gap, n->cg.bound / SURE_SHARE);
    if (!n->on_path) return gap;
    if (n->by_matrix)
        return n->drift > 0 && n->objective->evaluate_work < SMALL_HESSIAN ? gap / OLD_MATRIX_RATE
                                                                           : gap;
    return isfinite(previous_gap)
               ? gap * fmin(1, 2 * fmax(gap / fabs(previous_gap), n->cg.shrinkage))
               : gap;
}

/* A step on a quadratic's exact matrix should close the gap. If many leave it nearly as it was, the
 * curvature that is left is below the matrix's rounding, and thousands more would be needed. */
static bool crawls(fr_proximal *n, double previous_gap) {
    if (!is_quadratic(n->objective) || !n->by_matrix || n->in_float32 || n->exact) return false;
    return n->gap > 0.9 * previous_gap && ++n->steps >= MOST_CRAWLS;
}

/* FR_ITERATION_LIMIT means that more iterations are due. */
static fr_status iterate(fr_proximal *n, const fr_options *options, fr_outcome *outcome) {
    fr_objective *o = n->objective;
    const double goal = options->tolerance * fabs(n->value) + options->negligible;
    const double floor = 1e-14 * fabs(n->value) + options->negligible, previous_gap = n->gap;
    bool finished = false;
    double length = 0;
    n->stale |= o->has_boundary;
    if (!n->by_matrix) FR_TRY(propose_by_products(n, fmax(goal, floor), &finished));
    if (n->by_matrix) FR_TRY(propose_by_matrix(n, fmax(goal, floor), &finished));

    /* A small gap proves little while the step still moves some predictor far: the curvature there
     * is collapsing, as it does on the way past an outlying row. */
    const double distance = fr_scaled_length(o, n->step);
    const bool near = gap_at_end(n, previous_gap) <= goal,
               settled = distance < 0.1 || fabs(n->gap) <= floor;
    const bool trusted = trust_model(n, finished);
    if (!n->exact && finished && near && (settled || ++n->presses > MOST_PRESSES)) {
        *outcome = FR_CONVERGED;
        return take_last_step(n, fmax(goal, floor));
    }
    if (trusted)
        length = 1;
    else
        FR_TRY(search_line(n, &length));
    *outcome = n->exact ? FR_CONVERGED : FR_ITERATION_LIMIT;
    if (length > 0) {
        n->drift += length * distance;
        if (n->by_matrix) review_matrix(n, length, previous_gap);
        advance(n);
        if (crawls(n, previous_gap)) *outcome = FR_STALLED;
    } else if (n->by_matrix &&
               (n->in_float32 || n->stride > 1 || n->drift > 0 || n->restraint > 0)) {
        n->restraint = 0, n->in_float32 = false, n->stride = 1, n->stale = true;
    } else {
        const double gap = fmin(fabs(n->gap), fabs(n->value)); /* no loss is below zero */
        bool rounding = gap <= 4 * fmax(goal, floor) + FR_ROUNDING_MARGIN * options->negligible;
        *outcome = rounding ? FR_CONVERGED : FR_STALLED;
    }
    return FR_OK;
}

/* A quadratic's first step goes most of the way, even on the matrix of a small sample. */
static fr_status step_roughly(fr_proximal *n, const fr_options *options, fr_outcome *outcome) {
    const fr_objective *o = n->objective;
    const int64_t stride = fr_min((int64_t)(o->redundancy / ROUGH_REDUNDANCY), o->most_stride);
    const bool sampled = stride > 1 && n->by_matrix && n->stale && n->in_float32;
    if (sampled) n->stride = stride;
    FR_TRY(iterate(n, options, outcome));
    if (n->stride > 1) n->stride = 1, n->stale = true;
    return FR_OK;
}

fr_status fr_proximal_minimize(fr_proximal *n, const fr_options *options, double progress,
                               fr_search *search) {
    search->outcome = FR_ITERATION_LIMIT;
    const bool one_step = progress == 1 && is_quadratic(n->objective);
    for (double largest = 0; search->iterations < options->max_iterations;) {
        FR_TRY((one_step ? step_roughly : iterate)(n, options, &search->outcome));
        FR_TRY(fr_record(n->objective->run, options, n->value, search));
        search->gap = n->exact ? 0 : n->gap, largest = fmax(largest, n->gap);
        const bool far_enough = one_step || (progress && n->gap <= progress * largest);
        if (search->outcome != FR_ITERATION_LIMIT || far_enough) break;
    }
    return FR_OK;
}

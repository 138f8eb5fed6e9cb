#include "optim/minimize.h"
#include "optim/gradient_descent.h"
#include "optim/line_search.h"

#include <math.h>

/* A verifier of a caller's function is dear, and its step, once tried and taken, leaves a small
 * part of its gap. So it may pass a gap this many times the goal. */
static const double LAST_STEP_GAIN = 30;

double fr_scaled_length(const fr_objective *objective, const double *step) {
    double largest = 0;
    for (int64_t j = 0; objective->sensitivity && j < objective->size; j++) {
        double length = fabs(step[j]) * objective->sensitivity[j];
        largest = length > largest ? length : largest;
    }
    return largest;
}

double fr_first_rate(const fr_objective *objective, const double *gradient) {
    double rate = objective->black_box ? 1 / fr_linalg()->largest(gradient, objective->size) : 1;
    return isfinite(rate) ? rate : 1;
}

fr_status fr_record(fr_run *run, const fr_options *options, double value, fr_search *result) {
    FR_TRY(fr_append(run, value, &result->curve, &result->iterations, &result->curve_room));
    result->value = value;
    if (options->observe && options->observe(options->host, value)) run->status = FR_INTERRUPTED;
    return fr_poll(run);
}

typedef struct {
    fr_direction *direction;
    const fr_options *options;
    fr_search *result;
    fr_point at, next;
    double *step, *own_step; /* the latter only if the direction is fixed */
    double start;            /* the first value */
    bool lost;               /* the direction's last step led nowhere */
    double gap_factor;       /* by which the verifier has found the direction's gaps too low */
} search;

static double goal_at(const search *s, bool stalled) {
    const fr_options *o = s->options;
    if (o->stopping) return o->stopping->goal(o->stopping, &s->at, stalled);
    double goal = o->tolerance * fabs(s->at.value) + o->negligible;
    /* Rounding may hide a gap that is small beside what the caller calls negligible. A rule
     * with its own search may creep on there for ever without stalling. */
    if (stalled) return 4 * goal + FR_ROUNDING_MARGIN * o->negligible;
    return s->direction->search ? goal + FR_ROUNDING_MARGIN * o->negligible : goal;
}

/* Large unknowns that nearly cancel leave their rounding in each term of a loss. */
static double noise_at(const search *s) {
    const fr_objective *objective = s->direction->objective;
    if (objective->black_box) return 0;
    return 1e-16 * fr_linalg()->largest(s->at.x, objective->size) * sqrt(fabs(s->at.value));
}

static fr_status propose(search *s, fr_direction *rule, double goal) {
    FR_TRY(rule->propose(rule, &s->at, goal, s->step));
    s->result->gap = fr_gap(&s->at, s->step, rule->objective->size);
    s->result->factor = rule->factor, s->result->nearly_singular = rule->nearly_singular;
    return FR_OK;
}

static bool within(const search *s, const fr_direction *rule, double goal) {
    /* However unsure the rule, a loss that is itself negligible has no more to give. */
    bool perfect = !s->options->stopping && fabs(s->at.value) <= goal;
    return fabs(s->result->gap) <= goal && (!rule->unsure || perfect);
}

static fr_status find_length(search *s, const fr_direction *rule, double slack, double *length) {
    fr_direction *own = s->direction;
    if (own->search) return own->search(own, &s->at, s->step, slack, &s->next, length);
    return fr_line_search(own->objective, &s->at, s->step, rule->wolfe_c2, slack, &s->next, length);
}

/* Moves to s->next, and lets the direction learn from that. */
static void advance(search *s, double length) {
    fr_direction *direction = s->direction;
    const fr_point before = s->at, at = s->next;
    s->at = at, s->next = before;
    if (!direction->learn) return;
    for (int64_t j = 0, size = direction->objective->size; j < size; j++) {
        before.x[j] = at.x[j] - before.x[j];
        before.gradient[j] = at.gradient[j] - before.gradient[j];
    }
    direction->learn(direction, before.x, before.gradient, length);
}

/* A step with a tiny gap may still be long, where the curvature has faded, and raise the value. */
static fr_status take_last_step(search *s, const double *step) {
    fr_objective *objective = s->direction->objective;
    if (!fr_is_safe(objective, step)) {
        double slope;
        FR_TRY(fr_step_to(objective, &s->at, step, 1, &s->next, &slope));
        if (!(s->next.value <= s->at.value + goal_at(s, false) + noise_at(s))) return FR_OK;
    }
    s->at.value -= fr_gap(&s->at, step, objective->size);
    fr_axpy(1, step, s->at.x, objective->size);
    return FR_OK;
}

/* Ends the search on the step that `rule` proposed, unless a lower point turns up. */
static fr_status finish(search *s, const fr_direction *rule, bool stalled) {
    fr_direction *direction = s->direction;
    fr_stopping *stopping = s->options->stopping;
    bool confirmed = true;
    /* The verifier's step stays in s->step, where it tells the caller of separation. */
    double *step = direction->fixed ? s->own_step : s->step;
    if (direction->fixed) FR_TRY(direction->propose(direction, &s->at, 0, step));
    if (stopping) {
        FR_TRY(stopping->confirm(stopping, &s->at, step, rule->concave, &s->next, &confirmed));
        fr_point before = s->at;
        s->at = s->next, s->next = before;
        if (!confirmed && direction->restart) direction->restart(direction);
    } else if (!stalled) {
        FR_TRY(take_last_step(s, step));
    }
    if (confirmed) s->result->outcome = FR_CONVERGED;
    s->lost = false;
    return FR_OK;
}

static fr_status iterate(search *s) {
    fr_direction *direction = s->direction, *rule = direction;
    fr_direction *verifier = direction->reliable ? NULL : s->options->verifier;
    fr_search *result = s->result;
    double goal = goal_at(s, false), length = 0;
    FR_TRY(propose(s, direction, goal));
    const double claimed = fabs(result->gap);
    result->gap *= s->gap_factor;
    if (verifier && (s->lost || direction->unsure || fabs(result->gap) <= goal)) {
        if (s->options->stopping && !direction->fixed) goal *= LAST_STEP_GAIN;
        FR_TRY(propose(s, rule = verifier, goal));
    }
    if (within(s, rule, goal)) return finish(s, rule, false);

    if (direction->search && rule == verifier) {
        s->gap_factor = fmin(2 * fmax(s->gap_factor, fabs(result->gap) / claimed), 1e100);
        FR_TRY(direction->propose(direction, &s->at, goal, s->step));
    }
    FR_TRY(find_length(s, rule, goal + noise_at(s), &length));
    /* A value that has fallen to near zero may hold the rounding of the terms that cancel in it. */
    const double cancelled = 1e-15 * (s->start - s->at.value);
    if (!length && s->options->stopping && fabs(result->gap) < 10 * cancelled)
        FR_TRY(find_length(s, rule, goal + cancelled, &length));
    s->lost = !(length > 0);
    if (!s->lost) {
        advance(s, length);
    } else if (direction->diverging) {
        result->outcome = FR_DIVERGED;
    } else if (rule != verifier &&
               ((direction->restart && direction->restart(direction)) || verifier)) {
        return FR_OK;
    } else if (within(s, rule, goal_at(s, true))) {
        return finish(s, rule, true);
    } else {
        result->outcome = FR_STALLED;
    }
    return FR_OK;
}

fr_status fr_minimize(fr_direction *direction, const fr_options *options, double *x,
                      fr_search *result) {
    fr_objective *objective = direction->objective;
    fr_run *run = objective->run;
    const int64_t size = objective->size, width = fr_padded(size);
    double *step = result->last_step = fr_doubles(run, (5 + direction->fixed) * width);
    FR_TRY(run->status);
    search s = {direction,      options, result, .step = step, .own_step = step + 5 * width,
                .gap_factor = 1};
    s.at = (fr_point){step + width, step + 2 * width, 0};
    s.next = (fr_point){step + 3 * width, step + 4 * width, 0};
    fr_copy(x, s.at.x, size);
    FR_TRY(objective->evaluate(objective, s.at.x, &s.at.value, s.at.gradient));
    if (!isfinite(s.at.value)) return run->status = FR_NOT_FINITE;

    s.start = s.at.value;
    result->outcome = FR_ITERATION_LIMIT;
    result->at = s.at;
    while (result->outcome == FR_ITERATION_LIMIT && result->iterations < options->max_iterations) {
        FR_TRY(iterate(&s));
        result->at = s.at;
        FR_TRY(fr_record(run, options, s.at.value, result));
    }
    if (direction->diverging && result->outcome != FR_CONVERGED) {
        result->outcome = FR_DIVERGED;
        fr_copy(x, s.at.x, size);
        return fr_working_rate(direction, s.at, s.next, step, &result->working_rate);
    }
    fr_copy(s.at.x, x, size);
    return FR_OK;
}

#include "optim/minimize.h"
#include "optim/line_search.h"

#include <math.h>

double fr_reach(const fr_objective *objective, const double *step) {
    double largest = 0;
    for (int64_t j = 0; objective->reach && j < objective->size; j++) {
        double reach = fabs(step[j]) * objective->reach[j];
        largest = reach > largest ? reach : largest;
    }
    return largest;
}

static fr_status record(fr_run *run, const fr_options *options, double value, fr_result *result) {
    if (result->iterations == result->curve_room) {
        result->curve_room = 4 * result->curve_room + 32;
        double *longer = fr_doubles(run, result->curve_room);
        FR_TRY(run->status);
        if (result->iterations) fr_copy(result->curve, longer, result->iterations);
        result->curve = longer;
    }
    result->curve[result->iterations++] = result->value = value;
    if (options->observe && options->observe(options->host, value)) run->status = FR_INTERRUPTED;
    return fr_poll(run);
}

static fr_status propose(fr_direction *direction, const fr_point *at, double goal,
                         fr_result *result) {
    FR_TRY(direction->propose(direction, at, goal, result->last_step));
    result->gap = fr_gap(at, result->last_step, direction->objective->size);
    result->factor = direction->factor;
    return FR_OK;
}

fr_status fr_minimize(fr_direction *direction, const fr_options *options, double *x,
                      fr_result *result) {
    fr_objective *objective = direction->objective;
    fr_run *run = objective->run;
    const int64_t size = objective->size, width = fr_padded(size);
    double *step = result->last_step = fr_doubles(run, 5 * width);
    FR_TRY(run->status);
    fr_point at = {step + width, step + 2 * width, 0},
             next = {at.x + 2 * width, at.x + 3 * width, 0};
    fr_copy(x, at.x, size);
    FR_TRY(objective->evaluate(objective, at.x, &at.value, at.gradient));
    result->evaluations++;
    if (!isfinite(at.value)) return run->status = FR_NOT_FINITE;

    result->outcome = FR_ITERATION_LIMIT;
    while (result->outcome == FR_ITERATION_LIMIT && result->iterations < options->max_iterations) {
        double goal = options->tolerance * fabs(at.value) + options->negligible, length = 0;
        FR_TRY(propose(direction, &at, goal, result));
        if (!direction->sound && options->judge && fabs(result->gap) <= goal)
            FR_TRY(propose(options->judge, &at, goal, result));
        if (fabs(result->gap) <= goal) {
            fr_axpy(1, step, at.x, size);
            at.value -= result->gap;
            result->outcome = FR_CONVERGED;
        } else {
            FR_TRY(
                fr_line_search(objective, &at, step, goal, &next, &length, &result->evaluations));
        }
        if (length > 0) {
            fr_point before = at;
            at = next, next = before;
            for (int64_t j = 0; j < size; j++) {
                next.x[j] = at.x[j] - next.x[j];
                next.gradient[j] = at.gradient[j] - next.gradient[j];
            }
            if (direction->learn) direction->learn(direction, next.x, next.gradient, length);
        } else if (result->outcome != FR_CONVERGED &&
                   !(direction->restart && direction->restart(direction))) {
            /* Rounding may hide a gap that is small beside what the caller calls negligible. */
            bool rounding = fabs(result->gap) <= 4 * goal + 1e8 * options->negligible;
            result->outcome = rounding ? FR_CONVERGED : FR_STALLED;
        }
        FR_TRY(record(run, options, at.value, result));
    }
    fr_copy(at.x, x, size);
    return FR_OK;
}

#include "glm/covariance.h"

enum { REFRESH = 16 }; /* solves along a path between fresh gradients */

/* Where the system's factor holds each of the sums; see ls_normal_equations. */
static double *row_of(const ls_system *s, int64_t column) {
    return s->factor.r + (1 + column) * s->factor.ld + 1;
}
static double *sums_of(const ls_system *s) { return row_of(s, -1); }
static double cross(const ls_system *s, int64_t column, int64_t target) {
    return row_of(s, column)[s->width - 1 + target];
}

/* Whether column j, or past the columns a target, is in range and keeps its digits when centred. */
static bool is_sound(const ls_system *s, int64_t j) {
    const int64_t columns = s->width - 1;
    double squares = j < columns ? row_of(s, j)[j] : pow(s->y_norm[j - columns], 2);
    double explained = pow(sums_of(s)[j], 2) / s->weight;
    return squares > 1e-60 && squares < 1e60 && explained < 0.99 * squares;
}

/* Takes the sums in a guessed frame, and again in a measured one if the guess was far off. */
static fr_status take_sums(ls_system *s) {
    const fr_design *x = s->data->x;
    fr_design y;
    const fr_data y_data = fr_targets_as_columns(s->data, &y);
    bool sound = !x->ops->sparse;
    if (sound) {
        FR_TRY(fr_guess_standardisation(s->run, s->data, s->intercept, &s->standardisation));
        FR_TRY(fr_guess_standardisation(s->run, &y_data, s->intercept, &s->y_standardisation));
        FR_TRY(ls_normal_equations(s, false));
        for (int64_t j = 0; j < x->columns + s->targets; j++) sound &= is_sound(s, j);
        if (sound) return FR_OK;
    }
    fr_columns columns, targets;
    FR_TRY(fr_measure_columns(s->run, s->data, s->intercept, &columns));
    FR_TRY(fr_measure_columns(s->run, &y_data, s->intercept, &targets));
    sound = !x->ops->sparse;
    for (int64_t j = 0; sound && j < x->columns + s->targets; j++) {
        bool constant = j < x->columns && columns.deviation[j] == 0 &&
                        columns.mean[j] == s->standardisation.shift[j] && row_of(s, j)[j] == 0;
        sound = constant || is_sound(s, j);
    }
    if (sound) return FR_OK;
    s->standardisation = columns.standardisation, s->y_standardisation = targets.standardisation;
    return ls_normal_equations(s, false);
}

/* Turns sums into means, and sums of products into covariances. */
static void centre(ls_system *s) {
    const int64_t columns = s->width - 1, all = columns + s->targets;
    double *mean = sums_of(s);
    fr_scale(1 / s->weight, mean, mean, all);
    for (int64_t j = 0; j < columns; j++) {
        double *row = row_of(s, j), raw = row[j] / s->weight;
        fr_scale(1 / s->weight, row + j, row + j, all - j);
        fr_axpy(-mean[j], mean + j, row + j, all - j);
        if (!(row[j] > 1e-14 * raw)) s->standardisation.scale[j] = 0; /* a constant column */
    }
    for (int64_t k = 0; k < s->targets; k++) {
        double variance = pow(s->y_norm[k], 2) / s->weight - pow(mean[columns + k], 2);
        s->y_norm[k] = sqrt(fmax(variance, 0));
    }
}

fr_status fr_covariance_init(fr_run *run, const fr_data *data, bool intercept, fr_covariance *c) {
    const int64_t columns = data->x->columns;
    *c = (fr_covariance){.system = {.run = run,
                                    .data = data,
                                    .width = 1 + columns,
                                    .targets = data->targets,
                                    .intercept = intercept}};
    ls_system *s = &c->system;
    s->y_norm = fr_doubles(run, s->targets);
    c->x = fr_doubles(run, columns), c->gradient = fr_doubles(run, columns);
    FR_TRY(fr_factor_init(run, &s->factor, s->width, s->targets));
    FR_TRY(take_sums(s));
    centre(s);
    FR_TRY(fr_penalty_init(run, columns, &c->penalty));
    FR_TRY(fr_quadratic_init(run, &c->penalty, row_of(s, 0), s->factor.ld, &c->quadratic));
    fr_quadratic_reset(&c->quadratic, s->rounding);
    return FR_OK;
}

/* Afresh, so that rounding does not build up along a path. */
static void evaluate(fr_covariance *c) {
    const ls_system *s = &c->system;
    const int64_t columns = s->width - 1;
    for (int64_t j = 0; j < columns; j++) c->gradient[j] = -cross(s, j, c->target);
    double linear = fr_dot(c->gradient, c->x, columns);
    for (int64_t j = 0; j < columns; j++) {
        if (c->x[j] == 0) continue;
        fr_axpy(c->x[j], row_of(s, j), c->gradient, columns);
        c->gradient[j] -= c->x[j] * (row_of(s, j)[j] - c->quadratic.undamped[j]);
    }
    c->loss =
        fmax(0, pow(s->y_norm[c->target], 2) + linear + fr_dot(c->gradient, c->x, columns)) / 2;
}

void fr_covariance_start(fr_covariance *c, int64_t target) {
    c->target = target, c->solves = 0;
    c->quadratic.factored = false;
    fr_zero(c->x, c->penalty.size);
    evaluate(c);
}

fr_status fr_covariance_solve(fr_covariance *c, fr_strength strength, double tolerance,
                              double *coef, bool *finished) {
    const ls_system *s = &c->system;
    const int64_t columns = s->width - 1, k = c->target;
    const double y_scale = s->y_standardisation.scale[k], *mean = sums_of(s);
    strength.l1 *= y_scale;
    for (int64_t j = 0; j < columns; j++)
        fr_penalise(&c->penalty, j, strength, s->standardisation.scale[j]);
    double goal = fmax(tolerance, 1e-14) * 1e-2 * pow(s->y_norm[k], 2);
    FR_TRY(fr_quadratic_solve(&c->quadratic, goal, c->x, c->gradient, finished));
    if (c->solves++ % REFRESH == 0) evaluate(c);
    for (int64_t j = 0; j < columns; j++)
        coef[1 + j] = c->x[j] * s->standardisation.scale[j] / y_scale;
    coef[0] = s->y_standardisation.shift[k] +
              (mean[columns + k] - fr_dot(mean, c->x, columns)) / y_scale -
              fr_dot(s->standardisation.shift, coef + 1, columns);
    return isfinite(coef[0]) ? FR_OK : (s->run->status = FR_NOT_FINITE);
}

bool fr_covariance_is_coarse(const fr_covariance *c) {
    double value = c->loss + fr_penalty_change(&c->penalty, NULL, c->x);
    return fr_quadratic_least_pivot(&c->quadratic) < 1e-4 ||
           value < 1e-5 * pow(c->system.y_norm[c->target], 2);
}

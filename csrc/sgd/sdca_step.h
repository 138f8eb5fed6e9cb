/* One row's part in sgd/sdca.h. A step that changes the row's derivative from g0 to g moves its
 * linear predictor from z to z - leverage (g - g0), and g must be the loss's derivative there. */
#ifndef FR_SGD_SDCA_STEP_H
#define FR_SGD_SDCA_STEP_H

#include "sgd/row_loss.h"
#include "sgd/sdca_learner.h"

#include <math.h>

/* Newton's method in solve_mean ends when the error that a step leaves, about its square times the
 * second derivative, is small beside 1. The next epoch corrects what is left. */
static const double CLOSE_ENOUGH = 0.1;
enum { MOST_NEWTON_STEPS = 50 };

FR_INLINE double mean_at(bool logistic, double t) {
    if (!logistic) return exp(t);
    double small = exp(-fabs(t));
    return (t > 0 ? 1 : small) / (1 + small);
}

/* Solves t + leverage (mean_at(t) - mean) = z, given that `mean` is mean_at(t) for the t passed.
 * Returns the new mean. */
FR_INLINE double solve_mean(bool logistic, double z, double leverage, double mean, double *t) {
    double at = *t, now = mean;
    for (int k = 0; k < MOST_NEWTON_STEPS; k++) {
        double curvature = leverage * (logistic ? now * (1 - now) : now);
        double step = (z - at - leverage * (now - mean)) / (1 + curvature);
        bool near = fabs(step) < 1 || (logistic && leverage < 1 && !isnan(step));
        if (k == 0 && !near) {
            /* From this bound, on the side where the mean is convex, Newton cannot overshoot. */
            double sum = z + leverage * mean, side = logistic && sum > leverage / 2 ? -1 : 1;
            if (side < 0) sum = leverage * (1 - mean) - z;
            if (leverage > 1 || !logistic) {
                double level = log(leverage);
                sum = fmin(sum, log((1 + logistic) * fmax(sum + level, 1)) - level);
            }
            now = mean_at(logistic, at = side * (logistic ? fmin(sum, 0) : sum));
            continue;
        }
        now = mean_at(logistic, at += step);
        if (curvature * step * step < CLOSE_ENOUGH) break;
    }
    *t = at;
    return now;
}

/* Updates the row's dual variable, and returns g0 - g. */
FR_INLINE double update_dual(loss_shape s, fr_row_dual *row, double z, double y, double leverage) {
    const double before = row->derivative;
    if (!s.exponential) {
        row->derivative = best_derivative(s, vset(z - y + leverage * before), vset(y), leverage)[0];
    } else if (s.classifies) {
        double t = -y * row->predictor;
        row->derivative = -y * solve_mean(true, -y * z, leverage, -y * before, &t);
        row->predictor = -y * t;
    } else {
        row->derivative = solve_mean(false, z, leverage, before + y, &row->predictor) - y;
    }
    return before - row->derivative;
}

typedef struct {
    vec loss, bound, gap;
} row_terms;

/* For the remembered derivative g, which the loss has at t. */
FR_INLINE row_terms terms_of(const fr_sgd_problem *p, loss_shape s, vec z, vec y, vec g, vec t) {
    vec loss = row_loss(p, s, z, y), residual = z - y;
    if (s.exponential) {
        vec bound = row_loss(p, s, t, y) + g * (z - t);
        return (row_terms){loss, bound, loss - bound};
    }
    vec own = best_derivative(s, residual, y, 0), half = vset(s.smoothing / 2);
    return (row_terms){loss, tangent(s, residual, g),
                       (own - g) * (residual - half * (own + g)) -
                           s.margin * (vabs(own) - vabs(g))};
}

#endif

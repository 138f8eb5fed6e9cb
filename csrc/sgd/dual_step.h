/* One row's part in sgd/dual.h. A step that changes the row's slope from g0 to g moves its score
 * from z to z - leverage (g - g0), and g must be the loss's slope there. */
#ifndef FR_DUAL_STEP_H
#define FR_DUAL_STEP_H

#include "sgd/dual_learner.h"
#include "sgd/row_loss.h"

#include <math.h>

/* Each loss but the logistic and Poisson is the largest, over the slopes g that it can have, of
 *
 *     g (z - y) - softness g^2 / 2 - margin |g|.
 *
 * Those are up to `steepest` in size, and for a classifier of the opposite sign to y. */
typedef struct {
    bool exponential, classifies;
    double softness, margin, steepest;
} loss_shape;

FR_INLINE loss_shape shape_of(const fr_sgd_problem *p) {
    switch (p->loss) {
    case FR_SGD_SQUARED: return (loss_shape){false, false, 1, 0, INFINITY};
    case FR_SGD_HUBER: return (loss_shape){false, false, 1, 0, p->epsilon};
    case FR_SGD_INSENSITIVE: return (loss_shape){false, false, 0, p->epsilon, 1};
    case FR_SGD_SQUARED_INSENSITIVE: return (loss_shape){false, false, 0.5, p->epsilon, INFINITY};
    case FR_SGD_HINGE: return (loss_shape){false, true, 0, 0, 1};
    case FR_SGD_SQUARED_HINGE: return (loss_shape){false, true, 0.5, 0, INFINITY};
    case FR_SGD_MODIFIED_HUBER: return (loss_shape){false, true, 0.5, 0, 4};
    default: return (loss_shape){.exponential = true, .classifies = p->loss == FR_SGD_LOG};
    }
}

/* The g at which that expression, less leverage g^2 / 2, is largest. */
FR_INLINE vec best_slope(loss_shape s, vec residual, vec y, double leverage) {
    vec excess = residual - vclamp(residual, vset(s.margin));
    vec g = vclamp(excess * (1 / (s.softness + leverage + 1e-300)), vset(s.steepest));
    return s.classifies ? vkeep((vmask)(g * y < 0.0), g) : g;
}

FR_INLINE double mean_at(bool logistic, double t) {
    if (!logistic) return exp(t);
    double small = exp(-fabs(t));
    return (t > 0 ? 1 : small) / (1 + small);
}

/* Solves t + leverage (mean_at(t) - mean) = z, given that `mean` is mean_at(t) for the t passed.
 * Returns the new mean. */
FR_INLINE double solve_mean(bool logistic, double z, double leverage, double mean, double *t) {
    double at = *t, now = mean;
    for (int k = 0; k < 50; k++) {
        double stiffness = leverage * (logistic ? now * (1 - now) : now);
        double step = (z - at - leverage * (now - mean)) / (1 + stiffness);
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
        if (stiffness * step * step < 0.1) break;
    }
    *t = at;
    return now;
}

/* Updates the row's memory, and returns g0 - g. */
FR_INLINE double remember(loss_shape s, fr_row_memory *row, double z, double y, double leverage) {
    const double before = row->slope;
    if (!s.exponential) {
        row->slope = best_slope(s, vset(z - y + leverage * before), vset(y), leverage)[0];
    } else if (s.classifies) {
        double t = -y * row->score;
        row->slope = -y * solve_mean(true, -y * z, leverage, -y * before, &t);
        row->score = -y * t;
    } else {
        row->slope = solve_mean(false, z, leverage, before + y, &row->score) - y;
    }
    return before - row->slope;
}

typedef struct {
    vec loss, bound, gap;
} row_terms;

/* For the remembered slope g and its score t. */
FR_INLINE row_terms terms_of(const fr_sgd_problem *p, loss_shape s, vec z, vec y, vec g, vec t) {
    vec loss = row_loss(p->loss, p->epsilon, z, y), residual = z - y;
    if (s.exponential) {
        vec bound = row_loss(p->loss, p->epsilon, t, y) + g * (z - t);
        return (row_terms){loss, bound, loss - bound};
    }
    vec own = best_slope(s, residual, y, 0), half = vset(s.softness / 2);
    return (row_terms){loss, g * (residual - half * g) - s.margin * vabs(g),
                       (own - g) * (residual - half * (own + g)) -
                           s.margin * (vabs(own) - vabs(g))};
}

#endif

/* The losses of one row at linear predictors z. For a classifier y is 1 or -1. */
#ifndef FR_SGD_ROW_LOSS_H
#define FR_SGD_ROW_LOSS_H

#include "sgd/sgd.h"
#include "simd/elementary.h"

FR_INLINE vec vclamp(vec a, vec limit) { return vmin(limit, vmax(-limit, a)); }

/* A whole vector if `many`, and otherwise one value in the first lane. */
FR_INLINE vec get(bool many, const double *from) { return many ? vload(from) : (vec){*from}; }

FR_INLINE void put(bool many, double *to, vec a) {
    if (many)
        vstore(to, a);
    else
        *to = a[0];
}

/* y as the loss takes it, for the outputs of these classes. */
FR_INLINE vec targets(fr_sgd_loss loss, vec y, vec classes) {
    return loss < FR_SGD_HINGE ? y : vselect((vmask)(y == classes), vset(1), vset(-1));
}

/* Each loss but the logistic and the Poisson is piecewise quadratic. It is stated by its convex
 * conjugate, as the largest over the derivatives g that it can have of
 *
 *     g (z - y) - smoothing g^2 / 2 - margin |g|.
 *
 * Those are up to `steepest` in size, and for a classifier of the opposite sign to y. */
typedef struct {
    bool exponential; /* logistic or Poisson, which use only `classifies` */
    bool classifies;
    double smoothing, margin, steepest;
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

/* The g at which that expression, less leverage g^2 / 2, is largest. With no leverage, it is the
 * loss's derivative at residual = z - y. */
FR_INLINE vec best_derivative(loss_shape s, vec residual, vec y, double leverage) {
    const double no_division_by_zero = 1e-300;
    vec g = s.margin ? residual - vclamp(residual, vset(s.margin)) : residual;
    g *= 1 / (s.smoothing + leverage + no_division_by_zero);
    if (s.steepest < INFINITY) g = vclamp(g, vset(s.steepest));
    return s.classifies ? vkeep((vmask)(g * y < 0.0), g) : g;
}

/* That expression: a tangent to the loss, which touches it where its derivative is g. */
FR_INLINE vec tangent(loss_shape s, vec residual, vec g) {
    return g * (residual - s.smoothing / 2 * g) - s.margin * vabs(g);
}

/* Where the Poisson loss's exp continues as a straight line; see fr_sgd_problem.epsilon. */
FR_INLINE vec poisson_cap(const fr_sgd_problem *p) { return vset(p->epsilon + FR_POISSON_SPAN); }

/* Not finite if z is not. */
FR_INLINE vec row_loss(const fr_sgd_problem *p, loss_shape s, vec z, vec y) {
    if (!s.exponential) return tangent(s, z - y, best_derivative(s, z - y, y, 0));
    if (s.classifies) return vsoftplus(-z * y) + 0.0 * z;
    vec capped = vmin(poisson_cap(p), z);
    return vexp(capped) * (1.0 + (z - capped)) - y + vkeep((vmask)(y != 0.0), y * (vlog(y) - z));
}

/* The derivative by z. */
FR_INLINE vec row_derivative(const fr_sgd_problem *p, loss_shape s, vec z, vec y) {
    /* At the hinge's corner any value in between would do. This one is scikit-learn's. */
    if (p->loss == FR_SGD_HINGE) return vkeep((vmask)(z * y <= 1.0), -y);
    if (!s.exponential) return best_derivative(s, z - y, y, 0);
    return s.classifies ? -y * vlogistic(-z * y) : vexp(vmin(poisson_cap(p), z)) - y;
}

/* How far z can usefully move against the derivative: to the loss's minimum, or where there is
 * none, to a little past the point where the loss flattens. */
FR_INLINE vec useful_move(const fr_sgd_problem *p, loss_shape s, vec z, vec y) {
    const vec zero = vset(0);
    if (!s.exponential) return s.classifies ? vmax(zero, 1.0 - z * y) : vabs(z - y);
    if (s.classifies) return 2.0 + vmax(zero, -z * y);
    return vabs(vmin(z - vlog(y), 1.0 + vmax(zero, z - p->epsilon)));
}

#endif

/* The losses of one row at scores z. For a classifier y is 1 or -1. */
#ifndef FR_ROW_LOSS_H
#define FR_ROW_LOSS_H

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

/* y as the loss takes it, for the scores of these classes. */
FR_INLINE vec targets(fr_sgd_loss loss, vec y, vec classes) {
    return loss < FR_SGD_HINGE ? y : vselect((vmask)(y == classes), vset(1), vset(-1));
}

/* Not finite if z is not. */
FR_INLINE vec row_loss(fr_sgd_loss loss, double epsilon, vec z, vec y) {
    vec zero = vset(0), residual = z - y, margin = z * y;
    switch (loss) {
    case FR_SGD_SQUARED: return 0.5 * residual * residual;
    case FR_SGD_HUBER: {
        vec slope = vclamp(residual, vset(epsilon));
        return slope * (residual - 0.5 * slope);
    }
    case FR_SGD_POISSON: {
        vec capped = vmin(vset(epsilon + 40), z);
        return vexp(capped) * (1.0 + (z - capped)) - y +
               vkeep((vmask)(y != 0.0), y * (vlog(y) - z));
    }
    case FR_SGD_INSENSITIVE: return vabs(residual - vclamp(residual, vset(epsilon)));
    case FR_SGD_SQUARED_INSENSITIVE: {
        vec excess = residual - vclamp(residual, vset(epsilon));
        return excess * excess;
    }
    case FR_SGD_HINGE: return vmax(zero, 1.0 - margin) + 0.0 * z;
    case FR_SGD_SQUARED_HINGE: {
        vec shortfall = vmax(zero, 1.0 - margin);
        return shortfall * shortfall + 0.0 * z;
    }
    case FR_SGD_MODIFIED_HUBER: {
        vec shortfall = vmax(zero, 1.0 - margin), capped = vmin(vset(2), shortfall);
        return capped * (2.0 * shortfall - capped) + 0.0 * z;
    }
    default: return vmax(zero, -margin) + vlog1p_positive(vexp_negative(-vabs(z))) + 0.0 * z;
    }
}

/* The derivative by z. Sets `room` to how far z can usefully move against it: to the loss's
 * minimum, or where there is none, to a little past the point where the loss flattens. */
FR_INLINE vec row_slope(fr_sgd_loss loss, double epsilon, vec z, vec y, vec *room) {
    vec zero = vset(0), residual = z - y, margin = z * y;
    switch (loss) {
    case FR_SGD_SQUARED: *room = vabs(residual); return residual;
    case FR_SGD_HUBER: *room = vabs(residual); return vclamp(residual, vset(epsilon));
    case FR_SGD_POISSON:
        *room = vabs(vmin(z - vlog(y), 1.0 + vmax(zero, z - epsilon)));
        return vexp(vmin(vset(epsilon + 40), z)) - y;
    case FR_SGD_INSENSITIVE:
        *room = vabs(residual);
        return vkeep((vmask)(*room > epsilon), vselect((vmask)(z > y), vset(1), vset(-1)));
    case FR_SGD_SQUARED_INSENSITIVE:
        *room = vabs(residual);
        return 2.0 * (residual - vclamp(residual, vset(epsilon)));
    case FR_SGD_HINGE: *room = vmax(zero, 1.0 - margin); return vkeep((vmask)(margin <= 1.0), -y);
    case FR_SGD_SQUARED_HINGE: *room = vmax(zero, 1.0 - margin); return -2.0 * y * *room;
    case FR_SGD_MODIFIED_HUBER:
        *room = vmax(zero, 1.0 - margin);
        return -2.0 * y * vmin(vset(2), *room);
    default: {
        vec small = vexp_negative(-vabs(z));
        *room = 2.0 + vmax(zero, -margin);
        return -y * vselect((vmask)(margin > 0.0), small, vset(1)) / (1.0 + small);
    }
    }
}

#endif

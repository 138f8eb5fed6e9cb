/* Turns a formula for one score into fr_loss.evaluate. */
#ifndef FR_POINTWISE_H
#define FR_POINTWISE_H

#include "loss/loss.h"
#include "simd/elementary.h"

typedef struct {
    vec value, slope, curvature;
} pointwise;

/* w a, but exactly zero where w is, even if a is not finite. */
FR_INLINE vec vweigh(vec w, vec a) { return vkeep((vmask)(w > 0.0), w * a); }

FR_INLINE double evaluate_pointwise(pointwise (*formula)(const fr_loss_rows *rows, vec z, vec y),
                                    const fr_loss_rows *rows, double *z, double *curvature) {
    const fr_loss_rows r = *rows;
    vec sum = vset(0);
    for (int64_t i = 0; i < r.count; i += LANES) {
        pointwise at = formula(&r, vload(z + i), vload(r.y + i));
        vec w = vload(r.weight + i);
        sum += vweigh(w, at.value);
        vstore(z + i, vweigh(w, at.slope));
        if (curvature) vstore(curvature + i, vweigh(w, at.curvature));
    }
    return vsum(sum);
}

#endif

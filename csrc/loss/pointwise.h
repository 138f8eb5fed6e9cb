/* What the losses share: a row's derivatives, and its weight. */
#ifndef FR_LOSS_POINTWISE_H
#define FR_LOSS_POINTWISE_H

#include "loss/loss.h"
#include "simd/elementary.h"

typedef struct {
    vec value, derivative, curvature;
} pointwise;

/* A row of next to no weight bounds the range as any other does. Its own share of the barrier
 * would let it come within rounding of the boundary. */
FR_INLINE vec barrier_weight(fr_family family, vec w) {
    return vkeep((vmask)(w > 0.0), family.barrier * vmax(w, vset(family.least_weight)));
}

#endif

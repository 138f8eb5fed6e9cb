/* The Gaussian and tricube kernels, on several vectors of arguments at a time. */
#ifndef FR_LOCAL_KERNEL_VALUES_H
#define FR_LOCAL_KERNEL_VALUES_H

#include "local/distance.h"

/* Vectors whose kernel is evaluated side by side, to hide the latency of each one's steps. */
enum { RUN = 8 };

static const double LEAST_EXPONENT = -900; /* of 2; keeps slow subnormals out of the sums */

/* Replaces each x < 1000 with 2^x, to 2e-14. A relative error in the weights is not amplified by
 * the solve. */
FR_INLINE void exp2_weights(vec x[RUN]) {
    static const double chebyshev[] = {
        1.0000000000000135,    0.6931471805599462,    0.2402265069564034,    0.05550410866465167,
        0.009618129193934313,  0.0013333558200794592, 0.0001540343375125101, 1.5252672924850737e-05,
        1.325964524488711e-06, 1.0205905413765595e-07};
    vec rounded[RUN], fraction[RUN];
    FR_UNROLL for (int k = 0; k < RUN; k++) {
        rounded[k] = x[k] + ROUNDER, fraction[k] = x[k] - (rounded[k] - ROUNDER);
        x[k] = vset(chebyshev[9]);
    }
    /* If this loop were unrolled, GCC would finish each vector before it began the next. */
    _Pragma("GCC unroll 1") for (int i = 8; i >= 0; i--) {
        FR_UNROLL for (int k = 0; k < RUN; k++) x[k] = vfma(x[k], fraction[k], vset(chebyshev[i]));
    }
    FR_UNROLL for (int k = 0; k < RUN; k++) {
        const vec power = (vec)((vbits)x[k] + ((vbits)rounded[k] << 52));
        x[k] = vkeep((vmask)(rounded[k] > ROUNDER + LEAST_EXPONENT), power);
    }
}

/* Replaces the kernel's arguments with its values. */
FR_INLINE void apply_kernel(bool gaussian, vec e[RUN]) {
    if (gaussian) exp2_weights(e);
    FR_UNROLL for (int k = 0; k < RUN * !gaussian; k++) e[k] = vtricube(vsqrt(vabs(e[k])), e[k]);
}

#endif

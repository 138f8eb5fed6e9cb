/* Vector sums of products that keep their rounding errors: about 32 digits. */
#ifndef FR_COMPENSATED_H
#define FR_COMPENSATED_H

#include "simd/vector.h"

/* a b - product, exactly, where product is the rounded a b. */
FR_INLINE vec vproduct_error(vec a, vec b, vec product) {
#if FR_FUSED
    return vfma(a, b, -product);
#else
    /* Dekker's product: halves of 26 bits multiply without rounding. */
    vec a_split = a * 134217729.0, b_split = b * 134217729.0;
    vec a_high = a_split - (a_split - a), a_low = a - a_high;
    vec b_high = b_split - (b_split - b), b_low = b - b_high;
    return (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low;
#endif
}

/* (high, low) += a */
FR_INLINE void vcompensated_add(vec *high, vec *low, vec a) {
    vec sum = *high + a, a_part = sum - *high;
    *low += (*high - (sum - a_part)) + (a - a_part);
    *high = sum;
}

/* (high, low) += a (b_high + b_low) */
FR_INLINE void vcompensated_product(vec *high, vec *low, vec a, vec b_high, vec b_low) {
    vec product = a * b_high, error = vset(0);
    vcompensated_add(high, &error, product);
    *low += error + vfma(a, b_low, vproduct_error(a, b_high, product));
}

#endif

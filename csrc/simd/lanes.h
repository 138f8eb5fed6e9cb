/* Questions about all the lanes of a vector. Only *.simd.c files include this. */
#ifndef FR_LANES_H
#define FR_LANES_H

#include "simd/vector.h"

FR_INLINE double least_lane(vec a) { return -vlargest(-a); }

/* Bit i is set if lane i of the mask is. */
FR_INLINE uint32_t vlanes_set(vmask mask) {
#if defined(X86) && FR_VECTOR_BYTES == 64
    return _mm512_test_epi64_mask((__m512i)mask, (__m512i)mask);
#elif defined(X86)
    return (uint32_t)X86(movemask_pd)((vec)mask);
#else
    uint32_t bits = 0;
    for (int i = 0; i < LANES; i++) bits |= (uint32_t)(mask[i] & 1) << i;
    return bits;
#endif
}

#endif

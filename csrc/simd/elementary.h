/* Vector exp and log, within 2 ulp. NaN passes through. */
#ifndef FR_ELEMENTARY_H
#define FR_ELEMENTARY_H

#include "simd/vector.h"

#include <math.h>

/* log 2 in two parts; the first has so few bits that its product with an exponent is exact. */
static const double LOG2_HIGH = 0x1.62e42feep-1, LOG2_LOW = 0x1.a39ef35793c76p-33;

/* Adding this rounds a small number to an integer, which then stands in the low bits. */
static const double ROUNDER = 0x1.8p52;

/* sum c[i] x^i for an even count, as two interleaved Horner chains to halve the latency. */
FR_INLINE vec vpolynomial(vec x, const double *c, int count) {
    vec square = x * x, even = vset(c[count - 2]), odd = vset(c[count - 1]);
    FR_UNROLL for (int i = count - 4; i >= 0; i -= 2) {
        even = vfma(even, square, vset(c[i]));
        odd = vfma(odd, square, vset(c[i + 1]));
    }
    return vfma(odd, x, even);
}

/* Writes exp x as 2^k (1 + m), returning m and setting `rounded` to k + ROUNDER. */
FR_INLINE vec vexpm1_reduced(vec x, vec *rounded) {
    static const double taylor[] = {1. / 2,       1. / 6,        1. / 24,        1. / 120,
                                    1. / 720,     1. / 5040,     1. / 40320,     1. / 362880,
                                    1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    *rounded = vfma(x, vset(1.4426950408889634), vset(ROUNDER));
    vec k = *rounded - ROUNDER;
    vec r = vfma(k, vset(-LOG2_LOW), vfma(k, vset(-LOG2_HIGH), x));
    return vfma(r * r, vpolynomial(r, taylor, 12), r);
}

FR_INLINE vec vpower_of_two(vec rounded) { return (vec)(((vbits)rounded + 1023) << 52); }

/* exp x for x <= 0. Results under 1e-307 become zero, which keeps slow subnormals out of sums. */
FR_INLINE vec vexp_negative(vec x) {
    vec rounded, m = vexpm1_reduced(x, &rounded) + 1.0;
    return vkeep(~(vmask)(x < -707.0), m * vpower_of_two(rounded));
}

FR_INLINE vec vexp(vec x) {
    vec rounded, m = vexpm1_reduced(vmin(vset(710), vmax(vset(-746), x)), &rounded) + 1.0;
    vec half = vfma(rounded - ROUNDER, vset(0.5), vset(ROUNDER));
    return m * vpower_of_two(half) * vpower_of_two(rounded - half + ROUNDER);
}

/* log(2^k (1 + f)), by the series of 2 atanh(f / (2 + f)), for 1 + f within sqrt 2 of 1. */
FR_INLINE vec vlog_reduced(vec k, vec f) {
    static const double series[] = {2. / 3,  2. / 5,  2. / 7,  2. / 9,  2. / 11,
                                    2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21};
    vec s = f / (f + 2.0), square = s * s;
    vec shortfall = s * vfma(-square, vpolynomial(square, series, 10), f);
    return vfma(k, vset(LOG2_HIGH), f - vfma(k, vset(-LOG2_LOW), shortfall));
}

/* The k that puts a normal x / 2^k between sqrt(1/2) and sqrt 2; sets `inverse` to 2^-k. */
FR_INLINE vec vexponent(vec x, vec *inverse) {
    vbits biased = (vbits)(x * 1.4142135623730951) >> 52;
    *inverse = (vec)((2046 - biased) << 52);
    return (vec)(biased + (vbits)vset(ROUNDER)) - (ROUNDER + 1023);
}

/* log(1 + x) for 0 <= x < 1e307. */
FR_INLINE vec vlog1p_positive(vec x) {
    vec inverse, k = vexponent(x + 1.0, &inverse);
    return vlog_reduced(k, vfma(x, inverse, inverse - 1.0));
}

/* log x for 1e-307 < x < 1e307. */
FR_INLINE vec vlog_normal(vec x) {
    vec inverse, k = vexponent(x, &inverse);
    return vlog_reduced(k, vfma(x, inverse, vset(-1)));
}

FR_INLINE vec vlog(vec x) {
    vmask small = (vmask)(x < 0x1p-900), large = (vmask)(x > 0x1p900);
    vec normal = x * vselect(small, vset(0x1p100), vselect(large, vset(0x1p-100), vset(1)));
    vec inverse, k = vexponent(normal, &inverse);
    k += vkeep(large, vset(100)) - vkeep(small, vset(100));
    vec result = vlog_reduced(k, vfma(normal, inverse, vset(-1)));
    vec otherwise = vselect((vmask)(x == 0.0), vset(-INFINITY), vsqrt(x)); /* inf or NaN */
    return vselect((vmask)(x > 0.0) & (vmask)(x < (double)INFINITY), result, otherwise);
}

/* 1 / (1 + exp(-x)), to full relative accuracy in both tails. */
FR_INLINE vec vlogistic(vec x) {
    vec e = vexp_negative(-vabs(x));
    return vselect((vmask)(x > 0.0), vset(1), e) / (1.0 + e);
}

/* Replaces `outputs` vectors z, `count` apart, with exp(z - top) for top their largest, and returns
 * top. */
FR_INLINE vec vexponentiate(double *z, int64_t outputs, int64_t count) {
    vec top = vload(z);
    for (int64_t k = 1; k < outputs; k++) top = vmax(top, vload(z + k * count));
    for (int64_t k = 0; k < outputs; k++)
        vstore(z + k * count, vexp_negative(vload(z + k * count) - top));
    return top;
}

/* log(1 + exp(x)) */
FR_INLINE vec vsoftplus(vec x) {
    return vmax(vset(0), x) + vlog1p_positive(vexp_negative(-vabs(x)));
}

#endif

/* The vector types and their operations. Only *.simd.c files include this. */
#ifndef FR_VECTOR_H
#define FR_VECTOR_H

#include "simd/isa.h"

#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

enum { LANES = FR_VECTOR_BYTES / 8 };

typedef double vec __attribute__((vector_size(FR_VECTOR_BYTES)));
typedef int64_t vmask __attribute__((vector_size(FR_VECTOR_BYTES)));
typedef uint64_t vbits __attribute__((vector_size(FR_VECTOR_BYTES)));
typedef float vecf __attribute__((vector_size(FR_VECTOR_BYTES)));      /* 2 LANES floats */
typedef float vhalf __attribute__((vector_size(FR_VECTOR_BYTES / 2))); /* LANES floats */

/* EACH_LANE(f, a) lists f(0, a), f(1, a), ... */
#if FR_VECTOR_BYTES == 16
#define EACH_LANE(f, a) f(0, a), f(1, a)
#elif FR_VECTOR_BYTES == 32
#define EACH_LANE(f, a) f(0, a), f(1, a), f(2, a), f(3, a)
#else
#define EACH_LANE(f, a) f(0, a), f(1, a), f(2, a), f(3, a), f(4, a), f(5, a), f(6, a), f(7, a)
#endif
#define LANE_SAME(i, a) a
#define LANE_INDEX(i, a) i

/* X86(operation) names the intrinsic of this width, where the CPU has one. */
#if defined(__AVX512F__) && FR_VECTOR_BYTES == 64
#define X86(operation) _mm512_##operation
#elif defined(__AVX2__) && FR_VECTOR_BYTES == 32
#define X86(operation) _mm256_##operation
#elif defined(__SSE2__) && FR_VECTOR_BYTES == 16
#define X86(operation) _mm_##operation
#endif

#if defined(__FMA__) || defined(__aarch64__)
#define FR_FUSED 1 /* vfma rounds once */
#else
#define FR_FUSED 0
#endif

FR_INLINE vec vset(double a) { return (vec){EACH_LANE(LANE_SAME, a)}; }
FR_INLINE vecf vsetf(float a) { return (vecf){EACH_LANE(LANE_SAME, a), EACH_LANE(LANE_SAME, a)}; }

typedef vec vec_unaligned __attribute__((aligned(8), may_alias));
typedef vecf vecf_unaligned __attribute__((aligned(4), may_alias));
typedef vhalf vhalf_unaligned __attribute__((aligned(4), may_alias));

FR_INLINE vec vload(const double *from) { return *(const vec_unaligned *)from; }
FR_INLINE void vstore(double *to, vec a) { *(vec_unaligned *)to = a; }
FR_INLINE void vadd_to(double *to, vec a) { vstore(to, vload(to) + a); }
FR_INLINE vecf vloadf(const float *from) { return *(const vecf_unaligned *)from; }

FR_INLINE vec vwiden(vhalf a) {
#if defined(X86) && FR_VECTOR_BYTES > 16
    return X86(cvtps_pd)(a); /* GCC splits the generic form in two */
#elif defined(__aarch64__)
    return vcvt_f64_f32(a); /* GCC converts the generic form lane by lane */
#else
    return __builtin_convertvector(a, vec);
#endif
}

/* LANES items from position `at` of an array of float (`float32`) or double. */
FR_INLINE vec vload_as(const void *array, int64_t at, bool float32) {
    if (float32) return vwiden(*(const vhalf_unaligned *)((const float *)array + at));
    return vload((const double *)array + at);
}

FR_INLINE void vstore_as(void *array, int64_t at, vec a, bool float32) {
    if (float32)
        *(vhalf_unaligned *)((float *)array + at) = __builtin_convertvector(a, vhalf);
    else
        vstore((double *)array + at, a);
}

/* a b + c */
FR_INLINE vec vfma(vec a, vec b, vec c) {
#if defined(X86) && FR_FUSED
    return X86(fmadd_pd)(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f64(c, a, b);
#elif FR_FUSED
    for (int i = 0; i < LANES; i++) c[i] = __builtin_fma(a[i], b[i], c[i]);
    return c;
#else
    return a * b + c;
#endif
}

FR_INLINE vecf vfmaf(vecf a, vecf b, vecf c) {
#if defined(X86) && FR_FUSED
    return X86(fmadd_ps)(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

/* a where the mask is set, and b (or zero) elsewhere. Masks come from comparisons. */
FR_INLINE vec vselect(vmask mask, vec a, vec b) {
#if defined(X86) && FR_VECTOR_BYTES == 32
    return _mm256_blendv_pd(b, a, (vec)mask);
#else
    return (vec)((mask & (vmask)a) | (~mask & (vmask)b));
#endif
}
FR_INLINE vec vkeep(vmask mask, vec a) { return (vec)(mask & (vmask)a); }

/* w a, but exactly zero where the weight w is, even if a is not finite. */
FR_INLINE vec vweigh(vec w, vec a) { return vkeep((vmask)(w > 0.0), w * a); }

/* Set in the first `count` lanes. */
FR_INLINE vmask vfirst(int64_t count) {
    return (vmask)((vec){EACH_LANE(LANE_INDEX, 0)} < vset((double)count));
}

/* Both return b if either is NaN. */
FR_INLINE vec vmin(vec a, vec b) {
#ifdef X86
    return X86(min_pd)(a, b);
#else
    return vselect((vmask)(a < b), a, b);
#endif
}
FR_INLINE vec vmax(vec a, vec b) {
#ifdef X86
    return X86(max_pd)(a, b);
#else
    return vselect((vmask)(a > b), a, b);
#endif
}

FR_INLINE vec vabs(vec a) { return (vec)((vmask)a & INT64_MAX); }

FR_INLINE vec vsqrt(vec a) {
#ifdef X86
    return X86(sqrt_pd)(a);
#else
    for (int i = 0; i < LANES; i++) a[i] = __builtin_sqrt(a[i]);
    return a;
#endif
}

FR_INLINE double vsum(vec a) {
    FR_UNROLL for (int width = LANES / 2; width; width /= 2) {
        FR_UNROLL for (int i = 0; i < width; i++) a[i] += a[i + width];
    }
    return a[0];
}

/* The largest lane. */
FR_INLINE double vlargest(vec a) {
    FR_UNROLL for (int i = 1; i < LANES; i++) a[0] = a[i] > a[0] ? a[i] : a[0];
    return a[0];
}

#ifdef __clang__
#define VSHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define VSHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vmask){__VA_ARGS__})
#endif
#define LANE_LOW(i, d) ((i) & (d) ? LANES + (i) - (d) : (i))
#define LANE_HIGH(i, d) ((i) & (d) ? LANES + (i) : ((i) + (d)) % LANES)
#define VEXCHANGE(a, b, d)                                                                         \
    do {                                                                                           \
        vec low = VSHUFFLE(*a, *b, EACH_LANE(LANE_LOW, d));                                        \
        *b = VSHUFFLE(*a, *b, EACH_LANE(LANE_HIGH, d));                                            \
        *a = low;                                                                                  \
    } while (0)

/* Swaps the odd runs of `distance` lanes of a with the even runs of b. */
FR_INLINE void vexchange(vec *a, vec *b, int distance) {
    if (distance == 1) VEXCHANGE(a, b, 1);
    if (distance == 2) VEXCHANGE(a, b, 2);
    if (distance == 4) VEXCHANGE(a, b, 4);
}

/* Loops count levels, as GCC unrolls a loop over doubling distances too late to keep
 * the tile in registers. */
enum { LOG2_LANES = LANES == 8 ? 3 : LANES / 2 };

FR_INLINE void vtranspose(vec tile[LANES]) {
    FR_UNROLL for (int level = 0; level < LOG2_LANES; level++) {
        FR_UNROLL for (int i = 0; i < LANES; i++) {
            if (!(i >> level & 1)) vexchange(&tile[i], &tile[i | 1 << level], 1 << level);
        }
    }
}

/* Lane i of the result is the sum of tile[i]. Overwrites the tile. */
FR_INLINE vec vsum_each(vec tile[LANES]) {
    FR_UNROLL for (int level = 0; level < LOG2_LANES; level++) {
        FR_UNROLL for (int i = 0; i < LANES; i++) {
            if (i % (2 << level)) continue;
            vexchange(&tile[i], &tile[i | 1 << level], 1 << level);
            tile[i] += tile[i | 1 << level];
        }
    }
    return tile[0];
}

#endif

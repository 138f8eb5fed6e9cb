/* Choosing an instruction set at run time.
 *
 * A file named *.simd.c is compiled once per instruction set and exports one table of functions:
 *
 *     in thing.h:       FR_DECLARE_KERNELS(thing_table, fr_thing)
 *     in thing.simd.c:  const thing_table FR_KERNELS(fr_thing) = {...};
 *     anywhere:         fr_thing()->function(...)
 */
#ifndef FR_ISA_H
#define FR_ISA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In rising order of preference. "wide" is never chosen unasked. */
typedef enum { FR_WIDE, FR_BASELINE, FR_AVX2, FR_AVX512, FR_ISA_COUNT } fr_isa;

extern fr_isa fr_current_isa;

const char *fr_isa_name(fr_isa isa);

/* Whether this build has kernels for `isa` and this CPU can run them. */
bool fr_isa_available(fr_isa isa);

/* Doubles in the widest vector. Buffers that kernels touch are padded to a multiple of it. */
enum { FR_PAD = 8 };

static inline int64_t fr_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t fr_round_up(int64_t a, int64_t b) { return fr_ceil_div(a, b) * b; }
static inline int64_t fr_padded(int64_t count) { return fr_round_up(count, FR_PAD); }
static inline int64_t fr_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t fr_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t fr_clamp(int64_t a, int64_t low, int64_t high) {
    return fr_max(low, fr_min(a, high));
}

#ifdef FR_HAVE_AVX2
#define FR_IF_AVX2(table) &table
#else
#define FR_IF_AVX2(table) NULL
#endif
#ifdef FR_HAVE_AVX512
#define FR_IF_AVX512(table) &table
#else
#define FR_IF_AVX512(table) NULL
#endif
#ifdef FR_HAVE_WIDE
#define FR_IF_WIDE(table) &table
#else
#define FR_IF_WIDE(table) NULL
#endif

#define FR_DECLARE_KERNELS(type, name)                                                             \
    extern const type name##_wide, name##_baseline, name##_avx2, name##_avx512;                    \
    static inline const type *name(void) {                                                         \
        static const type *const tables[] = {FR_IF_WIDE(name##_wide), &name##_baseline,            \
                                             FR_IF_AVX2(name##_avx2),                              \
                                             FR_IF_AVX512(name##_avx512)};                         \
        return tables[fr_current_isa];                                                             \
    }

#define FR_JOIN_(name, isa) name##_##isa
#define FR_JOIN(name, isa) FR_JOIN_(name, isa)
#define FR_KERNELS(name) FR_JOIN(name, FR_ISA)

/* A function with constant `bool` or `int` arguments serves as a template when marked so. */
#define FR_INLINE static inline __attribute__((always_inline))
#define FR_UNROLL _Pragma("GCC unroll 16")

#endif

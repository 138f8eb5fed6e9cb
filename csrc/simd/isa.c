#include "simd/isa.h"

fr_isa fr_current_isa = FR_BASELINE;

const char *fr_isa_name(fr_isa isa) {
    static const char *const names[] = {"wide", "baseline", "avx2", "avx512"};
    return names[isa];
}

#if defined(FR_HAVE_AVX2) || defined(FR_HAVE_AVX512)
#include <cpuid.h>

enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };

/* Whether the CPU has AVX, FMA and `features` of CPUID leaf 7, and the system saves the registers
 * in `state`. __builtin_cpu_supports would need a library that clang-cl does not link. */
static bool cpu_has(unsigned features, unsigned state) {
    const unsigned basics = bit_OSXSAVE | bit_AVX | bit_FMA;
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basics) != basics) return false;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & state) != state) return false;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & features) == features;
}
#endif

bool fr_isa_available(fr_isa isa) {
    switch (isa) {
    case FR_BASELINE: return true;
#ifdef FR_HAVE_WIDE
    case FR_WIDE: return fr_isa_available(FR_AVX2);
#endif
#ifdef FR_HAVE_AVX2
    case FR_AVX2: return cpu_has(bit_AVX2, YMM_STATE);
#endif
#ifdef FR_HAVE_AVX512
    case FR_AVX512: return cpu_has(bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512VL, ZMM_STATE);
#endif
    default: return false;
    }
}

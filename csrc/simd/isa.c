#include "simd/isa.h"

fr_isa fr_current_isa = FR_BASELINE;

const char *fr_isa_name(fr_isa isa) {
    static const char *const names[] = {"wide", "baseline", "avx2", "avx512"};
    return names[isa];
}

bool fr_isa_available(fr_isa isa) {
    switch (isa) {
    case FR_BASELINE: return true;
#ifdef FR_HAVE_WIDE
    case FR_WIDE: return fr_isa_available(FR_AVX2);
#endif
#ifdef FR_HAVE_AVX2
    case FR_AVX2: return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
#ifdef FR_HAVE_AVX512
    case FR_AVX512:
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl");
#endif
    default: return false;
    }
}

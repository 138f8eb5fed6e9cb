#include "simd/functions.h"
#include "simd/elementary.h"

static void apply(fr_function function, double *x, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        size_t bytes = (size_t)fr_min(LANES, count - i) * sizeof *x;
        vec a = vset(0);
        memcpy(&a, x + i, bytes);
        switch (function) {
        case FR_EXP: a = vexp(a); break;
        case FR_EXP_NEGATIVE: a = vexp_negative(a); break;
        case FR_LOG: a = vlog(a); break;
        case FR_LOG1P_POSITIVE: a = vlog1p_positive(a); break;
        }
        memcpy(x + i, &a, bytes);
    }
}

const fr_function_kernels FR_KERNELS(fr_functions) = {apply};

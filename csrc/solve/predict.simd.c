#include "solve/predict.h"
#include "simd/elementary.h"

static void apply(int64_t count, int64_t scores, double *z) {
    for (int64_t i = 0, end = count * scores; i < count; i += LANES) {
        vec top = vload(z + i), ties = vset(-1), rest = vset(0);
        for (int64_t at = i; at < end; at += count) top = vmax(top, vload(z + at));
        /* Leaving the top's 1 out of the sum keeps the digits of a log near zero. */
        for (int64_t at = i; at < end; at += count) {
            vec below = vload(z + at) - top;
            ties += vkeep((vmask)(below == 0.0), vset(1));
            rest += vkeep((vmask)(below < 0.0), vexp_negative(below));
        }
        vec log_total = vlog1p_positive(ties + rest);
        for (int64_t at = i; at < end; at += count)
            vstore(z + at, (vload(z + at) - top) - log_total);
    }
}

const fr_log_softmax_kernel FR_KERNELS(fr_log_softmax) = {apply};

#include "lstsq/ls_system.h"
#include "simd/compensated.h"

static void weigh(int64_t count, const double *y, const double *weight, fr_exact z) {
    for (int64_t i = 0; i < count; i += LANES) {
        vec high = vload(z.high + i), low = vset(0), w = vload(weight + i);
        vcompensated_add(&high, &low, vload(y + i));
        vcompensated_add(&high, &low, vload(z.low + i));
        vec product = w * high, error = vfma(w, low, vproduct_error(w, high, product));
        vstore(z.high + i, vkeep((vmask)(w > 0.0), product));
        vstore(z.low + i, vkeep((vmask)(w > 0.0), error));
    }
}

const ls_exact_kernel FR_KERNELS(ls_exact) = {weigh};

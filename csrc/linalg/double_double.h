/* Numbers held as an unevaluated sum of two doubles: about 32 digits. */
#ifndef FR_LINALG_DOUBLE_DOUBLE_H
#define FR_LINALG_DOUBLE_DOUBLE_H

#include <math.h>

typedef struct {
    double high, low;
} fr_dd;

/* a + b, exactly. */
static inline fr_dd fr_two_sum(double a, double b) {
    double sum = a + b, b_part = sum - a;
    return (fr_dd){sum, (a - (sum - b_part)) + (b - b_part)};
}

static inline fr_dd fr_dd_add(fr_dd a, fr_dd b) {
    fr_dd sum = fr_two_sum(a.high, b.high);
    return fr_two_sum(sum.high, sum.low + (a.low + b.low));
}

/* sum + a b */
static inline fr_dd fr_dd_add_product(fr_dd sum, double a, fr_dd b) {
    double product = a * b.high;
    return fr_dd_add(sum, (fr_dd){product, fma(a, b.high, -product) + a * b.low});
}

#endif

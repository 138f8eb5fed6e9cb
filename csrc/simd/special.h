/* Vector special functions that the families need. NaN passes through. */
#ifndef FR_SPECIAL_H
#define FR_SPECIAL_H

#include "simd/elementary.h"

typedef struct {
    vec exp, expm1;
} exponentials;

/* exp x and exp x - 1, each to a few ulp. exp x is zero under 1e-307, and stops rising at 8e307. */
FR_INLINE exponentials vexponentials(vec x) {
    vec rounded, excess = vexpm1_reduced(vmin(vset(709), vmax(vset(-708), x)), &rounded);
    vec power = vkeep(~(vmask)(x < -707.0), vpower_of_two(rounded));
    return (exponentials){vfma(excess, power, power), vfma(excess, power, power - 1.0)};
}

/* P(Z > a) exp(a^2 / 2) for a standard normal Z and a >= 0. Times a + 5, it is a Chebyshev fit in
 * (a - 5) / (a + 5), good to 2e-17. */
FR_INLINE vec vscaled_normal_tail(vec a) {
    static const double fit[] = {
        0.769193049750063,      -0.6653825028900568,    0.49530561596998063,
        -0.31353315667128584,   0.16502036617018967,    -0.06911863870695671,
        0.02079506680331947,    -0.002993376760347635,  -0.0007978694284287862,
        0.0005448989774454366,  -5.937558516344092e-05, -4.9762364675076814e-05,
        1.66808435196405e-05,   3.979457180792064e-06,  -2.768861633372952e-06,
        -3.337060350836233e-07, 4.334561019475896e-07,  3.875330922438858e-08,
        -6.740161179773142e-08, -7.068045654003209e-09, 9.268659037032018e-09,
        1.3221029627910637e-09, -7.842796363645234e-10, -1.4191921893751352e-10};
    vec inverse = 1.0 / (a + 5.0);
    return vpolynomial((a - 5.0) * inverse, fit, 24) * inverse;
}

/* g(a) = log gamma(a) - a log a + a - log(2 pi) / 2, which stays small where its terms do not. */
typedef struct {
    vec value, first, second; /* g, a g' and a^2 g'' */
} gamma_rest;

/* For a > 0. Stirling's series serves from 8 up, and gamma(a + 1) = a gamma(a) brings a there. */
FR_INLINE gamma_rest vgamma_rest(vec a, vec log_a) {
    static const double series[3][8] = {
        {1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188, -691. / 360360, 1. / 156,
         -3617. / 122400},
        {1. / 12, -1. / 120, 1. / 252, -1. / 240, 1. / 132, -691. / 32760, 1. / 12, -3617. / 8160},
        {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510}};
    vmask small = (vmask)(a < 8.0);
    vec b = a + vkeep(small, vset(8)), inverse = 1.0 / b, square = inverse * inverse;
    gamma_rest at_b = {inverse * vpolynomial(square, series[0], 8),
                       vfma(-inverse, vpolynomial(square, series[1], 8), vset(-0.5)),
                       vfma(inverse, vpolynomial(square, series[2], 8), vset(0.5))};

    /* P = (a + 1) ... (a + 7), with P' and P'' / 2 */
    vec p = a + 1.0, p1 = vset(1), p2 = vset(0);
    FR_UNROLL for (int i = 2; i < 8; i++) {
        vec factor = a + (double)i;
        p2 = vfma(p2, factor, p1), p1 = vfma(p1, factor, p), p *= factor;
    }
    vec log_b = vlog1p_positive(a + 7.0), ratio = a * inverse, over_p = a / p, slope = p1 * over_p;
    vec value = (b - 0.5) * log_b - (a + 1.0) * log_a - vlog1p_positive(p - 1.0) - 8.0;
    vec first = ratio * at_b.first + a * (log_b - log_a) - slope - 1.0;
    vec second = ratio * ratio * at_b.second - 8.0 * ratio + slope * slope - 2.0 * a * p2 * over_p;
    return (gamma_rest){at_b.value + vselect(small, value, -0.5 * log_a),
                        vselect(small, first, at_b.first),
                        vselect(small, second + 1.0, at_b.second)};
}

#endif

/* A vector of neighbouring columns of a table of statistics. Only *.simd.c files include this. */
#ifndef FR_DESIGN_STATISTICS_VIEW_H
#define FR_DESIGN_STATISTICS_VIEW_H

#include "design/statistics.h"
#include "simd/lanes.h"

/* For an array without padding that has `left` items from here on. Other lanes are zero. */
FR_INLINE vec vload_some(const double *from, int64_t left) {
    if (left >= LANES) return vload(from);
    double some[LANES] = {0};
    FR_UNROLL for (int i = 0; i < LANES - 1; i++) some[i] = i < left ? from[i] : 0;
    return vload(some);
}

FR_INLINE void vstore_some(double *to, int64_t left, vec a) {
    if (left >= LANES) vstore(to, a);
    FR_UNROLL for (int i = 0; i < LANES - 1; i++) {
        if (left < LANES && i < left) to[i] = a[i];
    }
}

typedef struct {
    vec weight, mean, deviation, low, high, stored;
} statistics;

FR_INLINE statistics statistics_at(const double *table, int64_t columns, int64_t j) {
    vec row[FR_STATISTICS];
    FR_UNROLL for (int k = 0; k < FR_STATISTICS; k++) row[k] =
        vload_some(table + k * columns + j, columns - j);
    return (statistics){row[0], row[1], row[2], row[3], row[4], row[5]};
}

/* The deviation, or zero where it is only the rounding of the mean. */
FR_INLINE vec spread_of(statistics s) {
    return vkeep(~(vmask)(s.deviation <= 4e-16 * vabs(s.mean)), s.deviation);
}

/* sqrt(u a^2 + v b^2 + w c^2), though the squares may overflow or underflow. */
FR_INLINE vec vlength(vec u, vec a, vec v, vec b, vec w, vec c) {
    const vec largest = vmax(vmax(vabs(a), vabs(b)), vmax(vabs(c), vset(1e-300)));
    /* A power of two near that, whose inverse needs no division. */
    const vbits exponent = (vbits)vmin(largest, vset(1e300)) >> 52;
    const vec unit = (vec)(exponent << 52), inverse = (vec)((2046 - exponent) << 52);
    a *= inverse, b *= inverse, c *= inverse;
    return unit * vsqrt(u * a * a + v * b * b + w * c * c);
}

FR_INLINE vec vhypot(vec a, vec b) { return vlength(vset(1), a, vset(1), b, vset(0), vset(0)); }

FR_INLINE void store_statistics(double *table, int64_t columns, int64_t j, statistics s) {
    const vec rows[] = {s.weight, s.mean, s.deviation, s.low, s.high, s.stored};
    FR_UNROLL for (int k = 0; k < FR_STATISTICS; k++)
        vstore_some(table + k * columns + j, columns - j, rows[k]);
}

/* The statistics of both sets of rows. */
FR_INLINE statistics merged_statistics(statistics a, statistics b) {
    vec weight = a.weight + b.weight, total = vselect((vmask)(weight > 0.0), weight, vset(1));
    vec kept = a.weight / total, added = b.weight / total, gap = b.mean - a.mean;
    vmask has_a = (vmask)(kept > 0.0), has_b = (vmask)(added > 0.0);
    return (statistics){
        weight,
        a.mean + added * gap,
        vlength(kept, a.deviation, added, b.deviation, kept * added, vkeep(has_a & has_b, gap)),
        vmin(vselect(has_a, a.low, b.low), vselect(has_b, b.low, a.low)),
        vmax(vselect(has_a, a.high, b.high), vselect(has_b, b.high, a.high)),
        a.stored + b.stored};
}

/* With as many more zeros in each column as bring it up to `least_weight`. */
FR_INLINE statistics with_zeros(statistics s, double least_weight) {
    const vec zeros = vmax(least_weight - s.weight, vset(0));
    if (!vlanes_set((vmask)(zeros > 0.0))) return s;
    s = merged_statistics(s, (statistics){.weight = zeros});
    s.weight = vset(least_weight);
    return s;
}

#endif

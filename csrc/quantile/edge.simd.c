#include "quantile/edge.h"
#include "simd/vector.h"

#include <math.h>

/* Until the minimum is bracketed, a trial length is at most this many times the last. */
static const double MOST_GROWTH = 8;
/* Interpolation can creep, so after this many trials the bracket is halved instead. */
enum { MOST_INTERPOLATIONS = 8 };

/* Returns the sum of w change^2, which is the loss's curvature if the residuals have density 1. */
static double set_breakpoints(const fr_edge_rows *given) {
    const fr_edge_rows rows = *given; /* a copy, which the stores cannot alias */
    vec curvature = vset(0);
    for (int64_t i = 0; i < rows.count; i += LANES) {
        const vec change = vload(rows.change + i), jump = vload(rows.weight + i) * vabs(change);
        const vmask approaches = (vmask)(vload(rows.side + i) * change > 0.0);
        const vec breakpoint = vmax(vload(rows.residual + i) / change, vset(0));
        vstore(rows.breakpoint + i, vselect(approaches, breakpoint, vset(INFINITY)));
        vstore(rows.jump + i, vkeep(approaches, jump));
        curvature += jump * vabs(change);
    }
    return vsum(curvature);
}

/* The sum of the jumps up to a trial length, and the nearest breakpoint on each side of it. */
typedef struct {
    double jumps, before, after;
} trial;

static trial try_length(const fr_edge_rows *rows, double length) {
    vec jumps = vset(0), before = vset(0), after = vset(INFINITY);
    for (int64_t i = 0; i < rows->count; i += LANES) {
        const vec breakpoint = vload(rows->breakpoint + i);
        const vmask passed = (vmask)(breakpoint <= length);
        jumps += vkeep(passed, vload(rows->jump + i));
        before = vmax(before, vkeep(passed, breakpoint));
        after = vmin(after, vselect(passed, vset(INFINITY), breakpoint));
    }
    return (trial){vsum(jumps), vlargest(before), -vlargest(-after)};
}

/* A weighted quantile of the breakpoints, by the secant method. The answer stays between `low` and
 * `high`, and each trial moves one of them to a breakpoint further in. */
static double best_length(const fr_edge_rows *rows, double descent, double length) {
    double low = 0, high = INFINITY, low_jumps = 0, high_jumps = 0;
    for (int trials = 1; low < high; trials++) {
        if (!(length >= low && length < high)) length = low;
        const trial found = try_length(rows, length);
        if (found.jumps >= descent)
            high = found.before, high_jumps = found.jumps;
        else
            low = found.after, low_jumps = found.jumps;
        if (high == INFINITY)
            length = low * (descent < MOST_GROWTH * low_jumps ? descent / low_jumps : MOST_GROWTH);
        else if (trials < MOST_INTERPOLATIONS)
            length = low + (high - low) * (descent - low_jumps) / (high_jumps - low_jumps);
        else
            length = low + (high - low) / 2;
    }
    return high;
}

static int64_t search(const fr_edge_rows *given, double descent, double *length) {
    const fr_edge_rows rows = *given;
    const double curvature = set_breakpoints(given);
    const double best = *length = best_length(given, descent, descent / curvature);
    if (best == INFINITY) return -1;
    for (int64_t i = 0; i < rows.count; i += LANES) {
        const vec side = vload(rows.side + i);
        vstore(rows.side + i, vselect((vmask)(vload(rows.breakpoint + i) < best), -side, side));
        vstore(rows.residual + i, vload(rows.residual + i) - best * vload(rows.change + i));
    }
    for (int64_t i = 0; i < rows.count; i++) {
        if (rows.breakpoint[i] == best) return i;
    }
    return -1;
}

static void duals(const fr_edge_rows *given, double quantile, double *dual) {
    const fr_edge_rows rows = *given;
    for (int64_t i = 0; i < rows.count; i += LANES) {
        const vec side = vload(rows.side + i);
        const vec derivative = vselect((vmask)(side > 0.0), vset(quantile), vset(quantile - 1));
        vstore(dual + i, vload(rows.weight + i) * vabs(side) * derivative);
    }
}

const fr_edge_kernels FR_KERNELS(fr_edge) = {search, duals};

/* The line search of the simplex method. It never sees X.
 *
 * At the length t along an edge, a row's residual is residual - t change. The loss is piecewise
 * linear in t: at the breakpoint where a row changes sides, its derivative jumps by w |change|.
 *
 * Arrays hold `count` doubles, a multiple of FR_PAD. */
#ifndef FR_QUANTILE_EDGE_H
#define FR_QUANTILE_EDGE_H

#include "simd/isa.h"

typedef struct {
    int64_t count;
    double *weight, *residual, *change;
    double *side;              /* the sign of the residual; 0 in the basis, or without weight */
    double *breakpoint, *jump; /* scratch */
} fr_edge_rows;

typedef struct {
    /* Moves the rows to the breakpoint at which the jumps add up to `descent`, sets `length` to it,
     * and returns its row. Returns -1 if they never do. */
    int64_t (*search)(const fr_edge_rows *rows, double descent, double *length);
    /* dual = w times the derivative of the pinball loss on the row's side, or 0 if it has none. */
    void (*duals)(const fr_edge_rows *rows, double quantile, double *dual);
} fr_edge_kernels;

FR_DECLARE_KERNELS(fr_edge_kernels, fr_edge)

#endif

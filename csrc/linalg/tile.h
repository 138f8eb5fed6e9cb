/* The register tile under every matrix product. */
#ifndef FR_TILE_H
#define FR_TILE_H

#include "simd/vector.h"

/* Sized to the registers: TILE_ROWS x TILE_VECTORS sums, a row of B and one item of A. */
enum { TILE_VECTORS = 3, TILE_ROWS = LANES == 2 ? 3 : LANES };

typedef vec tile_sums[2 * TILE_ROWS][TILE_VECTORS];

FR_INLINE void tile_term(bool single, int rows, int vectors, const void *a, int64_t a_row,
                         int64_t a_at, const void *b, int64_t b_at, tile_sums sums) {
    vec right[TILE_VECTORS];
    FR_UNROLL for (int v = 0; v < vectors; v++) {
        right[v] = single ? (vec)vloadf((const float *)b + b_at + 2 * LANES * v)
                          : vload((const double *)b + b_at + LANES * v);
    }
    FR_UNROLL for (int i = 0; i < rows; i++) {
        int64_t at = a_at + i * a_row;
        vec left = single ? (vec)vsetf(((const float *)a)[at]) : vset(((const double *)a)[at]);
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            sums[i][v] = single ? (vec)vfmaf((vecf)left, (vecf)right[v], (vecf)sums[i][v])
                                : vfma(left, right[v], sums[i][v]);
        }
    }
}

/* C[i][j] += sign * sum over d of A[i a_row + d a_depth] B[d b_depth + j], for i < rows and the j
 * of `vectors` vectors. With `single`, A, B and the sums are float; C is always double.
 * The first three arguments must be constants. */
FR_INLINE void tile_product(bool single, int rows, int vectors, const void *a, int64_t a_row,
                            int64_t a_depth, const void *b, int64_t b_depth, int64_t depth,
                            double sign, double *c, int64_t c_row) {
    /* A few sums cannot hide the latency of an addition, so odd terms then get their own. */
    const bool split = rows * vectors <= 4;
    tile_sums sums, odd_sums;
    FR_UNROLL for (int i = 0; i < rows; i++) {
        FR_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] = odd_sums[i][v] = vset(0);
    }
    int64_t d = 0;
    for (; d + 1 < depth; d += 2) {
        tile_term(single, rows, vectors, a, a_row, d * a_depth, b, d * b_depth, sums);
        tile_term(single, rows, vectors, a, a_row, (d + 1) * a_depth, b, (d + 1) * b_depth,
                  split ? odd_sums : sums);
    }
    if (d < depth) tile_term(single, rows, vectors, a, a_row, d * a_depth, b, d * b_depth, sums);
    FR_UNROLL for (int i = 0; i < rows; i++) {
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            if (split)
                sums[i][v] = single ? (vec)((vecf)sums[i][v] + (vecf)odd_sums[i][v])
                                    : sums[i][v] + odd_sums[i][v];
            if (single) {
                vhalf halves[2];
                memcpy(halves, &sums[i][v], sizeof halves);
                vadd_to(c + i * c_row + 2 * LANES * v, sign * vwiden(halves[0]));
                vadd_to(c + i * c_row + 2 * LANES * v + LANES, sign * vwiden(halves[1]));
            } else {
                vadd_to(c + i * c_row + LANES * v, sign * sums[i][v]);
            }
        }
    }
}

#endif

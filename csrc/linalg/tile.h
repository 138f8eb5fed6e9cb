/* The register tile under every matrix product. */
#ifndef FR_TILE_H
#define FR_TILE_H

#include "simd/vector.h"

/* Sized to the registers: TILE_ROWS x TILE_VECTORS sums, a row of B and one item of A. */
enum { TILE_VECTORS = 3, TILE_ROWS = LANES == 2 ? 3 : LANES };

/* Only one of the two is used. Casting between them instead makes GCC spill registers. */
typedef struct {
    vec wide[2 * TILE_ROWS][TILE_VECTORS];
    vecf narrow[2 * TILE_ROWS][TILE_VECTORS];
} tile_sums;

FR_INLINE void tile_term(bool single, int rows, int vectors, const void *a, int64_t a_row,
                         int64_t a_at, const void *b, int64_t b_at, tile_sums *sums) {
    FR_UNROLL for (int i = 0; i < rows; i++) {
        int64_t at = a_at + i * a_row;
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            if (single) {
                vecf right = vloadf((const float *)b + b_at + 2 * LANES * v);
                sums->narrow[i][v] =
                    vfmaf(vsetf(((const float *)a)[at]), right, sums->narrow[i][v]);
            } else {
                vec right = vload((const double *)b + b_at + LANES * v);
                sums->wide[i][v] = vfma(vset(((const double *)a)[at]), right, sums->wide[i][v]);
            }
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
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            sums.wide[i][v] = odd_sums.wide[i][v] = vset(0);
            sums.narrow[i][v] = odd_sums.narrow[i][v] = vsetf(0);
        }
    }
    int64_t d = 0;
    for (; split && d + 1 < depth; d += 2) {
        tile_term(single, rows, vectors, a, a_row, d * a_depth, b, d * b_depth, &sums);
        tile_term(single, rows, vectors, a, a_row, (d + 1) * a_depth, b, (d + 1) * b_depth,
                  &odd_sums);
    }
    _Pragma("GCC unroll 2") for (; d < depth; d++) {
        tile_term(single, rows, vectors, a, a_row, d * a_depth, b, d * b_depth, &sums);
    }
    FR_UNROLL for (int i = 0; i < rows; i++) {
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            if (split)
                sums.wide[i][v] += odd_sums.wide[i][v], sums.narrow[i][v] += odd_sums.narrow[i][v];
            if (single) {
                vhalf halves[2];
                memcpy(halves, &sums.narrow[i][v], sizeof halves);
                vadd_to(c + i * c_row + 2 * LANES * v, sign * vwiden(halves[0]));
                vadd_to(c + i * c_row + 2 * LANES * v + LANES, sign * vwiden(halves[1]));
            } else {
                vadd_to(c + i * c_row + LANES * v, sign * sums.wide[i][v]);
            }
        }
    }
}

#endif

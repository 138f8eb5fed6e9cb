/* The register tile under every matrix product. */
#ifndef FR_LINALG_TILE_H
#define FR_LINALG_TILE_H

#include "simd/vector.h"

/* Sized to the registers: TILE_ROWS x TILE_VECTORS sums, a row of B and one item of A. */
enum { TILE_VECTORS = 3, TILE_ROWS = LANES == 2 ? 4 : LANES };

/* The items in a vector of float (`float32`) or double. */
FR_INLINE int64_t lanes_of(bool float32) { return float32 ? 2 * LANES : LANES; }

/* An operand. Its item k of term d is at[k / lanes * vector + k % lanes * item + d * depth]. */
typedef struct {
    const void *at;
    int64_t item, vector, depth;
} tile_operand;

/* Memory to fetch meanwhile, `step` bytes for each term. A burst would stall the sums. */
typedef struct {
    uintptr_t at, step;
} tile_fetch;

/* Only one of the two is used. Casting between them instead makes GCC spill registers. */
typedef struct {
    vec wide[2 * TILE_ROWS][TILE_VECTORS];
    vecf narrow[2 * TILE_ROWS][TILE_VECTORS];
} tile_sums;

FR_INLINE void tile_term(bool float32, int rows, int vectors, tile_operand a, tile_operand b,
                         int64_t d, tile_sums *sums) {
    FR_UNROLL for (int i = 0; i < rows; i++) {
        int64_t left =
            i / lanes_of(float32) * a.vector + i % lanes_of(float32) * a.item + d * a.depth;
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            int64_t right = v * b.vector + d * b.depth;
            if (float32)
                sums->narrow[i][v] = vfmaf(vsetf(((const float *)a.at)[left]),
                                           vloadf((const float *)b.at + right), sums->narrow[i][v]);
            else
                sums->wide[i][v] = vfma(vset(((const double *)a.at)[left]),
                                        vload((const double *)b.at + right), sums->wide[i][v]);
        }
    }
}

/* C[i][j] += sign * sum over d < depth of A's item i times B's item j, for i < rows and the j of
 * `vectors` vectors. B's `item` is 1. With `float32`, A, B and the sums are float; C is always
 * double. The first three arguments must be constants. `fetch` may be NULL. */
FR_INLINE void tile_product(bool float32, int rows, int vectors, tile_operand a, tile_operand b,
                            int64_t depth, double sign, double *c, int64_t c_row,
                            const tile_fetch *fetch) {
    /* A few sums cannot hide the latency of an addition, so odd terms then get their own. */
    const bool split = rows * vectors <= 4;
    tile_sums sums, odd_sums;
    FR_UNROLL for (int i = 0; i < rows; i++) {
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            sums.wide[i][v] = odd_sums.wide[i][v] = vset(0);
            sums.narrow[i][v] = odd_sums.narrow[i][v] = vsetf(0);
        }
    }
    uintptr_t ahead = fetch ? fetch->at : 0;
    int64_t d = 0;
    for (; split && d + 1 < depth; d += 2) {
        if (fetch) __builtin_prefetch((const void *)ahead, 0, 2), ahead += fetch->step;
        tile_term(float32, rows, vectors, a, b, d, &sums);
        if (fetch) __builtin_prefetch((const void *)ahead, 0, 2), ahead += fetch->step;
        tile_term(float32, rows, vectors, a, b, d + 1, &odd_sums);
    }
    /* Unrolled by hand, GCC would mix the terms and run out of registers. */
    _Pragma("GCC unroll 2") for (; d < depth; d++) {
        if (fetch) __builtin_prefetch((const void *)ahead, 0, 2), ahead += fetch->step;
        tile_term(float32, rows, vectors, a, b, d, &sums);
    }
    FR_UNROLL for (int i = 0; i < rows; i++) {
        FR_UNROLL for (int v = 0; v < vectors; v++) {
            if (split)
                sums.wide[i][v] += odd_sums.wide[i][v], sums.narrow[i][v] += odd_sums.narrow[i][v];
            if (float32) {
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

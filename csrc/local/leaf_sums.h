/* Adds the points of leaves to a group's sums, as a matrix product: (queries x points) kernel
 * values times (points x sums) products of terms. */
#ifndef FR_LOCAL_LEAF_SUMS_H
#define FR_LOCAL_LEAF_SUMS_H

#include "local/kernel_values.h"
#include "local/query_group.h"

/* Smaller weights have squares that underflow, or are subnormal and slow. */
static const double LEAST_SQUARED_KERNEL = 0x1p-450;

/* Puts the leaf's points in the block, from place `first` on. */
static void load_leaf(const group *g, int64_t leaf, int first) {
    const fr_local_model *model = g->model;
    int64_t columns = model->data.columns;
    double *rows = g->u + first, *squared = rows + (columns + 1) * BLOCK;
    for (int i = 0; i < LEAF; i += LANES) vstore(rows + i, vset(1)), vstore(squared + i, vset(0));
    for (int64_t j = 0; j < columns; j++) {
        const double *x = fr_leaf_column(model, leaf, j);
        const double centre = g->centre[j], scale = g->scale[j];
        double *to = rows + (j + 1) * BLOCK;
        for (int i = 0; i < LEAF; i += LANES) {
            vec u = (vload(x + i) - centre) * scale;
            vstore(to + i, u), vstore(squared + i, vfma(u, u, vload(squared + i)));
        }
    }
    for (int64_t a = 0; g->terms != g->u && a < model->terms; a++) {
        const double *left = rows + model->factors[a].first * BLOCK;
        const double *right = rows + model->factors[a].second * BLOCK;
        double *to = g->terms + first + a * BLOCK;
        for (int i = 0; i < LEAF; i += LANES) vstore(to + i, vload(left + i) * vload(right + i));
    }
}

FR_INLINE void evaluate_kernel(const group *g, int slot, double *kernel, bool gaussian) {
    int64_t columns = g->model->data.columns;
    const double *affine = g->affine + slot * (columns + 2);
    for (int i = 0, points = g->points; i < points; i += RUN * LANES) {
        const double *u = g->u + BLOCK + i;
        vec e[RUN];
        FR_UNROLL for (int k = 0; k < RUN; k++) e[k] = vset(affine[columns + 1]);
        for (int64_t j = 0; j <= columns; j++, u += BLOCK) {
            FR_UNROLL for (int k = 0; k < RUN; k++) e[k] =
                vfma(vset(affine[j]), vload(u + k * LANES), e[k]);
        }
        apply_kernel(gaussian, e);
        FR_UNROLL for (int k = 0; k < RUN; k++) vstore(kernel + i + k * LANES, e[k]);
    }
}

FR_INLINE void add_tile(const double *kernel, const double *products, double *const *sums,
                        int64_t first, int points, int queries, int width) {
    /* Zeroed one by one and copied out below, or GCC would keep the tile in memory. */
    vec tile[TILE_QUERIES][TILE_SUMS];
    FR_UNROLL for (int q = 0; q < queries; q++) {
        FR_UNROLL for (int s = 0; s < width; s++) tile[q][s] = vset(0);
    }
    _Pragma("GCC unroll 1") for (int i = 0; i < points; i += LANES) {
        vec k[TILE_QUERIES];
        FR_UNROLL for (int q = 0; q < queries; q++) k[q] = vload(kernel + q * BLOCK + i);
        FR_UNROLL for (int s = 0; s < width; s++) {
            vec product = vload(products + s * BLOCK + i);
            FR_UNROLL for (int q = 0; q < queries; q++) tile[q][s] =
                vfma(k[q], product, tile[q][s]);
        }
    }
    FR_UNROLL for (int q = 0; q < queries; q++) {
        FR_UNROLL for (int s = 0; s < width; s += LANES) {
            vec parts[LANES];
            FR_UNROLL for (int l = 0; l < LANES; l++) parts[l] =
                s + l < width ? tile[q][s + l] : vset(0);
            vadd_to(sums[q] + first + s, vsum_each(parts));
        }
    }
}

FR_INLINE void add_products(const group *g, int64_t leaf, double *const *sums, int active,
                            int64_t first, int width) {
    const fr_local_model *model = g->model;
    const int points = g->points;
    for (int s = 0; s < width; s++) {
        const fr_pair pair = model->products[first + s];
        const bool with_y = pair.first == model->terms;
        const double *weights = (with_y ? model->weighted_y : model->weights) + leaf * LEAF;
        const double *a = g->terms + (with_y ? 0 : pair.first) * BLOCK;
        const double *b = g->terms + pair.second * BLOCK;
        double *to = g->products + s * BLOCK;
        FR_UNROLL for (int i = 0; i < BLOCK; i += LANES) {
            if (i == LEAF && points == LEAF) break;
            vstore(to + i, vload(weights + i) * vload(a + i) * vload(b + i));
        }
    }
    int q = 0;
    for (; q + TILE_QUERIES <= active; q += TILE_QUERIES)
        add_tile(g->kernel + q * BLOCK, g->products, sums + q, first, points, TILE_QUERIES, width);
    if (active - q == 2)
        add_tile(g->kernel + q * BLOCK, g->products, sums + q, first, points, 2, width);
    if (active - q == 1)
        add_tile(g->kernel + q * BLOCK, g->products, sums + q, first, points, 1, width);
}

static void add_sums(const group *g, int64_t leaf, query_set queries, double *all) {
    double *sums[GROUP];
    int active = 0;
    for (; queries; queries &= queries - 1)
        sums[active++] = all + __builtin_ctz(queries) * g->stride;
    /* Tiles of about equal widths, since a narrow one would wait for its own additions. */
    const int64_t count = g->model->sums;
    for (int64_t first = 0, tiles = fr_ceil_div(count, TILE_SUMS); tiles; tiles--) {
        const int64_t width = (count - first) / tiles;
        FR_UNROLL for (int constant = 2; constant <= TILE_SUMS; constant++) {
            if (width == constant) add_products(g, leaf, sums, active, first, constant);
        }
        first += width;
    }
}

static void add_leaves(group *g, int64_t leaf, int count, query_set queries) {
    g->points = count * LEAF;
    for (int k = 0; k < count; k++) load_leaf(g, leaf + k, k * LEAF);
    double *kernel = g->kernel;
    for (query_set rest = queries; rest; rest &= rest - 1, kernel += BLOCK) {
        const int slot = __builtin_ctz(rest);
        if (g->model->data.kernel == FR_GAUSSIAN_KERNEL)
            evaluate_kernel(g, slot, kernel, true);
        else
            evaluate_kernel(g, slot, kernel, false);
        uint64_t own = (uint64_t)(g->left_out[slot] - leaf * LEAF);
        if (own < (uint64_t)g->points) kernel[own] = 0;
    }
    add_sums(g, leaf, queries, g->sums);
    if (!g->wants_squares) return;
    for (double *row = g->kernel; row < kernel; row += BLOCK) {
        for (double *at = row; at < row + g->points; at += LANES) {
            const vec k = vkeep((vmask)(vload(at) > LEAST_SQUARED_KERNEL), vload(at));
            vstore(at, k * k);
        }
    }
    add_sums(g, leaf, queries, g->squares);
}

#endif

/* Adds a node in two columns to a group's sums through its grid of proxy points, for the queries
 * whose kernel is smooth over the node. */
#ifndef FR_LOCAL_PROXY_SUMS_H
#define FR_LOCAL_PROXY_SUMS_H

#include "local/kernel_values.h"
#include "local/proxies.h"
#include "local/query_group.h"

/* Proxies serve a Gaussian over a box whose longer half-side is at most this many bandwidths. The
 * tricube is not smooth at the query or at the window's end, so a box must lie within the window,
 * and this many half-sides from the query. Each sum is then off by at most PROXY_ERROR of the
 * node's weight, for terms of size 1 within a bandwidth. */
static const double GAUSSIAN_PROXY_RADIUS = 0.45, TRICUBE_PROXY_GAP = 2.5, PROXY_ERROR = 2e-14;

/* The queries whose kernel is smooth over the node, which has two columns. */
static query_set queries_for_proxies(const group *g, fr_node node) {
    const double *box = fr_box(g->model, node);
    const double radius =
        fr_greater((box[2] - box[0]) * g->scale[0], (box[3] - box[1]) * g->scale[1]) / 2;
    const double gap = TRICUBE_PROXY_GAP * radius;
    query_set smooth = 0;
    for (int first = 0; first < g->count; first += LANES) {
        vmask fits =
            (vmask)(GAUSSIAN_PROXY_RADIUS * vload(g->bandwidth + first) >= radius * g->unit);
        if (g->model->data.kernel == FR_TRICUBE_KERNEL) {
            const box_distances squared = distances_to(g, box, first);
            fits = (vmask)(squared.nearest >= gap * gap) &
                   (vmask)(squared.farthest < vload(g->squared_cutoff + first));
        }
        smooth |= vlanes_set(fits) << first;
    }
    for (int slot = 0; slot < g->count; slot++) {
        const bool holds_left_out =
            g->left_out[slot] >= 0 && g->left_out[slot] / LEAF >> node.level == node.index;
        smooth &= ~((query_set)holds_left_out << slot);
    }
    return smooth;
}

/* A grid's sums are taken along the first column and then along the second. The first round needs
 * only its powers: up to 4 under the weights, and up to 2 under the weights times y. */
FR_INLINE void add_grid(bool gaussian, const group *g, const fr_proxies *proxies,
                        double powers[2][POWERS_OF_U][PROXY_ORDER], int slot) {
    const double *affine = g->affine + slot * 4;
    double arguments[2][PROXY_ORDER]; /* each column's part of the kernel's argument */
    for (int j = 0; j < 2; j++) {
        for (int p = 0; p < PROXY_ORDER; p += LANES) {
            const vec u = vload(powers[j][1] + p);
            vstore(arguments[j] + p, (affine[2] * u + affine[j]) * u + (j ? affine[3] : 0));
        }
    }
    vec partial[PROXY_ORDER / LANES][POWERS_OF_U + POWERS_WITH_Y];
    for (int b = 0; b < PROXY_ORDER; b += LANES) {
        vec sums[POWERS_OF_U + POWERS_WITH_Y] = {0};
        for (int a = 0; a < PROXY_ORDER; a += RUN) {
            vec e[RUN];
            FR_UNROLL for (int k = 0; k < RUN; k++) e[k] =
                arguments[0][a + k] + vload(arguments[1] + b);
            apply_kernel(gaussian, e);
            FR_UNROLL for (int k = 0; k < RUN; k++) {
                FR_UNROLL for (int i = 0; i < POWERS_OF_U + POWERS_WITH_Y; i++) {
                    const vec weight = e[k] * vload(proxies->weights[i / POWERS_OF_U][a + k] + b);
                    sums[i] = i % POWERS_OF_U
                                  ? vfma(weight, vset(powers[0][i % POWERS_OF_U][a + k]), sums[i])
                                  : weight + sums[i];
                }
            }
        }
        FR_UNROLL for (int i = 0; i < POWERS_OF_U + POWERS_WITH_Y; i++) partial[b / LANES][i] =
            sums[i];
    }
    for (int64_t first = 0; first < g->model->sums; first += LANES) {
        vec tile[LANES] = {0};
        FR_UNROLL for (int s = 0; s < LANES; s++) {
            const fr_pair own = g->exponents[first + s];
            FR_UNROLL for (int b = 0; b < PROXY_ORDER; b += LANES) tile[s] =
                vfma(partial[b / LANES][own.first], vload(powers[1][own.second] + b), tile[s]);
        }
        vadd_to(g->sums + slot * g->stride + first, vsum_each(tile));
    }
}

static void add_proxies(group *g, fr_node node, query_set queries) {
    const fr_proxies *proxies = fr_proxies_of(g->model, node);
    double powers[2][POWERS_OF_U][PROXY_ORDER];
    for (int j = 0; j < 2; j++) {
        for (int p = 0; p < PROXY_ORDER; p += LANES) {
            const vec u = (vload(proxies->offsets[j] + p) - (g->centre[j] - proxies->centre[j])) *
                          g->scale[j];
            vec power = vset(1);
            for (int k = 0; k < POWERS_OF_U; k++, power *= u) vstore(powers[j][k] + p, power);
        }
    }
    for (; queries; queries &= queries - 1) {
        const int slot = __builtin_ctz(queries);
        if (g->model->data.kernel == FR_GAUSSIAN_KERNEL)
            add_grid(true, g, proxies, powers, slot);
        else
            add_grid(false, g, proxies, powers, slot);
        g->by_proxy[slot] += g->model->node_counts[fr_node_number(g->model, node)];
    }
}

static void find_exponents(group *g) {
    const fr_local_model *model = g->model;
    for (int64_t s = 0; s < model->sums; s++) {
        const fr_pair pair = model->products[s];
        const bool with_y = pair.first == model->terms;
        const fr_pair left = model->factors[with_y ? 0 : pair.first],
                      right = model->factors[pair.second];
        int counts[3] = {0}; /* of the constant and each column among the four factors */
        counts[left.first]++, counts[left.second]++, counts[right.first]++, counts[right.second]++;
        g->exponents[s] = (fr_pair){with_y * POWERS_OF_U + counts[1], counts[2]};
    }
}

#endif

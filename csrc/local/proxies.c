/* A node's proxy weights follow from its Chebyshev moments, sum_i w_i T_a(s_i) T_b(t_i), where s
 * and t run over [-1, 1] in its box. Those are sums of polynomials, so its children's proxies give
 * them exactly. */
#include "local/proxies.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

#include <math.h>

enum {
    ORDER = PROXY_ORDER,
    LEAST_ROWS = 4096, /* with fewer, hardly a node is both large and narrow */
};
static const double PI = 3.14159265358979323846;
static const double NODE_WORK = 6e4; /* cycles */

typedef struct {
    const fr_local_model *model;
    int level;
    double grid[ORDER];
    double lagrange[ORDER][ORDER]; /* L_p = sum over a of lagrange[a][p] T_a */
} builder;

typedef struct {
    fr_interval sides[2];
    double moments[2][ORDER][ORDER]; /* under w, and under w y */
} node_sums;

/* values[a][i] = T_a at origin + offsets[i], within `side`. */
static void chebyshev_values(fr_interval side, double origin, const double *offsets,
                             double values[ORDER][LEAF]) {
    const double centre = side.centre - origin, radius = side.radius > 0 ? side.radius : 1;
    for (int i = 0; i < LEAF; i++) values[0][i] = 1, values[1][i] = (offsets[i] - centre) / radius;
    for (int a = 2; a < ORDER; a++) {
        for (int i = 0; i < LEAF; i++)
            values[a][i] = 2 * values[1][i] * values[a - 1][i] - values[a - 2][i];
    }
}

static void add_moments(node_sums *sums, fr_leaf_points points) {
    double first[ORDER][LEAF], second[ORDER][LEAF], by_point[LEAF][ORDER];
    chebyshev_values(sums->sides[0], points.origin[0], points.x, first);
    chebyshev_values(sums->sides[1], points.origin[1], points.x + points.stride, second);
    fr_linalg()->transpose(*second, LEAF, *by_point, ORDER, ORDER, LEAF);
    for (int k = 0; k < 2; k++) {
        for (int a = 0; a < ORDER; a++) {
            for (int i = 0; i < LEAF; i++)
                second[a][i] = first[a][i] * (k ? points.weighted_y : points.weights)[i];
        }
        fr_multiply(1, *second, LEAF, 1, *by_point, ORDER, *sums->moments[k], ORDER, ORDER, ORDER,
                    LEAF);
    }
}

static void add_points_under(const fr_local_model *model, fr_node node, node_sums *sums) {
    for (int side = 0; side < fr_children(model, node); side++) {
        const fr_node child = fr_child(node, side);
        const fr_proxies *proxies = fr_proxies_of(model, child);
        if (proxies) {
            for (int i = 0; i < PROXIES; i += LEAF) add_moments(sums, fr_proxy_points(proxies, i));
        } else if (child.level) {
            add_points_under(model, child, sums);
        } else {
            add_moments(sums, fr_points_of(model, child.index));
        }
    }
}

/* weights += lagrange' moments lagrange */
static void add_weights(const builder *b, const double *moments, double *weights) {
    double half[PROXIES] = {0};
    fr_multiply(1, moments, ORDER, 1, *b->lagrange, ORDER, half, ORDER, ORDER, ORDER, ORDER);
    fr_multiply(1, *b->lagrange, 1, ORDER, half, ORDER, weights, ORDER, ORDER, ORDER, ORDER);
}

static void build_node(void *context, int64_t index, int thread) {
    (void)thread;
    const builder *b = context;
    const fr_node node = {b->level, index};
    const double *box = fr_box(b->model, node);
    fr_proxies *proxies = fr_proxies_of(b->model, node);
    node_sums sums = {0};
    for (int j = 0; j < 2; j++) {
        sums.sides[j] = fr_interval_of((double[]){box[j], box[2 + j]});
        proxies->centre[j] = sums.sides[j].centre;
        for (int p = 0; p < PROXIES; p++)
            proxies->offsets[j][p] = sums.sides[j].radius * b->grid[j ? p % ORDER : p / ORDER];
    }
    add_points_under(b->model, node, &sums);
    add_weights(b, *sums.moments[0], proxies->weights);
    add_weights(b, *sums.moments[1], proxies->weighted_y);
}

fr_status fr_build_proxies(fr_run *run, fr_local_model *model) {
    if (model->data.columns != 2 || model->data.rows < LEAST_ROWS) return FR_OK;
    const int64_t nodes =
        model->level_start[model->top + 1] - model->level_start[FIRST_PROXY_LEVEL];
    model->proxies = fr_alloc(run, nodes, sizeof *model->proxies);
    FR_TRY(run->status);
    builder b = {.model = model};
    for (int p = 0; p < ORDER; p++) {
        b.grid[p] = cos(PI * (2 * p + 1) / (2 * ORDER));
        for (int a = 0; a < ORDER; a++) {
            const int turn = a * (2 * p + 1) % (4 * ORDER); /* a large angle would lose digits */
            b.lagrange[a][p] = (a ? 2.0 : 1.0) / ORDER * cos(PI * turn / (2 * ORDER));
        }
    }
    for (b.level = FIRST_PROXY_LEVEL; b.level <= model->top; b.level++) {
        const int64_t count = fr_nodes_at(model, b.level);
        FR_TRY(fr_parallel_for(run, count, NODE_WORK * (double)count, build_node, &b));
    }
    return FR_OK;
}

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
static const double NODE_WORK = 2e4; /* cycles */

typedef struct {
    const fr_local_model *model;
    int level;
    double grid[ORDER];
    double lagrange[ORDER][LEAF]; /* L_p = sum over a < ORDER of lagrange[p][a] T_a */
} builder;

typedef struct {
    fr_interval sides[2];
    double moments[2][ORDER][ORDER]; /* under w, and under w y */
} node_sums;

/* values[a][i] = T_a at origin + offsets[i], within `side`, for i < count. */
static void chebyshev_values(fr_interval side, double origin, const double *offsets, int count,
                             double values[ORDER][LEAF]) {
    const double centre = side.centre - origin, radius = side.radius > 0 ? side.radius : 1;
    for (int i = 0; i < count; i++) values[0][i] = 1, values[1][i] = (offsets[i] - centre) / radius;
    for (int a = 2; a < ORDER; a++) {
        for (int i = 0; i < count; i++)
            values[a][i] = 2 * values[1][i] * values[a - 1][i] - values[a - 2][i];
    }
}

/* to += left middle right', where the rows of `left` and `right` are LEAF apart. */
static void add_transformed(const double *left, const double *middle, const double *right,
                            double *to) {
    double turned[ORDER * ORDER], half[ORDER * ORDER] = {0};
    fr_linalg()->transpose(right, LEAF, turned, ORDER, ORDER, ORDER);
    fr_multiply(1, middle, ORDER, 1, turned, ORDER, half, ORDER, ORDER, ORDER, ORDER);
    fr_multiply(1, left, LEAF, 1, half, ORDER, to, ORDER, ORDER, ORDER, ORDER);
}

static void add_points_under(const fr_local_model *model, fr_node node, node_sums *sums) {
    const fr_proxies *proxies = fr_proxies_of(model, node);
    double values[2][ORDER][LEAF], by_point[LEAF][ORDER];
    if (proxies) {
        for (int j = 0; j < 2; j++)
            chebyshev_values(sums->sides[j], proxies->centre[j], proxies->offsets[j], ORDER,
                             values[j]);
        for (int k = 0; k < 2; k++)
            add_transformed(*values[0], *proxies->weights[k], *values[1], *sums->moments[k]);
        return;
    }
    const int64_t first = node.index << node.level;
    for (int64_t leaf = first; leaf < fr_min(first + (1 << node.level), fr_nodes_at(model, 0));
         leaf++) {
        for (int j = 0; j < 2; j++)
            chebyshev_values(sums->sides[j], 0, fr_leaf_column(model, leaf, j), LEAF, values[j]);
        fr_linalg()->transpose(*values[1], LEAF, *by_point, ORDER, ORDER, LEAF);
        for (int k = 0; k < 2; k++) {
            const double *weights = (k ? model->weighted_y : model->weights) + leaf * LEAF;
            for (int a = 0; a < ORDER; a++) {
                for (int i = 0; i < LEAF; i++) values[1][a][i] = values[0][a][i] * weights[i];
            }
            fr_multiply(1, *values[1], LEAF, 1, *by_point, ORDER, *sums->moments[k], ORDER, ORDER,
                        ORDER, LEAF);
        }
    }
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
        for (int p = 0; p < ORDER; p++) proxies->offsets[j][p] = sums.sides[j].radius * b->grid[p];
    }
    for (int side = 0; side < fr_children(b->model, node); side++)
        add_points_under(b->model, fr_child(node, side), &sums);
    for (int k = 0; k < 2; k++)
        add_transformed(*b->lagrange, *sums.moments[k], *b->lagrange, *proxies->weights[k]);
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
            b.lagrange[p][a] = (a ? 2.0 : 1.0) / ORDER * cos(PI * turn / (2 * ORDER));
        }
    }
    for (b.level = FIRST_PROXY_LEVEL; b.level <= model->top; b.level++) {
        const int64_t count = fr_nodes_at(model, b.level);
        FR_TRY(fr_parallel_for(run, count, NODE_WORK * (double)count, build_node, &b));
    }
    return FR_OK;
}

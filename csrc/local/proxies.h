/* Proxy points, which stand for all the points of a large node in two columns.
 *
 * A function f that is smooth over the node's box equals, to rounding, its interpolant on a grid of
 * Chebyshev points p. With L_p the grid's Lagrange polynomials,
 *
 *     sum_i w_i f(x_i) = sum_p W_p f(p),    W_p = sum_i w_i L_p(x_i),
 *
 * and the same with w_i y_i for w_i. So the node costs a query one grid, however many points it
 * has. many_columns.simd.c decides where a query's kernel is smooth enough. */
#ifndef FR_LOCAL_PROXIES_H
#define FR_LOCAL_PROXIES_H

#include "local/model.h"

enum {
    PROXY_ORDER = 16, /* Chebyshev points along each column */
    /* Its nodes have as many points as proxies, which cost a third as much as they form a grid. */
    FIRST_PROXY_LEVEL = 2,
};

/* Proxy (a, b) is at centre[0] + offsets[0][a] and centre[1] + offsets[1][b]. Offsets keep their
 * digits wherever the centre lies. */
struct fr_proxies {
    double weights[2][PROXY_ORDER][PROXY_ORDER]; /* W under w, and under w y */
    double offsets[2][PROXY_ORDER], centre[FR_PAD];
};

/* Sets `model->proxies`, which the run owns, if the model has two columns and enough points. */
fr_status fr_build_proxies(fr_run *run, fr_local_model *model);

/* NULL if the node has none. */
static inline fr_proxies *fr_proxies_of(const fr_local_model *model, fr_node node) {
    if (!model->proxies || node.level < FIRST_PROXY_LEVEL) return NULL;
    return model->proxies + (fr_node_number(model, node) - model->level_start[FIRST_PROXY_LEVEL]);
}

#endif

/* An approximate Cholesky factor of a graph's Laplacian, after Kyng and Sachdeva (2016).
 *
 * Eliminating a vertex links all its neighbours to each other. Here a random tree on them, with the
 * same expected Laplacian, stands for that clique. So the graph never grows, and the factor is a
 * good preconditioner however the graph is connected. The random numbers are always the same. */
#ifndef FR_EFFECTS_LAPLACIAN_H
#define FR_EFFECTS_LAPLACIAN_H

#include "effects/sweep.h"

typedef struct {
    int32_t vertex;
    double weight;
} fr_neighbour;

/* Edge k is the entries 2 k and 2 k + 1, one in the list of each end. The run owns the arrays. */
typedef struct {
    int64_t vertices, edges;
    int64_t *heads, *degrees;
    struct fr_half_edge *halves;
    uint64_t draws; /* of random numbers so far */
} fr_graph;

/* Without edges, but with room for `most_edges`. */
fr_status fr_new_graph(fr_run *run, int64_t vertices, int64_t most_edges, fr_graph *graph);

void fr_add_edge(fr_graph *graph, int32_t a, int32_t b, double weight);

/* Adds the tree that stands for eliminating one more vertex, which has these distinct neighbours.
 * Reorders them. */
void fr_add_eliminated(fr_graph *graph, fr_neighbour *neighbours, int64_t count);

/* Step k eliminates vertex[k], whose neighbours were then shares[starts[k]] to before
 * shares[starts[k + 1]], with weights that add up to 1. The run owns the arrays. */
typedef struct {
    int64_t steps, *starts;
    int32_t *vertex;
    double *inverse_pivots;
    fr_neighbour *shares;
} fr_laplacian_factor;

/* Destroys the graph. `owner` owns the factor, and `run` the working memory. */
fr_status fr_factor_laplacian(fr_run *run, fr_run *owner, fr_graph *graph,
                              fr_laplacian_factor *factor);

/* x = L^-1 x, with the last vertex of each connected set held at zero. */
void fr_solve_laplacian(const fr_laplacian_factor *factor, fr_quad *x);

#endif

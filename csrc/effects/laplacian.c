#include "effects/laplacian.h"
#include "runtime/random.h"

#include <stdlib.h>
#include <string.h>

enum { NONE = -1 };
enum { FEW = 24 }; /* neighbours, up to which an insertion sort is quicker than qsort */

struct fr_half_edge {
    int64_t next; /* in its list */
    int32_t to;
    double weight; /* zero once the edge is gone */
};

fr_status fr_new_graph(fr_run *run, int64_t vertices, int64_t most_edges, fr_graph *g) {
    *g = (fr_graph){.vertices = vertices,
                    .heads = fr_alloc_unset(run, vertices, sizeof *g->heads),
                    .degrees = fr_alloc(run, vertices, sizeof *g->degrees),
                    .halves = fr_alloc_unset(run, 2 * most_edges, sizeof *g->halves)};
    FR_TRY(run->status);
    for (int64_t v = 0; v < vertices; v++) g->heads[v] = NONE;
    return FR_OK;
}

static void attach(fr_graph *g, int64_t half, int32_t from, int32_t to, double weight) {
    g->halves[half] = (struct fr_half_edge){g->heads[from], to, weight};
    g->heads[from] = half;
    g->degrees[from]++;
}

void fr_add_edge(fr_graph *g, int32_t a, int32_t b, double weight) {
    if (!(weight > 0)) return;
    attach(g, 2 * g->edges, a, b, weight), attach(g, 2 * g->edges + 1, b, a, weight);
    g->edges++;
}

static int by_weight(const void *first, const void *second) {
    const fr_neighbour *a = first, *b = second;
    return a->weight != b->weight ? (a->weight > b->weight) * 2 - 1 : a->vertex - b->vertex;
}

/* Sorts them by rising weight, which gives the random tree its least variance, and replaces each
 * weight with the sum from there on. */
static void accumulate(fr_neighbour *n, int64_t count) {
    if (count > FEW) qsort(n, (size_t)count, sizeof *n, by_weight);
    for (int64_t k = 1; count <= FEW && k < count; k++) {
        const fr_neighbour moved = n[k];
        int64_t at = k;
        for (; at > 0 && by_weight(n + at - 1, &moved) > 0; at--) n[at] = n[at - 1];
        n[at] = moved;
    }
    for (int64_t k = count - 2; k >= 0; k--) n[k].weight += n[k + 1].weight;
}

/* The tree's edge from neighbour k. It goes to a later one, drawn in proportion to its weight, and
 * weighs as much as the clique's edges to all of those. */
static fr_neighbour draw_edge(fr_graph *g, const fr_neighbour *sums, int64_t count, int64_t k) {
    const double later = sums[k + 1].weight, drawn = later * fr_uniform(g->draws++);
    int64_t low = k + 1, high = count - 1;
    while (low < high) {
        const int64_t middle = (low + high + 1) / 2;
        if (sums[middle].weight > drawn)
            low = middle;
        else
            high = middle - 1;
    }
    return (fr_neighbour){sums[low].vertex, later / sums[0].weight};
}

void fr_add_eliminated(fr_graph *g, fr_neighbour *n, int64_t count) {
    accumulate(n, count);
    for (int64_t k = 0; k + 1 < count; k++) {
        const fr_neighbour edge = draw_edge(g, n, count, k);
        fr_add_edge(g, n[k].vertex, edge.vertex, (n[k].weight - n[k + 1].weight) * edge.weight);
    }
}

/* The vertices that are left, in a doubly linked list for each degree. The lists' heads follow the
 * vertices in the same arrays. */
typedef struct {
    int64_t *next, *previous, vertices, least;
} queue;

static void enqueue(queue *q, int64_t v, int64_t degree) {
    degree = fr_min(degree, q->vertices);
    const int64_t head = q->vertices + degree;
    q->next[v] = q->next[head], q->previous[v] = head;
    q->previous[q->next[v]] = v, q->next[head] = v;
    q->least = fr_min(q->least, degree);
}

static void dequeue(queue *q, int64_t v) {
    q->next[q->previous[v]] = q->next[v], q->previous[q->next[v]] = q->previous[v];
}

static int32_t take_least(queue *q) {
    while (q->next[q->vertices + q->least] >= q->vertices) q->least++;
    const int64_t v = q->next[q->vertices + q->least];
    dequeue(q, v);
    return (int32_t)v;
}

typedef struct {
    fr_graph *graph;
    queue queue;
    fr_neighbour *neighbours;
    int64_t
        *halves; /* for each vertex: the half edge to it from the one being eliminated, or NONE */
} elimination;

/* Lists v's distinct neighbours, and merges its parallel edges. */
static int64_t find_neighbours(elimination *e, int32_t v) {
    fr_graph *g = e->graph;
    int64_t count = 0;
    for (int64_t h = g->heads[v]; h != NONE; h = g->halves[h].next) {
        const struct fr_half_edge half = g->halves[h];
        if (half.weight == 0) continue;
        if (e->halves[half.to] == NONE) {
            e->halves[half.to] = h, e->neighbours[count++].vertex = half.to;
        } else {
            g->halves[e->halves[half.to]].weight += half.weight;
            g->halves[h ^ 1].weight = 0, g->degrees[half.to]--;
        }
    }
    for (fr_neighbour *n = e->neighbours; n < e->neighbours + count; n++)
        n->weight = g->halves[e->halves[n->vertex]].weight;
    return count;
}

/* Turns the edge to each neighbour but the last into that neighbour's edge of the tree. */
static void replace_star(elimination *e, int64_t count) {
    fr_graph *g = e->graph;
    fr_neighbour *n = e->neighbours;
    accumulate(n, count);
    for (int64_t k = 0; k + 1 < count; k++) {
        const int64_t h = e->halves[n[k].vertex];
        const fr_neighbour edge = draw_edge(g, n, count, k);
        const double weight = g->halves[h].weight * edge.weight;
        g->halves[h ^ 1].to = edge.vertex, g->halves[h ^ 1].weight = weight;
        attach(g, h, edge.vertex, n[k].vertex, weight);
    }
    g->halves[e->halves[n[count - 1].vertex] ^ 1].weight = 0, g->degrees[n[count - 1].vertex]--;
    for (int64_t k = 0; k < count; k++) {
        e->halves[n[k].vertex] = NONE;
        dequeue(&e->queue, n[k].vertex);
        enqueue(&e->queue, n[k].vertex, g->degrees[n[k].vertex]);
    }
}

static fr_status start_elimination(fr_run *run, fr_graph *g, elimination *e) {
    const int64_t n = g->vertices;
    *e = (elimination){.graph = g,
                       .queue = {fr_alloc_unset(run, 2 * n + 1, sizeof(int64_t)),
                                 fr_alloc_unset(run, 2 * n + 1, sizeof(int64_t)), n, 0},
                       .neighbours = fr_alloc_unset(run, n, sizeof *e->neighbours),
                       .halves = fr_alloc_unset(run, n, sizeof *e->halves)};
    FR_TRY(run->status);
    for (int64_t head = n; head <= 2 * n; head++)
        e->queue.next[head] = e->queue.previous[head] = head;
    for (int64_t v = 0; v < n; v++) e->halves[v] = NONE, enqueue(&e->queue, v, g->degrees[v]);
    return FR_OK;
}

/* Moves the first `used` shares to an array of `room`, which `run` owns. */
static fr_status keep_shares(fr_run *run, fr_laplacian_factor *f, int64_t used, int64_t room) {
    fr_neighbour *shares = fr_alloc_unset(run, room, sizeof *shares);
    FR_TRY(run->status);
    if (used) memcpy(shares, f->shares, (size_t)used * sizeof *shares);
    f->shares = shares;
    return FR_OK;
}

fr_status fr_factor_laplacian(fr_run *run, fr_run *owner, fr_graph *g, fr_laplacian_factor *f) {
    enum { POLL_STEPS = 1024 };
    *f = (fr_laplacian_factor){.steps = g->vertices,
                               .starts = fr_alloc(owner, g->vertices + 1, sizeof *f->starts),
                               .vertex = fr_alloc(owner, g->vertices, sizeof *f->vertex),
                               .inverse_pivots = fr_doubles(owner, g->vertices)};
    FR_TRY(owner->status);
    elimination e;
    FR_TRY(start_elimination(run, g, &e));
    for (int64_t step = 0, used = 0, room = 0; step < f->steps; f->starts[++step] = used) {
        if (step % POLL_STEPS == 0) FR_TRY(fr_poll(run));
        const int64_t count = find_neighbours(&e, f->vertex[step] = take_least(&e.queue));
        if (!count) continue;
        if (used + count > room) FR_TRY(keep_shares(run, f, used, room = 2 * (used + count)));
        double pivot = 0;
        for (int64_t k = 0; k < count; k++) pivot += e.neighbours[k].weight;
        f->inverse_pivots[step] = 1 / pivot;
        for (const fr_neighbour *n = e.neighbours; n < e.neighbours + count; n++)
            f->shares[used++] = (fr_neighbour){n->vertex, n->weight / pivot};
        replace_star(&e, count);
    }
    return keep_shares(owner, f, f->starts[f->steps], f->starts[f->steps]);
}

void fr_solve_laplacian(const fr_laplacian_factor *factor, fr_quad *x) {
    const fr_laplacian_factor f = *factor;
    for (int64_t step = 0; step < f.steps; step++) {
        const fr_quad own = x[f.vertex[step]];
        for (int64_t k = f.starts[step]; k < f.starts[step + 1]; k++)
            x[f.shares[k].vertex] += f.shares[k].weight * own;
    }
    for (int64_t step = f.steps - 1; step >= 0; step--) {
        fr_quad own = x[f.vertex[step]] * f.inverse_pivots[step];
        for (int64_t k = f.starts[step]; k < f.starts[step + 1]; k++)
            own += f.shares[k].weight * x[f.shares[k].vertex];
        x[f.vertex[step]] = own;
    }
}

/* The radius of a span in several columns: a weighted selection among the points in a shell. */
#include "local/distance.h"

enum { BUCKETS = 256 }; /* of a histogram that stays in the first-level cache */

/* In a thinner shell the width of a bucket would underflow. */
static const double THINNEST_SHELL = 1e-300;

/* The points whose excess is from `low` to `high`. The span's last point is among them. */
typedef struct {
    query_location from;
    double low, high;
    double missing; /* the rank, less the counts of the points nearer than the shell */
    double *excess, *counts;
    int64_t size;
} shell;

static void collect(shell *s, fr_node node) {
    const fr_local_model *model = s->from.model;
    if (least_excess(&s->from, node) > s->high) return;
    if (greatest_excess(&s->from, node) < s->low) {
        s->missing -= model->node_counts[fr_node_number(model, node)];
    } else if (node.level) {
        for (int side = 0; side < fr_children(model, node); side++)
            collect(s, fr_child(node, side));
    } else {
        const double *counts = model->counts + node.index * LEAF;
        double excess[LEAF], low = s->low, high = s->high;
        leaf_excess(&s->from, node.index, -1, excess);
        vec inside = vset(0);
        for (int i = 0; i < LEAF; i += LANES)
            inside += vkeep((vmask)(vload(excess + i) < low), vload(counts + i));
        s->missing -= vsum(inside);
        int64_t size = s->size;
        for (int i = 0; i < LEAF; i++) {
            s->excess[size] = excess[i], s->counts[size] = counts[i];
            size += (excess[i] >= low) & (excess[i] <= high);
        }
        s->size = size;
    }
}

/* Keeps the bucket of a histogram that holds the span's last point, and narrows the shell to it. */
static void narrow(shell *s) {
    double histogram[BUCKETS] = {0}, low = s->low, scale = (BUCKETS - 1) / (s->high - low);
    int last = 0, chosen = 0;
    for (int64_t i = 0; i < s->size; i++) {
        int bucket = (int)((s->excess[i] - low) * scale);
        histogram[bucket] += s->counts[i];
        last = bucket > last ? bucket : last;
    }
    while (chosen < last && (histogram[chosen] < s->missing || histogram[chosen] == 0))
        s->missing -= histogram[chosen++];

    int64_t size = 0;
    s->low = INFINITY, s->high = 0;
    for (int64_t i = 0; i < s->size; i++) {
        double excess = s->excess[i];
        if ((int)((excess - low) * scale) != chosen) continue;
        s->excess[size] = excess, s->counts[size++] = s->counts[i];
        s->low = fr_lesser(s->low, excess), s->high = fr_greater(s->high, excess);
    }
    s->size = size;
}

static double radius(const fr_local_worker *worker, int64_t query, double low, double high) {
    const fr_local_model *model = worker->model;
    shell s = {.from = locate_query(worker, query),
               .missing = model->data.rank * model->count_scale,
               .excess = worker->point_values,
               .counts = worker->point_values + fr_nodes_at(model, 0) * LEAF};
    s.low = fr_greater(low * low * (1 - RADIUS_MARGIN) - s.from.outside, 0);
    s.high = fr_lesser(high * high * (1 + RADIUS_MARGIN) - s.from.outside,
                       greatest_excess(&s.from, fr_root(model)));
    /* Any node that holds enough points bounds the radius too. */
    for (fr_node node = fr_root(model); node.level;) {
        node = fr_child(node, nearer_side(&s.from, node));
        if (model->node_counts[fr_node_number(model, node)] < s.missing) break;
        s.high = fr_lesser(s.high, greatest_excess(&s.from, node));
    }
    collect(&s, fr_root(model));
    while (s.size && s.high - s.low > THINNEST_SHELL) narrow(&s);
    return sqrt(s.from.outside + s.high);
}

const fr_radius_kernels FR_KERNELS(fr_radius) = {radius};

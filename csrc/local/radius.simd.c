/* The radius of a span in several columns: a weighted selection among the points in a shell. */
#include "local/distance.h"

enum { BUCKETS = 256 }; /* of a histogram that stays in the first-level cache */

enum { MANY_LEAVES = 16 }; /* in a window, of which most then lie well inside it */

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
        uint64_t in_shell = 0; /* a bit for each point */
        FR_UNROLL for (int i = 0; i < LEAF; i += LANES) {
            const vec e = vload(excess + i);
            inside += vkeep((vmask)(e < low), vload(counts + i));
            in_shell |= (uint64_t)vlanes_set((vmask)(e >= low) & (vmask)(e <= high)) << i;
        }
        s->missing -= vsum(inside);
        int64_t size = s->size;
        for (; in_shell; in_shell &= in_shell - 1, size++) {
            const int i = __builtin_ctzll(in_shell);
            s->excess[size] = excess[i], s->counts[size] = counts[i];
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

static double last_excess(shell *s) {
    while (s->size && s->high - s->low > THINNEST_SHELL) narrow(s);
    return s->high;
}

/* As `collect`, with each leaf's points all at its least excess, or all at its greatest. */
static void collect_leaves(shell *s, fr_node node, bool at_greatest) {
    const fr_local_model *model = s->from.model;
    const double least = least_excess(&s->from, node);
    if (least > s->high) return;
    if (node.level) {
        for (int side = 0; side < fr_children(model, node); side++)
            collect_leaves(s, fr_child(node, side), at_greatest);
        return;
    }
    const double excess = at_greatest ? greatest_excess(&s->from, node) : least;
    s->excess[s->size] = fr_between(excess, s->low, s->high);
    s->counts[s->size++] = model->node_counts[node.index];
}

/* Makes an empty shell about as thin as a leaf is wide, without a look at any point. */
static void narrow_by_leaves(shell *s) {
    shell nearest = *s, farthest = *s;
    collect_leaves(&nearest, fr_root(s->from.model), false);
    s->low = last_excess(&nearest);
    collect_leaves(&farthest, fr_root(s->from.model), true);
    s->high = last_excess(&farthest);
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
    if (s.low == 0 && s.missing > MANY_LEAVES * model->node_counts[0]) narrow_by_leaves(&s);
    collect(&s, fr_root(model));
    return sqrt(s.from.outside + last_excess(&s));
}

const fr_radius_kernels FR_KERNELS(fr_radius) = {radius};

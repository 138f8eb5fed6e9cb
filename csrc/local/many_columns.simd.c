/* Local regression in several columns, for a group of neighbouring queries at a time.
 *
 * The group shares a centre, so the products of terms at a point serve all its queries. It walks
 * the tree: each query skips the nodes that are too far away to matter to it, and takes a node's
 * proxy points in place of its own where they serve. It then solves from its sums. */
#include "local/leaf_sums.h"
#include "local/proxy_sums.h"

/* By degree: the weight that a query may leave out, as a share of what it has in its own leaf,
 * and the width of a group in bandwidths, past which the shared centre costs too many digits. */
static const double NEGLIGIBLE[] = {1e-12, 1e-14, 1e-16}, WIDEST_GROUP[] = {20, 20, 6};

/* Across an indicator the weights fall so fast that a group needs its centre on one side. */
static const double WIDEST_INDICATOR = 3;

static const double LOG2_E = 1.4426950408889634;
static const double TRICUBE_ROUNDING = 1e-17; /* the error in a tricube weight near zero */

/* Under this total weight, the squares that were dropped could show in a variance. */
static const double LEAST_WEIGHT_FOR_VARIANCE = 1e-100;

static int64_t scratch(const fr_local_model *model) {
    return model->sums ? lay_out(&(group){.model = model}, NULL) : 0;
}

/* The queries whose cutoff includes some of the node. */
static query_set queries_near(const group *g, fr_node node) {
    query_set near = 0;
    for (int first = 0; first < g->count; first += LANES) {
        const vec squared = distances_to(g, fr_box(g->model, node), first).nearest;
        near |= vlanes_set((vmask)(squared <= vload(g->squared_cutoff + first))) << first;
    }
    return near;
}

static void walk(group *g, fr_node node, query_set queries) {
    queries &= queries_near(g, node);
    if (queries && g->takes_proxies && fr_proxies_of(g->model, node)) {
        const query_set smooth = queries & queries_for_proxies(g, node);
        if (smooth) add_proxies(g, node, smooth);
        queries &= ~smooth;
    }
    if (!queries) return;
    if (node.level == 1 && fr_children(g->model, node) == 2) {
        const query_set left = queries & queries_near(g, fr_child(node, 0));
        const query_set right = queries & queries_near(g, fr_child(node, 1));
        if (left) add_leaves(g, 2 * node.index, left == right ? 2 : 1, left);
        if (right && left != right) add_leaves(g, 2 * node.index + 1, 1, right);
    } else if (node.level) {
        for (int side = 0; side < fr_children(g->model, node); side++)
            walk(g, fr_child(node, side), queries);
    } else {
        add_leaves(g, node.index, 1, queries);
    }
}

/* A lower bound on the sum of a query's Gaussian weights. */
static double weight_in_own_leaf(const fr_local_worker *worker, int64_t query, double bandwidth) {
    query_location from = locate_query(worker, query);
    fr_node node = fr_root(worker->model);
    while (node.level) node = fr_child(node, nearer_side(&from, node));
    double excess[LEAF], scale = -0.5 / (bandwidth * bandwidth);
    leaf_excess(&from, node.index, fr_left_out(worker->queries, query), excess);
    vec sum = vset(0);
    for (int i = 0; i < LEAF; i += LANES) {
        vec k = vexp_negative((vload(excess + i) + from.outside) * scale);
        sum += k * vload(worker->model->weights + node.index * LEAF + i);
    }
    return vsum(sum);
}

static void place_query(const fr_local_worker *worker, group *g, int slot, bool prune) {
    const fr_local_model *model = g->model;
    int64_t columns = model->data.columns, query = g->query[slot];
    double width = g->bandwidth[slot] / g->unit, factor = 1 / (width * width);
    g->left_out[slot] = fr_left_out(worker->queries, query);
    g->squared_cutoff[slot] = width * width;
    g->by_proxy[slot] = 0;
    g->omitted[slot] = TRICUBE_ROUNDING * model->total_weight;
    if (model->data.kernel == FR_GAUSSIAN_KERNEL) {
        double own = prune ? weight_in_own_leaf(worker, query, g->bandwidth[slot]) : 0;
        double least = fr_greater(NEGLIGIBLE[model->data.degree] * own / model->total_weight,
                                  exp2(LEAST_EXPONENT));
        g->squared_cutoff[slot] *= -2 * log(least);
        g->omitted[slot] = least * model->total_weight;
        factor *= -0.5 * LOG2_E;
    }
    double *affine = g->affine + slot * (columns + 2), squared = 0;
    for (int64_t j = 0; j < columns; j++) {
        double at = (fr_coordinate(worker->queries, query, j) - g->centre[j]) * g->scale[j];
        g->at[j * GROUP + slot] = at;
        affine[j] = -2 * factor * at;
        squared += at * at;
    }
    affine[columns] = factor, affine[columns + 1] = factor * squared;
}

/* The largest |v[index]| within a bandwidth of the query. */
static double size_in_bandwidth(const group *g, int slot, int64_t index) {
    return index ? fabs(g->at[(index - 1) * GROUP + slot]) + g->bandwidth[slot] / g->unit : 1;
}

static bool solve(const fr_local_worker *worker, const group *g, int slot) {
    const fr_local_model *model = g->model;
    int64_t columns = model->data.columns, terms = model->terms;
    const double *sums = g->sums + slot * g->stride, *box = fr_box(model, fr_root(model));
    double *at = g->v, *farthest = g->v + columns + 1, cutoff = sqrt(g->squared_cutoff[slot]);
    at[0] = farthest[0] = 1;
    for (int64_t j = 0; j < columns; j++) {
        double side = fr_greater(box[columns + j] - g->centre[j], g->centre[j] - box[j]);
        at[j + 1] = g->at[j * GROUP + slot];
        farthest[j + 1] = fr_lesser(fabs(at[j + 1]) + cutoff, side * g->scale[j]);
    }
    for (int64_t a = 0; a < terms; a++) {
        double largest = farthest[model->factors[a].first] * farthest[model->factors[a].second];
        g->error_bounds[a] = SUM_ROUNDING * sums[model->sum_of[a * terms + a]] +
                             g->omitted[slot] * largest * largest;
        if (!g->by_proxy[slot]) continue;
        const double size = size_in_bandwidth(g, slot, model->factors[a].first) *
                            size_in_bandwidth(g, slot, model->factors[a].second);
        g->error_bounds[a] += PROXY_ERROR * g->by_proxy[slot] * size * size;
    }
    if (worker->queries->variance && sums[0] < LEAST_WEIGHT_FOR_VARIANCE) return false;
    const double *squares = g->squares + slot * g->stride;
    return fr_solve_normal(worker, &(fr_normal_equations){g->query[slot], sums, squares,
                                                          g->error_bounds, at, g->unit});
}

/* Takes queries for as long as they stay close together, and centres the group on them. */
static void form_group(const fr_local_worker *worker, group *g, int64_t first, int64_t count,
                       const double *bandwidths) {
    const fr_local_data *data = &g->model->data;
    double *low = g->centre, *high = g->scale;
    for (int64_t j = 0; j < data->columns; j++) low[j] = INFINITY, high[j] = -INFINITY;
    g->unit = INFINITY;
    for (g->count = 0; g->count < count; g->count++) {
        int64_t query = fr_query_at(worker->queries, first + g->count);
        double unit = fr_lesser(g->unit, bandwidths[g->count]);
        bool close = true;
        for (int64_t j = 0; j < data->columns; j++) {
            double q = fr_coordinate(worker->queries, query, j);
            double widest = g->model->two_valued[j] ? WIDEST_INDICATOR : WIDEST_GROUP[data->degree];
            close &= fr_greater(q - low[j], high[j] - q) * data->metric[j] <= widest * unit;
        }
        if (!close) break;
        for (int64_t j = 0; j < data->columns; j++) {
            double q = fr_coordinate(worker->queries, query, j);
            low[j] = fr_lesser(low[j], q), high[j] = fr_greater(high[j], q);
        }
        g->query[g->count] = query, g->bandwidth[g->count] = bandwidths[g->count], g->unit = unit;
    }
    for (int64_t j = 0; j < data->columns; j++) {
        g->centre[j] = low[j] + (high[j] - low[j]) / 2;
        g->scale[j] = data->metric[j] / g->unit;
    }
}

/* A span's radius differs between two queries by no more than their distance. */
static void find_bandwidths(const fr_local_worker *worker, int64_t first, int64_t count,
                            double *bandwidths) {
    const fr_local_data *data = &worker->model->data;
    const fr_local_queries *queries = worker->queries;
    for (int64_t i = 0; i < count; i++) {
        int64_t query = fr_query_at(queries, first + i);
        double low = 0, high = INFINITY;
        for (int64_t k = 0; data->rank > 0 && k < i; k++) {
            int64_t other = fr_query_at(queries, first + k);
            double squared = 0;
            for (int64_t j = 0; j < data->columns; j++) {
                double step = fr_coordinate(queries, query, j) - fr_coordinate(queries, other, j);
                squared += (step * data->metric[j]) * (step * data->metric[j]);
            }
            double distance = sqrt(squared) + RADIUS_MARGIN * bandwidths[k] + LEAST_BANDWIDTH;
            low = fr_greater(low, bandwidths[k] - distance);
            high = fr_lesser(high, bandwidths[k] + distance);
        }
        double found = data->rank > 0 ? fr_radius()->radius(worker, query, low, high)
                                      : fr_bandwidth_at(queries, first + i);
        bandwidths[i] = fr_between(found, LEAST_BANDWIDTH, MOST_BANDWIDTH);
    }
}

/* Leaves in the group the queries whose sums were not accurate enough, and returns whether any of
 * them took proxies. Without `prune` there are none, and no point is left out. */
static bool fit_group(const fr_local_worker *worker, group *g, bool prune) {
    const size_t bytes = (size_t)(g->count * g->stride) * sizeof *g->sums;
    g->wants_squares = worker->queries->variance;
    g->takes_proxies = prune && !g->wants_squares; /* a squared kernel is less smooth */
    for (int slot = 0; slot < g->count; slot++) place_query(worker, g, slot, prune);
    memset(g->sums, 0, bytes);
    if (g->wants_squares) memset(g->squares, 0, bytes);
    walk(g, fr_root(g->model), (query_set)(((uint64_t)1 << g->count) - 1));
    int left = 0;
    bool took_proxies = false;
    for (int slot = 0; slot < g->count; slot++) {
        if (solve(worker, g, slot)) continue;
        took_proxies |= g->by_proxy[slot] > 0;
        g->query[left] = g->query[slot], g->bandwidth[left++] = g->bandwidth[slot];
    }
    g->count = left;
    return took_proxies;
}

static void fit_queries(const fr_local_worker *worker, int64_t first, int64_t count) {
    double bandwidths[GROUP];
    find_bandwidths(worker, first, count, bandwidths);
    if (!worker->model->sums) {
        for (int64_t i = 0; i < count; i++)
            fr_local_qr()->fit_query(worker, fr_query_at(worker->queries, first + i),
                                     bandwidths[i]);
        return;
    }
    group g = {.model = worker->model};
    lay_out(&g, worker->group);
    if (g.model->proxies) find_exponents(&g);
    for (int64_t done = 0; done < count;) {
        form_group(worker, &g, first + done, count - done, bandwidths + done);
        done += g.count;
        const bool took_proxies = fit_group(worker, &g, true);
        /* A slope may rest on points of hardly any weight, such as those across an indicator.
         * Summing all points is still much quicker than QR. */
        if (took_proxies || (g.count && g.model->data.kernel == FR_GAUSSIAN_KERNEL))
            fit_group(worker, &g, false);
        for (int slot = 0; slot < g.count; slot++)
            fr_local_qr()->fit_query(worker, g.query[slot], g.bandwidth[slot]);
    }
}

const fr_many_columns_kernels FR_KERNELS(fr_many_columns) = {scratch, fit_queries};

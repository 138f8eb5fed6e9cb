/* Local sums in several columns, for a group of neighbouring queries at a time.
 *
 * The group shares a centre, so the products of terms at a point serve all its queries, and a
 * leaf's share of the sums is a matrix product: (queries x points) kernel values times (points x
 * sums) products. Each query skips the nodes that are too far away to matter to it. */
#include "local/distance.h"

/* The block of the matrix product that fits in the vector registers. */
enum { TILE_QUERIES = 3, TILE_SUMS = LANES < 4 ? 4 : LANES };

/* By degree: the weight that a query may leave out, as a share of what it has in its own leaf,
 * and the width of a group in bandwidths, past which the shared centre costs too many digits. */
static const double NEGLIGIBLE[] = {1e-12, 1e-14, 1e-16}, WIDEST_GROUP[] = {20, 20, 6};

/* Across an indicator the weights fall so fast that a group needs its centre on one side. */
static const double WIDEST_INDICATOR = 3;

static const double LOG2_E = 1.4426950408889634;
static const double LEAST_EXPONENT = -900;    /* of 2; keeps slow subnormals out of the sums */
static const double TRICUBE_ROUNDING = 1e-17; /* the error in a tricube weight near zero */

/* Smaller weights have squares that underflow, or are subnormal and slow. */
static const double LEAST_SQUARED_KERNEL = 0x1p-450;

/* Under this total weight, the squares that were dropped could show in a variance. */
static const double LEAST_WEIGHT_FOR_VARIANCE = 1e-100;

typedef struct {
    const fr_local_model *model;
    int count;
    int64_t query[GROUP], left_out[GROUP], stride;
    double bandwidth[GROUP], unit; /* the unit is the least of the bandwidths */
    double squared_cutoff[GROUP];  /* in units; points further away are left out */
    double omitted[GROUP];         /* a bound on the weight left out */

    double *centre, *scale; /* u = scale (x - centre) */
    double *at;             /* per column, u at each query */
    double *affine;         /* per query, the kernel's argument from u, |u|^2 and 1 */
    double *sums, *squares; /* per query */
    double *error_bounds, *v;

    /* For one leaf, LEAF values each. */
    double *u;        /* 1, the columns, then |u|^2 */
    double *terms;    /* the same memory as u up to degree 1 */
    double *kernel;   /* per active query */
    double *products; /* TILE_SUMS of them */
} group;

/* The next `count` doubles of `memory`, which is NULL when they are only being counted. */
static double *carve(double *memory, int64_t *used, int64_t count) {
    int64_t start = *used;
    *used += fr_padded(count);
    return memory ? memory + start : NULL;
}

static int64_t lay_out(group *g, double *memory) {
    int64_t used = 0, columns = g->model->data.columns, terms = g->model->terms;
    g->stride = fr_padded(g->model->sums);
    g->centre = carve(memory, &used, columns);
    g->scale = carve(memory, &used, columns);
    g->at = carve(memory, &used, columns * GROUP);
    g->affine = carve(memory, &used, (columns + 2) * GROUP);
    g->sums = carve(memory, &used, g->stride * GROUP);
    g->squares = carve(memory, &used, g->stride * GROUP);
    g->error_bounds = carve(memory, &used, terms);
    g->v = carve(memory, &used, 2 * (columns + 1));
    g->u = carve(memory, &used, (columns + 2) * LEAF);
    g->terms = g->model->data.degree == 2 ? carve(memory, &used, terms * LEAF) : g->u;
    g->kernel = carve(memory, &used, GROUP * LEAF);
    g->products = carve(memory, &used, TILE_SUMS * LEAF);
    return used;
}

static int64_t scratch(const fr_local_model *model) {
    return model->sums ? lay_out(&(group){.model = model}, NULL) : 0;
}

/* 2^x for x < 1000, to 2e-14. A relative error in the weights is not amplified by the solve. */
FR_INLINE vec vexp2_weight(vec x) {
    static const double chebyshev[] = {
        1.0000000000000135,    0.6931471805599462,    0.2402265069564034,    0.05550410866465167,
        0.009618129193934313,  0.0013333558200794592, 0.0001540343375125101, 1.5252672924850737e-05,
        1.325964524488711e-06, 1.0205905413765595e-07};
    vec rounded = x + ROUNDER, r = x - (rounded - ROUNDER), m = vset(chebyshev[9]);
    FR_UNROLL for (int i = 8; i >= 0; i--) m = vfma(m, r, vset(chebyshev[i]));
    return vkeep((vmask)(x > LEAST_EXPONENT), (vec)((vbits)m + ((vbits)rounded << 52)));
}

static void load_leaf(const group *g, int64_t leaf) {
    const fr_local_model *model = g->model;
    int64_t columns = model->data.columns;
    double *squared = g->u + (columns + 1) * LEAF;
    for (int i = 0; i < LEAF; i += LANES) vstore(g->u + i, vset(1)), vstore(squared + i, vset(0));
    for (int64_t j = 0; j < columns; j++) {
        const double *x = fr_leaf_column(model, leaf, j);
        double *to = g->u + (j + 1) * LEAF, centre = g->centre[j], scale = g->scale[j];
        for (int i = 0; i < LEAF; i += LANES) {
            vec u = (vload(x + i) - centre) * scale;
            vstore(to + i, u), vstore(squared + i, vfma(u, u, vload(squared + i)));
        }
    }
    for (int64_t a = 0; g->terms != g->u && a < model->terms; a++) {
        const double *first = g->u + model->factors[a].first * LEAF;
        const double *second = g->u + model->factors[a].second * LEAF;
        double *to = g->terms + a * LEAF;
        for (int i = 0; i < LEAF; i += LANES) vstore(to + i, vload(first + i) * vload(second + i));
    }
}

FR_INLINE void evaluate_kernel(const group *g, int slot, double *kernel, bool gaussian) {
    enum { RUN = 8 };
    int64_t columns = g->model->data.columns;
    const double *affine = g->affine + slot * (columns + 2);
    for (int i = 0; i < LEAF; i += RUN * LANES) {
        const double *u = g->u + LEAF + i;
        vec e[RUN];
        FR_UNROLL for (int k = 0; k < RUN; k++) e[k] = vset(affine[columns + 1]);
        for (int64_t j = 0; j <= columns; j++, u += LEAF) {
            FR_UNROLL for (int k = 0; k < RUN; k++) e[k] =
                vfma(vset(affine[j]), vload(u + k * LANES), e[k]);
        }
        FR_UNROLL for (int k = 0; k < RUN; k++) {
            vec value = gaussian ? vexp2_weight(e[k]) : vtricube(vsqrt(vabs(e[k])), e[k]);
            vstore(kernel + i + k * LANES, value);
        }
    }
}

FR_INLINE void add_tile(const double *kernel, const double *products, double *const *sums,
                        int64_t first, int queries, int width) {
    vec tile[TILE_QUERIES][TILE_SUMS] = {0};
    _Pragma("GCC unroll 4") for (int i = 0; i < LEAF; i += LANES) {
        vec k[TILE_QUERIES];
        FR_UNROLL for (int q = 0; q < queries; q++) k[q] = vload(kernel + q * LEAF + i);
        FR_UNROLL for (int s = 0; s < width; s++) {
            vec product = vload(products + s * LEAF + i);
            FR_UNROLL for (int q = 0; q < queries; q++) tile[q][s] =
                vfma(k[q], product, tile[q][s]);
        }
    }
    FR_UNROLL for (int q = 0; q < queries; q++) {
        FR_UNROLL for (int s = 0; s < width; s += LANES)
            vadd_to(sums[q] + first + s, vsum_each(&tile[q][s]));
    }
}

FR_INLINE void add_products(const group *g, int64_t leaf, double *const *sums, int active,
                            int64_t first, int width) {
    const fr_local_model *model = g->model;
    const double *weights = model->weights + leaf * LEAF;
    for (int s = 0; s < width; s++) {
        fr_pair pair = model->products[first + s];
        const double *a =
            pair.first == model->terms ? model->y + leaf * LEAF : g->terms + pair.first * LEAF;
        const double *b = g->terms + pair.second * LEAF;
        double *to = g->products + s * LEAF;
        FR_UNROLL for (int i = 0; i < LEAF; i += LANES)
            vstore(to + i, vload(weights + i) * vload(a + i) * vload(b + i));
    }
    int q = 0;
    for (; q + TILE_QUERIES <= active; q += TILE_QUERIES)
        add_tile(g->kernel + q * LEAF, g->products, sums + q, first, TILE_QUERIES, width);
    if (active - q == 2) add_tile(g->kernel + q * LEAF, g->products, sums + q, first, 2, width);
    if (active - q == 1) add_tile(g->kernel + q * LEAF, g->products, sums + q, first, 1, width);
}

static void add_sums(const group *g, int64_t leaf, const int *slots, int active, double *all) {
    double *sums[GROUP];
    for (int q = 0; q < active; q++) sums[q] = all + slots[q] * g->stride;
    int64_t first = 0, count = g->model->sums;
    for (; count - first > TILE_SUMS / 2; first += TILE_SUMS)
        add_products(g, leaf, sums, active, first, TILE_SUMS);
    if (first < count) add_products(g, leaf, sums, active, first, TILE_SUMS / 2);
}

static void add_leaf(const group *g, int64_t leaf, const int *slots, int active, bool squares) {
    load_leaf(g, leaf);
    for (int q = 0; q < active; q++) {
        double *kernel = g->kernel + q * LEAF;
        if (g->model->data.kernel == FR_GAUSSIAN_KERNEL)
            evaluate_kernel(g, slots[q], kernel, true);
        else
            evaluate_kernel(g, slots[q], kernel, false);
        uint64_t own = (uint64_t)(g->left_out[slots[q]] - leaf * LEAF);
        if (own < LEAF) kernel[own] = 0;
    }
    add_sums(g, leaf, slots, active, g->sums);
    if (!squares) return;
    for (int i = 0; i < active * LEAF; i += LANES) {
        vec k = vload(g->kernel + i);
        k = vkeep((vmask)(k > LEAST_SQUARED_KERNEL), k);
        vstore(g->kernel + i, k * k);
    }
    add_sums(g, leaf, slots, active, g->squares);
}

/* Lists the queries whose cutoff includes some of the node, and counts them. */
static int queries_near(const group *g, fr_node node, int *slots) {
    int64_t columns = g->model->data.columns;
    const double *box = fr_box(g->model, node);
    int active = 0;
    for (int first = 0; first < g->count; first += LANES) {
        vec squared = vset(0);
        for (int64_t j = 0; j < columns; j++) {
            vec at = vload(g->at + j * GROUP + first);
            vec low = (vset(box[j]) - g->centre[j]) * g->scale[j];
            vec high = (vset(box[columns + j]) - g->centre[j]) * g->scale[j];
            vec gap = at - vmax(low, vmin(at, high));
            squared = vfma(gap, gap, squared);
        }
        for (int lane = 0; lane < LANES && first + lane < g->count; lane++) {
            slots[active] = first + lane;
            active += squared[lane] <= g->squared_cutoff[first + lane];
        }
    }
    return active;
}

static void walk(const group *g, fr_node node, bool squares) {
    int slots[GROUP], active = queries_near(g, node, slots);
    if (!active) return;
    if (!node.level) {
        add_leaf(g, node.index, slots, active, squares);
        return;
    }
    for (int side = 0; side < fr_children(g->model, node); side++)
        walk(g, fr_child(node, side), squares);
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

/* Leaves in the group the queries whose sums were not accurate enough. */
static void fit_group(const fr_local_worker *worker, group *g, bool prune) {
    bool squares = worker->queries->variance;
    for (int slot = 0; slot < g->count; slot++) place_query(worker, g, slot, prune);
    memset(g->sums, 0, (size_t)(g->count * g->stride) * sizeof *g->sums);
    if (squares) memset(g->squares, 0, (size_t)(g->count * g->stride) * sizeof *g->squares);
    walk(g, fr_root(g->model), squares);
    int left = 0;
    for (int slot = 0; slot < g->count; slot++) {
        if (solve(worker, g, slot)) continue;
        g->query[left] = g->query[slot], g->bandwidth[left++] = g->bandwidth[slot];
    }
    g->count = left;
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
    for (int64_t done = 0; done < count;) {
        form_group(worker, &g, first + done, count - done, bandwidths + done);
        done += g.count;
        fit_group(worker, &g, true);
        /* A slope may rest on points of hardly any weight, such as those across an indicator.
         * Summing all points is still much quicker than QR. */
        if (g.count && g.model->data.kernel == FR_GAUSSIAN_KERNEL) fit_group(worker, &g, false);
        for (int slot = 0; slot < g.count; slot++)
            fr_local_qr()->fit_query(worker, g.query[slot], g.bandwidth[slot]);
    }
}

const fr_many_columns_kernels FR_KERNELS(fr_many_columns) = {scratch, fit_queries};

/* Local sums in several columns, for a group of neighbouring queries at a time.
 *
 * The group shares a centre, so the products of terms at a point serve all its queries, and a
 * leaf's share of the sums is a matrix product: (queries x points) kernel values times (points x
 * sums) products. Each query skips the nodes that are too far away to matter to it, and takes
 * a node's proxy points in place of its own where they serve. */
#include "local/distance.h"
#include "local/proxies.h"

/* The block of the matrix product that fits in the vector registers. */
enum { TILE_QUERIES = 3, TILE_SUMS = LANES < 4 ? 4 : LANES };

/* Two leaves that serve the same queries are taken as one block, which halves the cost of adding
 * up the tiles' lanes. */
enum { BLOCK = 2 * LEAF };

/* Vectors whose kernel is evaluated side by side, to hide the latency of each one's steps. */
enum { RUN = 8 };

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

/* Proxies serve a Gaussian over a box whose longer half-side is at most this many bandwidths. The
 * tricube is not smooth at the query or at the window's end, so a box must lie within the window,
 * and this many half-sides from the query. Each sum is then off by at most PROXY_ERROR of the
 * node's weight, for terms of size 1 within a bandwidth. */
static const double GAUSSIAN_PROXY_RADIUS = 0.45, TRICUBE_PROXY_GAP = 2.5, PROXY_ERROR = 2e-14;

/* In a quadratic fit of two columns: the powers of one, without y and with it, and the sums,
 * padded. */
enum { POWERS_OF_U = 5, POWERS_WITH_Y = 3, GRID_SUMS = 24 };

/* Some queries of a group, as a bit for each slot. */
typedef uint32_t query_set;

typedef struct {
    const fr_local_model *model;
    bool takes_proxies, wants_squares;
    int count;
    int64_t query[GROUP], left_out[GROUP], stride;
    double bandwidth[GROUP], unit; /* the unit is the least of the bandwidths */
    double squared_cutoff[GROUP];  /* in units; points further away are left out */
    double omitted[GROUP];         /* a bound on the weight left out */
    double by_proxy[GROUP];        /* a bound on the weight that proxies stood for */
    /* With proxies, each sum's powers of the two columns. The first has POWERS_OF_U more for y. */
    fr_pair exponents[GRID_SUMS];

    double *centre, *scale; /* u = scale (x - centre) */
    double *at;             /* per column, u at each query */
    double *affine;         /* per query, the kernel's argument from u, |u|^2 and 1 */
    double *sums, *squares; /* per query */
    double *error_bounds, *v;

    /* For one block of `points`, in rows of BLOCK values. */
    int points;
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
    g->stride = fr_padded(g->model->sums) + FR_PAD; /* a tile adds whole vectors */
    g->centre = carve(memory, &used, columns);
    g->scale = carve(memory, &used, columns);
    g->at = carve(memory, &used, columns * GROUP);
    g->affine = carve(memory, &used, (columns + 2) * GROUP);
    g->sums = carve(memory, &used, g->stride * GROUP);
    g->squares = carve(memory, &used, g->stride * GROUP);
    g->error_bounds = carve(memory, &used, terms);
    g->v = carve(memory, &used, 2 * (columns + 1));
    g->u = carve(memory, &used, (columns + 2) * BLOCK);
    g->terms = g->model->data.degree == 2 ? carve(memory, &used, terms * BLOCK) : g->u;
    g->kernel = carve(memory, &used, GROUP * BLOCK);
    g->products = carve(memory, &used, TILE_SUMS * BLOCK);
    return used;
}

static int64_t scratch(const fr_local_model *model) {
    return model->sums ? lay_out(&(group){.model = model}, NULL) : 0;
}

/* Replaces each x < 1000 with 2^x, to 2e-14. A relative error in the weights is not amplified by
 * the solve. */
FR_INLINE void exp2_weights(vec x[RUN]) {
    static const double chebyshev[] = {
        1.0000000000000135,    0.6931471805599462,    0.2402265069564034,    0.05550410866465167,
        0.009618129193934313,  0.0013333558200794592, 0.0001540343375125101, 1.5252672924850737e-05,
        1.325964524488711e-06, 1.0205905413765595e-07};
    vec rounded[RUN], fraction[RUN];
    FR_UNROLL for (int k = 0; k < RUN; k++) {
        rounded[k] = x[k] + ROUNDER, fraction[k] = x[k] - (rounded[k] - ROUNDER);
        x[k] = vset(chebyshev[9]);
    }
    /* If this loop were unrolled, GCC would finish each vector before it began the next. */
    _Pragma("GCC unroll 1") for (int i = 8; i >= 0; i--) {
        FR_UNROLL for (int k = 0; k < RUN; k++) x[k] = vfma(x[k], fraction[k], vset(chebyshev[i]));
    }
    FR_UNROLL for (int k = 0; k < RUN; k++) {
        const vec power = (vec)((vbits)x[k] + ((vbits)rounded[k] << 52));
        x[k] = vkeep((vmask)(rounded[k] > ROUNDER + LEAST_EXPONENT), power);
    }
}

/* Replaces the kernel's arguments with its values. */
FR_INLINE void apply_kernel(bool gaussian, vec e[RUN]) {
    if (gaussian) exp2_weights(e);
    FR_UNROLL for (int k = 0; k < RUN * !gaussian; k++) e[k] = vtricube(vsqrt(vabs(e[k])), e[k]);
}

/* Puts the leaf's points in the block, from place `first` on. */
static void load_leaf(const group *g, int64_t leaf, int first) {
    const fr_local_model *model = g->model;
    int64_t columns = model->data.columns;
    double *rows = g->u + first, *squared = rows + (columns + 1) * BLOCK;
    for (int i = 0; i < LEAF; i += LANES) vstore(rows + i, vset(1)), vstore(squared + i, vset(0));
    for (int64_t j = 0; j < columns; j++) {
        const double *x = fr_leaf_column(model, leaf, j);
        const double centre = g->centre[j], scale = g->scale[j];
        double *to = rows + (j + 1) * BLOCK;
        for (int i = 0; i < LEAF; i += LANES) {
            vec u = (vload(x + i) - centre) * scale;
            vstore(to + i, u), vstore(squared + i, vfma(u, u, vload(squared + i)));
        }
    }
    for (int64_t a = 0; g->terms != g->u && a < model->terms; a++) {
        const double *left = rows + model->factors[a].first * BLOCK;
        const double *right = rows + model->factors[a].second * BLOCK;
        double *to = g->terms + first + a * BLOCK;
        for (int i = 0; i < LEAF; i += LANES) vstore(to + i, vload(left + i) * vload(right + i));
    }
}

FR_INLINE void evaluate_kernel(const group *g, int slot, double *kernel, bool gaussian) {
    int64_t columns = g->model->data.columns;
    const double *affine = g->affine + slot * (columns + 2);
    for (int i = 0, points = g->points; i < points; i += RUN * LANES) {
        const double *u = g->u + BLOCK + i;
        vec e[RUN];
        FR_UNROLL for (int k = 0; k < RUN; k++) e[k] = vset(affine[columns + 1]);
        for (int64_t j = 0; j <= columns; j++, u += BLOCK) {
            FR_UNROLL for (int k = 0; k < RUN; k++) e[k] =
                vfma(vset(affine[j]), vload(u + k * LANES), e[k]);
        }
        apply_kernel(gaussian, e);
        FR_UNROLL for (int k = 0; k < RUN; k++) vstore(kernel + i + k * LANES, e[k]);
    }
}

FR_INLINE void add_tile(const double *kernel, const double *products, double *const *sums,
                        int64_t first, int points, int queries, int width) {
    /* Zeroed one by one and copied out below, or GCC would keep the tile in memory. */
    vec tile[TILE_QUERIES][TILE_SUMS];
    FR_UNROLL for (int q = 0; q < queries; q++) {
        FR_UNROLL for (int s = 0; s < width; s++) tile[q][s] = vset(0);
    }
    _Pragma("GCC unroll 1") for (int i = 0; i < points; i += LANES) {
        vec k[TILE_QUERIES];
        FR_UNROLL for (int q = 0; q < queries; q++) k[q] = vload(kernel + q * BLOCK + i);
        FR_UNROLL for (int s = 0; s < width; s++) {
            vec product = vload(products + s * BLOCK + i);
            FR_UNROLL for (int q = 0; q < queries; q++) tile[q][s] =
                vfma(k[q], product, tile[q][s]);
        }
    }
    FR_UNROLL for (int q = 0; q < queries; q++) {
        FR_UNROLL for (int s = 0; s < width; s += LANES) {
            vec parts[LANES];
            FR_UNROLL for (int l = 0; l < LANES; l++) parts[l] =
                s + l < width ? tile[q][s + l] : vset(0);
            vadd_to(sums[q] + first + s, vsum_each(parts));
        }
    }
}

FR_INLINE void add_products(const group *g, int64_t leaf, double *const *sums, int active,
                            int64_t first, int width) {
    const fr_local_model *model = g->model;
    const int points = g->points;
    for (int s = 0; s < width; s++) {
        const fr_pair pair = model->products[first + s];
        const bool with_y = pair.first == model->terms;
        const double *weights = (with_y ? model->weighted_y : model->weights) + leaf * LEAF;
        const double *a = g->terms + (with_y ? 0 : pair.first) * BLOCK;
        const double *b = g->terms + pair.second * BLOCK;
        double *to = g->products + s * BLOCK;
        FR_UNROLL for (int i = 0; i < BLOCK; i += LANES) {
            if (i == LEAF && points == LEAF) break;
            vstore(to + i, vload(weights + i) * vload(a + i) * vload(b + i));
        }
    }
    int q = 0;
    for (; q + TILE_QUERIES <= active; q += TILE_QUERIES)
        add_tile(g->kernel + q * BLOCK, g->products, sums + q, first, points, TILE_QUERIES, width);
    if (active - q == 2)
        add_tile(g->kernel + q * BLOCK, g->products, sums + q, first, points, 2, width);
    if (active - q == 1)
        add_tile(g->kernel + q * BLOCK, g->products, sums + q, first, points, 1, width);
}

static void add_sums(const group *g, int64_t leaf, query_set queries, double *all) {
    double *sums[GROUP];
    int active = 0;
    for (; queries; queries &= queries - 1)
        sums[active++] = all + __builtin_ctz(queries) * g->stride;
    /* Tiles of about equal widths, since a narrow one would wait for its own additions. */
    const int64_t count = g->model->sums;
    for (int64_t first = 0, tiles = fr_ceil_div(count, TILE_SUMS); tiles; tiles--) {
        const int64_t width = (count - first) / tiles;
        FR_UNROLL for (int constant = 2; constant <= TILE_SUMS; constant++) {
            if (width == constant) add_products(g, leaf, sums, active, first, constant);
        }
        first += width;
    }
}

static void add_leaves(group *g, int64_t leaf, int count, query_set queries) {
    g->points = count * LEAF;
    for (int k = 0; k < count; k++) load_leaf(g, leaf + k, k * LEAF);
    double *kernel = g->kernel;
    for (query_set rest = queries; rest; rest &= rest - 1, kernel += BLOCK) {
        const int slot = __builtin_ctz(rest);
        if (g->model->data.kernel == FR_GAUSSIAN_KERNEL)
            evaluate_kernel(g, slot, kernel, true);
        else
            evaluate_kernel(g, slot, kernel, false);
        uint64_t own = (uint64_t)(g->left_out[slot] - leaf * LEAF);
        if (own < (uint64_t)g->points) kernel[own] = 0;
    }
    add_sums(g, leaf, queries, g->sums);
    if (!g->wants_squares) return;
    for (double *row = g->kernel; row < kernel; row += BLOCK) {
        for (double *at = row; at < row + g->points; at += LANES) {
            const vec k = vkeep((vmask)(vload(at) > LEAST_SQUARED_KERNEL), vload(at));
            vstore(at, k * k);
        }
    }
    add_sums(g, leaf, queries, g->squares);
}

/* The squared distances, in units, from LANES queries to the nearest and the farthest point of a
 * box. */
typedef struct {
    vec nearest, farthest;
} box_distances;

FR_INLINE box_distances distances_to(const group *g, const double *box, int first_slot) {
    const int64_t columns = g->model->data.columns;
    box_distances squared = {vset(0), vset(0)};
    for (int64_t j = 0; j < columns; j++) {
        const vec at = vload(g->at + j * GROUP + first_slot);
        const vec low = (vset(box[j]) - g->centre[j]) * g->scale[j];
        const vec high = (vset(box[columns + j]) - g->centre[j]) * g->scale[j];
        const vec gap = at - vmax(low, vmin(at, high)), span = vmax(at - low, high - at);
        squared.nearest = vfma(gap, gap, squared.nearest);
        squared.farthest = vfma(span, span, squared.farthest);
    }
    return squared;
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

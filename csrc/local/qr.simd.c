/* One query by modified Gram-Schmidt with pivoting on its weighted rows: right for any weights.
 *
 * Weights are relative to the nearest point's, and x and y are offsets from the heaviest point's,
 * so a point that outweighs the rest by any factor leaves no rounding in the other terms. Terms
 * enter by degree, and one that the earlier terms explain is left out. Where they all but explain
 * one, the solution is refined. */
#include "linalg/kernels.h"
#include "local/qr_refine.h"

/* A term is left out if its squared length falls to RANK_TOLERANCE of all that went into it, which
 * is a part in 1e10 of the length. Compressing rows drops only what is rounding. */
static const double RANK_TOLERANCE = 1e-20, ROUNDING_TOLERANCE = 1e-30;

/* Distances this close, relatively, tie. */
static const double DISTANCE_TIE = 1e-9;

/* Gaussian weights under exp(-UNDERFLOW_CUTOFF) of the nearest point's are zero. */
static const double UNDERFLOW_CUTOFF = 745;

/* A squared length below this may have lost digits to underflow. */
static const double LEAST_LENGTH = 1e-290;

/* A pivot that kept more than this share of its squared length loses too few digits to need
 * refining. Nor does a value whose estimated error is under UNREFINED_ERROR deviations of y. */
static const double WELL_SEPARATED = 1e-5, UNREFINED_ERROR = 1e-11;

static int64_t capacity_for(const fr_local_model *model) {
    return fr_padded(fr_min(model->data.rows, model->terms + QR_BLOCK)) + FR_PAD;
}

static double scratch(const fr_local_model *model) {
    double steps = (double)fr_min(model->data.rows, model->terms);
    return ((double)model->terms + 1) *
               ((double)capacity_for(model) + steps + 5 + REFINEMENT_SCRATCH) +
           (double)capacity_for(model) + (2 + FR_PAD) * ((double)model->data.columns + 1);
}

static void lay_out(problem *p) {
    int64_t width = p->model->terms + 1, columns = p->model->data.columns + 1;
    p->capacity = capacity_for(p->model);
    p->sqrt_weights = p->worker->point_values;
    p->rows = p->worker->qr;
    p->kernels = p->rows + width * p->capacity;
    p->offsets = p->kernels + p->capacity;
    p->upper = p->offsets + FR_PAD * columns;
    p->pivot_lengths = p->upper + width * fr_min(p->model->data.rows, p->model->terms);
    p->lengths = p->pivot_lengths + width;
    p->at_query = p->lengths + width;
    p->least_lengths = p->at_query + width;
    p->solution = p->least_lengths + width;
    p->refining = p->solution + width;
    p->at = p->refining + REFINEMENT_SCRATCH * width;
    p->scales = p->at + columns;
}

static void find_nearest(problem *p, fr_node node) {
    if (least_excess(&p->from, node) >= p->nearest) return;
    if (node.level) {
        int side = nearer_side(&p->from, node);
        find_nearest(p, fr_child(node, side));
        if (fr_children(p->model, node) == 2) find_nearest(p, fr_child(node, !side));
        return;
    }
    double excess[LEAF];
    leaf_excess(&p->from, node.index, p->left_out, excess);
    vec least = vset(p->nearest);
    for (int i = 0; i < LEAF; i += LANES) least = vmin(least, vload(excess + i));
    p->nearest = least_lane(least);
}

static void list_leaves(problem *p, fr_node node, double limit) {
    if (least_excess(&p->from, node) > limit) return;
    if (!node.level) p->worker->leaves[p->leaves++] = node.index;
    for (int side = 0; node.level && side < fr_children(p->model, node); side++)
        list_leaves(p, fr_child(node, side), limit);
}

/* The greatest excess of a point that counts. */
static double excess_limit(const problem *p) {
    double squared = p->bandwidth * p->bandwidth;
    if (p->model->data.kernel == FR_GAUSSIAN_KERNEL)
        return p->nearest + 2 * UNDERFLOW_CUTOFF * squared;
    if (p->is_window_empty) return p->nearest + 2 * DISTANCE_TIE * (p->nearest + p->from.outside);
    return squared * (1 - 2 * DISTANCE_TIE) - p->from.outside;
}

FR_INLINE vec sqrt_kernel(const problem *p, vec excess) {
    double inverse_square = 1 / (p->bandwidth * p->bandwidth);
    if (p->model->data.kernel == FR_GAUSSIAN_KERNEL)
        return vexp_negative((excess - p->nearest) * (-0.25 * inverse_square));
    if (p->is_window_empty) return vset(1);
    vec square = (excess + p->from.outside) * inverse_square;
    return vsqrt(vtricube(vsqrt(square), square));
}

/* Finds the square roots of the weights, and the heaviest point. False if no point has any weight.
 */
static bool find_weights(problem *p) {
    double limit = excess_limit(p), heaviest = 0;
    p->leaves = 0;
    list_leaves(p, fr_root(p->model), limit);
    for (int64_t k = 0; k < p->leaves; k++) {
        int64_t first = p->worker->leaves[k] * LEAF;
        double *sqrt_weights = p->sqrt_weights + k * LEAF;
        leaf_excess(&p->from, p->worker->leaves[k], p->left_out, sqrt_weights);
        vec most = vset(0);
        for (int i = 0; i < LEAF; i += LANES) {
            vec excess = vload(sqrt_weights + i),
                weight = ROW_SCALE * vsqrt(vload(p->weights + first + i));
            vec sqrt_weight = vkeep((vmask)(excess <= limit), weight * sqrt_kernel(p, excess));
            vstore(sqrt_weights + i, sqrt_weight), most = vmax(most, sqrt_weight);
        }
        if (vlargest(most) <= heaviest) continue;
        for (int i = 0; i < LEAF; i++) {
            if (sqrt_weights[i] > heaviest) heaviest = sqrt_weights[i], p->anchor = first + i;
        }
    }
    return heaviest > 0;
}

/* Returns the squared length of what is left. */
static double subtract_multiple(double *column, double factor, const double *pivot, int64_t count) {
    vec length = vset(0);
    for (int64_t i = 0; i < count; i += LANES) {
        vec left = vfma(vset(-factor), vload(pivot + i), vload(column + i));
        vstore(column + i, left), length += left * left;
    }
    return vsum(length);
}

static double supported_length(const problem *p, int64_t a) {
    return p->lengths[a] > p->least_lengths[a] ? p->lengths[a] : 0;
}

/* Among the terms of the lowest degree that the pivots do not explain, the longest; or -1. */
static int64_t next_pivot(const problem *p) {
    double longest = 0;
    for (int64_t a = 0; a < p->model->terms; a++) {
        if (longest > 0 && (a == 1 || a == p->model->data.columns + 1)) break;
        longest = fr_greater(longest, supported_length(p, a));
    }
    for (int64_t a = 0; longest > 0; a++) {
        if (NEAR_TIE * supported_length(p, a) >= longest) return a;
    }
    return -1;
}

/* Terms that have been pivots get a length of zero, and take no further part. */
static void orthogonalise(problem *p, double tolerance) {
    int64_t terms = p->model->terms, count = p->filled, most = fr_min(p->model->data.rows, terms);
    for (int64_t a = 0; a <= terms; a++) {
        const double *column = p->rows + a * p->capacity;
        bool skipped = a < terms && p->model->redundant[a];
        p->lengths[a] = skipped ? 0 : fr_dot(column, column, count);
        p->least_lengths[a] = tolerance * p->lengths[a] + LEAST_LENGTH;
    }
    int64_t chosen;
    for (p->steps = 0; p->steps < most && (chosen = next_pivot(p)) >= 0; p->steps++) {
        const double *pivot = p->rows + chosen * p->capacity;
        double *upper = p->upper + p->steps * (terms + 1), length = p->lengths[chosen];
        p->worker->pivots[p->steps] = chosen, p->pivot_lengths[p->steps] = length;
        p->lengths[chosen] = 0;
        for (int64_t a = 0; a <= terms; a++) {
            double *column = p->rows + a * p->capacity;
            upper[a] = 0;
            if (p->lengths[a] == 0) continue;
            upper[a] = fr_dot(pivot, column, count) / length;
            p->lengths[a] = subtract_multiple(column, upper[a], pivot, count);
            p->least_lengths[a] += upper[a] * (upper[a] * p->least_lengths[chosen]);
        }
    }
}

/* Makes room for more rows, by replacing those so far with their triangular factor. */
static void compress(problem *p) {
    orthogonalise(p, ROUNDING_TOLERANCE);
    int64_t width = p->model->terms + 1;
    p->filled = fr_padded(p->steps), p->compressed = true, p->residual += p->lengths[width - 1];
    for (int64_t step = 0; step < p->filled; step++) {
        double length = step < p->steps ? sqrt(p->pivot_lengths[step]) : 0;
        for (int64_t a = 0; a < width; a++)
            p->rows[a * p->capacity + step] = length > 0 ? length * p->upper[step * width + a] : 0;
        if (length > 0) p->rows[p->worker->pivots[step] * p->capacity + step] = length;
    }
}

static void factorise(problem *p) {
    const fr_local_model *model = p->model;
    p->filled = 0, p->compressed = false, p->residual = 0;
    for (int64_t k = 0; k < p->leaves; k++) {
        int64_t leaf = p->worker->leaves[k];
        for (int i = 0; i < LEAF; i += LANES) {
            vec sqrt_weight = vload(p->sqrt_weights + k * LEAF + i);
            if (vsum(sqrt_weight) == 0) continue;
            if (p->filled + LANES > p->capacity) compress(p);
            double *to = p->rows + p->filled;
            load_offsets(p, leaf, i);
            for (int64_t a = 0; a < model->terms; a++)
                vstore(to + a * p->capacity, sqrt_weight * term_of(p, a));
            vstore(to + model->terms * p->capacity,
                   sqrt_weight * y_offsets(p, leaf, i, sqrt_weight));
            if (p->worker->queries->variance) {
                vec kernel = sqrt_weight / vsqrt(vload(p->weights + leaf * LEAF + i));
                vstore(p->kernels + p->filled, vkeep((vmask)(sqrt_weight > 0.0), kernel));
            }
            p->filled += LANES;
        }
    }
    orthogonalise(p, RANK_TOLERANCE);
    p->residual += p->lengths[model->terms];
}

/* Factorises the rows under these weights. False if the window has none. */
static bool try_weights(problem *p, const double *weights, const double *y) {
    p->weights = weights, p->y = y;
    if (!find_weights(p)) return false;
    factorise(p);
    return true;
}

/* The variance sum l_i^2, with l built from the orthogonal columns. Going through them backwards
 * removes the rounding that heavy rows left in the later ones. */
static double variance_from_columns(const problem *p) {
    double *l = p->rows + p->model->terms * p->capacity;
    memset(l, 0, (size_t)p->filled * sizeof *l);
    for (int64_t step = p->steps; step--;) {
        const double *column = p->rows + p->worker->pivots[step] * p->capacity;
        double present = fr_dot(column, l, p->filled) / p->pivot_lengths[step];
        subtract_multiple(l, present - p->at_query[step], column, p->filled);
    }
    for (int64_t i = 0; i < p->filled; i++) l[i] *= p->kernels[i];
    return fr_dot(l, l, p->filled);
}

/* The same from the points themselves, when `solution` solves G b = z for the query's terms z. */
static double variance_from_rows(const problem *p) {
    vec sum = vset(0);
    for (int64_t k = 0; k < p->leaves; k++) {
        int64_t leaf = p->worker->leaves[k];
        for (int i = 0; i < LEAF; i += LANES) {
            vec sqrt_weight = vload(p->sqrt_weights + k * LEAF + i);
            if (vsum(sqrt_weight) == 0) continue;
            load_offsets(p, leaf, i);
            vec l = residual_of(p, vset(0)) * sqrt_weight * sqrt_weight;
            sum += vkeep((vmask)(sqrt_weight > 0.0), l * l / vload(p->weights + leaf * LEAF + i));
        }
    }
    return vsum(sum);
}

/* Whether to refine. The rounding of a term in the heavy rows, times their residuals, changes its
 * coefficient by about eps |term| |residual| / |pivot|^2. That is large where only light rows tell
 * the term from the others. */
static bool rounding_may_show(const problem *p) {
    const fr_local_queries *queries = p->worker->queries;
    for (int64_t step = 0; step < p->steps; step++) {
        double size = p->least_lengths[p->worker->pivots[step]] / RANK_TOLERANCE;
        if (p->pivot_lengths[step] > WELL_SEPARATED * size) continue;
        double error = DBL_EPSILON * sqrt(size) * sqrt(p->residual) * fabs(p->at_query[step]);
        if (error > UNREFINED_ERROR || queries->slopes || queries->variance) return true;
    }
    return false;
}

static void store(problem *p, int64_t query) {
    const fr_local_model *model = p->model;
    const fr_local_queries *queries = p->worker->queries;
    p->at[0] = 1;
    for (int64_t j = 0; j < model->data.columns; j++)
        p->at[j + 1] = (fr_coordinate(queries, query, j) - anchor_x(p, j)) * p->scales[j];
    for (int64_t a = 0; a < model->terms; a++)
        p->lengths[a] = p->at[model->factors[a].first] * p->at[model->factors[a].second];
    double leverage =
        eliminate(p, p->lengths, p->at_query) * ROW_SCALE * ROW_SCALE * model->count_scale;
    const bool needs_refining = rounding_may_show(p);
    back_substitute(p, p->upper + model->terms, model->terms + 1, p->solution);
    if (needs_refining) refine(p, true);
    fr_store_polynomial(p->worker, query, p->solution, p->at, p->scales, 1, p->y[p->anchor]);

    if (model->data.kernel == FR_GAUSSIAN_KERNEL)
        leverage *= exp(0.5 * p->nearest / (p->bandwidth * p->bandwidth));
    if (queries->leverage) queries->leverage[query] = p->is_window_empty ? INFINITY : leverage;
    if (!queries->variance) return;
    back_substitute(p, p->at_query, 1, p->solution);
    memset(low_parts(p), 0, (size_t)model->terms * sizeof(double));
    if (needs_refining) refine(p, false);
    double variance =
        needs_refining || p->compressed ? variance_from_rows(p) : variance_from_columns(p);
    queries->variance[query] = variance * model->count_scale;
}

static double inverse_extent(const fr_local_model *model, int64_t column) {
    return fr_extent(model, column) > 0 ? 1 / fr_extent(model, column) : 0;
}

static void fit_query(const fr_local_worker *worker, int64_t query, double bandwidth) {
    const fr_local_model *model = worker->model;
    problem p = {.worker = worker,
                 .model = model,
                 .from = locate_query(worker, query),
                 .left_out = fr_left_out(worker->queries, query),
                 .bandwidth = bandwidth,
                 .nearest = INFINITY};
    lay_out(&p);
    for (int64_t j = 0; j < model->data.columns; j++) p.scales[j] = inverse_extent(model, j);
    find_nearest(&p, fr_root(model));
    p.is_window_empty = p.nearest > excess_limit(&p);
    if (try_weights(&p, model->weights, model->data.y) ||
        try_weights(&p, model->counts, model->data.plain_y))
        store(&p, query);
    else
        worker->queries->value[query] = NAN; /* the only point was left out, or counts underflow */
}

/* Factorises the terms that are made of indicators alone, over all points alike. The first round
 * finds redundant columns, which take every term with them, and the second redundant products. */
static void find_redundant(const fr_local_worker *worker, bool *redundant) {
    const fr_local_model *model = worker->model;
    problem p = {.worker = worker, .model = model, .y = model->data.plain_y};
    lay_out(&p);
    for (; p.leaves < fr_nodes_at(model, 0); p.leaves++) worker->leaves[p.leaves] = p.leaves;
    for (int64_t i = 0; i < p.leaves * LEAF; i++) p.sqrt_weights[i] = i < model->data.rows;
    for (int64_t j = 0; j < model->data.columns; j++)
        p.scales[j] = model->two_valued[j] ? inverse_extent(model, j) : 0;

    for (int degree = 1; degree <= model->data.degree; degree++) {
        factorise(&p);
        for (int64_t a = 1; a < model->terms; a++) {
            int64_t first = model->factors[a].first, second = model->factors[a].second;
            bool tried = model->two_valued[second - 1] &&
                         (!first || (degree == 2 && model->two_valued[first - 1]));
            for (int64_t step = 0; tried && step < p.steps; step++)
                tried = worker->pivots[step] != a;
            redundant[a] = tried || redundant[a] || redundant[first] || redundant[second];
        }
    }
}

const fr_local_qr_kernels FR_KERNELS(fr_local_qr) = {scratch, fit_query, find_redundant};

/* Building a model: scaled copies of y and the weights, the tree, and the lists of terms. */
#include "local/model.h"
#include "linalg/kernels.h"
#include "local/proxies.h"
#include "runtime/parallel.h"

#include <math.h>

enum { TASK_LEVEL = 5 }; /* a task summarises a node of this level, and all those under it */

/* Nothing smaller is scaled up to 1, since its inverse could overflow. */
static const double LEAST_SCALE = 1e-300;

static double *scaled_weights(fr_run *run, const fr_local_model *model, const double *weights) {
    double *scaled = fr_doubles(run, fr_round_up(model->data.rows, LEAF));
    for (int64_t i = 0; scaled && i < model->data.rows; i++)
        scaled[i] = weights[i] * model->count_scale;
    return scaled;
}

static fr_status scale_weights(fr_run *run, fr_local_model *model) {
    const fr_local_data *data = &model->data;
    double largest = LEAST_SCALE;
    for (int64_t i = 0; i < data->rows; i++) largest = fr_greater(largest, data->counts[i]);
    if (!isfinite(largest)) return FR_NOT_FINITE;
    model->count_scale = ldexp(0.5, -ilogb(largest));
    model->counts = scaled_weights(run, model, data->counts);
    model->weights =
        data->weights == data->counts ? model->counts : scaled_weights(run, model, data->weights);
    return run->status;
}

static fr_status scale_y(fr_run *run, fr_local_model *model) {
    int64_t rows = model->data.rows;
    const double *y = model->data.y, *weights = model->weights;
    double *scaled = model->y = fr_doubles(run, fr_round_up(rows, LEAF));
    FR_TRY(run->status);

    double low = INFINITY, high = -INFINITY, total = 0, sum = 0, squares = 0;
    for (int64_t i = 0; i < rows; i++) {
        if (weights[i] > 0) low = fr_lesser(low, y[i]), high = fr_greater(high, y[i]);
    }
    double range = high - low > LEAST_SCALE ? high - low : 1, shrink = 1 / range;
    for (int64_t i = 0; i < rows; i++) {
        total += weights[i];
        if (weights[i] > 0) sum += weights[i] * ((y[i] - low) * shrink);
    }
    model->total_weight = total;
    model->y_centre = low + sum / total * range;
    for (int64_t i = 0; i < rows; i++) {
        scaled[i] = weights[i] > 0 ? (y[i] - model->y_centre) * shrink : 0;
        squares += weights[i] * scaled[i] * scaled[i];
    }
    double deviation = squares > 0 ? sqrt(squares / total) : 1, stretch = 1 / deviation;
    for (int64_t i = 0; i < rows; i++) scaled[i] *= stretch;
    model->y_deviation = deviation * range;
    return isfinite(model->y_centre) && isfinite(model->y_deviation) ? FR_OK : FR_NOT_FINITE;
}

static fr_status weigh_y(fr_run *run, fr_local_model *model) {
    model->weighted_y = fr_doubles(run, fr_round_up(model->data.rows, LEAF));
    FR_TRY(run->status);
    for (int64_t i = 0; i < model->data.rows; i++)
        model->weighted_y[i] = model->weights[i] * model->y[i];
    return FR_OK;
}

static double *moments_of(const fr_local_model *model, fr_node node) {
    return model->moments + 2 * POWERS * fr_node_number(model, node);
}

static void summarise_leaf(const fr_local_model *model, fr_node leaf) {
    const int64_t columns = model->data.columns;
    double *box = model->boxes + 2 * columns * leaf.index;
    for (int64_t j = 0; j < columns; j++) {
        const double *x = fr_leaf_column(model, leaf.index, j);
        double low = x[0], high = x[0];
        for (int i = 1; i < LEAF; i++) low = fr_lesser(low, x[i]), high = fr_greater(high, x[i]);
        box[j] = low, box[columns + j] = high;
    }
    model->node_counts[leaf.index] = fr_linalg()->sum(model->counts + leaf.index * LEAF, LEAF);
    if (fr_has_moments(model, leaf))
        fr_one_column()->leaf_moments(model, leaf.index, moments_of(model, leaf));
}

/* With t = shift + ratio s, the sums of t^k follow from those of s^k by Pascal's triangle. */
static void add_child_moments(const fr_local_model *model, fr_node node, fr_node child) {
    fr_interval outer = fr_interval_of(fr_box(model, node));
    fr_interval inner = fr_interval_of(fr_box(model, child));
    double radius = outer.radius > 0 ? outer.radius : 1;
    double shift = (inner.centre - outer.centre) / radius, ratio = inner.radius / radius;
    const double *from = moments_of(model, child);
    double *to = moments_of(model, node), row[POWERS][2], power = 1;
    for (int k = 0; k < POWERS; k++, power *= ratio)
        row[k][0] = from[k] * power, row[k][1] = from[POWERS + k] * power;
    for (int k = 0; k < POWERS; k++) {
        to[k] += row[0][0], to[POWERS + k] += row[0][1];
        for (int i = 0; i + k + 1 < POWERS; i++) {
            for (int c = 0; c < 2; c++) row[i][c] = shift * row[i][c] + row[i + 1][c];
        }
    }
}

static void summarise_parent(const fr_local_model *model, fr_node node) {
    int64_t columns = model->data.columns, number = fr_node_number(model, node);
    int children = fr_children(model, node);
    const double *left = fr_box(model, fr_child(node, 0));
    const double *right = fr_box(model, fr_child(node, children - 1));
    double *box = model->boxes + 2 * columns * number;
    for (int64_t j = 0; j < columns; j++) {
        box[j] = fr_lesser(left[j], right[j]);
        box[columns + j] = fr_greater(left[columns + j], right[columns + j]);
    }
    for (int side = 0; side < children; side++) {
        fr_node child = fr_child(node, side);
        model->node_counts[number] += model->node_counts[fr_node_number(model, child)];
    }
    for (int side = 0; fr_has_moments(model, node) && side < children; side++)
        add_child_moments(model, node, fr_child(node, side));
}

/* Summarises the node, and those under it down to the level `lowest`. */
static void summarise(const fr_local_model *model, fr_node node, int lowest) {
    for (int side = 0; node.level > lowest && side < fr_children(model, node); side++)
        summarise(model, fr_child(node, side), lowest);
    node.level ? summarise_parent(model, node) : summarise_leaf(model, node);
}

static int task_level(const fr_local_model *model) { return (int)fr_min(TASK_LEVEL, model->top); }

static void summarise_subtree(void *model, int64_t index, int thread) {
    (void)thread;
    summarise(model, (fr_node){task_level(model), index}, 0);
}

static fr_status build_tree(fr_run *run, fr_local_model *model) {
    int64_t rows = model->data.rows, columns = model->data.columns;
    int64_t leaves = fr_ceil_div(rows, LEAF);
    for (int64_t nodes = leaves;; nodes = fr_ceil_div(nodes, 2), model->top++) {
        model->level_start[model->top + 1] = model->level_start[model->top] + nodes;
        if (nodes == 1) break;
    }
    int64_t nodes = model->level_start[model->top + 1];
    model->last_leaf = fr_doubles(run, columns * LEAF);
    model->boxes = fr_doubles(run, 2 * columns * nodes);
    model->node_counts = fr_doubles(run, nodes);
    if (columns == 1) model->moments = fr_doubles(run, 2 * POWERS * nodes);
    FR_TRY(run->status);

    for (int64_t j = 0; j < columns; j++) {
        for (int i = 0; i < LEAF; i++) {
            int64_t row = fr_min((leaves - 1) * LEAF + i, rows - 1);
            model->last_leaf[j * LEAF + i] = model->data.x[j * rows + row];
        }
    }
    double work = (double)rows * (columns == 1 ? 25 : 3 * (double)columns);
    FR_TRY(fr_parallel_for(run, fr_nodes_at(model, task_level(model)), work, summarise_subtree,
                           model));
    if (model->top > TASK_LEVEL) summarise(model, fr_root(model), TASK_LEVEL + 1);
    return FR_OK;
}

static fr_status list_terms(fr_run *run, fr_local_model *model) {
    int64_t columns = model->data.columns, degree = model->data.degree;
    model->terms = degree == 2 ? (columns + 1) * (columns + 2) / 2 : 1 + degree * columns;
    FR_TRY(fr_require_memory(run, 8 * fr_local_qr()->scratch(model)));
    model->factors = fr_alloc_unset(run, model->terms, sizeof(fr_pair));
    FR_TRY(run->status);
    fr_pair next = {0, 0};
    for (int64_t a = 0; a < model->terms; a++) {
        model->factors[a] = next;
        if (++next.second > columns) next.second = ++next.first;
    }
    return FR_OK;
}

static int64_t quadratic_term(int64_t columns, int64_t first, int64_t second) {
    return first * (2 * columns + 1 - first) / 2 + second;
}

/* Many pairs of quadratic terms have the same product; the one with its factors sorted stands for
 * them all. Requires a <= b, and the result is never a later pair. */
static fr_pair canonical_pair(const fr_local_model *model, int64_t a, int64_t b) {
    fr_pair left = model->factors[a], right = model->factors[b];
    if (model->data.degree < 2 || left.second <= right.first) return (fr_pair){a, b};
    int64_t columns = model->data.columns;
    return (fr_pair){quadratic_term(columns, left.first, right.first),
                     quadratic_term(columns, fr_min(left.second, right.second),
                                    fr_max(left.second, right.second))};
}

static fr_status list_sums(fr_run *run, fr_local_model *model) {
    int64_t terms = model->terms;
    if (model->data.columns > 1 && terms > fr_min(MOST_SUMMED_TERMS, model->data.rows))
        return FR_OK;
    model->products = fr_alloc(run, terms * (terms + 3) / 2, sizeof(fr_pair));
    int64_t *sum_of = model->sum_of = fr_alloc(run, terms * terms, sizeof(int64_t));
    FR_TRY(run->status);
    for (int64_t a = 0; a < terms; a++) {
        for (int64_t b = a; b < terms; b++) {
            fr_pair canonical = canonical_pair(model, a, b);
            int64_t *number = &sum_of[canonical.first * terms + canonical.second];
            if (canonical.first == a && canonical.second == b)
                model->products[ *number = model->sums++] = canonical;
            sum_of[a * terms + b] = sum_of[b * terms + a] = *number;
        }
    }
    for (int64_t a = 0; a < terms; a++) model->products[model->sums++] = (fr_pair){terms, a};
    return FR_OK;
}

/* In one column, a span's window is a run of points. Finds the end of that from each start. */
static fr_status find_windows(fr_run *run, fr_local_model *model) {
    int64_t rows = model->data.rows;
    model->window_end = fr_alloc_unset(run, rows, sizeof(int64_t));
    FR_TRY(run->status);
    /* Two running totals, because adding and subtracting in one would let rounding pile up. */
    double rank = model->data.rank * model->count_scale, before = 0, through = 0;
    for (int64_t start = 0, end = 0; start < rows; before += model->counts[start++]) {
        while (end < rows && (end <= start || through - before < rank))
            through += model->counts[end++];
        if (start && through - before < rank) break;
        model->window_end[model->windows++] = end - 1;
    }
    return FR_OK;
}

static fr_status find_indicators(fr_run *run, fr_local_model *model) {
    int64_t rows = model->data.rows, columns = model->data.columns, found = 0;
    model->two_valued = fr_alloc(run, columns, sizeof(bool));
    model->redundant = fr_alloc(run, model->terms, sizeof(bool));
    FR_TRY(run->status);
    const double *box = fr_box(model, fr_root(model));
    for (int64_t j = 0; j < columns; j++) {
        const double *x = model->data.x + j * rows;
        int64_t i = 0;
        while (i < rows && (x[i] == box[j] || x[i] == box[columns + j])) i++;
        found += model->two_valued[j] = i == rows;
    }
    if (!found) return FR_OK;
    fr_allocation *mark = fr_mark(run);
    fr_local_worker worker = {.model = model, .queries = &(fr_local_queries){0}};
    FR_TRY(fr_allocate_worker(run, &worker));
    fr_local_qr()->find_redundant(&worker, model->redundant);
    fr_release(run, mark);
    return FR_OK;
}

fr_status fr_local_build(fr_run *run, const fr_local_data *data, const fr_local_model **result) {
    fr_local_model *model = fr_alloc(run, 1, sizeof *model);
    FR_TRY(run->status);
    model->data = *data;
    FR_TRY(list_terms(run, model));
    FR_TRY(list_sums(run, model));
    FR_TRY(scale_weights(run, model));
    FR_TRY(scale_y(run, model));
    if (data->columns > 1) FR_TRY(weigh_y(run, model));
    FR_TRY(build_tree(run, model));
    FR_TRY(fr_build_proxies(run, model));
    FR_TRY(find_indicators(run, model));
    if (data->columns == 1 && data->rank > 0) FR_TRY(find_windows(run, model));
    *result = model;
    return FR_OK;
}

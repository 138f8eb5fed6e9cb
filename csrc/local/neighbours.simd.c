/* The distance from a query to its k-th nearest observation, for a small k. */
#include "local/distance.h"

#include <math.h>

/* Counts of observations need not be whole, and rounding must not decide whether they reach k. */
static const double COUNT_SLACK = 1e-9;

/* Crowded points on one side of a gap would carry their own slope far into it. With this factor
 * the other side has a say from about a twentieth of the way across. */
static const double GAP_FACTOR = 4;

static double observations_at(const fr_local_neighbours *wanted, int64_t point) {
    return wanted->observations ? wanted->observations[point] : 1;
}

/* In one column, walks outwards from the query, always to the nearer side. */
static double distance_in_one_column(const fr_local_data *data, const fr_local_neighbours *wanted,
                                     double q, int64_t *below) {
    int64_t left = fr_nearest_point(data, q, below), right = left;
    /* Where points are dense, the k around the nearest already lie within the least distance. */
    const int64_t half = wanted->k / 2;
    if (left >= half && left + half < data->rows &&
        data->metric[0] * fr_greater(q - data->x[left - half], data->x[left + half] - q) <=
            wanted->least)
        return wanted->least;
    double found = observations_at(wanted, left);
    while (found < wanted->k - COUNT_SLACK && right - left + 1 < data->rows) {
        bool leftwards =
            right + 1 == data->rows || (left && q - data->x[left - 1] < data->x[right + 1] - q);
        found += observations_at(wanted, leftwards ? --left : ++right);
    }
    return data->metric[0] * fr_greater(q - data->x[left], data->x[right] - q);
}

/* The geometric mean of the distances to the points on either side of the query, or 0. */
static double depth_in_gap(const fr_local_data *data, double q, int64_t below) {
    if (below + 1 == data->rows || q < data->x[below]) return 0;
    const double metric = data->metric[0];
    return sqrt(metric * (q - data->x[below]) * (metric * (data->x[below + 1] - q)));
}

/* The nearest points so far, in order: as few as hold k observations. */
typedef struct {
    query_location from;
    const fr_local_neighbours *wanted;
    int size;
    double excess[FR_MOST_NEIGHBOURS + 1], observations[FR_MOST_NEIGHBOURS + 1], total;
    double bound;  /* the excess of the last, once they hold k observations */
    double enough; /* a bound at which the search may stop */
} nearest_points;

static void insert(nearest_points *list, double excess, double observations) {
    const double k = list->wanted->k - COUNT_SLACK;
    int at = list->size++;
    for (; at && list->excess[at - 1] > excess; at--) {
        list->excess[at] = list->excess[at - 1];
        list->observations[at] = list->observations[at - 1];
    }
    list->excess[at] = excess, list->observations[at] = observations;
    list->total += observations;
    while (list->total - list->observations[list->size - 1] >= k)
        list->total -= list->observations[--list->size];
    if (list->total >= k) list->bound = list->excess[list->size - 1];
}

static void search(nearest_points *list, fr_node node) {
    if (list->bound <= list->enough || least_excess(&list->from, node) >= list->bound) return;
    if (node.level) {
        int side = nearer_side(&list->from, node);
        search(list, fr_child(node, side));
        if (fr_children(list->from.model, node) == 2) search(list, fr_child(node, !side));
        return;
    }
    double excess[LEAF];
    leaf_excess(&list->from, node.index, -1, excess);
    for (int i = 0; i < LEAF && list->bound > list->enough; i++) {
        if (excess[i] < list->bound)
            insert(list, excess[i], observations_at(list->wanted, node.index * LEAF + i));
    }
}

static double distance_in_tree(const fr_local_worker *worker, const fr_local_neighbours *wanted,
                               int64_t query) {
    nearest_points list = {
        .from = locate_query(worker, query), .wanted = wanted, .bound = INFINITY};
    list.enough = wanted->least * wanted->least - list.from.outside;
    search(&list, fr_root(worker->model));
    return sqrt(list.from.outside + list.excess[list.size - 1]);
}

static void find_distances(const fr_local_worker *worker, const fr_local_neighbours *wanted,
                           int64_t first, int64_t count) {
    const fr_local_data *data = &worker->model->data;
    const fr_local_queries *queries = worker->queries;
    int64_t below = 0;
    for (int64_t position = first; position < first + count; position++) {
        int64_t query = fr_query_at(queries, position);
        double distance = data->columns == 1
                              ? distance_in_one_column(data, wanted, queries->x[query], &below)
                              : distance_in_tree(worker, wanted, query);
        if (data->columns == 1)
            distance =
                fr_greater(distance, GAP_FACTOR * depth_in_gap(data, queries->x[query], below));
        queries->value[position] = fr_greater(distance, wanted->least);
    }
}

const fr_neighbour_kernels FR_KERNELS(fr_neighbours) = {find_distances};

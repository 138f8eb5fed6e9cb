/* Local sums in one column, for a vector of neighbouring queries at a time.
 *
 * Over a node of the tree, x = centre + radius t, the kernel is a polynomial in t: exactly for the
 * tricube, and to rounding for the Gaussian if the node is narrow. The node's stored moments then
 * give its sums, so a query costs O(log n). Sums are centred on the point nearest the query. */
#include "local/distance.h"

#include <math.h>

/* Gaussian weights under exp(-GAUSSIAN_CUTOFF) of the nearest point's are left out. That is 1e-21,
 * and the error bound allows for them. Beyond GAUSSIAN_UNDERFLOW bandwidths they are zero. */
static const double GAUSSIAN_CUTOFF = 48, GAUSSIAN_UNDERFLOW = 40;

/* Tricube weights this small, at the end of the window, are only rounding. */
static const double TRICUBE_ROUNDING = 1e-24;

/* By kernel, the most bandwidths from a query to its nearest point. Beyond it the Gaussian's
 * offsets lose digits and the tricube's window is all but empty, so the query gets QR. */
static const double LARGEST_GAP[] = {[FR_GAUSSIAN_KERNEL] = 1e4, [FR_TRICUBE_KERNEL] = 0.999};

/* SERIES terms give the Gaussian to rounding over a node of this radius in bandwidths. It is
 * steeper for a query in a gap, so the radius is divided by 1 + STEEPENING times the gap. The
 * squared kernel is narrower by about the root of 2. */
static const double SERIES_RADIUS = 0.75, STEEPENING = 0.3, SQUARED_NARROWING = 0.7;

/* Points that differ only by their rounding must not pass for a slope. With this share of x as the
 * error bound, PIVOT_TOLERANCE rejects a spread under about 3e-15 of x. */
static const double X_ROUNDING = 1e-19;

/* The tricube has no series for the points between a tile's queries, so they are kept this few. */
enum { TILE_POINTS = 4 * LEAF };

static void leaf_moments(const fr_local_model *model, int64_t leaf, double *moments) {
    fr_interval interval = fr_interval_of(fr_box(model, (fr_node){0, leaf}));
    double radius = interval.radius > 0 ? interval.radius : 1;
    const double *x = fr_leaf_column(model, leaf, 0), *y = model->y + leaf * LEAF;
    vec t[LEAF / LANES], power[LEAF / LANES];
    for (int i = 0; i < LEAF / LANES; i++) {
        t[i] = (vload(x + i * LANES) - interval.centre) / radius;
        power[i] = vload(model->weights + leaf * LEAF + i * LANES);
    }
    for (int k = 0; k < POWERS; k++) {
        vec sum = vset(0), sum_y = vset(0);
        for (int i = 0; i < LEAF / LANES; i++) {
            sum += power[i], sum_y += power[i] * vload(y + i * LANES);
            power[i] *= t[i];
        }
        moments[k] = vsum(sum), moments[POWERS + k] = vsum(sum_y);
    }
}

/* A tile has a query per lane. The anchor is the point nearest the query, `gap` bandwidths from
 * it. With u = scale (x - anchor), the kernel's argument is u + gap. */
typedef struct {
    vec query, bandwidth, anchor, scale, gap;
    double low, high;             /* no point outside counts for any lane */
    double inner_low, inner_high; /* tricube: all points inside count for every lane */
    double first, last;           /* the queries */
    double series_radius;         /* Gaussian: the largest radius of a node that the series fits */
} tile;

/* With k the kernel: sum k w u^j, sum k w y u^j, and a bound on the size of what was added into sum
 * k w u^(2 j). */
typedef struct {
    vec x[5], y[3], size[3];
} tile_sums;

FR_INLINE void add_leaf(const fr_local_model *model, const tile *t, int64_t leaf, tile_sums *sums,
                        int degree, bool gaussian, bool squared) {
    const double *x = model->data.x;
    int64_t first = leaf * LEAF, end = fr_min(model->data.rows, first + LEAF);
    while (first < end && x[first] < t->low) first++;
    while (first < end && x[end - 1] > t->high) end--;
    vec sum[5] = {0}, sum_y[3] = {0}, twice_gap = 2.0 * t->gap;
    for (int64_t i = first; i < end; i++) {
        vec u = (x[i] - t->anchor) * t->scale, d = u + t->gap;
        vec k = gaussian ? vexp_negative(-0.5 * u * (u + twice_gap)) : vtricube(vabs(d), d * d);
        vec power = (squared ? k * k : k) * model->weights[i];
        FR_UNROLL for (int j = 0; j <= 2 * degree; j++) {
            sum[j] += power;
            if (j <= degree) sum_y[j] = vfma(power, vset(model->y[i]), sum_y[j]);
            power *= u;
        }
    }
    FR_UNROLL for (int j = 0; j <= 2 * degree; j++) sums->x[j] += sum[j];
    FR_UNROLL for (int j = 0; j <= degree; j++) sums->y[j] += sum_y[j], sums->size[j] += sum[2 * j];
}

/* Writes the series of exp(-power ((d + h t)^2 - d^2) / 2) in t, by Hermite's recurrence. */
FR_INLINE void gaussian_series(vec d, vec h, double power, vec *c) {
    vec linear = -power * d * h, square = -power * h * h;
    c[0] = vset(1), c[1] = linear;
    _Pragma("GCC unroll 32") for (int k = 2; k < SERIES; k++) c[k] =
        vfma(linear * (1.0 / k), c[k - 1], square * (1.0 / k) * c[k - 2]);
}

/* Writes the 3 power + 1 coefficients of (1 - (d + h t)^3)^power. */
FR_INLINE void tricube_series(vec d, vec h, int power, vec *c) {
    vec g[4] = {1.0 - d * d * d, -3.0 * d * d * h, -3.0 * d * h * h, -h * h * h};
    FR_UNROLL for (int k = 0; k < 4; k++) c[k] = g[k];
    FR_UNROLL for (int top = 3; top < 3 * power; top += 3) {
        _Pragma("GCC unroll 32") for (int k = top + 3; k >= 0; k--) {
            vec sum = vset(0);
            FR_UNROLL for (int i = 0; i < 4; i++) {
                if (i <= k && k - i <= top) sum = vfma(g[i], c[k - i], sum);
            }
            c[k] = sum;
        }
    }
}

/* Adds factor sum k (offset + h t)^j to sums[j], for j <= top. */
FR_INLINE void add_series(const vec *c, int count, const double *moments, vec offset, vec h,
                          vec factor, int top, vec *sums) {
    vec row[5] = {0};
    for (int k = 0; k < count; k++) {
        FR_UNROLL for (int j = 0; j <= top; j++) row[j] = vfma(c[k], vset(moments[k + j]), row[j]);
    }
    FR_UNROLL for (int j = 0; j <= top; j++) row[j] *= factor, factor *= h;
    FR_UNROLL for (int j = 0; j <= top; j++) {
        sums[j] += row[0];
        FR_UNROLL for (int i = 0; i + j < top; i++) row[i] = vfma(offset, row[i], row[i + 1]);
    }
}

FR_INLINE void add_node(const fr_local_model *model, const tile *t, fr_node node, tile_sums *sums,
                        int degree, bool gaussian, bool squared) {
    fr_interval interval = fr_interval_of(fr_box(model, node));
    const double *moments = model->moments + 2 * POWERS * fr_node_number(model, node);
    vec offset = (interval.centre - t->anchor) * t->scale, h = interval.radius * t->scale;
    vec d = offset + t->gap, c[SERIES], factor = vset(1), size = vset(0);
    int power = squared ? 2 : 1, count = gaussian ? SERIES : 9 * power + 1;
    if (gaussian) {
        gaussian_series(d, h, power, c);
        factor = vexp_negative(-0.5 * power * offset * (d + t->gap));
        /* The series' last terms bound the rest of it, here in units of the sums' rounding. */
        size = (vabs(c[SERIES - 1]) + vabs(c[SERIES - 2] * h * h) / 4.0) / (4 * SUM_ROUNDING);
    } else {
        tricube_series(vabs(d), interval.centre > t->first ? h : -h, 3 * power, c);
    }
    add_series(c, count, moments, offset, h, factor, 2 * degree, sums->x);
    if (squared) return;
    add_series(c, count, moments + POWERS, offset, h, factor, degree, sums->y);
    for (int k = 0; k < count; k++) size += vabs(c[k]);
    size *= factor * moments[0];
    vec farthest = vabs(offset) + h;
    FR_UNROLL for (int j = 0; j <= degree; j++) sums->size[j] += size, size *= farthest * farthest;
}

FR_INLINE bool series_fits(const tile *t, const double *box, bool gaussian, bool squared) {
    if (gaussian)
        return box[1] - box[0] <= 2 * (squared ? SQUARED_NARROWING : 1) * t->series_radius;
    return (box[0] > t->last && box[1] < t->inner_high) ||
           (box[1] < t->first && box[0] > t->inner_low);
}

FR_INLINE void walk(const fr_local_model *model, const tile *t, tile_sums *sums, int degree,
                    bool gaussian, bool squared) {
    fr_node stack[MOST_LEVELS + 1];
    stack[0] = fr_root(model);
    *sums = (tile_sums){0};
    for (int depth = 1; depth;) {
        fr_node node = stack[--depth];
        const double *box = model->boxes + 2 * fr_node_number(model, node);
        if (box[1] < t->low || box[0] > t->high) continue;
        if (series_fits(t, box, gaussian, squared) && (gaussian || fr_has_moments(model, node))) {
            add_node(model, t, node, sums, degree, gaussian, squared);
        } else if (node.level) {
            for (int side = fr_children(model, node); side--;)
                stack[depth++] = fr_child(node, side);
        } else {
            add_leaf(model, t, node.index, sums, degree, gaussian, squared);
        }
    }
}

FR_INLINE void sum_for_kernel(const fr_local_model *model, const tile *t, tile_sums *sums,
                              bool gaussian, bool squared) {
    if (model->data.degree == 2 || squared)
        walk(model, t, sums, 2, gaussian, squared);
    else
        walk(model, t, sums, 1, gaussian, squared);
}

static void sum_tile(const fr_local_model *model, const tile *t, tile_sums *sums, bool squared) {
    if (model->data.kernel == FR_GAUSSIAN_KERNEL)
        squared ? sum_for_kernel(model, t, sums, true, true)
                : sum_for_kernel(model, t, sums, true, false);
    else
        squared ? sum_for_kernel(model, t, sums, false, true)
                : sum_for_kernel(model, t, sums, false, false);
}

/* Turns the sizes of the sums into bounds on their errors, with all that the walk left out. */
static void bound_errors(const fr_local_model *model, const tile *t, tile_sums *sums) {
    const fr_local_data *data = &model->data;
    vec omitted = vset(TRICUBE_ROUNDING), farthest = vset(2);
    if (data->kernel == FR_GAUSSIAN_KERNEL) {
        int64_t below = fr_point_below(data, t->low), above = fr_point_below(data, t->high) + 1;
        vec d = vabs(t->gap) + GAUSSIAN_UNDERFLOW;
        if (data->x[below] <= t->low) d = vmin(d, (t->query - data->x[below]) * t->scale);
        if (above < data->rows) d = vmin(d, (data->x[above] - t->query) * t->scale);
        omitted = vexp_negative(-0.5 * (d - t->gap) * (d + t->gap));
        farthest = d + vabs(t->gap);
    }
    omitted *= model->total_weight;
    farthest = vmin(farthest, fr_extent(model, 0) * t->scale);
    for (int j = 0; j <= data->degree; j++, omitted *= farthest * farthest)
        sums->size[j] = SUM_ROUNDING * sums->size[j] + omitted;
    vec rounding = X_ROUNDING * t->anchor * t->scale;
    sums->size[1] += sums->x[0] * rounding * rounding;
}

static void set_bounds(const fr_local_model *model, tile *t) {
    bool gaussian = model->data.kernel == FR_GAUSSIAN_KERNEL;
    vec half_width = (gaussian ? vsqrt(t->gap * t->gap + 2 * GAUSSIAN_CUTOFF) : vset(1)) / t->scale;
    vec low = t->query - half_width, high = t->query + half_width;
    t->low = least_lane(low), t->high = vlargest(high);
    t->inner_low = vlargest(low), t->inner_high = least_lane(high);
    t->first = least_lane(t->query), t->last = vlargest(t->query);
    t->series_radius = least_lane(SERIES_RADIUS / ((1.0 + STEEPENING * vabs(t->gap)) * t->scale));
}

/* normal.c's solution and bound for a straight line, in all lanes at once. NaN where it fails. */
FR_INLINE vec solve_linear(const tile *t, const tile_sums *s) {
    vec inverse = 1.0 / s->x[0], mean = s->x[1] * inverse, pivot = s->x[2] - mean * s->x[1];
    vec slope = (s->y[1] - mean * s->y[0]) / pivot, intercept = s->y[0] * inverse - mean * slope;
    vec l_slope = (-t->gap - mean) / pivot, first = vsqrt(s->size[0]), second = vsqrt(s->size[1]);
    vec sensitivity = vabs(inverse - mean * l_slope) * first + vabs(l_slope) * second;
    vec error = first + vabs(intercept) * first + vabs(slope) * second;
    vmask is_reliable = (vmask)(sensitivity * error <= VALUE_TOLERANCE) &
                        (vmask)(PIVOT_TOLERANCE * s->x[0] > s->size[0] + LEAST_PIVOT) &
                        (vmask)(PIVOT_TOLERANCE * pivot > s->size[1] + LEAST_PIVOT);
    return vselect(is_reliable, intercept - slope * t->gap, vset(NAN));
}

static void fit_tile(const fr_local_worker *worker, tile *t, const int64_t *queries, int count) {
    const fr_local_model *model = worker->model;
    tile_sums sums, squares;
    set_bounds(model, t);
    sum_tile(model, t, &sums, false);
    if (worker->queries->variance) sum_tile(model, t, &squares, true);
    bound_errors(model, t, &sums);

    int degree = model->data.degree;
    const fr_local_queries *wanted = worker->queries;
    bool only_values =
        !wanted->slopes && !wanted->variance && !wanted->leverage && !wanted->left_out;
    vec values = only_values && degree == 1 ? solve_linear(t, &sums) : vset(NAN);
    for (int lane = 0; lane < count; lane++) {
        wanted->value[queries[lane]] = model->y_centre + model->y_deviation * values[lane];
        if (!isnan(values[lane])) continue;
        double all[8], all_squares[5], error_bounds[3], at[2] = {1, -t->gap[lane]};
        for (int j = 0; j <= 2 * degree; j++) all[j] = sums.x[j][lane];
        for (int j = 0; j <= degree; j++)
            all[2 * degree + 1 + j] = sums.y[j][lane], error_bounds[j] = sums.size[j][lane];
        for (int j = 0; wanted->variance && j <= 2 * degree; j++)
            all_squares[j] = squares.x[j][lane];
        int64_t own = fr_left_out(wanted, queries[lane]);
        if (own >= 0) { /* it is the anchor, where u = 0 and the kernel is 1 */
            all[0] -= model->weights[own];
            all[2 * degree + 1] -= model->weights[own] * model->y[own];
            if (wanted->variance) all_squares[0] -= model->weights[own];
        }
        double bandwidth = t->bandwidth[lane];
        fr_normal_equations equations = {queries[lane], all, all_squares,
                                         error_bounds,  at,  bandwidth};
        if (!fr_solve_normal(worker, &equations))
            fr_local_qr()->fit_query(worker, queries[lane], bandwidth);
    }
}

FR_INLINE bool extends_further_left(const fr_local_model *model, int64_t window, double q) {
    return model->data.x[model->window_end[window]] - q <= q - model->data.x[window];
}

/* The distance from q to the far end of the nearest window that holds the span. That window is the
 * last that extends further left of q than right, or the next. Queries come in order, so it is
 * often among the NEAR that start at `last`, the previous query's. */
static double span_radius(const fr_local_model *model, double q, int64_t *last) {
    enum { NEAR = 6 };
    const double *x = model->data.x;
    const int64_t *end = model->window_end;
    int64_t at = *last;
    if (at + NEAR < model->windows && !extends_further_left(model, at + NEAR, q) &&
        (!at || extends_further_left(model, at, q))) {
        FR_UNROLL for (int k = 1; k < NEAR; k++) at += extends_further_left(model, *last + k, q);
    } else if (at + 1 < model->windows || !extends_further_left(model, at, q)) {
        at = 0;
        for (int64_t size = model->windows; size > 1; size -= size / 2)
            at += extends_further_left(model, at + size / 2, q) ? size / 2 : 0;
    }
    *last = at;
    int64_t next = fr_min(at + 1, model->windows - 1);
    return model->data.metric[0] * fr_lesser(fr_greater(q - x[at], x[end[at]] - q),
                                             fr_greater(q - x[next], x[end[next]] - q));
}

static void fit_queries(const fr_local_worker *worker, int64_t first, int64_t count) {
    const fr_local_model *model = worker->model;
    bool gaussian = model->data.kernel == FR_GAUSSIAN_KERNEL;
    tile t = {0};
    int64_t queries[LANES], first_point = 0, below = 0, window = 0;
    int filled = 0;
    for (int64_t position = first; position < first + count; position++) {
        int64_t query = fr_query_at(worker->queries, position);
        double q = worker->queries->x[query];
        double bandwidth = model->windows ? span_radius(model, q, &window)
                                          : fr_bandwidth_at(worker->queries, position);
        bandwidth = fr_between(bandwidth, LEAST_BANDWIDTH, MOST_BANDWIDTH);
        int64_t point = fr_nearest_point(&model->data, q, &below);
        double anchor = model->data.x[point], scale = model->data.metric[0] / bandwidth;
        double gap = (anchor - q) * scale;
        if (!(fabs(gap) < LARGEST_GAP[model->data.kernel]) || bandwidth == LEAST_BANDWIDTH) {
            fr_local_qr()->fit_query(worker, query, bandwidth);
            continue;
        }
        bool is_too_far = (q - t.query[0]) * fr_greater(scale, t.scale[0]) > 1 ||
                          (!gaussian && point - first_point > TILE_POINTS);
        if (filled == LANES || (filled && is_too_far))
            fit_tile(worker, &t, queries, filled), filled = 0;
        if (!filled) first_point = point;
        vmask rest = ~vfirst(filled); /* unused lanes repeat the last query */
        t.query = vselect(rest, vset(q), t.query);
        t.bandwidth = vselect(rest, vset(bandwidth), t.bandwidth);
        t.anchor = vselect(rest, vset(anchor), t.anchor);
        t.scale = vselect(rest, vset(scale), t.scale);
        t.gap = vselect(rest, vset(gap), t.gap);
        queries[filled++] = query;
    }
    if (filled) fit_tile(worker, &t, queries, filled);
}

const fr_one_column_kernels FR_KERNELS(fr_one_column) = {leaf_moments, fit_queries};

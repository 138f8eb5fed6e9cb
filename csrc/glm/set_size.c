#include "glm/set_size.h"
#include "design/select.h"
#include "optim/newton.h"
#include "optim/proximal_newton.h"

enum { LEAST_ROOM = 64 };                   /* columns: a smaller set is no faster */
static const double SMALL_DESIGN = 1 << 22; /* entries, below which memory is of no concern */
static const double MEMORY_SHARE = 0.65;   /* of the size of X, for a path's set and its matrices */
static const double ROUND_PROGRESS = 0.05; /* on a set that may yet prove wrong */
static const double MOSTLY_ZEROS = 0.1;    /* the share of its entries that such a design stores */
/* Cycles for each entry of a path's set, above which products cost less than a factor. */
static const double DEAR_FACTOR = 250;

static bool is_quadratic(const fr_glm_objective *o) { return o->family.loss->quadratic; }

static bool is_mostly_zeros(const fr_design *x) {
    return x->row_entries < MOSTLY_ZEROS * (double)x->columns;
}

bool fr_needs_all_columns(const fr_glm_objective *whole) {
    const fr_design *x = whole->data->x;
    return whole->covariance || x->columns <= 2 * LEAST_ROOM || !fr_can_select(x) ||
           fr_matrix_cost(&whole->base) <= 2;
}

bool fr_whole_matrix_pays(const fr_glm_objective *whole) {
    return is_quadratic(whole) && fr_matrix_cost(&whole->base) <= FR_PRODUCTS_TO_FINISH;
}

/* With many rows for each column in use, those that come in change little for the others. */
static bool settles_fast(const fr_glm_objective *whole, fr_census c) {
    return is_quadratic(whole) && whole->data->x->rows >= 6 * c.used &&
           c.wanting_outside <= c.used / 3;
}

/* Least squares needs no spare columns, and only one step on a set that is not the last, unless X
 * is so wide that a further pass over it would cost more than they do. */
static bool takes_short_rounds(const fr_glm_objective *whole, fr_census c) {
    return is_quadratic(whole) && whole->data->x->columns < 32 * fr_max(c.used, LEAST_ROOM);
}

double fr_next_set_progress(const fr_glm_objective *whole, fr_census c) {
    if (c.wanting_outside <= c.used / 8 || settles_fast(whole, c)) return 0;
    return takes_short_rounds(whole, c) ? 1 : ROUND_PROGRESS;
}

/* Beyond so many columns, a set saves too little time for the memory that it takes. */
static int64_t largest_set(const fr_design *x) {
    const bool small = (double)x->rows * x->row_entries < SMALL_DESIGN;
    return small || fr_selects_in_place(x) ? 3 * x->columns / 4 : x->columns / 2;
}

int64_t fr_next_set_size(const fr_glm_objective *whole, fr_census c, bool cold) {
    const fr_design *x = whole->data->x;
    /* With no penalty, a set far past the number of rows has many optima, and is slow to choose. */
    if (is_quadratic(whole) && whole->unpenalised == x->columns && x->rows < x->columns) {
        const int64_t room = fr_min(x->rows - c.used, fr_max(c.used, LEAST_ROOM));
        const int64_t size = c.used + fr_max(room, x->rows / 4 + 4);
        if (size <= x->columns / 2) return size;
    }
    if (c.used > 4 * largest_set(x) / 5) return x->columns;
    if (c.used + c.wanting > 3 * x->columns / 4 && x->rows > 8 * x->columns) return x->columns;
    /* Most that want in at first no longer do once the strongest are in. */
    int64_t most = fr_max(c.used, fr_min(x->columns / 32, x->rows));
    if (!cold) most = fr_max(most, x->rows / 8);
    int64_t spare = takes_short_rounds(whole, c) ? 0 : c.wanting / 3 + c.used / 4;
    if (settles_fast(whole, c)) spare = c.wanting; /* so that this set is the last */
    const int64_t size = c.used + fr_max(fr_min(most, c.wanting + spare), LEAST_ROOM);
    const bool dear_copy = size > x->columns / 3 && !fr_selects_in_place(x);
    if (!cold && dear_copy && fr_whole_matrix_pays(whole)) return x->columns;
    return fr_min(size, largest_set(x));
}

/* The columns whose copy and three matrices take that share of memory. */
static int64_t affordable_columns(const fr_design *x) {
    const double rows = (double)x->rows;
    const double room = MEMORY_SHARE * fmax(rows * (double)x->columns, SMALL_DESIGN);
    return (int64_t)((sqrt(rows * rows + 12 * room) - rows) / 6);
}

int64_t fr_path_set_size(const fr_design *x, int64_t used, int64_t near) {
    if (used > 2 * x->columns / 5) return x->columns;
    /* Among correlated columns, most that are near no longer are once the nearest are in. */
    int64_t most =
        fr_clamp(affordable_columns(x), used + used / 3 + LEAST_ROOM, 3 * used + 2 * LEAST_ROOM);
    /* Among mostly zeros, columns that are not in use have few entries, and cost next to nothing.
     */
    if (is_mostly_zeros(x)) near += near - used, most = 6 * used + 2 * LEAST_ROOM;
    return fr_min(fr_clamp(near, used + LEAST_ROOM / 2, most), x->columns / 2);
}

/* On mostly zeros, products are about as fast as a large matrix, which would be larger than X. */
int64_t fr_alphas_for_matrix(const fr_design *x, int64_t alphas) {
    return is_mostly_zeros(x) ? 1 : alphas;
}

int64_t fr_gram_room(const fr_glm_objective *whole, int64_t count) {
    const fr_design *x = whole->data->x;
    /* Growing past the room costs a new Gram matrix. */
    const int64_t ample = fr_max(9 * affordable_columns(x) / 8, 3 * count / 2);
    const int64_t room = fr_min(ample, fr_min(x->columns / 2, FR_LARGEST_MATRIX));
    const double rows = (double)x->rows, bytes = 8 * (double)room * (3 * (double)room + rows);
    const bool pays = is_quadratic(whole) && fr_suits_slots(x) && count <= room &&
                      fr_cholesky_work((double)count) <= DEAR_FACTOR * rows * (double)count &&
                      bytes < whole->base.run->memory_limit / 2;
    return pays ? room : 0;
}

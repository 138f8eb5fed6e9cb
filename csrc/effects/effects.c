#include "effects/effects.h"
#include "keys/slices.h"
#include "keys/sort.h"

enum { TASK_ROWS = 2048 }; /* in a task: enough to repay its start, and few enough to share out */

/* Sets `starts` if the codes never fall, as in a panel that is stored unit by unit. */
static bool is_grouped(fr_factor_codes factor, int64_t rows, int64_t *starts) {
    starts[0] = 0;
    int32_t last = 0;
    for (int64_t i = 0; i < rows; i++) {
        if (factor.codes[i] < last) return false;
        last = factor.codes[i];
        starts[last + 1] = i + 1;
    }
    for (int64_t g = 0; g < factor.levels; g++) starts[g + 1] = fr_max(starts[g], starts[g + 1]);
    return true;
}

/* Removes the dropped rows from `order`, and moves the groups' starts to match. */
static void leave_out(const uint8_t *dropped, int64_t groups, int64_t *starts, int64_t *order) {
    for (int64_t g = 0, place = 0, kept = 0; g < groups; starts[++g] = kept) {
        for (; place < starts[g + 1]; place++) {
            order[kept] = order[place];
            kept += !dropped[order[place]];
        }
    }
}

typedef struct {
    const fr_factor_codes *others;
    fr_effects *effects;
} gathering;

static void gather_codes(void *context, int64_t part, int64_t begin, int64_t end) {
    (void)part;
    const gathering *job = context;
    const fr_effects e = *job->effects;
    for (int64_t f = 0; f < e.others; f++) {
        const int32_t *codes = job->others[f].codes, first = (int32_t)e.firsts[f];
        for (int64_t place = begin; place < end; place++)
            e.codes[place * e.others + f] = first + codes[fr_row_at(&e, place)];
    }
}

fr_status fr_group_effects(fr_run *run, const fr_factor_codes *factors, int64_t count, int64_t rows,
                           const uint8_t *dropped, fr_effects *e) {
    *e = (fr_effects){.rows = rows, .groups = factors->levels, .others = count - 1};
    int64_t *starts = fr_alloc(run, e->groups + 1, sizeof *starts);
    e->firsts = fr_alloc(run, count, sizeof *e->firsts);
    e->task_starts = fr_alloc(run, rows / TASK_ROWS + 2, sizeof *e->task_starts);
    FR_TRY(run->status);
    if (dropped || !is_grouped(*factors, rows, starts)) {
        int64_t *order = fr_alloc_unset(run, rows, sizeof *order);
        FR_TRY(fr_sort_rows(run, factors->codes, rows, e->groups, NULL, order, starts));
        if (dropped) leave_out(dropped, e->groups, starts, order);
        e->order = order;
    }
    e->starts = starts, e->places = starts[e->groups];
    for (int64_t g = 0; g < e->groups; g++) {
        if (g + 1 == e->groups || starts[g + 1] - starts[e->task_starts[e->tasks]] >= TASK_ROWS)
            e->task_starts[++e->tasks] = g + 1;
    }
    for (int64_t f = 1; f < count; f++) e->firsts[f] = e->firsts[f - 1] + factors[f].levels;
    e->unknowns = e->firsts[e->others];
    e->codes = fr_alloc_unset(run, e->places * e->others, sizeof *e->codes);
    return fr_each_slice(run, e->places, fr_count_parts(run, e->places), gather_codes,
                         &(gathering){factors + 1, e});
}

typedef struct {
    const int64_t *order;
    const double *by_row;
    double *by_place;
} reordering;

static void reorder(void *context, int64_t part, int64_t begin, int64_t end) {
    (void)part;
    const reordering r = *(const reordering *)context;
    for (int64_t place = begin; place < end; place++) r.by_place[place] = r.by_row[r.order[place]];
}

fr_status fr_weights_by_place(fr_run *run, const fr_effects *e, const double *by_row,
                              const double **by_place) {
    *by_place = by_row;
    if (!by_row || !e->order) return FR_OK;
    reordering r = {e->order, by_row, fr_alloc_unset(run, e->places, sizeof(double))};
    *by_place = r.by_place;
    return fr_each_slice(run, e->places, fr_count_parts(run, e->places), reorder, &r);
}

/* A forest of disjoint sets, over two arrays of parents that are numbered as one. */
typedef struct {
    int32_t *first, *second;
    int64_t first_count, sets;
} forest;

static inline int32_t *parent_of(const forest *f, int64_t member) {
    return member < f->first_count ? f->first + member : f->second + (member - f->first_count);
}

/* Halves the path on its way. */
static inline int32_t root_of(const forest *f, int64_t member) {
    for (int32_t *parent; *(parent = parent_of(f, member)) != member; member = *parent)
        *parent = *parent_of(f, *parent);
    return (int32_t)member;
}

static inline void join(forest *f, int64_t a, int64_t b) {
    const int32_t root_a = root_of(f, a), root_b = root_of(f, b);
    if (root_a == root_b) return;
    *parent_of(f, fr_max(root_a, root_b)) = (int32_t)fr_min(root_a, root_b);
    f->sets--;
}

void fr_connected_sets(const fr_effects *e, int64_t a, int64_t b, int32_t *labels_a,
                       int32_t *labels_b) {
    /* A group of the first factor needs no member of its own: it joins the levels of its rows. */
    const int64_t count_a = a ? e->firsts[a] - e->firsts[a - 1] : 0;
    const int64_t members = count_a + e->firsts[b] - e->firsts[b - 1];
    const int64_t shift_b = count_a - e->firsts[b - 1], others = e->others;
    const int32_t *of_b = e->codes + b - 1;
    forest f = {labels_a, labels_b, count_a, members};
    for (int64_t k = 0; k < members; k++) *parent_of(&f, k) = (int32_t)k;
    for (int64_t g = 0; g < e->groups && f.sets > 1; g++) {
        for (int64_t place = e->starts[g]; place < e->starts[g + 1]; place++) {
            const int64_t linked = a ? e->codes[place * others + a - 1] - e->firsts[a - 1]
                                     : of_b[e->starts[g] * others] + shift_b;
            join(&f, linked, of_b[place * others] + shift_b);
        }
    }
    for (int64_t k = 0; k < members; k++) *parent_of(&f, k) = root_of(&f, k);
    for (int64_t g = 0; !a && g < e->groups; g++) {
        const bool empty = e->starts[g] == e->starts[g + 1];
        labels_a[g] = empty ? -1 : labels_b[of_b[e->starts[g] * others] + shift_b];
    }
}

/* Fixed effects: several factors, each with a coefficient for every level. D stands for all their
 * indicator columns, which are never formed.
 *
 * The rows are grouped by the first factor, which should be the largest. Its block of D'WD is
 * diagonal, so it is eliminated exactly: by subtracting each group's weighted mean. What remains is
 * the Schur complement S, with an unknown for each level of the other factors. */
#ifndef FR_EFFECTS_EFFECTS_H
#define FR_EFFECTS_EFFECTS_H

#include "runtime/run.h"

typedef struct {
    const int32_t *codes; /* each row's level; the caller owns them */
    int64_t levels;       /* some may have no rows */
} fr_factor_codes;

/* The run owns the arrays. A *place* is a row's position once they are grouped. */
typedef struct {
    int64_t rows, places;  /* all rows, and those that are kept */
    int64_t groups;        /* the levels of the first factor */
    const int64_t *starts; /* group g has the places from starts[g] to before starts[g + 1] */
    const int64_t *order;  /* the row at each place, or NULL if that is the place itself */
    int64_t others;        /* how many other factors there are */
    /* The levels of other factor f are the unknowns from firsts[f] to before firsts[f + 1]. */
    int64_t unknowns, *firsts;
    int32_t *codes;              /* [place][other factor]: the row's unknowns */
    int64_t tasks, *task_starts; /* ranges of groups that have about equally many rows */
} fr_effects;

/* Groups the rows whose entry in `dropped` is zero; all of them if it is NULL. */
fr_status fr_group_effects(fr_run *run, const fr_factor_codes *factors, int64_t count, int64_t rows,
                           const uint8_t *dropped, fr_effects *effects);

static inline int64_t fr_row_at(const fr_effects *e, int64_t place) {
    return e->order ? e->order[place] : place;
}

/* Weights by row, which may be NULL, as weights by place. The run owns any copy. */
fr_status fr_weights_by_place(fr_run *run, const fr_effects *effects, const double *by_row,
                              const double **by_place);

/* The connected sets of the graph in which each row links its levels of the factors a < b, counted
 * from the first. Every level of those two that has rows gets the same label as the others of its
 * set. The caller owns the labels. */
void fr_connected_sets(const fr_effects *effects, int64_t a, int64_t b, int32_t *labels_a,
                       int32_t *labels_b);

#endif

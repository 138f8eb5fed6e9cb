/* Approximate inverses of the Schur complement S, from the cheapest to the strongest. */
#ifndef FR_EFFECTS_PRECONDITIONER_H
#define FR_EFFECTS_PRECONDITIONER_H

#include "effects/laplacian.h"

typedef enum {
    /* Enough where units move freely between the levels. */
    FR_BY_DIAGONAL,
    /* Each other factor's own block of S is the Laplacian of a graph on its levels, which the
     * groups link. This factors those, for panels in which few units move between levels. */
    FR_BY_BLOCKS,
    /* Adds the bipartite graph of each two other factors, for poor connections between them. */
    FR_BY_PAIRS,
} fr_preconditioning;

/* Its memory is that of a run of its own, so that it can outlive what built it. */
typedef struct {
    fr_run memory;
    const fr_effects *effects;
    int64_t count;
    struct fr_preconditioner_part *parts; /* whose inverses are added */
    fr_quad *work;
} fr_schur_preconditioner;

/* Adds the parts of `kind`, which is not FR_BY_DIAGONAL, to those that p has. At first p is zeros
 * but for its effects. Free it with fr_release(&p->memory, NULL). `weights` are by place, or NULL.
 */
fr_status fr_strengthen(fr_run *run, fr_schur_preconditioner *p, fr_preconditioning kind,
                        const double *weights);

/* out = about S^-1 r, both [unknown][quads]. `diagonal` is used only while p has no parts. */
void fr_precondition_schur(const fr_schur_preconditioner *p, const double *diagonal, int64_t quads,
                           const fr_quad *r, fr_quad *out);

/* Lists the distinct unknowns that group g has among the other factors `first` to before `end`,
 * each with the weight of its rows there, and returns their number. `slots` has a zero for each
 * unknown, before and after. */
int64_t fr_group_cells(const fr_effects *effects, const double *weights, int64_t g, int64_t first,
                       int64_t end, int32_t *slots, fr_neighbour *cells);

#endif

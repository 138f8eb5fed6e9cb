#include "effects/preconditioner.h"

/* A factor with fewer levels adds too few small eigenvalues to be worth a graph of its pairs. */
enum { LEAST_PAIRED_LEVELS = 32 };

/* A Laplacian becomes the Gram matrix of two factors once the signs of the second are changed:
 * those of the unknowns from `negated` to before `negated_end`. */
struct fr_preconditioner_part {
    fr_laplacian_factor factor;
    int64_t negated, negated_end;
};

int64_t fr_group_cells(const fr_effects *e, const double *weights, int64_t g, int64_t first,
                       int64_t end, int32_t *slots, fr_neighbour *cells) {
    int32_t count = 0;
    for (int64_t place = e->starts[g]; place < e->starts[g + 1]; place++) {
        for (int64_t f = first; f < end; f++) {
            const int32_t unknown = e->codes[place * e->others + f];
            if (!slots[unknown])
                cells[count] = (fr_neighbour){unknown, 0}, slots[unknown] = ++count;
            cells[slots[unknown] - 1].weight += weights ? weights[place] : 1;
        }
    }
    for (int32_t k = 0; k < count; k++) slots[cells[k].vertex] = 0;
    return count;
}

static int64_t levels_of(const fr_effects *e, int64_t f) { return e->firsts[f + 1] - e->firsts[f]; }

static fr_status link_through_groups(fr_run *run, const fr_effects *e, const double *weights,
                                     fr_graph *graph) {
    int32_t *slots = fr_alloc(run, e->unknowns, sizeof *slots);
    fr_neighbour *cells = fr_alloc_unset(run, e->unknowns, sizeof *cells);
    FR_TRY(fr_new_graph(run, e->unknowns, e->places * e->others, graph));
    for (int64_t f = 0; f < e->others; f++) {
        for (int64_t g = 0; g < e->groups; g++)
            fr_add_eliminated(graph, cells, fr_group_cells(e, weights, g, f, f + 1, slots, cells));
        FR_TRY(fr_poll(run));
    }
    return FR_OK;
}

/* Neighbouring rows often have the same two levels, and then share an edge. */
static fr_status link_pair(fr_run *run, const fr_effects *e, const double *weights, int64_t a,
                           int64_t b, fr_graph *graph) {
    FR_TRY(fr_new_graph(run, e->unknowns, e->places, graph));
    double weight = 0;
    for (int64_t place = 0; place < e->places; place++) {
        const int32_t *own = e->codes + place * e->others, *next = own + e->others;
        weight += weights ? weights[place] : 1;
        if (place + 1 < e->places && next[a] == own[a] && next[b] == own[b]) continue;
        fr_add_edge(graph, own[a], own[b], weight);
        weight = 0;
    }
    return FR_OK;
}

/* From the blocks if b is zero, and otherwise from the other factors a and b. */
static fr_status add_part(fr_run *run, fr_schur_preconditioner *p, const double *weights, int64_t a,
                          int64_t b) {
    const fr_effects *e = p->effects;
    struct fr_preconditioner_part *part = p->parts + p->count++;
    fr_allocation *mark = fr_mark(run);
    fr_graph graph;
    FR_TRY(b ? link_pair(run, e, weights, a, b, &graph)
             : link_through_groups(run, e, weights, &graph));
    if (b) part->negated = e->firsts[b], part->negated_end = e->firsts[b + 1];
    FR_TRY(fr_factor_laplacian(run, &p->memory, &graph, &part->factor));
    fr_release(run, mark);
    return FR_OK;
}

static fr_status add_parts(fr_run *run, fr_schur_preconditioner *p, fr_preconditioning kind,
                           const double *weights) {
    const fr_effects *e = p->effects;
    if (kind == FR_BY_BLOCKS) {
        p->parts = fr_alloc(&p->memory, e->others * e->others, sizeof *p->parts);
        p->work = fr_alloc_unset(&p->memory, e->unknowns, sizeof *p->work);
        FR_TRY(p->memory.status);
        return add_part(run, p, weights, 0, 0);
    }
    for (int64_t b = 1; b < e->others; b++) {
        for (int64_t a = 0; a < b; a++) {
            if (fr_min(levels_of(e, a), levels_of(e, b)) >= LEAST_PAIRED_LEVELS)
                FR_TRY(add_part(run, p, weights, a, b));
        }
    }
    return FR_OK;
}

fr_status fr_strengthen(fr_run *run, fr_schur_preconditioner *p, fr_preconditioning kind,
                        const double *weights) {
    p->memory.memory_limit = run->memory_limit - run->memory_used;
    if (add_parts(run, p, kind, weights) == FR_OK || run->status) return run->status;
    run->memory_wanted = run->memory_used + p->memory.memory_wanted;
    return run->status = p->memory.status;
}

static void negate(const struct fr_preconditioner_part *part, fr_quad *x) {
    for (int64_t j = part->negated; j < part->negated_end; j++) x[j] = -x[j];
}

void fr_precondition_schur(const fr_schur_preconditioner *p, const double *diagonal, int64_t quads,
                           const fr_quad *r, fr_quad *out) {
    const int64_t unknowns = p->effects->unknowns;
    for (int64_t j = 0; j < unknowns; j++) {
        const double inverse = !p->count && diagonal[j] > 0 ? 1 / diagonal[j] : 0;
        for (int64_t q = 0; q < quads; q++) out[j * quads + q] = r[j * quads + q] * inverse;
    }
    for (const struct fr_preconditioner_part *part = p->parts; part < p->parts + p->count; part++) {
        for (int64_t q = 0; q < quads; q++) {
            for (int64_t j = 0; j < unknowns; j++) p->work[j] = r[j * quads + q];
            negate(part, p->work);
            fr_solve_laplacian(&part->factor, p->work);
            negate(part, p->work);
            for (int64_t j = 0; j < unknowns; j++) out[j * quads + q] += p->work[j];
        }
    }
}

#include "design/narrow.h"
#include "design/formats.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

enum { FADE_SPAN = 1 << 16 };

fr_status fr_narrow(fr_run *run, const fr_design *x, fr_narrowed *n) {
    const int64_t entries = fr_index_at(x->starts, x->rows, x->long_indices);
    const int64_t words = fr_ceil_div(x->columns, 64);
    *n = (fr_narrowed){*x, entries, fr_alloc_unset(run, fr_min(x->columns, entries + 1), 8)};
    n->design.indices = fr_alloc_unset(run, entries, x->long_indices ? 8 : 4);
    fr_allocation *mark = fr_mark(run);
    uint64_t *used = fr_alloc(run, words, sizeof *used);
    int64_t *before = fr_alloc_unset(run, words, sizeof *before);
    FR_TRY(run->status);
    used[0] = 1;
    for (int64_t at = 0; at < entries; at++) {
        uint64_t j = (uint64_t)fr_index_at(x->indices, at, n->design.long_indices);
        used[j / 64] |= (uint64_t)1 << j % 64;
    }
    n->design.columns = fr_narrower()->renumber(x, used, before, n);
    fr_release(run, mark);
    return FR_OK;
}

static void fade_span(void *context, int64_t index, int thread) {
    (void)thread;
    const fr_patch *p = context;
    const int64_t start = index * FADE_SPAN, count = fr_min(FADE_SPAN, p->width - 1 - start);
    for (int64_t k = 0; k < p->rows; k++) {
        double *heir = p->heir ? p->heir + k * (p->width - 1) + start : NULL;
        fr_narrower()->fade(p->whole + k * p->width + 1 + start, heir, count, p->keep);
    }
}

void fr_apply_patch(int threads, const fr_patch *patch) {
    fr_patch p = *patch;
    if (p.keep != 1) {
        fr_parallel_for(&(fr_run){.threads = threads}, fr_ceil_div(p.width - 1, FADE_SPAN),
                        (double)(p.rows * p.width), fade_span, &p);
    }
    for (int64_t k = 0; k < p.rows; k++, p.whole += p.width, p.part += p.count) {
        *p.whole *= p.keep;
        if (!p.places) fr_copy(p.part, p.whole, p.count);
        for (int64_t j = 0; p.places && j < p.count; j++) p.whole[p.places[j]] = p.part[j];
    }
}

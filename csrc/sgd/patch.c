#include "sgd/patch.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

/* Columns in a task, and in a page of memory. */
enum { FADE_SPAN = 1 << 16, PAGE = 512 };

/* heir += (1 - keep) values, unless it is NULL, and values *= keep. Pages of zeros are only read,
 * so memory that was never written stays unmapped. */
static void fade(double *values, double *heir, int64_t count, double keep) {
    for (int64_t start = 0; start < count; start += PAGE) {
        const int64_t some = fr_min(PAGE, count - start);
        if (fr_linalg()->largest(values + start, some) == 0) continue;
        if (heir) fr_axpy(1 - keep, values + start, heir + start, some);
        fr_scale(keep, values + start, values + start, some);
    }
}

static void fade_span(void *context, int64_t index, int thread) {
    (void)thread;
    const fr_patch *p = context;
    const int64_t start = index * FADE_SPAN, count = fr_min(FADE_SPAN, p->width - 1 - start);
    for (int64_t k = 0; k < p->rows; k++) {
        double *heir = p->heir ? p->heir + k * (p->width - 1) + start : NULL;
        fade(p->whole + k * p->width + 1 + start, heir, count, p->keep);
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

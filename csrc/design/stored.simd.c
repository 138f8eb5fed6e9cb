/* Each column gets a bit, so that even a million of them stay in the cache. A column's new number
 * is the count of the bits before its own. This file is built for each instruction set because
 * only the later ones count bits in one instruction. */
#include "design/stored.h"
#include "design/formats.h"
#include "design/select.h"
#include "runtime/parallel.h"

enum { TASK_ENTRIES = 1 << 14 };
/* Common words have neighbouring columns, and each change to their bits would wait for the last.
 * So entries take turns among copies of the bits, if there are enough entries to repay that. */
enum { COPIES = 4 };
enum { FEW_BITS = 4 }; /* are listed at a time, so that the loop over a word seldom goes on */
static const double ENTRY_WORK = 2; /* cycles */

typedef struct {
    const fr_design *x;
    int64_t tasks, words, copies;
    uint64_t *bits;  /* [thread][copy][word]. The first copy then receives them all. */
    int64_t *before; /* the count of the bits in the earlier words */
    void *indices;   /* the new ones */
} narrowing;

static int64_t start_of(const fr_design *x, int64_t row) {
    return fr_index_at(x->starts, row, x->long_indices);
}

static int64_t first_row(const narrowing *n, int64_t task) { return task * n->x->rows / n->tasks; }

FR_INLINE void mark_entries(bool wide, const narrowing *n, int64_t at, int64_t end, int thread) {
    const void *indices = n->x->indices;
    uint64_t *copies[COPIES];
    for (int k = 0; k < COPIES; k++)
        copies[k] = n->bits + (thread * n->copies + (k & (n->copies - 1))) * n->words;
    for (; at < end; at += COPIES) {
        FR_UNROLL for (int k = 0; k < COPIES; k++) {
            const uint64_t j = (uint64_t)fr_index_at(indices, fr_min(at + k, end - 1), wide);
            copies[k][j / 64] |= (uint64_t)1 << j % 64;
        }
    }
}

static void mark(void *context, int64_t task, int thread) {
    const narrowing *n = context;
    const fr_design *x = n->x;
    const int64_t first = first_row(n, task), end = first_row(n, task + 1);
    /* Rows that lie in order are read as one run of entries. */
    const int64_t step = x->index ? 1 : end - first;
    for (int64_t i = first; i < end; i += step) {
        const int64_t row = fr_stored_row(x, i), from = start_of(x, row);
        if (x->long_indices)
            mark_entries(true, n, from, start_of(x, row + step), thread);
        else
            mark_entries(false, n, from, start_of(x, row + step), thread);
    }
}

FR_INLINE int64_t new_number(const narrowing *n, uint64_t j) {
    return n->before[j / 64] + __builtin_popcountll(n->bits[j / 64] << (63 - j % 64)) - 1;
}

static void renumber(void *context, int64_t task, int thread) {
    (void)thread;
    const narrowing n = *(const narrowing *)context;
    const void *old = n.x->indices;
    const int64_t first = start_of(n.x, first_row(&n, task));
    const int64_t end = start_of(n.x, first_row(&n, task + 1));
    if (n.x->long_indices) {
        for (int64_t at = first; at < end; at++)
            ((int64_t *)n.indices)[at] = new_number(&n, ((const uint64_t *)old)[at]);
    } else {
        for (int64_t at = first; at < end; at++)
            ((int32_t *)n.indices)[at] = (int32_t)new_number(&n, ((const uint32_t *)old)[at]);
    }
}

static fr_status narrow(fr_run *run, const fr_design *x, const int64_t **columns, fr_design *part) {
    const double entries = (double)x->rows * x->row_entries, work = ENTRY_WORK * entries;
    narrowing n = {.x = x, .words = fr_padded(fr_ceil_div(x->columns, 64))};
    /* A task is worth a set of bits of its own. */
    n.tasks = fr_clamp((int64_t)entries / fr_max(TASK_ENTRIES, n.words), 1, x->rows);
    const int threads = fr_threads_for(run, n.tasks, work);
    n.copies = entries > (double)(COPIES * threads * n.words) ? COPIES : 1;
    n.bits = fr_alloc(run, threads * n.copies * n.words, sizeof *n.bits);
    n.before = fr_alloc_unset(run, n.words, sizeof *n.before);
    FR_TRY(fr_parallel_for(run, n.tasks, work, mark, &n));

    int64_t count = 0;
    n.bits[0] |= 1;
    for (int64_t copy = 1, words = n.words; copy < threads * n.copies; copy++) {
        for (int64_t word = 0; word < words; word++) n.bits[word] |= n.bits[copy * words + word];
    }
    for (int64_t word = 0, words = n.words; word < words; word++)
        n.before[word] = count, count += __builtin_popcountll(n.bits[word]);
    int64_t *listed = fr_alloc_unset(run, count + FEW_BITS, sizeof *listed);
    FR_TRY(run->status);
    *columns = listed;
    for (int64_t word = 0, words = n.words; word < words; word++) {
        int64_t *next = listed + n.before[word];
        uint64_t bits = n.bits[word];
        do { /* what is written past the word's last column, the next word overwrites */
            FR_UNROLL for (int k = 0; k < FEW_BITS; k++, bits &= bits - 1) *next++ =
                64 * word + __builtin_ctzll(bits | (uint64_t)1 << 63);
        } while (bits);
    }

    if (x->index) return fr_select_stored_columns(run, x, *columns, count, part);
    n.indices = fr_alloc_unset(run, start_of(x, x->rows) + FR_PAD, x->long_indices ? 8 : 4);
    *part = *x;
    part->columns = count, part->indices = n.indices;
    return fr_parallel_for(run, n.tasks, work, renumber, &n);
}

const fr_stored_kernels FR_KERNELS(fr_stored) = {narrow};

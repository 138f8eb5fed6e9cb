#include "groups/keys.h"
#include "runtime/parallel.h"

#include <string.h>

/* The rows are cut into a part for each thread, and parts into slices to answer interrupts. */
enum { SLICE = 1 << 19, ROW_WORK = 6, FIRST_BITS = 6 };

typedef void slice_task(void *context, int64_t part, int64_t begin, int64_t end);

typedef struct {
    int64_t rows, parts, done;
    slice_task *task;
    void *context;
} slices;

static void run_slice(void *context, int64_t part, int thread) {
    (void)thread;
    const slices *s = context;
    const int64_t begin = part * s->rows / s->parts + s->done;
    s->task(s->context, part, begin, fr_min(begin + SLICE, (part + 1) * s->rows / s->parts));
}

static int64_t count_parts(const fr_run *run, int64_t rows) {
    return fr_threads_for(run, rows, ROW_WORK * (double)rows);
}

static fr_status each_slice(fr_run *run, int64_t rows, int64_t parts, slice_task *task,
                            void *context) {
    slices s = {rows, parts, 0, task, context};
    for (; s.done * parts < rows; s.done += SLICE)
        FR_TRY(fr_parallel_for(run, parts, ROW_WORK * (double)rows, run_slice, &s));
    return run->status;
}

/* The tag is the item itself if that has 8 bytes or fewer, and otherwise its hash. */
typedef struct {
    uint64_t tag;
    int64_t taken; /* 1 + the code; zero in an empty slot */
} slot;

/* Open addressing. It grows on a worker thread, so its memory has a run of its own. */
typedef struct {
    _Alignas(64) fr_run memory;
    slot *slots;
    int64_t *first, count, room;
    int bits;
    int32_t *merged; /* each code's number in the first part's table */
} key_table;

typedef struct {
    const char *items;
    int64_t size;
    int32_t *codes;
    key_table *tables;
} coding;

static const uint64_t GOLDEN = 0x9e3779b97f4a7c15;

FR_INLINE uint64_t home(uint64_t tag, int bits) {
    return (tag ^ tag >> 32) * GOLDEN >> (64 - bits);
}

FR_INLINE uint64_t word_at(const char *item, size_t bytes) {
    uint64_t word = 0;
    memcpy(&word, item, bytes);
    return word;
}

FR_INLINE uint64_t tag_of(const char *item, int64_t size) {
    if (size <= 8) return word_at(item, (size_t)size);
    uint64_t hash = word_at(item + size - 8, 8);
    for (int64_t at = 0; at < size - 8; at += 8)
        hash = (hash ^ hash >> 29) * GOLDEN + word_at(item + at, 8);
    return hash;
}

FR_INLINE bool same_long_items(const char *a, const char *b, int64_t size) {
    uint64_t difference = word_at(a + size - 8, 8) ^ word_at(b + size - 8, 8);
    for (int64_t at = 0; at < size - 8; at += 8)
        difference |= word_at(a + at, 8) ^ word_at(b + at, 8);
    return !difference;
}

/* Small tables stay emptier, since a probe that misses costs more than their memory. */
static bool grow(key_table *t) {
    const int bits = t->slots ? t->bits + 2 : FIRST_BITS;
    const int64_t size = (int64_t)1 << bits, room = size / (bits <= 16 ? 4 : 2);
    if (room > INT32_MAX) fr_require_memory(&t->memory, (double)SIZE_MAX);
    slot *slots = fr_alloc(&t->memory, size, sizeof *slots);
    int64_t *first = fr_alloc_unset(&t->memory, room, sizeof *first);
    if (t->memory.status) return false;
    for (int64_t old = 0; t->slots && old < (int64_t)1 << t->bits; old++) {
        if (!t->slots[old].taken) continue;
        uint64_t at = home(t->slots[old].tag, bits);
        while (slots[at].taken) at = (at + 1) & (uint64_t)(size - 1);
        slots[at] = t->slots[old];
    }
    if (t->count) memcpy(first, t->first, (size_t)t->count * sizeof *first);
    t->slots = slots, t->first = first, t->bits = bits, t->room = room;
    return true;
}

/* The code of the item in `row`, which is added if it is new. The table must have room. */
FR_INLINE int32_t code_of(key_table *t, const char *items, int64_t size, int64_t row) {
    const uint64_t tag = tag_of(items + row * size, size);
    for (uint64_t at = home(tag, t->bits);; at = (at + 1) & (((uint64_t)1 << t->bits) - 1)) {
        slot *s = t->slots + at;
        if (!s->taken) {
            t->first[t->count++] = row;
            *s = (slot){tag, t->count};
        } else if (s->tag != tag ||
                   (size > 8 && !same_long_items(items + row * size,
                                                 items + t->first[s->taken - 1] * size, size))) {
            continue;
        }
        return (int32_t)(s->taken - 1);
    }
}

FR_INLINE void code_rows(const coding *c, int64_t size, key_table *t, int64_t begin, int64_t end) {
    const char *items = c->items;
    int32_t *codes = c->codes;
    for (int64_t i = begin; i < end; i++) {
        if (t->count == t->room && !grow(t)) return;
        codes[i] = code_of(t, items, size, i);
    }
}

static void code_slice(void *context, int64_t part, int64_t begin, int64_t end) {
    const coding *c = context;
    switch (c->size) {
    case 1: code_rows(c, 1, c->tables + part, begin, end); break;
    case 2: code_rows(c, 2, c->tables + part, begin, end); break;
    case 4: code_rows(c, 4, c->tables + part, begin, end); break;
    case 8: code_rows(c, 8, c->tables + part, begin, end); break;
    default: code_rows(c, c->size, c->tables + part, begin, end);
    }
}

static void translate(int32_t *codes, const int32_t *table, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) codes[i] = table[codes[i]];
}

static void merge_slice(void *context, int64_t part, int64_t begin, int64_t end) {
    const coding *c = context;
    if (part) translate(c->codes, c->tables[part].merged, begin, end);
}

static fr_status require_table(fr_run *run, const key_table *t) {
    if (!t->memory.status) return FR_OK;
    run->memory_wanted = t->memory.memory_wanted;
    return run->status = t->memory.status;
}

static fr_status code_and_merge(fr_run *run, coding *c, int64_t rows, int64_t parts) {
    key_table *all = c->tables;
    FR_TRY(each_slice(run, rows, parts, code_slice, c));
    for (key_table *t = all; t < all + parts; t++) FR_TRY(require_table(run, t));
    for (key_table *t = all + 1; t < all + parts; t++) {
        t->merged = fr_alloc_unset(run, t->count, sizeof *t->merged);
        for (int64_t k = 0; k < t->count; k++) {
            if (k % SLICE == 0) FR_TRY(fr_poll(run));
            if (all->count == all->room && !grow(all)) return require_table(run, all);
            t->merged[k] = code_of(all, c->items, c->size, t->first[k]);
        }
    }
    return each_slice(run, rows, parts, merge_slice, c);
}

fr_status fr_code_keys(fr_run *run, const void *items, int64_t rows, int64_t size, int32_t *codes,
                       const int64_t **first, int64_t *distinct) {
    const int64_t parts = count_parts(run, rows);
    coding c = {items, size, codes, fr_alloc(run, parts, sizeof(key_table))};
    FR_TRY(run->status);
    for (int64_t k = 0; k < parts; k++) c.tables[k].memory.memory_limit = run->memory_limit;
    if (code_and_merge(run, &c, rows, parts) == FR_OK) {
        int64_t *copy = fr_alloc_unset(run, c.tables->count, sizeof *copy);
        if (copy && rows) memcpy(copy, c.tables->first, (size_t)c.tables->count * sizeof *copy);
        *first = copy, *distinct = c.tables->count;
    }
    for (int64_t k = 0; k < parts; k++) fr_release(&c.tables[k].memory, NULL);
    return run->status;
}

typedef struct {
    int32_t *codes;
    const int32_t *table;
} recoding;

static void recode_slice(void *context, int64_t part, int64_t begin, int64_t end) {
    (void)part;
    const recoding *r = context;
    translate(r->codes, r->table, begin, end);
}

fr_status fr_recode_keys(fr_run *run, int32_t *codes, int64_t rows, const int32_t *table) {
    return each_slice(run, rows, count_parts(run, rows), recode_slice, &(recoding){codes, table});
}

typedef struct {
    const int32_t *codes;
    int64_t *places, ld; /* [part][group]: first a count, then where its next row goes */
    int64_t *order;
} sorting;

static void count_slice(void *context, int64_t part, int64_t begin, int64_t end) {
    const sorting s = *(const sorting *)context;
    int64_t *counts = s.places + part * s.ld;
    for (int64_t i = begin; i < end; i++) counts[s.codes[i]]++;
}

static void place_slice(void *context, int64_t part, int64_t begin, int64_t end) {
    enum { AHEAD = 16 };
    const sorting s = *(const sorting *)context;
    int64_t *places = s.places + part * s.ld;
    for (int64_t i = begin; i < end; i++) {
        if (i + AHEAD < end) __builtin_prefetch(s.order + places[s.codes[i + AHEAD]], 1);
        s.order[places[s.codes[i]]++] = i;
    }
}

fr_status fr_sort_rows(fr_run *run, const int32_t *codes, int64_t rows, int64_t groups,
                       int64_t *order, int64_t *starts) {
    const int64_t parts = fr_clamp(rows / groups, 1, count_parts(run, rows));
    const int64_t ld = fr_padded(groups);
    sorting s = {codes, fr_alloc(run, parts * ld, sizeof(int64_t)), ld, order};
    FR_TRY(each_slice(run, rows, parts, count_slice, &s));
    for (int64_t g = 0, next = 0; g < groups; g++) {
        starts[g] = next;
        for (int64_t *place = s.places + g; place < s.places + parts * ld; place += ld) {
            const int64_t count = *place;
            *place = next, next += count;
        }
    }
    starts[groups] = rows;
    return each_slice(run, rows, parts, place_slice, &s);
}

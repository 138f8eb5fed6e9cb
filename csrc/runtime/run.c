#include "runtime/run.h"
#include "runtime/system.h"

#include <stdlib.h>
#include <string.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum { ALIGNMENT = 64, LARGE = 1 << 17 /* bytes, from which malloc maps its own pages */ };

struct fr_allocation {
    fr_allocation *previous;
    double bytes;
    size_t capacity; /* at least `bytes` */
};

static fr_status refuse(fr_run *run, double bytes) {
    run->memory_wanted = run->memory_used + bytes;
    return run->status = FR_NO_MEMORY;
}

fr_status fr_require_memory(fr_run *run, double bytes) {
    FR_TRY(run->status);
    bool fits = run->memory_used + bytes <= run->memory_limit && bytes < (double)(SIZE_MAX / 2);
    return fits ? FR_OK : refuse(run, bytes);
}

/* Faulting in a large buffer 4 KiB at a time can cost more than the work done in it. */
static void prefer_huge_pages(char *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
    size_t skip = -(uintptr_t)start % 4096;
    if (bytes >= 4 << 20) madvise(start + skip, bytes - skip, MADV_HUGEPAGE);
#else
    (void)start, (void)bytes;
#endif
}

/* The bytes left over by alignment would hide a short overrun from AddressSanitizer. */
static void forbid(char *start, char *end) {
#ifdef __SANITIZE_ADDRESS__
    __asan_poison_memory_region(start, (size_t)(end - start));
#else
    (void)start, (void)end;
#endif
}

/* AddressSanitizer must see each release. */
static bool may_recycle(const fr_run *run) {
#ifdef __SANITIZE_ADDRESS__
    (void)run;
    return false;
#else
    return run->recycles;
#endif
}

/* The smallest spare that is large enough, or else new memory. Spares that are too small
 * have probably been outgrown, and are freed. */
static fr_allocation *obtain(fr_run *run, size_t bytes) {
    fr_allocation **best = NULL, *found;
    for (fr_allocation **at = &run->spares; bytes >= LARGE && *at; at = &(*at)->previous) {
        const size_t capacity = (*at)->capacity;
        if (capacity >= bytes && capacity <= 4 * bytes && (!best || capacity < (*best)->capacity))
            best = at;
    }
    if (best) {
        found = *best, *best = found->previous;
        return found;
    }
    for (fr_allocation **at = &run->spares; bytes >= LARGE && (found = *at);) {
        if (found->capacity < bytes)
            *at = found->previous, free(found);
        else
            at = &found->previous;
    }
    /* Room to grow costs nothing until it is written to. */
    const size_t capacity = run->recycles && bytes >= LARGE ? bytes + bytes / 2 : bytes;
    if (!(found = malloc(sizeof *found + ALIGNMENT + capacity))) return NULL;
    found->capacity = capacity;
    prefer_huge_pages((char *)(found + 1), capacity);
    return found;
}

void *fr_alloc_unset(fr_run *run, int64_t count, size_t size) {
    double bytes = (double)count * (double)size;
    if (fr_require_memory(run, bytes)) return NULL;
    fr_allocation *allocation = --run->until_failure ? obtain(run, (size_t)count * size) : NULL;
    if (!allocation) {
        refuse(run, bytes);
        return NULL;
    }
    allocation->previous = run->allocations, allocation->bytes = bytes;
    run->allocations = allocation;
    run->memory_used += bytes;
    char *room = (char *)(allocation + 1), *start = room + -(uintptr_t)room % ALIGNMENT;
    forbid(room, start);
    forbid(start + (size_t)count * size, room + ALIGNMENT + (size_t)count * size);
    return start;
}

void *fr_alloc(fr_run *run, int64_t count, size_t size) {
    void *memory = fr_alloc_unset(run, count, size);
    return memory ? memset(memory, 0, (size_t)count * size) : NULL;
}

fr_status fr_append(fr_run *run, double value, double **list, int64_t *count, int64_t *room) {
    if (*count == *room) {
        double *longer = fr_doubles(run, 4 * *room + 32);
        FR_TRY(run->status);
        if (*count) memcpy(longer, *list, (size_t)*count * sizeof *longer);
        *list = longer, *room = 4 * *room + 32;
    }
    (*list)[(*count)++] = value;
    return FR_OK;
}

void fr_release(fr_run *run, fr_allocation *mark) {
    while (run->allocations != mark) {
        fr_allocation *last = run->allocations;
        run->allocations = last->previous;
        run->memory_used -= last->bytes;
        if (last->capacity >= LARGE && may_recycle(run))
            last->previous = run->spares, run->spares = last;
        else
            free(last);
    }
    for (fr_allocation *spare; !mark && (spare = run->spares); free(spare))
        run->spares = spare->previous;
}

fr_status fr_poll(fr_run *run) {
    if (run->status || !run->interrupted) return run->status;
    double now = fr_seconds();
    if (now < run->next_poll) return FR_OK;
    /* The first call only starts the clock, so a short run never calls the host. */
    if (run->next_poll > 0 && run->interrupted(run->host)) run->status = FR_INTERRUPTED;
    run->next_poll = fr_seconds() + 0.05;
    return run->status;
}

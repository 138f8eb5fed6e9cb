/* Hashing items of any size by their bytes, for labels and for group keys. */
#ifndef FR_HASHES_H
#define FR_HASHES_H

#include "simd/isa.h"

#include <string.h>

static const uint64_t FR_GOLDEN = 0x9e3779b97f4a7c15;

FR_INLINE uint64_t fr_word_at(const char *item, size_t bytes) {
    uint64_t word = 0;
    memcpy(&word, item, bytes);
    return word;
}

/* The item itself if it has 8 bytes or fewer, and otherwise a hash of it. */
FR_INLINE uint64_t fr_hash_of(const char *item, int64_t size) {
    if (size <= 8) return fr_word_at(item, (size_t)size);
    uint64_t hash = fr_word_at(item + size - 8, 8);
    for (int64_t at = 0; at < size - 8; at += 8)
        hash = (hash ^ hash >> 29) * FR_GOLDEN + fr_word_at(item + at, 8);
    return hash;
}

/* Where to look for a tag first, in a table of 2^bits slots. */
FR_INLINE uint64_t fr_home_slot(uint64_t tag, int bits) {
    return (tag ^ tag >> 32) * FR_GOLDEN >> (64 - bits);
}

/* Whether two items that have the same tag are the same. */
FR_INLINE bool fr_same_items(const char *a, const char *b, int64_t size) {
    if (size <= 8) return true;
    uint64_t difference = fr_word_at(a + size - 8, 8) ^ fr_word_at(b + size - 8, 8);
    for (int64_t at = 0; at < size - 8; at += 8)
        difference |= fr_word_at(a + at, 8) ^ fr_word_at(b + at, 8);
    return !difference;
}

#endif

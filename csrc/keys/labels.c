#include "keys/labels.h"
#include "keys/hashes.h"

enum { SLOT_BITS = 11, SLOTS = 1 << SLOT_BITS };

FR_INLINE int encode(const char *items, int64_t count, int64_t size, uint8_t *restrict codes,
                     int64_t *restrict first) {
    uint16_t slots[SLOTS] = {0}; /* code + 1 */
    uint64_t keys[FR_MOST_CODES + 1];
    int found = 0;
    for (int64_t i = 0; i < count; i++) {
        const char *item = items + i * size;
        uint64_t key = fr_hash_of(item, size), slot = fr_home_slot(key, SLOT_BITS);
        for (int entry;; slot = (slot + 1) % SLOTS) {
            if (__builtin_expect(!(entry = slots[slot]), 0)) {
                if (found == FR_MOST_CODES) return -1;
                first[found] = i, keys[found + 1] = key;
                slots[slot] = (uint16_t)(entry = ++found);
            }
            codes[i] = (uint8_t)(entry - 1);
            if (__builtin_expect(keys[entry] == key, 1) &&
                fr_same_items(item, items + first[entry - 1] * size, size))
                break;
        }
    }
    return found;
}

int fr_encode_labels(const void *items, int64_t count, int64_t size, uint8_t *codes,
                     int64_t *first) {
    switch (size) {
    case 1: return encode(items, count, 1, codes, first);
    case 4: return encode(items, count, 4, codes, first);
    case 8: return encode(items, count, 8, codes, first);
    default: return encode(items, count, size, codes, first);
    }
}

void fr_recode_labels(uint8_t *restrict codes, int64_t count, const uint8_t *restrict table) {
    for (int64_t i = 0; i < count; i++) codes[i] = table[codes[i]];
}

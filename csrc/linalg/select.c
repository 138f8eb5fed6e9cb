#include "linalg/select.h"
#include "simd/isa.h"

static double median_of_three(double a, double b, double c) {
    const double low = b < c ? b : c, high = b < c ? c : b;
    return a < low ? low : a > high ? high : a;
}

/* Moves the keys below (or `also_equal` to) the pivot to the front, and counts them. */
FR_INLINE int64_t partition(fr_keyed *items, int64_t count, double pivot, bool also_equal) {
    int64_t front = 0;
    for (int64_t i = 0; i < count; i++) {
        fr_keyed moved = items[i];
        items[i] = items[front];
        items[front] = moved;
        front += also_equal ? moved.key <= pivot : moved.key < pivot;
    }
    return front;
}

void fr_select_smallest(fr_keyed *items, int64_t count, int64_t wanted) {
    uint64_t random = 1;
    while (0 < wanted && wanted < count) {
        double keys[3]; /* the pivot is the median of three, drawn by Knuth's generator */
        for (int k = 0; k < 3; k++) {
            random = random * 6364136223846793005u + 1442695040888963407u;
            keys[k] = items[(random >> 16) % (uint64_t)count].key;
        }
        double pivot = median_of_three(keys[0], keys[1], keys[2]);
        int64_t front = partition(items, count, pivot, false);
        if (front > wanted) {
            count = front;
            continue;
        }
        if (!front) front = partition(items, count, pivot, true);
        items += front, count -= front, wanted -= front;
    }
}

double fr_kth_smallest(fr_keyed *items, int64_t count, int64_t wanted) {
    double largest = -__builtin_inf();
    fr_select_smallest(items, count, wanted);
    for (int64_t k = 0; k < wanted; k++) largest = items[k].key > largest ? items[k].key : largest;
    return largest;
}

#include "remote/errand.h"

#include <string.h>

void fr_carry(fr_parcel *parcel, void *value, size_t size) {
    if (parcel->arriving)
        memcpy(value, parcel->bytes + parcel->used, size);
    else if (parcel->bytes)
        memcpy(parcel->bytes + parcel->used, value, size);
    parcel->used += (int64_t)size;
}

void *fr_carry_room(fr_parcel *parcel, void *pointer, size_t size) {
    parcel->used = fr_round_up(parcel->used, FR_PAD * sizeof(double));
    void *room;
    if (parcel->arriving) memcpy(pointer, &(void *){parcel->bytes + parcel->used}, sizeof room);
    memcpy(&room, pointer, sizeof room);
    parcel->used += (int64_t)size;
    return room;
}

void fr_carry_doubles(fr_parcel *parcel, void *pointer, int64_t count) {
    void *array;
    memcpy(&array, pointer, sizeof array);
    bool present = array;
    FR_CARRY(parcel, present);
    if (!present) return;
    const int64_t size = fr_padded(count) * (int64_t)sizeof(double);
    fr_carry_room(parcel, pointer, (size_t)size);
    if (parcel->bytes && !parcel->arriving)
        memcpy(parcel->bytes + parcel->used - size, array, (size_t)size);
}

void fr_carry_loss(fr_parcel *parcel, const fr_loss **loss) {
    char name[FR_LONGEST_LOSS_NAME + 1] = {0};
    if (!parcel->arriving) strncpy(name, fr_loss_name(*loss), FR_LONGEST_LOSS_NAME);
    FR_CARRY(parcel, name);
    if (parcel->arriving) *loss = fr_loss_named(name);
}

void fr_carry_frame(fr_parcel *parcel, fr_frame *frame, int64_t columns) {
    FR_CARRY(parcel, frame->shifted);
    fr_carry_doubles(parcel, &frame->shift, columns);
    fr_carry_doubles(parcel, &frame->scale, columns);
}

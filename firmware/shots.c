#include "shots.h"

#include <stddef.h>

#include "channel.h"
#include "clock.h"
#include "pins.h"

uint8_t shots_held;

static struct slot {
    struct shot shot;
    struct slot *next;
} slots[SHOTS], *spare, *waiting[OUTPUTS];

static void push(struct slot **list, struct slot *slot) {
    slot->next = *list;
    *list = slot;
}

static struct slot *pop(struct slot **list) {
    struct slot *slot = *list;
    *list = slot->next;
    return slot;
}

void shots_init(void) {
    for (uint8_t n = 0; n < SHOTS; n++) push(&spare, &slots[n]);
}

void shots_add(const struct shot *shot) {
    struct slot *slot = pop(&spare), **place = &waiting[shot->output];
    slot->shot = *shot;
    while (*place && reached(shot->at, (*place)->shot.at)) place = &(*place)->next;
    push(place, slot);
    shots_held++;
}

const struct shot *shots_first(uint8_t output) { return waiting[output] ? &waiting[output]->shot : NULL; }

void shots_finish_first(uint8_t output, uint8_t fate) {
    struct slot *slot = pop(&waiting[output]);
    shots_report(&slot->shot, fate);
    push(&spare, slot);
    shots_held--;
}

void shots_report(const struct shot *shot, uint8_t fate) { channel_queue(DONE, &(struct done){shot->number, fate}); }

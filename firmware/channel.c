#include "channel.h"

#include "clock.h"

#define WINDOW 16
#define RESEND_US (50 * MS)
#define SIZE 640

uint32_t session, heard_at_us;

// The unacknowledged messages, each as its kind and its payload.
static uint8_t ring[SIZE];
static uint16_t oldest, used;

static uint8_t first;      // the sequence number of the oldest
static uint8_t in_flight;  // how many have been sent at all,
static uint8_t sent;       // and since the last going back,
static uint16_t sent_bytes;
static uint8_t expected;
static uint32_t progress_at_us;

static uint16_t wrapped(uint16_t place) { return place < SIZE ? place : place - SIZE; }

static uint8_t *at(uint16_t offset) { return &ring[wrapped(oldest + offset)]; }

void channel_open(uint32_t number) {
    session = number;
    used = sent_bytes = first = in_flight = sent = expected = 0;
}

uint16_t channel_room(void) { return SIZE - used; }

void channel_queue(uint8_t kind, const void *payload) {
    const uint8_t *byte = payload;
    *at(used++) = kind;
    for (uint8_t left = wire_length(kind); left; left--) *at(used++) = *byte++;
}

void channel_hear(const struct packet *packet) {
    heard_at_us = now_us;
    if ((uint8_t)(packet->acknowledged - first) > in_flight) return;
    for (; first != packet->acknowledged; first++, in_flight--) {
        uint8_t size = 1 + wire_length(*at(0));
        oldest = wrapped(oldest + size);
        used -= size;
        if (sent) {
            sent--;
            sent_bytes -= size;
        }
        progress_at_us = now_us;
    }
}

bool channel_accept(const struct packet *packet) {
    if (packet->kind < GATE || packet->sequence != expected) return false;
    expected++;
    return true;
}

bool channel_next(struct packet *packet) {
    if (!in_flight || now_us - progress_at_us >= RESEND_US) {
        sent_bytes = sent = 0;
        progress_at_us = now_us;
    }
    if (sent == WINDOW || sent_bytes == used) return false;
    packet->kind = *at(sent_bytes++);
    for (uint8_t n = 0, length = wire_length(packet->kind); n < length; n++) packet->bytes[n] = *at(sent_bytes++);
    packet->sequence = first + sent++;
    if (sent > in_flight) in_flight = sent;
    return true;
}

void channel_send(struct packet *packet) {
    packet->acknowledged = packet->kind <= IDLE ? 0 : expected;
    if (packet->kind < GATE) packet->sequence = 0;
    wire_send(packet, session);
}

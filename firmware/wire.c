#include "wire.h"

#include <avr/pgmspace.h>
#include <string.h>

#include "uart.h"

#define SYNC 0xA5
#define HEADER 4  // after the sync byte
#define CRC 4

// A CRC is linear, so the entry for a byte is the sum of the entries for its bits.
#define BIT(n, bit, entry) ((n) >> (bit) & 1 ? entry##UL : 0)
#define ENTRY(n)                                                                                     \
    (BIT(n, 0, 0x77073096) ^ BIT(n, 1, 0xEE0E612C) ^ BIT(n, 2, 0x076DC419) ^ BIT(n, 3, 0x0EDB8832) ^ \
     BIT(n, 4, 0x1DB71064) ^ BIT(n, 5, 0x3B6E20C8) ^ BIT(n, 6, 0x76DC4190) ^ BIT(n, 7, 0xEDB88320))
#define ENTRIES_4(n) ENTRY(n), ENTRY(n + 1), ENTRY(n + 2), ENTRY(n + 3)
#define ENTRIES_16(n) ENTRIES_4(n), ENTRIES_4(n + 4), ENTRIES_4(n + 8), ENTRIES_4(n + 12)
#define ENTRIES_64(n) ENTRIES_16(n), ENTRIES_16(n + 16), ENTRIES_16(n + 32), ENTRIES_16(n + 48)

static const uint32_t CRC_TABLE[256] PROGMEM = {ENTRIES_64(0), ENTRIES_64(64), ENTRIES_64(128), ENTRIES_64(192)};

static uint32_t checksum(const struct packet *packet, uint32_t session) {
    const uint8_t *byte = (const uint8_t *)packet;
    uint32_t crc = ~(packet->kind <= IDLE ? 0 : session);
    for (uint8_t left = HEADER + packet->length; left; left--) {
        crc = pgm_read_dword(&CRC_TABLE[(uint8_t)(crc ^ *byte++)]) ^ crc >> 8;
    }
    return ~crc;
}

uint8_t wire_length(uint8_t kind) {
    switch (kind) {
        case HELLO: return sizeof(struct hello);
        case WELCOME: return sizeof(struct welcome);
        case STATUS: return sizeof(struct status);
        case GATE: return sizeof(struct gate);
        case START: return sizeof(struct start);
        case SHOT: return sizeof(struct shot);
        case VOUCH: return sizeof(uint32_t);
        case FIRE: return sizeof(struct fire);
        case TRIGGERED: return sizeof(struct triggered);
        case DONE: return sizeof(struct done);
        case HALTED: return sizeof(uint8_t);
        case COUNTED: return sizeof(uint16_t);
        default: return 0;
    }
}

// The controller's own kinds are not taken, so an echo is no sign of the host's life.
static bool begins_frame(uint32_t session) {
    if (uart_peek(0) != SYNC) return false;
    uint8_t kind = uart_peek(1);
    bool expected = kind == HELLO || (session && (kind == HEARTBEAT || (kind >= GATE && kind <= FIRE)));
    return expected && uart_peek(2) == wire_length(kind);
}

static void copy(void *to, uint8_t place, uint8_t count) {
    for (uint8_t *byte = to; count; count--) *byte++ = uart_peek(place++);
}

// At most one CRC a call, so that no stream of bytes can keep the loop from the gates.
bool wire_receive(struct packet *packet, uint32_t session) {
    uint8_t available = uart_available();
    for (; available > HEADER && !begins_frame(session); available--) uart_drop(1);
    if (available <= HEADER) return false;
    uint8_t size = HEADER + uart_peek(2);
    if (available < 1 + size + CRC) return false;
    uint32_t crc;
    copy(packet, 1, size);
    copy(&crc, 1 + size, CRC);
    bool whole = crc == checksum(packet, session);
    uart_drop(whole ? 1 + size + CRC : 1);
    return whole;
}

void wire_send(struct packet *packet, uint32_t session) {
    static uint8_t frame[1 + sizeof *packet + CRC] = {SYNC};
    packet->length = wire_length(packet->kind);
    uint8_t size = HEADER + packet->length;
    uint32_t crc = checksum(packet, session);
    memcpy(frame + 1, packet, size);
    memcpy(frame + 1 + size, &crc, CRC);
    uart_send(frame, 1 + size + CRC);
}

// Messages and frames, as docs/protocol.md gives them. An AVR is little-endian and pads nothing: a struct is its bytes.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define VERSION 1

enum {
    HELLO = 0x01, WELCOME, IDLE, HEARTBEAT, STATUS,
    GATE = 0x10, START, SHOT, HALT, VOUCH, FIRE,
    TRIGGERED = 0x20, DONE, HALTED, COUNTED,
};
enum { INPUT_EYE = 1, INPUT_INTERLOCK = 2, INPUT_RUNNING = 4, INPUT_RESET = 8 };
enum { FIRED, LATE, VOID, PASSED };
enum { ASKED, HOST_SILENT, INTERLOCKED, OVERRUN, BELT_STOPPED, ON_TOO_LONG };

struct hello { uint8_t version; uint32_t session; };
struct welcome { uint8_t version; uint32_t session; uint8_t outputs; uint16_t shots; uint8_t fresh; };
struct status { uint32_t clock_us, encoder; uint16_t triggers; uint8_t inputs; };
struct gate { uint8_t output; uint32_t distance, delay_us; uint16_t max_on_ms; uint8_t sweeps; };
struct start { uint8_t encoder; uint16_t silence_ms; uint32_t slack; uint16_t debounce_us, strobe_us; };
struct shot { uint16_t number; uint8_t output; uint32_t at, length; };
struct fire { uint8_t output; uint16_t on_ms; };
struct triggered { uint16_t triggers; uint32_t clock_us, encoder; };
struct done { uint16_t number; uint8_t fate; };

struct packet {
    uint8_t kind, length, sequence, acknowledged;
    union {
        struct hello hello;
        struct welcome welcome;
        struct status status;
        struct gate gate;
        struct start start;
        struct shot shot;
        uint32_t vouch;
        struct fire fire;
        uint8_t bytes[sizeof(struct gate)];
    };
};

uint8_t wire_length(uint8_t kind);  // of its payload

// Whether a frame of the host's has come. Without a session, which is 0, only a Hello can.
bool wire_receive(struct packet *packet, uint32_t session);

// Only while the port is not busy. It fills in the length.
void wire_send(struct packet *packet, uint32_t session);

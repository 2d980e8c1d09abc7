// What is wired where. An input is pulled up and its contact closes to ground, so a broken wire reads high.
#pragma once

#include <avr/io.h>
#include <stdbool.h>

#define ENCODER (_BV(PD2) | _BV(PD3))  // D2, D3
#define INTERLOCK _BV(PD4)             // D4
#define RUNNING _BV(PD5)               // D5
#define RESET _BV(PD6)                 // D6
#define PERMIT _BV(PD7)                // D7
#define EYE _BV(PB0)                   // D8
#define CAMERA (_BV(PB1) | _BV(PB2))   // D9 the trigger, D10 the strobe
#define LED _BV(PB5)                   // D13, which bootloaders blink, so it must drive nothing else
#define LOW_GATES 0x3F                 // A0 to A5
#define HIGH_GATES (_BV(PB3) | _BV(PB4))  // D11, D12
#define OUTPUTS 8

// Every output off.
static inline void pins_init(void) {
    PORTB = EYE;
    PORTC = 0;
    PORTD = _BV(PD0) | ENCODER | INTERLOCK | RUNNING | RESET;
    DDRB = CAMERA | HIGH_GATES | LED;
    DDRC = LOW_GATES;
    DDRD = PERMIT;
}

// An interrupt writes PORTB too. Writing to PINB toggles just the bits that are named, so neither undoes the other.
static inline void pins_set_b(uint8_t mask, uint8_t levels) { PINB = (PORTB ^ levels) & mask; }

static inline void pins_set_gates(uint8_t on) {
    PORTC = on & LOW_GATES;
    pins_set_b(HIGH_GATES, on >> 3);
}

static inline void pins_set_permit(bool on) {
    PORTD = on ? PORTD | PERMIT : PORTD & ~PERMIT;
    pins_set_b(LED, on ? LED : 0);
}

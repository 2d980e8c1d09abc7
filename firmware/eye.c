#include "eye.h"

#include <util/atomic.h>

#include "clock.h"
#include "encoder.h"
#include "pins.h"

#define MIN_TICKS 2  // the timer could pass a nearer mark while that is being set

volatile bool eye_blocked = true;  // a part that lies in the beam at the boot has no leading edge
volatile bool eye_ignored;

static volatile struct sighting sighting;
static volatile uint16_t debounce_ticks = 1000 / TICK_US, strobe_ticks = 500 / TICK_US;

static inline void wait_for_quiet(void) {
    OCR1B = TCNT1 + debounce_ticks;
    TIFR1 = _BV(OCF1B);
    TIMSK1 |= _BV(OCIE1B);
}

ISR(PCINT0_vect) { wait_for_quiet(); }

// The eye has not changed for the debounce time.
ISR(TIMER1_COMPB_vect) {
    bool blocked = PINB & EYE;
    TIMSK1 &= ~_BV(OCIE1B);
    if (blocked && !eye_blocked && !eye_ignored) {
        PORTB |= CAMERA;
        uint16_t ticks = TCNT1;
        OCR1A = ticks + strobe_ticks;
        TIFR1 = _BV(OCF1A);
        sighting.ticks = ticks;
        sighting.steps = encoder_steps;
        sighting.triggers++;
    }
    eye_blocked = blocked;
}

ISR(TIMER1_COMPA_vect) { PORTB &= ~CAMERA; }

void eye_init(void) {
    TIMSK1 = _BV(OCIE1A);
    PCMSK0 = EYE;
    PCICR = _BV(PCIE0);
    wait_for_quiet();
}

static uint16_t to_ticks(uint16_t us) { return us / TICK_US < MIN_TICKS ? MIN_TICKS : us / TICK_US; }

void eye_set(uint16_t debounce_us, uint16_t strobe_us) {
    ATOMIC_BLOCK(ATOMIC_FORCEON) {
        debounce_ticks = to_ticks(debounce_us);
        strobe_ticks = to_ticks(strobe_us);
    }
}

struct sighting eye_last(void) {
    struct sighting last;
    ATOMIC_BLOCK(ATOMIC_FORCEON) { last = sighting; }
    return last;
}

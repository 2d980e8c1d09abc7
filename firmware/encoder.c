#include "encoder.h"

#include <util/atomic.h>

#include "clock.h"
#include "pins.h"

#define SPEED_US (10 * MS)  // the speed is taken over at least this long
#define STILL_US (250 * MS)
#define BACKLASH 2  // counts

struct encoder encoder = {.still = true};
volatile uint16_t encoder_steps;

static uint16_t known_steps;
static uint32_t furthest, moved_at_us;
static uint8_t phase;

// The four edges of a real encoder are unevenly spaced, so the speed is timed between like edges.
static volatile struct cycle {
    uint16_t steps, ticks;
    bool fresh;
} cycle;

static inline uint8_t read_phase(void) { return (PIND & ENCODER) >> PD2; }

ISR(INT0_vect) {
    // By the last phase and this one. When both channels change at once, that is noise.
    static const int8_t STEP[16] = {0, 1, -1, 0, -1, 0, 0, 1, 1, 0, 0, -1, 0, -1, 1, 0};
    uint8_t next = read_phase();
    uint16_t steps = encoder_steps + STEP[(uint8_t)(phase << 2) | next];
    if (phase && !next) {
        cycle.ticks = TCNT1;
        cycle.steps = steps;
        cycle.fresh = true;
    }
    encoder_steps = steps;
    phase = next;
}

ISR(INT1_vect, ISR_ALIASOF(INT0_vect));

void encoder_init(void) {
    phase = read_phase();
    EICRA = _BV(ISC00) | _BV(ISC10);
    EIMSK = _BV(INT0) | _BV(INT1);
}

static void measure_speed(struct cycle last) {
    static uint32_t since_us;
    static uint16_t since_steps;
    uint32_t at_us = clock_at(last.ticks);
    if (last.fresh && reached(at_us, since_us + SPEED_US)) {
        int16_t counts = last.steps - since_steps;
        encoder.counts_per_us = counts > 0 ? (float)counts / (at_us - since_us) : 0;
        since_us = at_us;
        since_steps = last.steps;
    } else if (reached(now_us, since_us + STILL_US)) {
        encoder.counts_per_us = 0;
        since_us = now_us;
        since_steps = known_steps;
    }
}

void encoder_update(void) {
    uint16_t steps;
    struct cycle last;
    ATOMIC_BLOCK(ATOMIC_FORCEON) {
        steps = encoder_steps;
        last = cycle;
        cycle.fresh = false;
    }
    encoder.count = encoder_at(steps);
    known_steps = steps;
    if (!reached(furthest, encoder.count)) {
        furthest = encoder.count;
        moved_at_us = now_us;
        encoder.still = false;
    } else if (reached(now_us, moved_at_us + STILL_US)) {
        encoder.still = true;
    }
    encoder.backed_up = furthest - encoder.count > BACKLASH;
    measure_speed(last);
}

void encoder_forget_furthest(void) {
    furthest = encoder.count;
    encoder.backed_up = false;
}

uint32_t encoder_at(uint16_t steps) { return encoder.count + (int16_t)(steps - known_steps); }

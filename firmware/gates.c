#include "gates.h"

#include "belt.h"
#include "pins.h"
#include "shots.h"

// Marks on the belt are dragged along at this distance, or they would wrap round and lie ahead. No gate is so far.
#define LONG_AGO 0x60000000UL

static struct output {
    struct gate setting;
    bool known, of_this_session;
    uint32_t to_front;  // from the belt's position
    uint32_t until;     // the end of the pulse, as a place on the belt
    uint32_t test_until_us, capped_at_us;
    bool pulsing, testing, coasting, on;
} outputs[OUTPUTS];

bool gates_armed;
static uint32_t armed_at, clear_to, vouched, slack;

#define EACH(output) for (struct output *output = outputs; output < outputs + OUTPUTS; output++)

static struct output *find(uint8_t number) { return number < OUTPUTS && outputs[number].known ? &outputs[number] : 0; }

static void aim(struct output *output) {
    output->to_front = belt_lead(output->setting.delay_us) - output->setting.distance;
}

static void restart_cap(struct output *output) { output->capped_at_us = now_us + output->setting.max_on_ms * MS; }

void gates_set(const struct gate *setting) {
    if (setting->output >= OUTPUTS) return;
    struct output *output = &outputs[setting->output];
    output->setting = *setting;
    output->known = output->of_this_session = true;
    aim(output);
}

void gates_new_session(void) {
    EACH(output) output->of_this_session = false;
}

bool gates_sweep(void) {
    EACH(output) if (output->setting.sweeps) return true;
    return false;
}

void gates_start(uint32_t new_slack) {
    slack = new_slack;
    EACH(output) {
        if (!output->of_this_session) *output = (struct output){0};
        output->testing = false;
        aim(output);
    }
}

void gates_arm(void) {
    gates_armed = true;
    armed_at = clear_to = vouched = belt_position();
}

void gates_disarm(void) {
    gates_armed = false;
    for (uint8_t number = 0; number < OUTPUTS; number++) {
        outputs[number].pulsing = false;
        while (shots_first(number)) shots_finish_first(number, VOID);
    }
}

void gates_coast(void) {
    EACH(output) if ((output->coasting = output->setting.sweeps)) restart_cap(output);
}

void gates_take(const struct shot *shot) {
    const struct output *output = find(shot->output);
    uint32_t position = belt_position();
    int32_t age = position - shot->at;
    bool is_void = !output || !gates_armed || age > (int32_t)(position - armed_at);
    int32_t overdue = is_void ? 0 : age + output->to_front;
    if (is_void || (overdue > 0 && (uint32_t)overdue > slack)) {
        // Its part may be short of the reject gate, and must not get past that.
        clear_to = later(later(clear_to, position), shot->at + shot->length);
        shots_report(shot, is_void ? VOID : LATE);
    } else {
        shots_add(shot);
    }
}

void gates_vouch(uint32_t position) { vouched = later(vouched, position); }

void gates_test(const struct fire *fire) {
    struct output *output = find(fire->output);
    if (!output) return;
    output->testing = true;
    output->test_until_us = now_us + fire->on_ms * MS;
}

// A reject gate stays open for any belt that the host has not vouched for.
static bool sweeping(const struct output *output, uint32_t front, bool permit) {
    if (!permit) return output->coasting;
    return output->setting.sweeps && (!gates_armed || !reached(front, clear_to) || reached(front, vouched));
}

static bool wanted(struct output *output, uint32_t position, bool permit) {
    uint8_t number = output->setting.output;
    uint32_t front = position + output->to_front;
    bool swept = sweeping(output, front, permit);
    if (reached(front, output->until)) output->pulsing = false;
    for (const struct shot *shot; (shot = shots_first(number)) && reached(front, shot->at);) {
        if (shot->length) {
            output->until = later(shot->at + shot->length, output->pulsing ? output->until : front + 1);
            output->pulsing = true;
        }
        shots_finish_first(number, swept || output->pulsing ? FIRED : PASSED);
    }
    if (output->testing && reached(now_us, output->test_until_us)) output->testing = false;
    return output->testing || swept || (output->pulsing && belt_moving());
}

bool gates_drive(bool permit) {
    static uint8_t turn;
    aim(&outputs[turn++ % OUTPUTS]);  // one a turn, as it is slow
    uint32_t position = belt_position(), horizon = position - LONG_AGO;
    armed_at = later(armed_at, horizon);
    clear_to = later(clear_to, horizon);
    vouched = later(vouched, horizon);

    uint8_t levels = 0, bit = 1;
    bool in_time = true;
    EACH(output) {
        bool on = output->known && wanted(output, position, permit);
        if (on && !output->on) {
            restart_cap(output);
        } else if (on && reached(now_us, output->capped_at_us)) {
            in_time = output->coasting = output->testing = false;
            on = permit && output->setting.sweeps;  // it has the halted belt still to sweep
        }
        if ((output->on = on)) levels |= bit;
        bit <<= 1;
    }
    pins_set_gates(levels);
    return in_time;
}

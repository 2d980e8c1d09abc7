#include "contacts.h"

#include "clock.h"
#include "pins.h"
#include "wire.h"

#define SAMPLES 5  // a millisecond apart; a contact has changed when they all agree
#define RESET_REPORTS 5

uint8_t contacts = INPUT_INTERLOCK;

static uint8_t reset_reports;

static uint8_t read_pins(void) {
    uint8_t open = PIND;
    return (open & INTERLOCK ? INPUT_INTERLOCK : 0) | (open & RUNNING ? 0 : INPUT_RUNNING) |
           (open & RESET ? 0 : INPUT_RESET);
}

void contacts_update(void) {
    static uint8_t history[SAMPLES] = {[0 ... SAMPLES - 1] = INPUT_INTERLOCK}, next;
    static uint32_t sampled_at_us;
    if (now_us - sampled_at_us < MS) return;
    sampled_at_us = now_us;
    history[next] = read_pins();
    next = next + 1 < SAMPLES ? next + 1 : 0;
    uint8_t all = 0xFF, any = 0;
    for (uint8_t n = 0; n < SAMPLES; n++) {
        all &= history[n];
        any |= history[n];
    }
    if (all & ~contacts & INPUT_RESET) reset_reports = RESET_REPORTS;
    contacts = (contacts | all) & any;
}

uint8_t contacts_report(void) {
    if (!reset_reports) return contacts;
    reset_reports--;
    return contacts | INPUT_RESET;
}

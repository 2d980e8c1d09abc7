// An ATmega328P at 16 MHz in simavr, for uno.py. Pins have the Arduino's numbers: 0 to 13, then A0 to A5.

#include <simavr/avr_extint.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_hex.h>
#include <stdlib.h>
#include <string.h>

enum { PINB = 0x23, PINC = 0x26, PIND = 0x29, DDR = 1, PORT = 2, WDR = 0x95A8, SIZE = 1 << 16 };

struct chip {
    avr_t *avr;
    avr_irq_t *uart;
    uint32_t grounded, levels;
    uint64_t fed_at, longest_turn;
    int full, received;
    uint16_t head, tail;
    uint8_t in[SIZE], out[SIZE];
};

static uint32_t pins(const avr_t *avr, int which) {
    return avr->data[PIND + which] | (avr->data[PINB + which] & 63) << 8 | (avr->data[PINC + which] & 63) << 14;
}

static int between_turns(const avr_t *avr) { return *(uint16_t *)(avr->flash + avr->pc) == WDR; }

static void hear(avr_irq_t *irq, uint32_t value, void *context) {
    struct chip *chip = context;
    if (irq->irq == UART_IRQ_OUTPUT && chip->received < SIZE) chip->out[chip->received++] = value;
    if (irq->irq != UART_IRQ_OUTPUT) chip->full = irq->irq == UART_IRQ_OUT_XOFF;
}

static void quiet(avr_t *avr, const int level, const char *format, va_list values) {}

struct chip *chip_open(const char *hex) {
    struct chip *chip = calloc(1, sizeof *chip);
    uint32_t size, start, flags = 0;
    avr_global_logger_set(quiet);
    avr_t *avr = chip->avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    avr->frequency = 16000000;
    uint8_t *code = read_ihex_file(hex, &size, &start);
    avr_loadcode(avr, code, size, start);
    free(code);
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
    chip->uart = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
    for (int irq = UART_IRQ_OUTPUT; irq < UART_IRQ_COUNT; irq++) avr_irq_register_notify(chip->uart + irq, hear, chip);
    return chip;
}

// A pin is high only if the firmware pulls it up, and no contact grounds it.
void chip_ground(struct chip *chip, uint32_t grounded) {
    avr_t *avr = chip->avr;
    uint32_t high = pins(avr, PORT) & ~grounded, inputs = ~pins(avr, DDR);
    chip->grounded = grounded;
    // Or a pin that is low at the boot goes on interrupting, although the firmware has asked for edges.
    for (int line = 0; line < 2; line++) avr_extint_set_strict_lvl_trig(avr, line, 0);
    avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL('D'), &(avr_ioport_external_t){'D', inputs & 255, high & 255});
    avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL('B'), &(avr_ioport_external_t){'B', inputs >> 8 & 63, high >> 8 & 63});
    for (int pin = 2; pin < 14; pin++) {
        if (!((inputs & (pins(avr, 0) ^ high)) >> pin & 1)) continue;
        avr_irq_t *irq = avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(pin < 8 ? 'D' : 'B'), pin % 8);
        irq->value = !(high >> pin & 1);  // or simavr, after a reset, takes it for no change
        avr_raise_irq(irq, high >> pin & 1);
    }
}

// Until this cycle, or until a pin is driven or pulled differently. Returns the cycle, or 0 after a crash.
uint64_t chip_run(struct chip *chip, uint64_t until) {
    avr_t *avr = chip->avr;
    while (avr->cycle < until && pins(avr, PORT) == chip->levels) {
        if (!chip->full && chip->head != chip->tail) avr_raise_irq(chip->uart + UART_IRQ_INPUT, chip->in[chip->head++]);
        if (between_turns(avr)) {
            if (avr->cycle - chip->fed_at > chip->longest_turn) chip->longest_turn = avr->cycle - chip->fed_at;
            chip->fed_at = avr->cycle;
        }
        if (avr_run(avr) != cpu_Running) return 0;
    }
    if (pins(avr, PORT) != chip->levels) chip_ground(chip, chip->grounded);
    chip->levels = pins(avr, PORT);
    return avr->cycle;
}

// Then no variable is half-way through a change.
void chip_finish_turn(struct chip *chip) {
    while (!between_turns(chip->avr)) avr_run(chip->avr);
}

uint32_t chip_outputs(struct chip *chip) { return chip->levels & pins(chip->avr, DDR); }

// The most cycles between two feedings of the watchdog, since the last call.
uint64_t chip_longest_turn(struct chip *chip) {
    uint64_t cycles = chip->longest_turn;
    chip->longest_turn = 0;
    return cycles;
}

void chip_write(struct chip *chip, const uint8_t *bytes, int count) {
    while (count--) chip->in[chip->tail++] = *bytes++;
}

int chip_read(struct chip *chip, uint8_t *bytes) {
    int count = chip->received;
    memcpy(bytes, chip->out, count);
    chip->received = 0;
    return count;
}

uint8_t *chip_memory(struct chip *chip) { return chip->avr->data; }

// Sends the program into an endless loop, in flash that it does not use.
void chip_hang(struct chip *chip, int interrupts) {
    avr_t *avr = chip->avr;
    avr->pc = avr->flashend - 1;
    avr_loadcode(avr, (uint8_t[]){0xFF, 0xCF}, 2, avr->pc);
    avr->sreg[S_I] = interrupts;
}

void chip_close(struct chip *chip) {
    avr_terminate(chip->avr);
    free(chip);
}

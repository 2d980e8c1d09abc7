# The reference controller, for an Arduino Uno or Nano. See docs/firmware.md.
BAUD ?= 115200
PORT ?= /dev/ttyACM0
# 57600 for a Nano with the old bootloader
FLASH_BAUD ?= 115200
BUILD ?= build

CFLAGS := -mmcu=atmega328p -DF_CPU=16000000UL -DBAUD=$(BAUD)UL -std=gnu11 -O2 -flto -Wall -Wextra -Werror

# Always built afresh, which takes a second, so that a change of BAUD cannot be missed.
.PHONY: hex flash

hex:
	mkdir -p $(BUILD)
	avr-gcc $(CFLAGS) -o $(BUILD)/sortline.elf $(sort $(wildcard *.c))
	avr-objcopy -O ihex -j .text -j .data $(BUILD)/sortline.elf $(BUILD)/sortline.hex
	avr-size $(BUILD)/sortline.elf

flash: hex
	avrdude -p atmega328p -c arduino -P $(PORT) -b $(FLASH_BAUD) -D -U flash:w:$(BUILD)/sortline.hex:i

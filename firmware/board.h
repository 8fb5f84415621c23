/* Pin assignment of an Arduino Nano. Channels 0-9 are D3-D12 and channels 10-15 are A0-A5. The
 * camera's ready line is D2 and its trigger is D13, which drives no LED because the bootloader
 * toggles it. */
#pragma once
#include <avr/io.h>

#define LED_MASK_PORT_D 0xF8
#define LED_MASK_PORT_B 0x1F
#define LED_MASK_PORT_C 0x3F

static inline void board_disable_lights(void) {
    PORTD &= (uint8_t)~LED_MASK_PORT_D;
    PORTB &= (uint8_t)~LED_MASK_PORT_B;
    PORTC &= (uint8_t)~LED_MASK_PORT_C;
}

static inline void board_enable_light(uint8_t channel) {
    if (channel < 5) PORTD |= 8 << channel;
    else if (channel < 10) PORTB |= 1 << (channel - 5);
    else PORTC |= 1 << (channel - 10);
}

static inline void board_set_trigger(void) { PORTB |= _BV(PB5); }
static inline void board_clear_trigger(void) { PORTB &= (uint8_t)~_BV(PB5); }
static inline uint8_t board_read_ready_level(void) { return (PIND >> PD2) & 1; }

static inline void board_init(void) {
    board_disable_lights();
    board_clear_trigger();
    DDRD |= LED_MASK_PORT_D;
    DDRB |= LED_MASK_PORT_B | _BV(PB5);
    DDRC |= LED_MASK_PORT_C;
    PORTD |= _BV(PD2); /* Pull-up: a disconnected active-low ready line reads as not ready. */
}

#include "link.h"

#include <avr/interrupt.h>
#include <avr/sleep.h>
#include <util/crc16.h>

#define BAUD_RATE 115200UL
#define DELIMITER 0x7E
#define ESCAPE 0x7D
#define ESCAPE_MASK 0x20
#define REPLY_BIT 0x80
#define CRC_INITIAL_VALUE 0xFFFF
#define CRC_SIZE 2
#define MIN_FRAME_SIZE (2 + CRC_SIZE)

/* A circular buffer of 256 bytes, so that the 8-bit indices wrap on overflow. */
static volatile uint8_t rx_buffer[256], write_index, read_index;

ISR(USART_RX_vect) {
    uint8_t byte = UDR0;
    if ((uint8_t)(write_index + 1) != read_index) rx_buffer[write_index++] = byte;
}

void link_init(void) {
    UCSR0A = _BV(U2X0);
    UCSR0C = _BV(UCSZ01) | _BV(UCSZ00);
    UBRR0 = (F_CPU / 4 / BAUD_RATE - 1) / 2;
    UCSR0B = _BV(RXEN0) | _BV(TXEN0) | _BV(RXCIE0);
}

uint8_t link_receive_frame(const uint8_t **frame) {
    static uint8_t frame_buffer[MAX_FRAME_SIZE], size, xor_mask;
    static uint16_t crc = CRC_INITIAL_VALUE;
    while (read_index != write_index) {
        uint8_t byte = rx_buffer[read_index++];
        if (byte == DELIMITER) {
            /* The CRC of data followed by its own CRC is 0. */
            uint8_t content_size =
                crc == 0 && size >= MIN_FRAME_SIZE && size <= MAX_FRAME_SIZE ? size - CRC_SIZE : 0;
            size = xor_mask = 0;
            crc = CRC_INITIAL_VALUE;
            *frame = frame_buffer;
            if (content_size) return content_size;
        } else if (byte == ESCAPE) {
            xor_mask = ESCAPE_MASK;
        } else if (size <= MAX_FRAME_SIZE) {
            byte ^= xor_mask;
            xor_mask = 0;
            crc = _crc_xmodem_update(crc, byte);
            if (size < MAX_FRAME_SIZE) frame_buffer[size] = byte;
            size++;
        }
    }
    return 0;
}

static void write_byte(uint8_t byte) {
    while (!(UCSR0A & _BV(UDRE0))) sleep_mode(); /* Until the next timer interrupt. */
    UDR0 = byte;
}

/* Returns crc, updated with byte. */
static uint16_t write_escaped_byte(uint16_t crc, uint8_t byte) {
    uint8_t needs_escape = byte == DELIMITER || byte == ESCAPE;
    if (needs_escape) write_byte(ESCAPE);
    write_byte(needs_escape ? byte ^ ESCAPE_MASK : byte);
    return _crc_xmodem_update(crc, byte);
}

void link_send_reply(uint8_t message_id, uint8_t command, uint8_t result_code, const void *body,
                     uint8_t body_size) {
    write_byte(DELIMITER);
    uint16_t crc = write_escaped_byte(CRC_INITIAL_VALUE, message_id);
    crc = write_escaped_byte(crc, command | REPLY_BIT);
    crc = write_escaped_byte(crc, result_code);
    for (const uint8_t *byte = body; body_size--; byte++) crc = write_escaped_byte(crc, *byte);
    write_escaped_byte(0, crc >> 8);
    write_escaped_byte(0, crc);
    write_byte(DELIMITER);
}

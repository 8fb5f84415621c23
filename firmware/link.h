/* Framing over the UART: HDLC-style delimiters and escapes, with a CRC-16/CCITT-FALSE. */
#pragma once
#include <stdint.h>

#define MAX_FRAME_SIZE 48

void link_init(void);
/* Returns the size of the next valid frame without its CRC, or 0 if there is none.
 * *frame remains valid until the next call. */
uint8_t link_receive_frame(const uint8_t **frame);
void link_send_reply(uint8_t message_id, uint8_t command, uint8_t result_code, const void *body,
                     uint8_t body_size);

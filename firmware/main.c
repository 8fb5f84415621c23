/* LED ring firmware for an ATmega328P at 16 MHz: command handling and the watchdog. */
#include <avr/interrupt.h>
#include <avr/sleep.h>
#include <avr/wdt.h>
#include <stddef.h>

#include "board.h"
#include "link.h"
#include "sequence.h"

#define SEQUENCE_HEADER_SIZE offsetof(struct sequence, channels)

static uint8_t reset_flags __attribute__((section(".noinit")));
static uint8_t handshake_done;
static uint8_t last_run_id; /* Message ID of the last command if it was an accepted RUN, else 0. */

/* Runs before the C startup code, because a watchdog reset leaves the watchdog on, at 16 ms. */
__attribute__((naked, used, section(".init3"))) static void init_watchdog(void) {
    reset_flags = MCUSR;
    MCUSR = 0;
    wdt_enable(WDTO_60MS);
}

static void send_status(uint8_t message_id, uint8_t command, enum result_code result_code) {
    struct status status;
    uint8_t size = sequence_get_status(&status);
    link_send_reply(message_id, command, result_code, &status, size);
}

static void handle_hello(uint8_t message_id) {
    struct firmware_info info = {
        {'R', 'L'}, PROTOCOL_VERSION, CHANNEL_COUNT, MAX_STEP_COUNT, MAX_DUTY_PERCENT,
        MAX_ON_TIME_MS, MAX_BURST_MS, HOST_TIMEOUT_MS, reset_flags,
    };
    sequence_stop();
    handshake_done = 1;
    last_run_id = 0;
    link_send_reply(message_id, HELLO, OK, &info, sizeof info);
}

static enum result_code execute_command(uint8_t message_id, uint8_t command, const uint8_t *body,
                                        uint8_t body_size) {
    if (!handshake_done) return HANDSHAKE_REQUIRED;
    if (command == STATUS && !body_size) {
        if (message_id) last_run_id = 0;
        return OK;
    }
    if (command == STOP && !body_size) {
        sequence_stop();
        last_run_id = 0;
        return OK;
    }
    if (command != RUN || !message_id || body_size < SEQUENCE_HEADER_SIZE) return INVALID;
    if (message_id == last_run_id) return OK; /* A retransmission must not run again. */
    enum result_code result_code =
        sequence_start((const void *)body, body_size - SEQUENCE_HEADER_SIZE);
    last_run_id = result_code == OK ? message_id : 0;
    return result_code;
}

int main(void) {
    board_init();
    link_init();
    sequence_init_timer();
    set_sleep_mode(SLEEP_MODE_IDLE);
    sei();
    for (;;) {
        /* The watchdog is reset only while both this loop and the timer interrupt run. */
        if (tick_elapsed) {
            tick_elapsed = 0;
            wdt_reset();
        }
        const uint8_t *frame;
        uint8_t size = link_receive_frame(&frame);
        if (size) {
            sequence_reset_host_timeout();
            if (frame[1] == HELLO) {
                handle_hello(frame[0]);
            } else {
                send_status(frame[0], frame[1],
                            execute_command(frame[0], frame[1], frame + 2, size - 2));
            }
        } else if (status_pending) {
            status_pending = 0;
            send_status(0, STATUS, OK);
        } else {
            sleep_mode();
        }
    }
}

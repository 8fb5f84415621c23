/* The light and trigger state machine. It runs in the timer interrupt and enforces all limits. */
#pragma once
#include "protocol.h"

extern volatile uint8_t tick_elapsed;   /* Set by each timer interrupt. */
extern volatile uint8_t status_pending; /* Set when a state change must be sent to the host. */

void sequence_init_timer(void);
enum result_code sequence_start(const struct sequence *request, uint8_t requested_step_count);
void sequence_stop(void);
void sequence_reset_host_timeout(void);
/* Fills in *status and returns the number of its bytes that are used. */
uint8_t sequence_get_status(struct status *status);

#include "sequence.h"

#include <avr/interrupt.h>
#include <stddef.h>
#include <string.h>
#include <util/atomic.h>

#include "board.h"

#define TRIGGER_PULSE_TICKS 5
/* The duty limit is a token bucket: each tick adds one token, and each tick with a light on
 * removes TOKENS_PER_ON_TICK. */
#define TOKENS_PER_ON_TICK (100 / MAX_DUTY_PERCENT)
#define TICKS_TO_TOKENS(ticks) ((uint32_t)(ticks) * TOKENS_PER_ON_TICK)
#define BUCKET_CAPACITY TICKS_TO_TOKENS(MS_TO_TICKS(MAX_BURST_MS))
#define MAX_ON_TICKS MS_TO_TICKS(MAX_ON_TIME_MS)
#define READY_TIMEOUT_TICKS MS_TO_TICKS(READY_TIMEOUT_MS)

volatile uint8_t tick_elapsed, status_pending;

/* Shared with the interrupt. Other code accesses these only in atomic blocks or in PHASE_IDLE. */
static enum { PHASE_IDLE, PHASE_WAIT, PHASE_SETTLE, PHASE_EXPOSE, PHASE_TAIL, PHASE_HOLD } phase;
static struct sequence sequence;
static uint8_t step_count, step_index, state, is_light_on, trigger_count, camera_was_busy;
static uint16_t phase_ticks, ticks_since_trigger, ticks_since_host_frame, on_ticks;
static uint16_t grid_offset_us, cooldown_ms;
static uint16_t trigger_interval_ticks[MAX_STEP_COUNT - 1];
static uint32_t token_count = TICKS_TO_TOKENS(MS_TO_TICKS(INITIAL_BURST_MS));

static void disable_outputs(void) {
    board_disable_lights();
    board_clear_trigger();
    is_light_on = 0;
    on_ticks = 0;
}

static void enter_phase(uint8_t next_phase) {
    phase = next_phase;
    phase_ticks = 0;
}

static void end_sequence(enum sequence_state final_state) {
    disable_outputs();
    enter_phase(PHASE_IDLE);
    state = final_state;
    status_pending = 1;
}

static uint8_t is_camera_ready(void) {
    return !(sequence.flags & USE_READY_LINE) ||
           board_read_ready_level() == !!(sequence.flags & READY_ACTIVE_HIGH);
}

static void update_wait_phase(void) {
    uint8_t is_step_due =
        !step_index || (ticks_since_trigger + sequence.settle_ticks >= sequence.period_ticks &&
                        grid_offset_us < TICK_US);
    if (is_step_due && is_camera_ready()) {
        if (!step_index) grid_offset_us = 0;
        is_light_on = sequence.channels[step_index] != NO_CHANNEL;
        if (is_light_on) board_enable_light(sequence.channels[step_index]);
        enter_phase(PHASE_SETTLE);
    } else if (phase_ticks > sequence.period_ticks + READY_TIMEOUT_TICKS) {
        end_sequence(READY_TIMEOUT);
    }
}

static void update_settle_phase(void) {
    if (phase_ticks < sequence.settle_ticks) return;
    if (sequence.flags & HOLD) {
        enter_phase(PHASE_HOLD);
        state = HOLDING;
        status_pending = 1;
    } else if (!is_camera_ready()) {
        end_sequence(TRIGGER_MISMATCH); /* A spurious trigger started an exposure. */
    } else {
        board_set_trigger();
        if (step_index) trigger_interval_ticks[step_index - 1] = ticks_since_trigger;
        trigger_count++;
        ticks_since_trigger = 0;
        camera_was_busy = !(sequence.flags & USE_READY_LINE);
        enter_phase(PHASE_EXPOSE);
    }
}

static void update_expose_phase(void) {
    if (!is_camera_ready()) camera_was_busy = 1;
    if (phase_ticks == TRIGGER_PULSE_TICKS) board_clear_trigger();
    if (phase_ticks < sequence.exposure_ticks) return;
    disable_outputs();
    if (!camera_was_busy) end_sequence(TRIGGER_MISMATCH); /* The camera missed the trigger. */
    else enter_phase(++step_index < step_count ? PHASE_WAIT : PHASE_TAIL);
}

ISR(TIMER2_COMPA_vect) {
    tick_elapsed = 1;
    if (token_count < BUCKET_CAPACITY) token_count++;
    if (phase == PHASE_IDLE) return;
    if (is_light_on) {
        token_count -= token_count < TOKENS_PER_ON_TICK ? token_count : TOKENS_PER_ON_TICK;
        on_ticks++;
    }
    phase_ticks++;
    ticks_since_trigger++;
    if (sequence.grid_us && (grid_offset_us += TICK_US) >= sequence.grid_us)
        grid_offset_us -= sequence.grid_us;

    if (++ticks_since_host_frame >= MS_TO_TICKS(HOST_TIMEOUT_MS)) end_sequence(HOST_TIMEOUT);
    else if (on_ticks >= MAX_ON_TICKS - 1) end_sequence(ON_TIME_EXCEEDED);
    else if (phase == PHASE_WAIT) update_wait_phase();
    else if (phase == PHASE_SETTLE) update_settle_phase();
    else if (phase == PHASE_EXPOSE) update_expose_phase();
    else if (phase == PHASE_TAIL && phase_ticks >= sequence.tail_ticks) end_sequence(DONE);
}

void sequence_init_timer(void) {
    OCR2A = F_CPU / 8 / (1000000 / TICK_US) - 1;
    TCCR2A = _BV(WGM21);
    TCCR2B = _BV(CS21);
    TIMSK2 = _BV(OCIE2A);
}

enum result_code sequence_start(const struct sequence *request, uint8_t requested_step_count) {
    uint8_t is_hold = request->flags & HOLD;
    uint32_t step_on_ticks = (uint32_t)request->settle_ticks + request->exposure_ticks;
    if (!requested_step_count || requested_step_count > (is_hold ? 1 : MAX_STEP_COUNT) ||
        request->flags >= 2 * HOLD)
        return INVALID;
    if (!request->settle_ticks || !request->exposure_ticks || step_on_ticks >= MAX_ON_TICKS - 1)
        return INVALID;
    if (request->period_ticks > READY_TIMEOUT_TICKS || request->tail_ticks > READY_TIMEOUT_TICKS)
        return INVALID;
    if (request->grid_us && (request->grid_us < MIN_GRID_US || request->grid_us > MAX_GRID_US))
        return INVALID;

    uint32_t required_tokens = 0, available_tokens;
    for (uint8_t i = 0; i < requested_step_count; i++) {
        if (request->channels[i] == NO_CHANNEL) continue;
        if (request->channels[i] >= CHANNEL_COUNT) return INVALID;
        required_tokens += TICKS_TO_TOKENS(is_hold ? MAX_ON_TICKS : step_on_ticks);
    }
    if (required_tokens > BUCKET_CAPACITY) return INVALID;

    uint8_t is_busy;
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
        is_busy = phase != PHASE_IDLE;
        available_tokens = token_count;
    }
    if (is_busy) return BUSY;
    cooldown_ms = required_tokens > available_tokens
                      ? (required_tokens - available_tokens) / MS_TO_TICKS(1) + 1
                      : 0;
    if (cooldown_ms) return DUTY_LIMITED;

    memcpy(&sequence, request, offsetof(struct sequence, channels) + requested_step_count);
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
        step_count = requested_step_count;
        step_index = trigger_count = status_pending = 0;
        state = RUNNING;
        enter_phase(PHASE_WAIT);
    }
    return OK;
}

void sequence_stop(void) {
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
        if (phase != PHASE_IDLE) end_sequence(phase == PHASE_HOLD ? DONE : STOPPED);
        status_pending = 0; /* The reply to the command reports the new state. */
    }
}

void sequence_reset_host_timeout(void) {
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) { ticks_since_host_frame = 0; }
}

uint8_t sequence_get_status(struct status *status) {
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
        status->state = state;
        status->trigger_count = trigger_count;
    }
    status->ready_level = board_read_ready_level();
    status->cooldown_ms = cooldown_ms;
    uint8_t intervals_size =
        status->state == DONE && status->trigger_count ? 2 * (status->trigger_count - 1) : 0;
    memcpy(status->trigger_interval_ticks, trigger_interval_ticks, intervals_size);
    return offsetof(struct status, trigger_interval_ticks) + intervals_size;
}

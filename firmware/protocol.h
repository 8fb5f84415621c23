/* Messages and limits of the ring, as specified in docs/hardware-protocol.md. */
#pragma once
#include <stdint.h>

#define PROTOCOL_VERSION 1
#define TICK_US 100
#define MS_TO_TICKS(ms) ((ms) * (1000U / TICK_US))

#define CHANNEL_COUNT 16
#define NO_CHANNEL 0xFF
#define MAX_STEP_COUNT 32
#define MAX_ON_TIME_MS 250
#define MAX_DUTY_PERCENT 25
#define MAX_BURST_MS 2000    /* Maximum on-time that idle time can accumulate. */
#define INITIAL_BURST_MS 500 /* Lower, so that a reset does not bypass the duty limit. */
#define HOST_TIMEOUT_MS 500
#define READY_TIMEOUT_MS 1000
#define MIN_GRID_US 1000
#define MAX_GRID_US 50000

enum command { HELLO = 1, RUN, STOP, STATUS };
enum result_code { OK, INVALID, HANDSHAKE_REQUIRED, BUSY, DUTY_LIMITED };
enum sequence_state {
    DONE,
    RUNNING,
    HOLDING,
    STOPPED,
    HOST_TIMEOUT,
    ON_TIME_EXCEEDED,
    READY_TIMEOUT,
    TRIGGER_MISMATCH,
};
enum run_flag { USE_READY_LINE = 1, READY_ACTIVE_HIGH = 2, HOLD = 4 };

/* These structs are the wire format: the AVR is little-endian and adds no padding. */
struct sequence {
    uint8_t flags;
    uint16_t settle_ticks, exposure_ticks, period_ticks, tail_ticks, grid_us;
    uint8_t channels[MAX_STEP_COUNT];
};

struct firmware_info {
    char magic[2];
    uint8_t version, channel_count, max_step_count, max_duty_percent;
    uint16_t max_on_time_ms, max_burst_ms, host_timeout_ms;
    uint8_t reset_flags;
};

struct status {
    uint8_t state, ready_level, trigger_count;
    uint16_t cooldown_ms;
    uint16_t trigger_interval_ticks[MAX_STEP_COUNT - 1];
};

/* An ATmega328P under simavr whose clock advances only on command, so that tests count cycles.
 * It is a separate program because libsimavr is GPL.
 *
 * Usage:  harness IMAGE.hex [BOOTLOADER.hex]
 * stdin:  rx HEX | ready LEVEL | reset | hang | run CYCLE (pauses early at a rising trigger edge)
 * stdout: pins CYCLE CHANNEL_MASK TRIGGER | tx CYCLE BYTE | boot CYCLE | paused CYCLE
 */
#include <inttypes.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_hex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DDRB = 0x24, PORTB, DDRC = 0x27, PORTC, PIND, DDRD, PORTD };
enum { READY_PIN_MASK = 1 << 2, TRIGGER_BIT = 1 << 16, UNUSED_FLASH_ADDRESS = 0x6000 };

static avr_t *avr;
static uint64_t current_cycle;
static uint8_t rx_queue[1 << 16];
static uint16_t read_index, write_index;
static int uart_accepts_input, ready_level = 1;

static avr_irq_t *get_uart_irq(int irq_id) {
    return avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), irq_id);
}

static void flush_rx_queue(void) {
    while (uart_accepts_input && read_index != write_index)
        avr_raise_irq(get_uart_irq(UART_IRQ_INPUT), rx_queue[read_index++]);
}

static void on_xon(avr_irq_t *irq, uint32_t value, void *unused) {
    uart_accepts_input = 1;
    flush_rx_queue();
}
static void on_xoff(avr_irq_t *irq, uint32_t value, void *unused) { uart_accepts_input = !value; }
static void on_tx_byte(avr_irq_t *irq, uint32_t value, void *unused) {
    printf("tx %" PRIu64 " %u\n", current_cycle, value);
}
static void skip_sleep(avr_t *unused, avr_cycle_count_t cycle_count) {}
static void discard_log(avr_t *unused, const int level, const char *format, va_list arguments) {}

static void drive_ready_pin(void) {
    avr_ioport_external_t external = {
        .name = 'D', .mask = READY_PIN_MASK, .value = ready_level ? READY_PIN_MASK : 0};
    avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL('D'), &external);
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('D'), 2), ready_level);
    avr->data[PIND] = (avr->data[PIND] & ~READY_PIN_MASK) | external.value;
}

/* Reads the registers, because a reset tri-states the pins without raising an IRQ. */
static uint32_t read_output_pins(void) {
    const uint8_t *registers = avr->data;
    uint32_t port_b = registers[PORTB] & registers[DDRB];
    uint32_t port_c = registers[PORTC] & registers[DDRC];
    uint32_t port_d = registers[PORTD] & registers[DDRD];
    uint32_t channel_mask = port_d >> 3 | (port_b & 0x1F) << 5 | (port_c & 0x3F) << 10;
    return channel_mask | (port_b & 0x20 ? TRIGGER_BIT : 0);
}

static void run_until(uint64_t end_cycle) {
    static uint32_t previous_pins;
    while (current_cycle < end_cycle) {
        if (avr->pc == avr->reset_pc) {
            printf("boot %" PRIu64 "\n", current_cycle);
            uart_accepts_input = 0;
            drive_ready_pin();
        }
        avr_cycle_count_t start_cycle = avr->cycle;
        int state = avr_run(avr);
        if (state == cpu_Done || state == cpu_Crashed) exit(3);
        if (avr->cycle > start_cycle) current_cycle += avr->cycle - start_cycle;
        uint32_t pins = read_output_pins(), rising_edges = pins & ~previous_pins;
        if (pins != previous_pins)
            printf("pins %" PRIu64 " %u %u\n", current_cycle, pins & 0xFFFF, pins >> 16);
        previous_pins = pins;
        if (rising_edges & TRIGGER_BIT) break;
    }
    printf("paused %" PRIu64 "\n", current_cycle);
    fflush(stdout);
}

/* Jumps to an infinite loop (rjmp .-2) in unused flash, with interrupts disabled. */
static void inject_hang(void) {
    avr->pc = UNUSED_FLASH_ADDRESS;
    avr->flash[avr->pc] = 0xFF;
    avr->flash[avr->pc + 1] = 0xCF;
    avr->sreg[S_I] = 0;
    avr->interrupt_state = 0;
    avr->state = cpu_Running;
}

int main(int argc, char **argv) {
    avr_global_logger_set(discard_log);
    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    avr->frequency = 16000000;
    avr->sleep = skip_sleep;
    for (int i = 1; i < argc; i++) {
        ihex_chunk_p chunks;
        int chunk_count = read_ihex_chunks(argv[i], &chunks);
        if (chunk_count < 1) return 2;
        for (int j = 0; j < chunk_count; j++)
            memcpy(avr->flash + chunks[j].baseaddr, chunks[j].data, chunks[j].size);
        avr->pc = avr->reset_pc = chunks[0].baseaddr;
    }
    avr->codeend = avr->flashend;
    uint32_t uart_flags = 0;
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &uart_flags);
    avr_irq_register_notify(get_uart_irq(UART_IRQ_OUTPUT), on_tx_byte, NULL);
    avr_irq_register_notify(get_uart_irq(UART_IRQ_OUT_XON), on_xon, NULL);
    avr_irq_register_notify(get_uart_irq(UART_IRQ_OUT_XOFF), on_xoff, NULL);

    char *line = NULL;
    size_t capacity;
    uint64_t end_cycle;
    while (getline(&line, &capacity, stdin) > 0) {
        if (sscanf(line, "run %" SCNu64, &end_cycle) == 1) run_until(end_cycle);
        else if (sscanf(line, "ready %d", &ready_level) == 1) drive_ready_pin();
        else if (!strcmp(line, "hang\n")) inject_hang();
        else if (!strcmp(line, "reset\n")) {
            avr_reset(avr);
            avr_regbit_set(avr, avr->reset_flags.extrf);
            read_index = write_index;
        } else if (!strncmp(line, "rx ", 3)) {
            for (char *hex = line + 3; sscanf(hex, "%2hhx", &rx_queue[write_index]) == 1; hex += 2)
                write_index++;
            flush_rx_queue();
        } else return 2;
    }
    return 0;
}

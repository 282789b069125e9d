/* The resources that this process is using, as the kernel reports them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Leaves out the stats page, which stays once it is made, since its totals outlive connections. */
int open_descriptors(void);
int running_threads(void);
bool is_close_on_exec(int fd);
/* Sets the soft limit on descriptors, or skips the case if the hard limit is lower. */
void limit_descriptors(int limit);
int ring_mappings(void);
size_t ring_resident_bytes(void);
long cpu_used_ms(void);
/* How often any thread has gone to sleep. */
long sleeps_so_far(void);
/* Checks for half a second that no thread uses the CPU or keeps waking. */
void expect_idle(void);
/* Resident memory, except for pages of files, such as code. */
size_t resident_bytes(void);
size_t address_space_bytes(void);
/* Whether a sanitizer is running. Its own memory and instructions would swamp a measurement of the library's. */
bool sanitized(void);
void skip_under_thread_sanitizer(const char *reason);
/* The UDP packets sent over IPv4 by everything in this network namespace. */
long udp_packets_sent(void);

/* What this process is using, by the kernel's account. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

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
/* Watches for a while, in which no thread may work or keep waking. */
void expect_idle(void);
/* All but the pages of files, such as code. */
size_t resident_bytes(void);
size_t address_space_bytes(void);
/* A sanitizer's own memory and instructions drown the library's. */
bool sanitized(void);
void skip_under_thread_sanitizer(const char *reason);
/* Over IPv4, by everything in this network namespace. */
long udp_packets_sent(void);

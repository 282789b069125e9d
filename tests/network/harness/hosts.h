/* Two hosts, which are network namespaces, joined by a link that can be made bad and by nothing else. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define NEAR_HOST "192.0.2.1"
#define FAR_HOST "192.0.2.2"
enum { FAR_PORT = 7000 };

/* Runs `serve` in a child on the far host, and puts this process on the near one. It returns once the child has called
 * announce_listening. Call it before the library is first used. Skips the case if there can be no such hosts. */
pid_t start_far_host(void (*serve)(void));
/* The same, but the child is on this process's host. */
pid_t start_neighbour(void (*serve)(void));
void announce_listening(void);

/* From now on the link loses, repeats and reorders packets, each a few times in a hundred. */
void spoil_link(void);
/* From now on it carries nothing, and says nothing. */
void cut_link(void);
void mend_link(void);
long packets_lost(void);

/* A time-out of `ms`, which began no sooner than `start`, ended at `end`: not early, and in the end. */
void expect_on_time(const char *what, int64_t start, int64_t end, int ms);
void skip_in_short_form(void);

/* Two hosts, which are network namespaces, joined only by a link that a case can degrade or cut. */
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
/* As start_far_host, but the child and this process are on the same host. */
pid_t start_local_server(void (*serve)(void));
void announce_listening(void);

/* From now on the link loses, repeats and reorders packets, each a few times in a hundred. */
void degrade_link(void);
/* From now on the link silently drops every packet. */
void cut_link(void);
void restore_link(void);
long packets_lost(void);

/* Checks that a time-out of `ms`, which began no sooner than `start` and ended at `end`, was not early. If it was very
 * late, the run is inconclusive. */
void expect_on_time(const char *what, int64_t start, int64_t end, int ms);
/* Skips the case unless SHUNT_TEST_FULL is set. */
void skip_in_short_form(void);

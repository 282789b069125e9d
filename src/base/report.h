/* The summary that `shunt run --report` (SHUNT_REPORT) prints when a process exits: connections and bytes by path, and
 * why connections stayed on TCP. Connections of rsockets, endpoints and verbs are taken from the stats page as they
 * close. Plain sockets, most of which never get a stats slot, are added by their cores.
 *
 * Without SHUNT_REPORT every call does nothing. All are safe in a signal handler. */
#pragma once

#include "base/stats_page.h"

/* Once at start-up, after the settings can be read. */
void report_begin(void);
/* In a forked child, which reports only its own traffic. */
void report_forget_parent(void);

void report_count(enum stats_path path, unsigned connections, uint64_t sent, uint64_t received);
/* How a plain connection came to end on TCP. */
enum report_kind { STAYED_ON_TCP, WENT_BACK, WENT_BACK_FOR_PEER, REPORT_KINDS };
/* Lists such a connection. Those of one kind and reason are printed together. */
void report_on_tcp(enum report_kind kind, enum fallback_reason why, const union ip_address *local,
                   const union ip_address *peer);
/* Says at the end of the report that later connections were not counted, and gives the static `text` as the cause. */
void report_stop_counting(const char *text);

/* True once in each process: for the caller that is to add the connections still open, and then call report_print. */
bool report_claim(void);
void report_print(void);

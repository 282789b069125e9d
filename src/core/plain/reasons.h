/* Tells the user which path each plain connection is on, and why: in the stats page for `shunt stat`, in the log, and
 * in the report at exit (base/report.h). The descriptor table and the sessions
 * call these as a connection changes. */
#pragma once

#include "core/plain/end.h"

/* Records the addresses, if a log or report will need them. With a NULL `peer` it asks the kernel. */
void reasons_note_connection(struct tcp_end *end, int fd, const struct sockaddr *peer, socklen_t size);
/* Gives a connection that has become busy its stats slot, with the counts so far. */
void reasons_open_stats_slot(struct tcp_end *end, int fd);
/* Shows the connection's new path: shared memory if `why` is 0, else TCP for that reason. */
void reasons_show_path(struct tcp_end *end, enum fallback_reason why);
/* The part of reasons_show_path that a vfork child leaves to its parent. */
void reasons_update_stats(struct tcp_end *end, enum fallback_reason why);
/* Adds the connection to the report, once, when its counts are final. */
void reasons_add_to_report(struct tcp_end *end);
/* Shows that a setting keeps this process on TCP. Otherwise `shunt stat` would say that a quiet socket would move if it
 * were busier. */
void reasons_note_setting(void);
/* Shows that every later connection of this process stays on TCP. */
void reasons_note_off(enum fallback_reason why);
/* Adds the connections that are still open, and prints the report. */
void reasons_report_at_exit(void);
/* At start-up, for shunt_plain_check_environment. */
void reasons_note_environment(void);

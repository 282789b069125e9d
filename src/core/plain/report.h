/* Telling the user which path each plain connection took, and why: in the counter pages, in the log, and with
 * SHUNT_REPORT at exit. */
#pragma once

#include "core/plain/end.h"

/* With SHUNT_REPORT, takes in the connections of the other faces too. */
void report_begin(void);
/* `peer` may be NULL, for one that the kernel knows. */
void report_note_connection(struct tcp_end *end, int fd, const struct sockaddr *peer, socklen_t size);
void report_open_account(struct tcp_end *end, int fd);
/* Or `shunt stat` would say of a quiet socket that being busier would move it. */
void report_note_setting(void);
void report_change(struct tcp_end *end, enum holdup why);
/* Once, when its counts are final. */
void report_connection(struct tcp_end *end);
void report_count_rdma(unsigned connections, size_t sent, size_t received);
void report_note_off(enum holdup why);
void report_forget_parent(void);
void report_print(void);

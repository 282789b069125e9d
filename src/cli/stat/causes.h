/* The real reason why a plain connection is on TCP. A process records only what it can see, and nothing at all of a
 * socket whose calls go round it. From outside, its program and its peer's can be seen too. */
#pragma once

#include "cli/stat/census.h"

/* What keeps every connection of the process on TCP; or FALLBACK_NONE. */
enum fallback_reason cause_in_process(struct census_process *process);
/* Whether the process has a seccomp filter, and has not shown that shunt works under it. */
bool cause_may_be_filter(struct census_process *process);
/* What keeps the socket on TCP at its holder's end. */
enum fallback_reason cause_at_end(const struct socket_holder *holder, const struct tcp_socket *socket);
/* Whether a reason leaves it open that the peer is the cause. */
bool cause_may_be_peer(enum fallback_reason why);
/* Sets the row's reason, for a plain socket on TCP. */
void cause_explain(const struct census *census, const struct socket_holder *holder, struct row *row);

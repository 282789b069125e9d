/* Adds plain connections to the process's totals (struct stats_totals). The fast path counts only in the end, and the
 * slow steps that every busy connection takes now and then pass those counts on. */
#pragma once

#include "core/plain/end.h"

/* The bytes that this process has moved on the connection, by each path. */
struct end_bytes {
	uint64_t by_path[STATS_TCP + 1][2]; /* by enum stats_path and enum flow */
};
struct end_bytes totals_bytes_of(const struct tcp_end *end);

static inline bool end_bytes_have_moved(const struct end_bytes *bytes)
{
	return bytes->by_path[STATS_SHM][FLOW_SENT] || bytes->by_path[STATS_SHM][FLOW_RECEIVED];
}

/* Whether it only came with a fork, and this process has not used it. */
bool end_is_ancestors(const struct tcp_end *end, const struct end_bytes *bytes);
/* For a connection that has ended without moving. */
enum fallback_reason end_final_reason(const struct tcp_end *end);

/* Adds the bytes that have not been added yet. */
void totals_update(struct tcp_end *end);
/* Call as the end is destroyed. */
void totals_add_ended(struct tcp_end *end);

#include "cli/stat/snapshot.h"

#include <arpa/inet.h>
#include <stdio.h>

const char *const face_names[FACE_COUNT] = {
	[FACE_SOCKET] = "socket",     [FACE_RSOCKET] = "rsocket", [FACE_DATAGRAM] = "datagram",
	[FACE_ENDPOINT] = "endpoint", [FACE_VERBS] = "verbs",     [FACE_QUEUE_PAIR] = "qp",
};
const char *const stats_path_names[STATS_PATH_COUNT] = {
	[STATS_SHM] = "shm",
	[STATS_RDMA] = "rdma",
	[STATS_TCP] = "tcp",
	[STATS_UDP] = "udp",
};
const char *const stats_way_names[STATS_WAY_COUNT] = {
	[STATS_MAPPED] = "mapped",
	[STATS_KERNEL] = "kernel",
	[STATS_SERVED] = "served",
	[STATS_DEVICE] = "device",
};

struct row_address row_address_of(const union ip_address *address)
{
	struct row_address out = { .port = 0 };
	char host[INET6_ADDRSTRLEN];
	const sa_family_t family = address->any.sa_family;
	if (family != AF_INET && family != AF_INET6)
		return out;
	const struct in6_addr *v6 = &address->v6.sin6_addr;
	const bool is_v6 = family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(v6);
	if (is_v6)
		inet_ntop(AF_INET6, v6, host, sizeof host);
	else
		inet_ntop(AF_INET, family == AF_INET ? &address->v4.sin_addr.s_addr : &v6->s6_addr32[3], host,
		          sizeof host);
	out.port = ntohs(address->v4.sin_port);
	snprintf(out.text, sizeof out.text, is_v6 ? "[%s]:%u" : "%s:%u", host, out.port);
	return out;
}

void row_set_reason(struct row *row, enum fallback_reason why, bool is_peers)
{
	row->why = why;
	row->is_peers = is_peers;
	reason_text(why, is_peers, row->reason);
}

const char *row_code(const struct row *row)
{
	return row_is_fast(row) ? NULL : reason_words(row->why)->code;
}

const char *row_remedy(const struct row *row)
{
	return row_is_fast(row) ? NULL : reason_words(row->why)->remedy;
}

int row_compare_identity(const void *first, const void *second)
{
	const struct row *a = first, *b = second;
	if (a->pid != b->pid)
		return ORDER_OF(a->pid, b->pid);
	return a->inode != b->inode ? ORDER_OF(a->inode, b->inode) : ORDER_OF(a->serial, b->serial);
}

static uint64_t total_of(const struct row *row, enum measure measure)
{
	switch (measure) {
	case MEASURE_SENT:
		return row->sent.bytes;
	case MEASURE_RECEIVED:
		return row->received.bytes;
	case MEASURE_MESSAGES:
		return row->sent.messages + row->received.messages;
	default:
		return row->sent.sleeps + row->received.sleeps;
	}
}

double row_measure(const struct row *row, enum measure measure, bool as_rate)
{
	const bool is_bytes = measure == MEASURE_SENT || measure == MEASURE_RECEIVED;
	if (!(is_bytes ? row->knows_bytes : row->knows_messages) || (as_rate && !row->knows_rates))
		return -1;
	return as_rate ? row->rates[measure] : (double)total_of(row, measure);
}

void snapshot_set_rates(struct snapshot *snapshot, struct snapshot *earlier)
{
	const double seconds = (double)(snapshot->taken_ns - earlier->taken_ns) / 1e9;
	array_sort(&earlier->rows, sizeof(struct row), row_compare_identity);
	for (size_t i = 0; i < snapshot->rows.count; i++) {
		struct row *row = snapshot_row(snapshot, i);
		const struct row *before = array_find(&earlier->rows, row, sizeof *row, row_compare_identity);
		row->knows_rates = before != NULL;
		for (enum measure measure = 0; before && measure < MEASURE_COUNT; measure++) {
			/* A counter can go backwards when two threads update it at once. */
			const uint64_t now = total_of(row, measure), then = total_of(before, measure);
			row->rates[measure] = now > then ? (double)(now - then) / seconds : 0;
		}
	}
}

void snapshot_count_paths(const struct snapshot *snapshot, size_t counts[STATS_PATH_COUNT])
{
	memset(counts, 0, STATS_PATH_COUNT * sizeof *counts);
	for (size_t i = 0; i < snapshot->rows.count; i++)
		counts[snapshot_row(snapshot, i)->path]++;
}

void snapshot_free(struct snapshot *snapshot)
{
	array_free(&snapshot->rows);
	array_free(&snapshot->warnings);
	array_free(&snapshot->totals);
}

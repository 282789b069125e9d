/* A snapshot is the data that shunt stat shows: a row for each connection at one moment. Every text in it has been
 * through text_clean. */
#pragma once

#include "base/stats_layout.h"
#include "cli/stat/array.h"

#include <sys/types.h>

enum { PROCESS_NAME_MAX = 16, WARNING_MAX = 160 };

struct row_address {
	char text[INET6_ADDRSTRLEN + sizeof "[]:65535"]; /* empty if there is none */
	uint16_t port;
};

struct row_flow {
	uint64_t bytes, messages, sleeps;
};

enum measure { MEASURE_SENT, MEASURE_RECEIVED, MEASURE_MESSAGES, MEASURE_SLEEPS, MEASURE_COUNT };

struct row {
	pid_t pid;
	uint32_t serial; /* 0 for a socket that has no stats slot */
	uint64_t inode;
	enum stats_face face;
	enum stats_path path;
	enum stats_way way;
	enum fallback_reason why;                      /* for a row on tcp or udp */
	bool is_peers;                                 /* whether that is the peer's reason */
	bool knows_bytes, knows_messages, knows_rates; /* knows_messages also covers the sleeps */
	struct row_flow sent, received;
	double rates[MEASURE_COUNT];
	struct row_address local, peer;
	char process[PROCESS_NAME_MAX], reason[STATS_REASON_MAX];
};

/* Why some of a process's connections may be missing. */
struct warning {
	pid_t pid;
	char process[PROCESS_NAME_MAX], text[WARNING_MAX];
};

struct path_counts {
	uint64_t ended, sent, received;
};

/* As struct stats_totals, with the bytes of open connections, and short ones counted like any other. */
struct total_counts {
	struct path_counts paths[STATS_PATH_COUNT];
	uint64_t fallbacks[RECORDED_REASONS];
};

struct process_totals {
	pid_t pid;
	char process[PROCESS_NAME_MAX];
	struct total_counts counts;
	size_t open[STATS_PATH_COUNT];
};

struct snapshot {
	struct array rows, warnings, totals;
	uint64_t taken_ns; /* by CLOCK_MONOTONIC */
};

extern const char *const face_names[FACE_COUNT], *const stats_path_names[STATS_PATH_COUNT];
/* NULL for STATS_NO_WAY. */
extern const char *const stats_way_names[STATS_WAY_COUNT];

static inline struct row *snapshot_row(const struct snapshot *snapshot, size_t index)
{
	return (struct row *)snapshot->rows.items + index;
}

static inline const struct warning *snapshot_warning(const struct snapshot *snapshot, size_t index)
{
	return (const struct warning *)snapshot->warnings.items + index;
}

static inline const struct process_totals *snapshot_totals(const struct snapshot *snapshot, size_t index)
{
	return (const struct process_totals *)snapshot->totals.items + index;
}

static inline bool row_is_fast(const struct row *row)
{
	return row->path == STATS_SHM || row->path == STATS_RDMA;
}

void row_set_reason(struct row *row, enum fallback_reason why, bool is_peers);
/* Both are NULL for a row on a fast path, and the second if there is no remedy. */
const char *row_code(const struct row *row);
const char *row_remedy(const struct row *row);
struct row_address row_address_of(const union ip_address *address);
/* Orders two rows for sorting. Returns 0 if they are the same connection of the same process. */
int row_compare_identity(const void *first, const void *second);
/* The total, or the rate a second. Negative if it is not known. */
double row_measure(const struct row *row, enum measure measure, bool as_rate);

/* Computes the rates of the rows that are also in `earlier`. Reorders `earlier`. */
void snapshot_set_rates(struct snapshot *snapshot, struct snapshot *earlier);
void snapshot_count_paths(const struct snapshot *snapshot, size_t counts[STATS_PATH_COUNT]);
void snapshot_free(struct snapshot *snapshot);

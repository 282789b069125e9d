/* Access to the JSON document of one run of shunt bench. The table, the exports and the comparison all read this one
 * form, so a saved run is shown just as it was when measured. docs/reference/bench.md describes every field. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define RUN_FORMAT "shunt-bench"
/* Adding a field keeps the version. Changing or removing one raises it, and needs a new file in tests/cli/saved. */
enum { RUN_VERSION = 1, RUN_DIGITS = 9, RUN_NAME_MAX = 24 };

/* The percentiles of a latency: X(field, parts per million). */
/* clang-format off */
#define RUN_PERCENTILES(X) \
	X("p10", 100000) X("p50", 500000) X("p75", 750000) X("p90", 900000) X("p95", 950000) X("p98", 980000) \
	X("p99", 990000) X("p99.5", 995000) X("p99.9", 999000) X("p99.95", 999500) X("p99.99", 999900) \
	X("p99.999", 999990)
/* clang-format on */

struct percentile {
	const char *field;
	unsigned per_million;
};
/* Ascending, and ended by a NULL field. */
extern const struct percentile run_percentiles[];

/* Returns the value at a key path, or NULL if it is absent or null. A key path is keys joined by dots, as in
 * "cpu.client". A dot before a digit is part of its key, as in "p99.9". */
json_t *run_get(const json_t *object, const char *path);
/* Stores `value` at a key path, creating any missing parent objects. Steals the reference to `value`. */
void run_set(json_t *object, const char *path, json_t *value);
/* These give 0, "" and false where run_get gives NULL. */
double run_number(const json_t *object, const char *path);
const char *run_text(const json_t *object, const char *path);
bool run_flag(const json_t *object, const char *path);

/* A row's times, of whole round trips or of halves; NULL if it has none. */
json_t *run_latency(const json_t *row);
uint64_t run_size(const json_t *row);

/* The name that identifies a row within its run, such as "stream-latency, 64 B, shunt-shm". */
struct row_name {
	char text[128];
};
struct row_name run_row_name(const json_t *row);

void run_write_json(FILE *out, const json_t *document);

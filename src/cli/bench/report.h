/* The results that the client collects: a row for each kind, size and transport, in the order in which they are
 * shown. */
#pragma once

#include "cli/bench/kind.h"
#include "cli/bench/options.h"

struct row {
	const struct kind *kind;
	const struct transport *transport;
	size_t size;
	char path[PATH_TEXT_MAX], reason[REASON_TEXT_MAX]; /* empty for the kernel's transports */
	const char *way;                                   /* how puts or gets were done; NULL for other tests */
	size_t repeats;                                    /* finished so far */
	double rates[REPEATS_MAX];                         /* messages a second in each repeat */
	double median_trips_ns[REPEATS_MAX];               /* of whole round trips, in each repeat */
	struct tally client, server;                       /* summed over the repeats */
	struct histogram round_trips;
};

struct report {
	const struct options *options;
	bool started; /* the hellos were exchanged, so the next three fields are valid */
	struct placement placement;
	bool blocking;
	double clock_cost_ns;
	struct row *rows;
	size_t row_count;
	char unavailable[TRANSPORT_COUNT][PROBLEM_MAX]; /* why each transport is unavailable, or empty */
};

/* A row's figures, as they are saved and shown. */
struct summary {
	bool has_latency, whole_trips;
	bool fell_behind;  /* did not keep up with --rate */
	double trip_share; /* the part of a round trip that is reported: 0.5 or 1 */
	uint64_t messages, bytes;
	struct spread rate;
	double gbps;
	double client_cpu, server_cpu; /* 1 is a whole CPU */
	double cpu_ns_per_message;
	double ratio; /* times as fast as kernel TCP; 0 if that was not measured */
};

void row_add_repeat(struct row *row, const struct trial *client, const struct tally *server);
/* Computes the figures of a row, which must have at least one repeat. */
struct summary report_summarise(const struct report *report, const struct row *row);
const char *report_wait_mode(const struct report *report);

/* Returns the run's JSON document (cli/results/run.h). `error` is NULL after a successful run. */
json_t *report_to_json(const struct report *report, const char *error);
/* Returns an array with the `variant` and the `test` of each planned row, measured or not. */
json_t *report_planned_tests(const struct report *report);

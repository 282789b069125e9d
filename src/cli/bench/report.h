/* The results of a run: a row for each kind, size and transport, in the order in which they are shown. */
#pragma once

#include "cli/bench/kind.h"
#include "cli/bench/options.h"

struct row {
	const struct kind *kind;
	const struct transport *transport;
	size_t size;
	char path[PATH_TEXT_MAX], reason[REASON_TEXT_MAX]; /* empty for the kernel's transports */
	const char *way;                                   /* NULL unless it puts or gets */
	size_t repeats;                                    /* finished so far */
	double rates[REPEATS_MAX];                         /* messages a second in each repeat */
	double median_trips_ns[REPEATS_MAX];               /* of whole round trips, in each repeat */
	struct tally client, server;                       /* summed over the repeats */
	struct histogram round_trips;
};

struct report {
	const struct options *options;
	bool started; /* the ends have met, and the next three are known */
	struct placement placement;
	bool blocking;
	double clock_cost_ns;
	struct row *rows;
	size_t row_count;
	char unavailable[TRANSPORT_COUNT][PROBLEM_MAX]; /* why, or empty */
};

/* A row's figures, as they are saved and shown. */
struct summary {
	bool has_latency, whole_trips;
	bool fell_behind;  /* the --rate that was asked for */
	double trip_share; /* of a round trip, that its times are given for */
	uint64_t messages, bytes;
	struct spread rate;
	double gbps;
	double client_cpu, server_cpu; /* 1 is a whole CPU */
	double cpu_ns_per_message;
	double ratio; /* times as fast as kernel TCP; 0 if that was not measured */
};

void row_add_repeat(struct row *row, const struct trial *client, const struct tally *server);
/* For a row with at least one repeat. */
struct summary report_summarise(const struct report *report, const struct row *row);
const char *report_wait_mode(const struct report *report);

/* The document that cli/results works on. `error` is NULL after a good run. */
json_t *report_to_json(const struct report *report, const char *error);
/* The `variant` and the `test` of each row that is planned, measured or not. */
json_t *report_planned_tests(const struct report *report);

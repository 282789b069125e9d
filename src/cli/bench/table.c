#include "cli/bench/report.h"

#include <inttypes.h>
#include <stdio.h>

#define COLUMNS "%8s  %-11s %7s %7s %7s %7s %7s %7s %7s %5s %7s %6s\n"

static void print_cpu(const char *end, int cpu)
{
	if (cpu < 0)
		printf("%s not pinned", end);
	else
		printf("%s on CPU %d", end, cpu);
}

static void print_conditions(const struct report *report)
{
	const struct params *params = &report->options->params;
	fputs("shunt " SHUNT_VERSION ": ", stdout);
	print_cpu("client", report->placement.client_cpu);
	print_cpu(", server", report->placement.server_cpu);
	printf(" (%s); %s; %" PRIu64 " repeat%s%s%s", placement_relation(&report->placement), report_wait_mode(report),
	       params->repeats, params->repeats == 1 ? "" : "s", params->fork ? "; forked" : "",
	       params->verify ? "; verifying" : "");
	if (params->connections > 1)
		printf("; %" PRIu64 " connections", params->connections);
	if (params->rate)
		printf("; %" PRIu64 " round trips a second", params->rate);
	fputs("\n\n", stdout);
}

static struct quantity_text blank_unless(bool known, struct quantity_text text)
{
	return known ? text : (struct quantity_text){ "-" };
}

static struct quantity_text percent(double fraction)
{
	struct quantity_text out;
	snprintf(out.text, sizeof out.text, "%.0f%%", fraction * 100);
	return out;
}

static struct quantity_text route_of(const struct row *row)
{
	struct quantity_text out;
	if (row->way)
		snprintf(out.text, sizeof out.text, "%s/%s", row->path, row->way);
	else
		snprintf(out.text, sizeof out.text, "%s", row->transport->name);
	return out;
}

static void print_heading(const struct kind *kind)
{
	const char *remark = "";
	if (kind->shape == SWEEP)
		remark = " (sizes up to this; every CRC-32 matched)";
	else if (kind->shape == ROUND_TRIPS && kind->traits & GETS)
		remark = " (a whole round trip)";
	printf("%s %s%s\n", kind->variant, kind->name, remark);
}

static void print_row(const struct report *report, const struct row *row, bool first_of_size)
{
	struct summary s = report_summarise(report, row);
	bool has_spread = row->repeats > 1 && s.rate.median > 0;
	printf(COLUMNS, first_of_size ? format_bytes(row->size).text : "", route_of(row).text,
	       blank_unless(s.has_latency, format_duration(s.p50_ns)).text,
	       blank_unless(s.has_latency, format_duration(s.p99_ns)).text,
	       blank_unless(s.has_latency, format_duration(s.p999_ns)).text,
	       blank_unless(s.has_latency, format_duration(s.max_ns)).text, format_count(s.rate.median).text,
	       format_figure(s.gbps, "").text, blank_unless(s.ratio > 0, format_figure(s.ratio, "x")).text,
	       percent(s.client_cpu + s.server_cpu).text,
	       format_count((double)(s.has_latency ? row->round_trips.count : s.messages)).text,
	       has_spread ? percent((s.rate.max - s.rate.min) / s.rate.median).text : "-");
	if (s.fell_behind)
		printf("%10s^ could not keep the rate: these times grow with the length of the run\n", "");
}

/* Returns whether there were any. */
static bool print_rows(const struct report *report)
{
	const struct row *previous = NULL;
	for (const struct row *row = report->rows; row < report->rows + report->row_count; row++) {
		if (!row->repeats)
			continue;
		if (!previous) {
			print_conditions(report);
			printf(COLUMNS, "size", "transport", "p50", "p99", "p99.9", "max", "msg/s", "Gb/s", "vs TCP",
			       "CPU", "samples", "spread");
		}
		bool first_of_kind = !previous || previous->kind != row->kind;
		if (first_of_kind)
			print_heading(row->kind);
		print_row(report, row, first_of_kind || previous->size != row->size);
		previous = row;
	}
	return previous != NULL;
}

static void print_path(const struct report *report, const struct transport *transport)
{
	const char *why_not = report->unavailable[transport - transports];
	if (why_not[0]) {
		printf("%s is unavailable: %s\n", transport->name, why_not);
		return;
	}
	for (const struct row *row = report->rows; row < report->rows + report->row_count; row++) {
		if (row->transport == transport && row->path[0]) {
			printf("%s ran on the %s path.\n", transport->name, row->path);
			return;
		}
	}
}

static void explain_ways(const struct report *report)
{
	for (const struct row *row = report->rows; row < report->rows + report->row_count; row++) {
		if (row->way) {
			puts("A put or get shows its path and its way: mapped here, copied by the kernel, or served by "
			     "the peer.");
			return;
		}
	}
}

void report_print_table(const struct report *report)
{
	if (!print_rows(report))
		return;
	if (report->options->params.rate)
		puts("\nTimes are whole round trips, from when each message was due. msg/s counts the answers too.");
	else if (report->options->params.connections > 1)
		puts("\nTimes are half a round trip, with the wait behind other connections. Rates are of all "
		     "together.");
	else
		printf("\nTimes are half a round trip; the clock (%.0f ns a reading) is read while the message is in "
		       "flight.\n",
		       report->clock_cost_ns);
	printf("vs TCP: times as fast as kernel-tcp, by p50 or else by rate. CPU: both ends; 100%% is one CPU.\n"
	       "Rates are the median of the repeats, and spread is their range.\n");
	explain_ways(report);
	for (size_t i = 0; i < TRANSPORT_COUNT; i++)
		print_path(report, &transports[i]);
}

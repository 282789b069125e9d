#include "cli/bench/table.h"

#include "cli/bench/transport.h"
#include "cli/quantity.h"
#include "cli/results/run.h"

#include <math.h>
#include <string.h>

#define COLUMNS "%8s  %-11s %7s %7s %7s %7s %7s %7s %7s %5s %7s %6s\n"

static void print_cpu(const char *end, const json_t *cpu)
{
	if (cpu)
		printf("%s on CPU %.0f", end, json_number_value(cpu));
	else
		printf("%s not pinned", end);
}

static void print_conditions(const json_t *run)
{
	const json_t *conditions = run_get(run, "conditions"), *options = run_get(conditions, "options");
	double repeats = run_number(options, "repeats");
	printf("shunt %s: ", run_text(run, "shunt"));
	print_cpu("client", run_get(conditions, "placement.client_cpu"));
	print_cpu(", server", run_get(conditions, "placement.server_cpu"));
	printf(" (%s); %s; %.0f repeat%s%s%s", run_text(conditions, "placement.relation"), run_text(conditions, "wait"),
	       repeats, repeats == 1 ? "" : "s", run_flag(options, "fork") ? "; forked" : "",
	       run_flag(options, "verify") ? "; verifying" : "");
	if (run_number(options, "connections") > 1)
		printf("; %.0f connections", run_number(options, "connections"));
	if (run_number(options, "rate") > 0)
		printf("; %.0f round trips a second", run_number(options, "rate"));
	if (run_get(conditions, "server"))
		printf("; against %s", run_text(conditions, "server"));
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

static struct quantity_text route_of(const json_t *row)
{
	struct quantity_text out;
	if (run_get(row, "way"))
		snprintf(out.text, sizeof out.text, "%s/%s", run_text(row, "path"), run_text(row, "way"));
	else
		snprintf(out.text, sizeof out.text, "%s", run_text(row, "transport"));
	return out;
}

static struct quantity_text time_of(const json_t *latency, const char *field)
{
	return blank_unless(latency, format_duration(run_number(latency, field)));
}

static struct quantity_text spread_of_rates(const json_t *row)
{
	const json_t *rates = run_get(row, "messages_per_second_by_repeat");
	double median = run_number(row, "messages_per_second"), low = INFINITY, high = 0;
	if (json_array_size(rates) < 2 || median <= 0)
		return (struct quantity_text){ "-" };
	for (size_t i = 0; i < json_array_size(rates); i++) {
		low = fmin(low, json_number_value(json_array_get(rates, i)));
		high = fmax(high, json_number_value(json_array_get(rates, i)));
	}
	return percent((high - low) / median);
}

static void print_heading(const json_t *row)
{
	const char *variant = run_text(row, "variant"), *test = run_text(row, "test"), *remark = "";
	if (strcmp(test, "integrity") == 0)
		remark = " (sizes up to this; every CRC-32 matched)";
	else if (run_get(row, "round_trip_ns") && strncmp(variant, "get", strlen("get")) == 0)
		remark = " (a whole round trip)";
	printf("%s %s%s\n", variant, test, remark);
}

static void print_row(const json_t *row, bool first_of_size)
{
	const json_t *latency = run_latency(row);
	double ratio = run_number(row, "ratio_to_kernel_tcp");
	printf(COLUMNS, first_of_size ? format_bytes(run_size(row)).text : "", route_of(row).text,
	       time_of(latency, "p50").text, time_of(latency, "p99").text, time_of(latency, "p99.9").text,
	       time_of(latency, "max").text, format_count(run_number(row, "messages_per_second")).text,
	       format_figure(run_number(row, "gigabits_per_second"), "").text,
	       blank_unless(ratio > 0, format_figure(ratio, "x")).text,
	       percent(run_number(row, "cpu.client") + run_number(row, "cpu.server")).text,
	       format_count(latency ? run_number(latency, "samples") : run_number(row, "messages")).text,
	       spread_of_rates(row).text);
	if (run_get(row, "rate_kept") && !run_flag(row, "rate_kept"))
		printf("%10s^ could not keep the rate: these times grow with the length of the run\n", "");
}

static void print_rows(const json_t *rows)
{
	printf(COLUMNS, "size", "transport", "p50", "p99", "p99.9", "max", "msg/s", "Gb/s", "vs TCP", "CPU", "samples",
	       "spread");
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i), *previous = i ? json_array_get(rows, i - 1) : NULL;
		bool first_of_kind = strcmp(run_text(row, "variant"), run_text(previous, "variant")) != 0 ||
		                     strcmp(run_text(row, "test"), run_text(previous, "test")) != 0;
		if (first_of_kind)
			print_heading(row);
		print_row(row, first_of_kind || run_size(previous) != run_size(row));
	}
}

static void print_path(const json_t *run, const char *transport)
{
	const char *why_not = run_text(run_get(run, "unavailable"), transport);
	if (*why_not) {
		printf("%s is unavailable: %s\n", transport, why_not);
		return;
	}
	const json_t *rows = run_get(run, "results");
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		if (strcmp(run_text(row, "transport"), transport) == 0 && run_get(row, "path")) {
			printf("%s ran on the %s path.\n", transport, run_text(row, "path"));
			return;
		}
	}
}

static void explain_times(const json_t *conditions)
{
	if (run_number(conditions, "options.rate") > 0)
		puts("\nTimes are whole round trips, from when each message was due. msg/s counts the answers too.");
	else if (run_number(conditions, "options.connections") > 1)
		puts("\nTimes are half a round trip, with the wait behind other connections. Rates are of all "
		     "together.");
	else
		printf("\nTimes are half a round trip; the clock (%.0f ns a reading) is read while the message is in "
		       "flight.\n",
		       run_number(conditions, "clock_cost_ns"));
}

static void explain_ways(const json_t *rows)
{
	for (size_t i = 0; i < json_array_size(rows); i++) {
		if (run_get(json_array_get(rows, i), "way")) {
			puts("A put or get shows its path and its way: mapped here, copied by the kernel, or served by "
			     "the peer.");
			return;
		}
	}
}

void table_print(const json_t *run)
{
	const json_t *rows = run_get(run, "results");
	if (!json_array_size(rows))
		return;
	print_conditions(run);
	print_rows(rows);
	explain_times(run_get(run, "conditions"));
	printf("vs TCP: times as fast as kernel-tcp, by p50 or else by rate. CPU: both ends; 100%% is one CPU.\n"
	       "Rates are the median of the repeats, and spread is their range.\n");
	explain_ways(rows);
	for (size_t i = 0; i < TRANSPORT_COUNT; i++)
		print_path(run, transports[i].name);
}

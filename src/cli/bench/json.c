/* Converts a struct report (report.h) to the JSON document of a run (cli/results/run.h). A new field also needs a line
 * in cli/results/schema.c. */
#include "cli/bench/report.h"
#include "cli/results/run.h"

static json_t *text_or_null(const char *text)
{
	char shown[PROBLEM_MAX];
	if (!text || !*text)
		return json_null();
	snprintf(shown, sizeof shown, "%s", text);
	make_printable(shown);
	return json_string(shown);
}

static json_t *cpu_or_null(int cpu)
{
	return cpu < 0 ? json_null() : json_integer(cpu);
}

static json_t *conditions(const struct report *report)
{
	const struct placement *placement = &report->placement;
	if (!report->started)
		return json_null();
	return json_pack("{so so ss sf s{so so sb ss}}", "server", text_or_null(report->options->host), "options",
	                 params_to_json(&report->options->params), "wait", report_wait_mode(report), "clock_cost_ns",
	                 report->clock_cost_ns, "placement", "client_cpu", cpu_or_null(placement->client_cpu),
	                 "server_cpu", cpu_or_null(placement->server_cpu), "same_host", placement->same_host,
	                 "relation", placement_relation(placement));
}

static json_t *by_repeat(const struct row *row, const double *values, double scale)
{
	json_t *list = json_array();
	for (size_t i = 0; i < row->repeats; i++)
		json_array_append_new(list, json_real(scale * values[i]));
	return list;
}

static json_t *latency(const struct row *row, const struct summary *summary)
{
	if (!summary->has_latency)
		return json_null();
	const struct histogram *trips = &row->round_trips;
	json_t *out = json_pack("{sI}", "samples", (json_int_t)trips->count);
	for (const struct percentile *p = run_percentiles; p->field; p++)
		json_object_set_new(
			out, p->field,
			json_real(summary->trip_share * (double)histogram_percentile(trips, p->per_million)));
	json_object_set_new(out, "max", json_real(summary->trip_share * (double)trips->max));
	json_object_set_new(out, "p50_by_repeat", by_repeat(row, row->median_trips_ns, summary->trip_share));
	return out;
}

static json_t *result(const struct report *report, const struct row *row)
{
	struct summary s = report_summarise(report, row);
	json_t *out = json_object();
	json_object_set_new(out, "test", json_string(row->kind->name));
	json_object_set_new(out, "variant", json_string(row->kind->variant));
	json_object_set_new(out, "transport", json_string(row->transport->name));
	json_object_set_new(out, "path", text_or_null(row->path));
	json_object_set_new(out, "reason", text_or_null(row->reason));
	json_object_set_new(out, "way", text_or_null(row->way));
	json_object_set_new(out, "size", json_integer((json_int_t)row->size));
	json_object_set_new(out, "messages", json_integer((json_int_t)s.messages));
	json_object_set_new(out, "bytes", json_integer((json_int_t)s.bytes));
	json_object_set_new(out, "seconds", json_real((double)row->client.elapsed_ns / 1e9));
	json_object_set_new(out, "half_round_trip_ns", s.whole_trips ? json_null() : latency(row, &s));
	json_object_set_new(out, "round_trip_ns", s.whole_trips ? latency(row, &s) : json_null());
	json_object_set_new(out, "rate_kept",
	                    report->options->params.rate ? json_boolean(!s.fell_behind) : json_null());
	json_object_set_new(out, "messages_per_second", json_real(s.rate.median));
	json_object_set_new(out, "messages_per_second_by_repeat", by_repeat(row, row->rates, 1));
	json_object_set_new(out, "gigabits_per_second", json_real(s.gbps));
	json_object_set_new(out, "ratio_to_kernel_tcp", s.ratio > 0 ? json_real(s.ratio) : json_null());
	json_object_set_new(out, "cpu",
	                    json_pack("{sf sf sf}", "client", s.client_cpu, "server", s.server_cpu, "ns_per_message",
	                              s.cpu_ns_per_message));
	return out;
}

static json_t *results(const struct report *report)
{
	json_t *list = json_array();
	for (size_t i = 0; i < report->row_count; i++)
		if (report->rows[i].repeats)
			json_array_append_new(list, result(report, &report->rows[i]));
	return list;
}

static json_t *unavailable_transports(const struct report *report)
{
	json_t *reasons = json_object();
	for (size_t i = 0; i < TRANSPORT_COUNT; i++)
		if (report->unavailable[i][0])
			json_object_set_new(reasons, transports[i].name, text_or_null(report->unavailable[i]));
	return reasons;
}

json_t *report_to_json(const struct report *report, const char *error)
{
	return json_pack("{ss si ss sb so so so so}", "format", RUN_FORMAT, "version", RUN_VERSION, "shunt",
	                 SHUNT_VERSION, "ok", !error, "error", text_or_null(error), "conditions", conditions(report),
	                 "results", results(report), "unavailable", unavailable_transports(report));
}

json_t *report_planned_tests(const struct report *report)
{
	json_t *list = json_array();
	for (const struct row *row = report->rows; row < report->rows + report->row_count; row++)
		json_array_append_new(list,
		                      json_pack("{ss ss}", "variant", row->kind->variant, "test", row->kind->name));
	return list;
}

#include "cli/bench/client.h"

#include "cli/bench/plan.h"
#include "cli/bench/progress.h"
#include "cli/bench/protocol.h"

#include <stdio.h>
#include <string.h>

/* Target durations. With the warm-up, the 220 measurements of a default run take about 16 s. */
#define RUN_NS (50 * NS_PER_MS)
#define FIXED_RATE_RUN_NS (100 * NS_PER_MS)
#define WARM_UP_NS (5 * NS_PER_MS)
enum { GROWTH_MAX = 10 };

static int run_once(struct trial *trial, struct workload workload, struct tally *server)
{
	struct control *control = trial->benchmark->control;
	meter_reset(&trial->meter);
	trial->meter.rate = workload.rate;
	if (protocol_send_run(control, &workload) < 0 || trial->kind->run(trial, &workload) < 0)
		return FAILED;
	return protocol_receive_ran(control, server);
}

/* Runs ever more work until one run takes about `goal_ns`. That last run is left in the meter, and those before it
 * are its warm-up. No run is far longer than the one before, so a slow transport costs no more time than a fast one. */
static int run_for(struct trial *trial, const struct row *row, uint64_t goal_ns, struct tally *server)
{
	uint64_t amount = 1;
	for (bool warm = false;; warm = true) {
		if (run_once(trial, plan_workload(row, amount), server) < 0)
			return FAILED;
		uint64_t elapsed_ns = trial->meter.tally.elapsed_ns;
		if (warm && elapsed_ns >= goal_ns * 2 / 3)
			return 0;
		if (elapsed_ns < goal_ns)
			amount = elapsed_ns < goal_ns / GROWTH_MAX ? amount * GROWTH_MAX
			                                           : amount * goal_ns / elapsed_ns + 1;
	}
}

/* Sizes the workload for --rate. The meter holds the warm-up, which ran at full speed. That speed caps the amount of
 * work, or a rate far out of reach would make the run endless. */
static struct workload workload_at_rate(const struct trial *trial, const struct row *row)
{
	const struct params *params = trial->benchmark->params;
	const struct meter *meter = &trial->meter;
	uint64_t wanted = params->rate * FIXED_RATE_RUN_NS / NS_PER_S;
	uint64_t possible = meter->round_trips.count * FIXED_RATE_RUN_NS / meter->tally.elapsed_ns;
	uint64_t each = (wanted < possible ? wanted : possible) / params->connections;
	struct workload workload = plan_workload(row, each ? each : 1);
	workload.rate = params->rate;
	return workload;
}

static int measure_row(struct trial *trial, struct row *row)
{
	const struct params *params = trial->benchmark->params;
	bool sweeps = row->kind->shape == SWEEP, fixed = sweeps || plan_is_fixed(params);
	struct tally server;
	if (!sweeps && run_for(trial, row, fixed || params->rate ? WARM_UP_NS : RUN_NS, &server) < 0)
		return FAILED;
	if ((fixed || params->rate) &&
	    run_once(trial, fixed ? plan_fixed_workload(params, row) : workload_at_rate(trial, row), &server) < 0)
		return FAILED;
	row_add_repeat(row, trial, &server);
	return 0;
}

static bool row_is_for(const struct row *row, const struct trial *trial)
{
	return row->kind == trial->kind && row->transport == trial->transport;
}

static int measure_sizes(struct report *report, struct trial *trial)
{
	const struct transport *transport = trial->transport;
	if (transport->is_shunt && strcmp(trial->path, path_name(transport->path)) != 0)
		return fail("%s took the path '%s'", transport->name, trial->path);
	for (struct row *row = report->rows; row < report->rows + report->row_count; row++) {
		if (!row_is_for(row, trial))
			continue;
		progress_show(report, row);
		if (measure_row(trial, row) < 0) {
			control_adopt_problem(trial->benchmark->control);
			problem_prefix("%s %s, %s, %s", row->kind->variant, row->kind->name,
			               format_bytes(row->size).text, transport->name);
			return FAILED;
		}
	}
	return control_send(trial->benchmark->control, FRAME_CLOSE, NULL, 0);
}

static bool has_worked(const struct report *report, const struct transport *transport)
{
	for (const struct row *row = report->rows; row < report->rows + report->row_count; row++)
		if (row->transport == transport && row->repeats)
			return true;
	return false;
}

/* Records that the row's transport is unavailable. That is a failure only if --path demanded the transport or it worked
 * earlier in this run. */
static int skip_transport(struct report *report, const struct row *row)
{
	const struct transport *transport = row->transport;
	snprintf(report->unavailable[transport - transports], PROBLEM_MAX, "%s", problem_text());
	if (has_worked(report, transport) || (transport->is_shunt && report->options->paths_demanded)) {
		problem_prefix("%s is unavailable", transport->name);
		return FAILED;
	}
	problem_clear();
	return 0;
}

/* Opens a connection, and measures one repeat of `first` and of the rows that differ from it only in size. */
static int measure_connection(const struct benchmark *benchmark, struct report *report, const struct row *first)
{
	struct trial trial = {
		.benchmark = benchmark, .kind = first->kind, .transport = first->transport, .is_client = true
	};
	int status = protocol_send_open(&trial) < 0 ? FAILED : protocol_open_trial(&trial);
	if (status == UNAVAILABLE)
		return skip_transport(report, first);
	if (status < 0) {
		problem_prefix("%s", first->transport->name);
		return FAILED;
	}
	status = measure_sizes(report, &trial);
	/* Report the problem before closing, or the server would report the closed connection as the cause. */
	if (status < 0)
		control_send_problem(benchmark->control);
	trial.kind->close(&trial);
	return status;
}

/* Repeats are interleaved across the transports, so that a change in the machine's speed affects them all equally. */
static int measure_repeats(const struct benchmark *benchmark, struct report *report)
{
	for (size_t repeat = 0; repeat < benchmark->params->repeats; repeat++)
		for (const struct row *row = report->rows; row < report->rows + report->row_count; row++)
			if (row->repeats == repeat && repeat < plan_repeats(benchmark->params, row) &&
			    !report->unavailable[row->transport - transports][0] &&
			    measure_connection(benchmark, report, row) < 0)
				return FAILED;
	return 0;
}

static int check_shunt_was_measured(const struct report *report)
{
	const struct transport *missed = NULL;
	for (const struct row *row = report->rows; row < report->rows + report->row_count; row++) {
		if (row->transport->is_shunt && row->repeats)
			return 0;
		if (row->transport->is_shunt)
			missed = row->transport;
	}
	if (!missed)
		return 0;
	return fail("no path of shunt's could be measured; %s: %s", missed->name,
	            report->unavailable[missed - transports]);
}

static int exchange_hellos(struct benchmark *benchmark, const struct options *options)
{
	struct hello hello = { .params = options->params, .wanted_server_cpu = options->cpus[1] };
	placement_host_id(hello.host_id);
	if (placement_pin(options->cpus[0], CPU_UNPINNED, &hello.client_cpu) < 0)
		return FAILED;
	benchmark->placement.client_cpu = hello.client_cpu;
	if (protocol_send_hello(benchmark->control, &hello) < 0)
		return FAILED;
	return protocol_receive_hello_reply(benchmark->control, &benchmark->placement);
}

int client_measure(struct control *control, struct report *report)
{
	struct benchmark benchmark = { .control = control, .params = &report->options->params };
	if (exchange_hellos(&benchmark, report->options) < 0)
		return FAILED;
	report->started = true;
	report->placement = benchmark.placement;
	report->blocking = benchmark_blocks(&benchmark);
	report->clock_cost_ns = meter_clock_cost_ns();
	int status = measure_repeats(&benchmark, report);
	progress_clear();
	if (status < 0) {
		control_send_problem(control);
		return FAILED;
	}
	return control_send(control, FRAME_GOODBYE, NULL, 0) < 0 ? FAILED : check_shunt_was_measured(report);
}

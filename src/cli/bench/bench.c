/* The entry point of shunt bench. It measures a run or loads a saved one, then prints, exports or compares it. */
#include "cli/bench/client.h"
#include "cli/bench/plan.h"
#include "cli/bench/server.h"
#include "cli/bench/table.h"
#include "cli/commands.h"
#include "cli/results/chart.h"
#include "cli/results/comparison.h"
#include "cli/results/load.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int measure_against_host(struct report *report)
{
	const struct options *options = report->options;
	struct control control;
	if (control_connect(&control, options->host, options->port, options->bind) < 0)
		return FAILED;
	int status = client_measure(&control, report);
	control_close(&control);
	return status;
}

static int connect_to_self(const struct options *options, struct control *client, struct control *server)
{
	struct address bound;
	char host[ADDRESS_TEXT_MAX];
	int listener = control_listen(options->bind ? options->bind : "127.0.0.1", options->port, &bound);
	if (listener < 0)
		return FAILED;
	address_format(&bound, host);
	int status = control_connect(client, host, address_port(&bound), NULL);
	if (status == 0) {
		process_await(poll, listener, POLLIN, deadline_after(STALL_LIMIT_MS));
		status = control_accept(server, listener);
		if (status < 0)
			control_close(client);
	}
	close(listener);
	return status;
}

static int measure_here(struct report *report)
{
	struct control client, server;
	if (connect_to_self(report->options, &client, &server) < 0)
		return FAILED;
	pid_t child = process_fork();
	if (child == 0) {
		control_close(&client);
		_exit(server_serve(&server, report->options, NO_LOCK) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	}
	control_close(&server);
	int status = child < 0 ? FAILED : client_measure(&client, report);
	control_close(&client);
	if (status == 0)
		return process_wait(child);
	if (child > 0)
		process_kill(child);
	return FAILED;
}

static int check_exports(const struct report *report)
{
	json_t *tests = report_planned_tests(report);
	int status = export_check(&report->options->exports, tests, NULL);
	json_decref(tests);
	return status;
}

/* Writes the export files. It is not called after a failed run, which therefore cannot overwrite a good run's files. */
static int export_report(const struct report *report)
{
	json_t *run = report_to_json(report, NULL);
	int status = export_run(&report->options->exports, run, NO_SIZE);
	json_decref(run);
	return status;
}

/* This function and those below return the exit status of the command. */
static int execute(struct report *report)
{
	const struct options *options = report->options;
	process_catch_stop_signals();
	if (options->listen)
		return listener_run(options) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	if (plan_rows(report) < 0)
		return EXIT_USAGE;
	if (check_exports(report) < 0)
		return EXIT_FAILURE;
	int status = options->host ? measure_against_host(report) : measure_here(report);
	if (stop_signal) {
		problem_clear();
		status = fail("interrupted");
	}
	return status < 0 || export_report(report) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int open_saved(const struct options *options, json_t **out)
{
	json_t *run = load_run(options->open);
	if (!run)
		return EXIT_FAILURE;
	/* Catch the signals, so that none kills the process between creating a temporary file and renaming it. */
	process_catch_stop_signals();
	if (chart_check_curve_size(run, options->params.size) < 0 ||
	    export_check(&options->exports, run_get(run, "results"), options->open) < 0 ||
	    export_run(&options->exports, run, options->params.size) < 0) {
		json_decref(run);
		return EXIT_FAILURE;
	}
	if (!run_flag(run, "ok"))
		fprintf(stderr, "shunt bench: that run failed part of the way: %s\n", run_text(run, "error"));
	*out = run;
	return EXIT_SUCCESS;
}

static int compare_saved(const struct options *options, bool flags_are_good)
{
	json_t *comparison = flags_are_good ? comparison_make(options->old_file, options->new_file) : NULL;
	int exit_status = flags_are_good ? EXIT_FAILURE : EXIT_USAGE;
	if (comparison)
		exit_status = EXIT_SUCCESS;
	else
		comparison = comparison_failed(problem_text());
	if (options->json)
		run_write_json(stdout, comparison);
	else if (exit_status == EXIT_SUCCESS)
		comparison_print_table(comparison);
	json_decref(comparison);
	return exit_status;
}

static int show_run(const struct options *options, bool flags_are_good)
{
	struct report report = { .options = options };
	json_t *run = NULL;
	int exit_status = EXIT_USAGE;
	if (flags_are_good)
		exit_status = options->open ? open_saved(options, &run) : execute(&report);
	if (!run)
		run = report_to_json(&report, exit_status == EXIT_SUCCESS ? NULL : problem_text());
	if (options->json)
		run_write_json(stdout, run);
	else
		table_print(run);
	json_decref(run);
	free(report.rows);
	return exit_status;
}

int bench_command(int argc, char **argv)
{
	struct options options;
	int parsed = options_parse(argc, argv, &options);
	if (options.help) {
		options_print_help(&options);
		return EXIT_SUCCESS;
	}
	int exit_status = options.compare ? compare_saved(&options, parsed == 0) : show_run(&options, parsed == 0);
	if (exit_status != EXIT_SUCCESS) {
		fflush(stdout);
		problem_print("shunt bench");
		process_reraise_stop_signal();
	}
	return exit_status;
}

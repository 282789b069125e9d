/* shunt bench: finds or starts the other end, and prints what came of it. */
#include "cli/bench/client.h"
#include "cli/bench/plan.h"
#include "cli/bench/server.h"
#include "cli/commands.h"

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
		_exit(server_serve(&server, report->options, NO_TURNS) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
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

/* Returns the exit status. */
static int carry_out(struct report *report)
{
	const struct options *options = report->options;
	process_catch_stop_signals();
	if (options->listen)
		return listener_run(options) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	if (plan_rows(report) < 0)
		return EXIT_USAGE;
	int status = options->host ? measure_against_host(report) : measure_here(report);
	if (stop_signal) {
		problem_clear();
		status = fail("interrupted");
	}
	return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int bench_command(int argc, char **argv)
{
	struct options options;
	struct report report = { .options = &options };
	int parsed = options_parse(argc, argv, &options);
	if (options.help) {
		options_print_help(&options);
		return EXIT_SUCCESS;
	}
	int exit_status = parsed < 0 ? EXIT_USAGE : carry_out(&report);
	if (options.json)
		report_print_json(&report, exit_status == EXIT_SUCCESS ? NULL : problem_text());
	else if (report.rows)
		report_print_table(&report);
	free(report.rows);
	if (exit_status != EXIT_SUCCESS) {
		fflush(stdout);
		problem_print("shunt bench");
		process_obey_stop_signal();
	}
	return exit_status;
}

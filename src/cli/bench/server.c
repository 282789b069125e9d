#include "cli/bench/server.h"

#include "cli/bench/plain_echo.h"
#include "cli/bench/protocol.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LOCK_RETRY_MS = 20 };

static int serve_runs(struct trial *trial)
{
	struct control *control = trial->benchmark->control;
	for (;;) {
		struct frame frame;
		struct workload workload;
		if (control_receive(control, &frame, STALL_LIMIT_MS) < 0)
			return FAILED;
		if (frame.type == FRAME_CLOSE)
			return 0;
		if (frame.type != FRAME_RUN)
			return fail("the client sent a control message out of turn");
		meter_reset(&trial->meter);
		if (protocol_read_run(&frame, trial, &workload) < 0 || trial->kind->run(trial, &workload) < 0 ||
		    protocol_send_ran(control, &trial->meter.tally) < 0)
			return FAILED;
	}
}

static int serve_runs_and_close(struct trial *trial)
{
	int status = serve_runs(trial);
	/* Report the problem before closing, or the client would report the closed connection as the cause. */
	if (status < 0)
		control_send_problem(trial->benchmark->control);
	trial->kind->close(trial);
	return status;
}

static int serve_from_child(struct trial *trial)
{
	pid_t child = process_fork();
	if (child == 0)
		_exit(serve_runs_and_close(trial) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	/* The parent closes its copy at once, as a forking server does. */
	trial->kind->close(trial);
	return child < 0 ? FAILED : process_wait(child);
}

static int serve_trial(const struct benchmark *benchmark, const struct frame *request)
{
	struct trial trial = { .benchmark = benchmark };
	if (request->type == FRAME_VERSION)
		return control_send(benchmark->control, FRAME_VERSION, SHUNT_VERSION, strlen(SHUNT_VERSION));
	if (request->type == FRAME_PLAIN_ECHO)
		return plain_echo_serve(benchmark->control, benchmark->data_port);
	if (request->type != FRAME_OPEN)
		return fail("the client sent a control message out of turn");
	int status = protocol_read_open(request, &trial) < 0 ? FAILED : protocol_open_trial(&trial);
	if (status == UNAVAILABLE) {
		problem_clear();
		return 0;
	}
	if (status < 0)
		return FAILED;
	return benchmark->params->fork ? serve_from_child(&trial) : serve_runs_and_close(&trial);
}

static int serve_trials(const struct benchmark *benchmark)
{
	for (;;) {
		struct frame frame;
		if (control_receive(benchmark->control, &frame, STALL_LIMIT_MS) < 0)
			return FAILED;
		if (frame.type == FRAME_GOODBYE)
			return 0;
		if (serve_trial(benchmark, &frame) < 0)
			return FAILED;
	}
}

/* Takes the listener's lock. Two clients measuring at once would distort each other's figures. */
static int lock_out_other_clients(int lock_fd)
{
	uint64_t deadline_ns = deadline_after(LOCK_WAIT_MS);
	while (lock_fd != NO_LOCK && lockf(lock_fd, F_TLOCK, 0) < 0) {
		if (stop_signal || now_ns() > deadline_ns)
			return fail("the listener is busy with another client; try again later");
		poll(NULL, 0, LOCK_RETRY_MS);
	}
	return 0;
}

static int pin_server(const struct hello *hello, const struct options *options, struct placement *placement)
{
	char host_id[HOST_ID_MAX];
	placement_host_id(host_id);
	placement->same_host = !options->listen || (host_id[0] && strcmp(host_id, hello->host_id) == 0);
	placement->client_cpu = hello->client_cpu;
	return placement_pin(hello->wanted_server_cpu, placement->same_host ? hello->client_cpu : CPU_UNPINNED,
	                     &placement->server_cpu);
}

int server_serve(struct control *control, const struct options *options, int lock_fd)
{
	struct hello hello;
	struct benchmark benchmark = { .control = control, .params = &hello.params, .data_port = options->data_port };
	if (protocol_receive_hello(control, &hello) == 0 && params_check_match(&options->params, &hello.params) == 0 &&
	    lock_out_other_clients(lock_fd) == 0 && pin_server(&hello, options, &benchmark.placement) == 0 &&
	    protocol_send_hello_reply(control, &benchmark.placement) == 0 && serve_trials(&benchmark) == 0)
		return 0;
	control_send_problem(control);
	return FAILED;
}

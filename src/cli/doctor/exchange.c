#include "cli/doctor/exchange.h"

#include "cli/bench/plain_echo.h"
#include "cli/bench/protocol.h"
#include "cli/bench/server.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MESSAGE_SIZE = 4096, ROUND_TRIP_COUNT = 4 };

struct exchange_job {
	struct exchange exchange;
	const struct request *request;
	char client_problem[PROBLEM_MAX];
};

/* The tests use blocking calls, so that a busy host or a tight CPU quota does not look like a broken path. */
static int choose_options(struct options *options)
{
	static char words[][sizeof "--blocking"] = { "bench", "--blocking", "--verify" };
	char *arguments[] = { words[0], words[1], words[2], NULL };
	optind = 0;
	return options_parse(sizeof words / sizeof *words, arguments, options);
}

static int exchange_hellos(struct benchmark *benchmark)
{
	struct hello hello = { .params = *benchmark->params,
		               .client_cpu = CPU_UNPINNED,
		               .wanted_server_cpu = CPU_UNPINNED };
	benchmark->placement.client_cpu = CPU_UNPINNED;
	placement_host_id(hello.host_id);
	if (protocol_send_hello(benchmark->control, &hello) < 0)
		return FAILED;
	return protocol_receive_hello_reply(benchmark->control, &benchmark->placement);
}

static int ask_version(struct control *control, char version[PEER_VERSION_MAX])
{
	struct frame frame;
	if (control_send(control, FRAME_VERSION, NULL, 0) < 0 ||
	    control_expect(control, FRAME_VERSION, &frame, STALL_LIMIT_MS) < 0)
		return FAILED;
	snprintf(version, PEER_VERSION_MAX, "%.*s", PEER_VERSION_MAX - 1, frame.payload);
	make_printable(version);
	return 0;
}

static int run_plain_client(struct control *control)
{
	char host[ADDRESS_TEXT_MAX];
	struct frame frame;
	if (control_send(control, FRAME_PLAIN_ECHO, NULL, 0) < 0 ||
	    control_expect(control, FRAME_PLAIN_ECHO, &frame, STALL_LIMIT_MS) < 0)
		return FAILED;
	address_format(&control->remote, host);
	pid_t child = process_fork();
	if (child == 0) {
		plain_echo_exec(host, frame.payload);
		problem_print("shunt doctor");
		_exit(EXIT_FAILURE);
	}
	return child < 0 ? FAILED : process_wait(child);
}

static int make_round_trips(struct trial *trial)
{
	const struct workload workload = { .size = MESSAGE_SIZE, .count = 1, .iterations = ROUND_TRIP_COUNT };
	struct control *control = trial->benchmark->control;
	struct tally tally;
	if (strcmp(trial->path, path_name(trial->transport->path)) != 0)
		return fail("the connection took the path '%s'", trial->path);
	meter_reset(&trial->meter);
	if (protocol_send_run(control, &workload) < 0 || trial->kind->run(trial, &workload) < 0) {
		control_adopt_problem(control);
		return FAILED;
	}
	return protocol_receive_ran(control, &tally) < 0 ? FAILED : control_send(control, FRAME_CLOSE, NULL, 0);
}

/* Reduces the problem to the clause about this transport. The library's reason also covers the paths that the exchange
 * itself disallowed, which the checks would mistake for the cause. */
static void narrow_problem(const struct transport *transport)
{
	char whole[PROBLEM_MAX];
	snprintf(whole, sizeof whole, "%s", problem_text());
	problem_clear();
	transport_unavailable(transport, whole);
}

static int run_test(const struct benchmark *benchmark, struct exchange *exchange)
{
	static const enum transport_id ids[PATH_COUNT] = {
		[PATH_SHM] = SHUNT_SHM, [PATH_RDMA] = SHUNT_RDMA, [PATH_TCP] = SHUNT_TCP
	};
	struct trial trial = { .benchmark = benchmark,
		               .kind = kind_find("latency", exchange->variant),
		               .transport = &transports[ids[exchange->path]],
		               .is_client = true };
	int status = protocol_send_open(&trial) < 0 ? FAILED : protocol_open_trial(&trial);
	if (status < 0) {
		narrow_problem(trial.transport);
		return status;
	}
	status = make_round_trips(&trial);
	snprintf(exchange->way, sizeof exchange->way, "%s", trial.way ? trial.way : "");
	trial.kind->close(&trial);
	return status;
}

static int run_client(struct control *control, const struct options *options, struct exchange *exchange)
{
	struct benchmark benchmark = { .control = control, .params = &options->params };
	exchange->connected = true;
	if (exchange_hellos(&benchmark) < 0)
		return FAILED;
	exchange->got_hello_reply = true;
	exchange->same_host = benchmark.placement.same_host;
	int status = exchange->is_plain  ? run_plain_client(control)
	             : exchange->variant ? run_test(&benchmark, exchange)
	                                 : ask_version(control, exchange->version);
	if (status == FAILED)
		control_send_problem(control);
	else
		control_send(control, FRAME_GOODBYE, NULL, 0);
	return status;
}

static int connect_to_self(const char *host, struct control *client, struct control *server)
{
	struct address bound;
	int listener = control_listen(host, 0, &bound);
	if (listener < 0 || control_connect(client, host, address_port(&bound), NULL) < 0)
		return FAILED;
	process_await(poll, listener, POLLIN, deadline_after(STALL_LIMIT_MS));
	int status = control_accept(server, listener);
	close(listener);
	if (status == 0 && memcmp(&server->remote, &client->local, client->local.length) != 0)
		return fail("another program connected to the try's port");
	return status;
}

/* Runs both ends on this host. The client, which makes the puts and gets, is the child: Yama lets a parent access its
 * child's memory, which would hide a restriction that applies to two unrelated programs. */
static int run_both_ends(struct exchange_job *exchange_job, const struct options *options)
{
	const char *address = exchange_job->exchange.own_address;
	struct control client, server;
	if (connect_to_self(address ? address : "127.0.0.1", &client, &server) < 0)
		return FAILED;
	pid_t child = process_fork();
	if (child < 0)
		return FAILED;
	if (child == 0) {
		control_close(&server);
		int status = run_client(&client, options, &exchange_job->exchange);
		snprintf(exchange_job->client_problem, sizeof exchange_job->client_problem, "%s", problem_text());
		_exit(status < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	}
	control_close(&client);
	/* The server's result is ignored: it reports any failure to the client, whose problem is the one shown. */
	server_serve(&server, options, NO_LOCK);
	control_close(&server);
	problem_clear();
	if (process_wait(child) == 0)
		return 0;
	if (exchange_job->client_problem[0])
		problem_clear();
	return fail("%s", exchange_job->client_problem);
}

static int attempt(void *data)
{
	struct exchange_job *exchange_job = data;
	struct options options;
	struct control control;
	if (choose_options(&options) < 0)
		return FAILED;
	if (!exchange_job->request->host)
		return run_both_ends(exchange_job, &options);
	if (control_connect(&control, exchange_job->request->host, exchange_job->request->port, NULL) < 0)
		return FAILED;
	return run_client(&control, &options, &exchange_job->exchange);
}

bool exchange_try(struct exchange *exchange, const struct request *request)
{
	struct exchange_job exchange_job = { .exchange = *exchange, .request = request };
	struct child_result child_result;
	bool worked = isolate(attempt, &exchange_job, sizeof exchange_job, request->timeout_s, &child_result);
	*exchange = exchange_job.exchange;
	exchange->child_result = child_result;
	return worked;
}

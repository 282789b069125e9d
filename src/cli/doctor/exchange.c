#include "cli/doctor/exchange.h"

#include "cli/bench/protocol.h"
#include "cli/bench/server.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MESSAGE_SIZE = 4096, ROUND_TRIP_COUNT = 4 };

struct errand {
	struct exchange exchange;
	const struct request *request;
	char client_problem[PROBLEM_MAX];
};

/* Blocking, so that a busy host or a tight quota does not look like a broken path. */
static int choose_options(struct options *options)
{
	static char words[][sizeof "--blocking"] = { "bench", "--blocking", "--verify" };
	char *arguments[] = { words[0], words[1], words[2], NULL };
	optind = 0;
	return options_parse(sizeof words / sizeof *words, arguments, options);
}

static int greet(struct session *session)
{
	struct hello hello = { .params = *session->params,
		               .client_cpu = CPU_UNPINNED,
		               .wanted_server_cpu = CPU_UNPINNED };
	session->placement.client_cpu = CPU_UNPINNED;
	placement_host_id(hello.host_id);
	if (protocol_send_hello(session->control, &hello) < 0)
		return FAILED;
	return protocol_receive_welcome(session->control, &session->placement);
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

static int make_round_trips(struct trial *trial)
{
	const struct workload workload = { .size = MESSAGE_SIZE, .count = 1, .iterations = ROUND_TRIP_COUNT };
	struct control *control = trial->session->control;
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

/* The library's reason also covers the paths that the try itself ruled out, which would be taken for the cause. */
static void narrow_problem(const struct transport *transport)
{
	char whole[PROBLEM_MAX];
	snprintf(whole, sizeof whole, "%s", problem_text());
	problem_clear();
	transport_unavailable(transport, whole);
}

static int run_test(const struct session *session, struct exchange *exchange)
{
	static const enum transport_id ids[PATH_COUNT] = {
		[PATH_SHM] = SHUNT_SHM, [PATH_RDMA] = SHUNT_RDMA, [PATH_TCP] = SHUNT_TCP
	};
	struct trial trial = { .session = session,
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

static int lead(struct control *control, const struct options *options, struct exchange *exchange)
{
	struct session session = { .control = control, .params = &options->params };
	exchange->connected = true;
	if (greet(&session) < 0)
		return FAILED;
	exchange->welcomed = true;
	exchange->same_host = session.placement.same_host;
	int status = exchange->variant ? run_test(&session, exchange) : ask_version(control, exchange->version);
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

/* The client is the child. Yama lets a parent reach into its child, which two real programs seldom are. */
static int meet_here(struct errand *errand, const struct options *options)
{
	const char *address = errand->exchange.own_address;
	struct control client, server;
	if (connect_to_self(address ? address : "127.0.0.1", &client, &server) < 0)
		return FAILED;
	pid_t child = process_fork();
	if (child < 0)
		return FAILED;
	if (child == 0) {
		control_close(&server);
		int status = lead(&client, options, &errand->exchange);
		snprintf(errand->client_problem, sizeof errand->client_problem, "%s", problem_text());
		_exit(status < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	}
	control_close(&client);
	/* The client hears of any failure of the server's, and so has the whole story. */
	server_serve(&server, options, NO_TURNS);
	control_close(&server);
	problem_clear();
	if (process_wait(child) == 0)
		return 0;
	if (errand->client_problem[0])
		problem_clear();
	return fail("%s", errand->client_problem);
}

static int attempt(void *data)
{
	struct errand *errand = data;
	struct options options;
	struct control control;
	if (choose_options(&options) < 0)
		return FAILED;
	if (!errand->request->host)
		return meet_here(errand, &options);
	if (control_connect(&control, errand->request->host, errand->request->port, NULL) < 0)
		return FAILED;
	return lead(&control, &options, &errand->exchange);
}

bool exchange_try(struct exchange *exchange, const struct request *request)
{
	struct errand errand = { .exchange = *exchange, .request = request };
	struct fate fate;
	bool worked = isolate(attempt, &errand, sizeof errand, request->timeout_s, &fate);
	*exchange = errand.exchange;
	exchange->fate = fate;
	return worked;
}

/* Opening and closing a channel (channel.h). The server opens an endpoint and sends its port; the client connects,
 * allowing only the path under test. Several connections are made one after another, so that both ends have them in the
 * same order. */
#include "cli/bench/channel.h"
#include "cli/bench/pattern.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { URI_MAX = ADDRESS_TEXT_MAX + sizeof "shunt://[]:65535", EVENT_WAIT_MS = 20, US_PER_MS = 1000 };

static const uint64_t path_bits[PATH_COUNT] = {
	[PATH_SHM] = SHUNT_PATH_SHM, [PATH_RDMA] = SHUNT_PATH_RDMA, [PATH_TCP] = SHUNT_PATH_TCP
};

static void format_uri(const struct address *address, uint16_t port, char out[URI_MAX])
{
	char host[ADDRESS_TEXT_MAX];
	address_format(address, host);
	snprintf(out, URI_MAX, address->any.sa_family == AF_INET6 ? "shunt://[%s]:%u" : "shunt://%s:%u", host, port);
}

static int open_endpoint(struct trial *trial, struct channel *channel)
{
	char uri[URI_MAX];
	format_uri(&trial->benchmark->control->local, trial->benchmark->data_port, uri);
	int error = shunt_open(uri, &channel->endpoint);
	if (error)
		return fail("cannot open an endpoint at %s: %s", uri, strerror(-error));
	error = shunt_set_option(channel->endpoint, NULL, SHUNT_TYPE_OF_SERVICE, trial->benchmark->params->tos);
	if (error)
		return fail("cannot set SHUNT_TYPE_OF_SERVICE: %s", strerror(-error));
	/* The keepalive ends channel_await_turn if the other end is stopped or cut off. */
	error = shunt_set_option(channel->endpoint, NULL, SHUNT_KEEPALIVE_US, STALL_LIMIT_MS * US_PER_MS);
	return error ? fail("cannot set SHUNT_KEEPALIVE_US: %s", strerror(-error)) : 0;
}

/* Fails if the client has sent a control frame. Before its connection request arrives, it sends one only to report that
 * it cannot connect. */
static int check_client_gave_up(struct trial *trial)
{
	struct pollfd control = { .fd = trial->benchmark->control->fd, .events = POLLIN };
	char nothing;
	return poll(&control, 1, 0) > 0 ? trial_receive_setup(trial, &nothing, 0) : 0;
}

/* Waits for the next event, which must be of `type`. Stores its connection in `conn` and its status in *outcome. */
static int await_event(struct trial *trial, struct channel_conn *conn, enum shunt_event_type type, int *outcome)
{
	struct channel *channel = trial->state;
	struct stall_timer timer = { 0 };
	struct shunt_event *event;
	while (shunt_next(channel->endpoint, &event, EVENT_WAIT_MS) < 0) {
		int status = type == SHUNT_EVENT_REQUEST ? check_client_gave_up(trial) : 0;
		if (status < 0)
			return status;
		if (stall_timer_pause(&timer, SPIN_POLICY_YIELD) < 0)
			return FAILED;
	}
	bool expected = event->type == type;
	conn->connection = event->connection;
	*outcome = event->status;
	shunt_release(event);
	return expected ? 0 : fail("an event came out of turn while connecting");
}

static int serve(struct trial *trial, struct channel *channel, struct channel_conn *conn)
{
	uint16_t port = htons((uint16_t)strtoul(strrchr(shunt_uri(channel->endpoint), ':') + 1, NULL, 10));
	int error, status = trial_send_setup(trial, &port, sizeof port);
	if (status == 0)
		status = await_event(trial, conn, SHUNT_EVENT_REQUEST, &error);
	if (status < 0)
		return status;
	error = shunt_accept(conn->connection, conn);
	if (!error && await_event(trial, conn, SHUNT_EVENT_CONNECTED, &error) < 0)
		return FAILED;
	return error ? fail("cannot accept the test connection: %s", strerror(-error)) : 0;
}

/* Sets the problem for a failed connect. Returns UNAVAILABLE if the path does not exist here, and otherwise FAILED. */
static int explain_failure(const struct trial *trial, const struct channel_conn *conn, const char *uri, int error)
{
	const char *reason = conn->connection ? shunt_reason(conn->connection) : strerror(-error);
	if (error == -ECONNREFUSED || error == -ENODEV)
		return transport_unavailable(trial->transport, reason);
	return fail("cannot connect to %s: %s; behind a firewall, give the listener an open --data-port", uri, reason);
}

static int connect_to_server(struct trial *trial, struct channel *channel, struct channel_conn *conn)
{
	char uri[URI_MAX];
	uint16_t port;
	int status = trial_receive_setup(trial, &port, sizeof port);
	if (status < 0)
		return status;
	format_uri(&trial->benchmark->control->remote, ntohs(port), uri);
	if (shunt_set_option(channel->endpoint, NULL, SHUNT_PATHS, path_bits[trial->transport->path]) < 0)
		return unavailable("SHUNT_PATH on the client does not allow it");
	unsigned flags = (trial_has(trial, UNORDERED) ? SHUNT_UNORDERED : 0U) |
	                 (trial_has(trial, UNRELIABLE) ? SHUNT_UNRELIABLE : 0U);
	/* The time-out is shorter than the stall limit, so that the user sees the library's reason for a failure. */
	int error = shunt_connect(channel->endpoint, uri, NULL, 0, flags, STALL_LIMIT_MS / 2, conn, &conn->connection);
	if (!error && await_event(trial, conn, SHUNT_EVENT_CONNECTED, &error) < 0)
		return FAILED;
	return error ? explain_failure(trial, conn, uri, error) : 0;
}

int channel_open(struct trial *trial)
{
	const struct benchmark *benchmark = trial->benchmark;
	if (benchmark->params->fork)
		return fail("an endpoint cannot be served with --fork");
	struct channel *channel = trial->state = malloc(sizeof *channel);
	if (!channel)
		return fail("out of memory");
	*channel = (struct channel){
		.blocks = benchmark_blocks(benchmark),
		.polls = benchmark->params->async,
		.verifies = benchmark->params->verify,
		.spin_policy = spin_policy_of(benchmark),
		.sent = pattern_first_seed(trial->is_client),
		.received = pattern_first_seed(!trial->is_client),
	};
	if (open_endpoint(trial, channel) < 0)
		return FAILED;
	for (size_t i = 0; i < benchmark->params->connections; i++) {
		int status = (trial->is_client ? connect_to_server : serve)(trial, channel, &channel->conns[i]);
		if (status < 0)
			return status;
	}
	snprintf(trial->path, sizeof trial->path, "%s", shunt_path(channel->conns->connection));
	snprintf(trial->reason, sizeof trial->reason, "%s", shunt_reason(channel->conns->connection));
	return 0;
}

void channel_close(struct trial *trial)
{
	struct channel *channel = trial->state;
	if (!channel)
		return;
	if (channel->endpoint)
		shunt_close(channel->endpoint);
	free(channel->heap.bytes);
	free(channel);
	trial->state = NULL;
}

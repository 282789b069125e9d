/* Opening and closing the stream connections (stream.h). The server listens and sends its address; the client connects
 * and confirms that; only then does the server accept. So a server never waits for a connection that could not be made.
 * Several are made one after another, so that both ends have them in the same order. */
#include "cli/bench/pattern.h"
#include "cli/bench/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <shunt/rsocket.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

struct listen_info {
	uint16_t port;   /* big-endian */
	uint8_t name[8]; /* random, for a Unix socket */
};

static int set_option(const struct trial *trial, int fd, int level, int name, const char *label, int value)
{
	if (trial->transport->calls->setsockopt(fd, level, name, &value, sizeof value) < 0)
		return fail("cannot set %s to %d: %s", label, value, strerror(errno));
	return 0;
}
#define SET_OPTION(trial, fd, level, name, value) set_option(trial, fd, level, name, #name, value)

/* An IPv6 socket may carry IPv4 too, so it gets both IPV6_TCLASS and IP_TOS. */
static int set_type_of_service(const struct trial *trial, int fd)
{
	int tos = (int)trial->benchmark->params->tos;
	if (!tos || trial->transport->is_unix)
		return 0;
	if (trial->benchmark->control->local.any.sa_family == AF_INET6 &&
	    SET_OPTION(trial, fd, IPPROTO_IPV6, IPV6_TCLASS, tos) < 0)
		return FAILED;
	return SET_OPTION(trial, fd, IPPROTO_IP, IP_TOS, tos);
}

/* Sets the options that must be set before connecting. An accepted socket inherits them from its listener. */
static int tune_before(const struct trial *trial, int fd)
{
	const struct params *params = trial->benchmark->params;
	const struct transport *transport = trial->transport;
	int buffer_size = params->buffer_size ? (int)params->buffer_size : transport->buffer_size;
	if (buffer_size && (SET_OPTION(trial, fd, SOL_SOCKET, SO_SNDBUF, buffer_size) < 0 ||
	                    SET_OPTION(trial, fd, SOL_SOCKET, SO_RCVBUF, buffer_size) < 0))
		return FAILED;
	if (set_type_of_service(trial, fd) < 0)
		return FAILED;
	if (!transport->is_shunt)
		return 0;
	int inline_size = trial->kind->shape == ROUND_TRIPS ? (int)params->inline_size : 0;
	if (SET_OPTION(trial, fd, SOL_RDMA, RDMA_INLINE, inline_size) < 0)
		return FAILED;
	if (trial_has(trial, MAPS_STREAM) && SET_OPTION(trial, fd, SOL_RDMA, RDMA_IOMAPSIZE, 1) < 0)
		return FAILED;
	const char *path = path_name(transport->path);
	if (rsetsockopt(fd, SOL_SHUNT, SHUNT_SO_ALLOWED_PATHS, path, (socklen_t)strlen(path)) < 0)
		return unavailable("SHUNT_PATH on the %s does not allow it", trial->is_client ? "client" : "server");
	return 0;
}

static int set_waiting(const struct stream *stream, int fd)
{
	const struct timeval limit = { .tv_sec = STALL_LIMIT_S };
	const struct socket_calls *calls = stream->calls;
	if (calls->fcntl(fd, F_SETFL, stream->blocks ? 0 : O_NONBLOCK) < 0 ||
	    calls->setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) < 0 ||
	    calls->setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) < 0)
		return fail("cannot set how the connection waits: %s", strerror(errno));
	return 0;
}

static int tune_after(struct trial *trial, size_t connection)
{
	const struct stream *stream = trial->state;
	int fd = stream->fds[connection];
	int keepalive = (int)trial->benchmark->params->keepalive;
	if (keepalive && !trial->transport->is_unix &&
	    (SET_OPTION(trial, fd, SOL_SOCKET, SO_KEEPALIVE, 1) < 0 ||
	     SET_OPTION(trial, fd, IPPROTO_TCP, TCP_KEEPIDLE, keepalive) < 0))
		return FAILED;
	return stream_coalesce(trial, connection, false) < 0 ? FAILED : set_waiting(stream, fd);
}

int stream_coalesce(struct trial *trial, size_t connection, bool on)
{
	const struct stream *stream = trial->state;
	return trial->transport->is_unix ? 0
	                                 : SET_OPTION(trial, stream->fds[connection], IPPROTO_TCP, TCP_NODELAY, !on);
}

static int make_socket(struct trial *trial, const struct address *address, int *fd)
{
	const struct socket_calls *calls = trial->transport->calls;
	*fd = calls->socket(address->any.sa_family, SOCK_STREAM, 0);
	if (*fd < 0 || calls->fcntl(*fd, F_SETFL, O_NONBLOCK) < 0)
		return fail("cannot make a socket: %s", strerror(errno));
	return tune_before(trial, *fd);
}

static struct address listen_address(const struct trial *trial, const struct listen_info *listen_info)
{
	const struct control *control = trial->benchmark->control;
	struct address address = trial->is_client ? control->remote : control->local;
	if (!trial->transport->is_unix) {
		address_set_port(&address, ntohs(listen_info->port));
		return address;
	}
	/* Use an abstract address, which leaves no file behind. */
	address = (struct address){ .local.sun_family = AF_UNIX };
	char *end = stpcpy(address.local.sun_path + 1, "shunt-bench-");
	for (size_t i = 0; i < sizeof listen_info->name; i++)
		end += snprintf(end, sizeof "ff", "%02x", listen_info->name[i]);
	address.length = (socklen_t)(end - (char *)&address.local);
	return address;
}

static void read_text(int fd, int name, char *out, size_t size)
{
	char text[SHUNT_SO_TEXT_MAX] = "";
	socklen_t length = sizeof text;
	rgetsockopt(fd, SOL_SHUNT, name, text, &length);
	snprintf(out, size, "%.*s", (int)size - 1, text);
}

/* Sets the problem from the errno of a failed listen or connect. Returns UNAVAILABLE if the transport does not exist
 * between these ends, and otherwise FAILED. */
static int explain_failure(struct trial *trial, int fd, const char *action, const struct address *address)
{
	int error = errno;
	if (trial->transport->is_unix && error == ECONNREFUSED)
		return unavailable("the two ends are not in one network namespace of one host");
	if (trial->transport->is_unix)
		return fail("cannot %s a Unix socket: %s", action, strerror(error));
	if (trial->transport->is_shunt)
		read_text(fd, SHUNT_SO_REASON, trial->reason, sizeof trial->reason);
	const char *reason = trial->reason[0] ? trial->reason : strerror(error);
	if (trial->transport->is_shunt && (error == ECONNREFUSED || error == ENODEV))
		return transport_unavailable(trial->transport, reason);
	return fail("cannot %s port %u: %s%s", action, address_port(address), reason,
	            trial->is_client ? "; behind a firewall, give the listener an open --data-port" : "");
}

static int accept_client(struct trial *trial, struct stream *stream, struct listen_info *listen_info)
{
	if (trial_send_setup(trial, listen_info, sizeof *listen_info) < 0)
		return FAILED;
	int status = trial_receive_setup(trial, listen_info, 0);
	if (status < 0)
		return status;
	int fd = -1;
	if (process_await(stream->calls->poll, stream->listener, POLLIN, deadline_after(STALL_LIMIT_MS)) == 0)
		fd = stream->calls->accept(stream->listener, NULL, NULL);
	if (fd < 0)
		return fail("cannot accept the test connection: %s", strerror(errno));
	stream->fds[stream->count++] = fd;
	/* A Unix socket inherits no buffer size. */
	return trial->transport->is_unix ? tune_before(trial, fd) : 0;
}

static int serve(struct trial *trial, struct stream *stream)
{
	struct listen_info listen_info = { .port = htons(trial->benchmark->data_port) };
	if (getrandom(listen_info.name, sizeof listen_info.name, 0) < 0)
		return fail("cannot get random bytes: %s", strerror(errno));
	struct address address = listen_address(trial, &listen_info);
	int status = make_socket(trial, &address, &stream->listener);
	if (status < 0)
		return status;
	if (address_listen(stream->calls, stream->listener, &address) < 0)
		return explain_failure(trial, stream->listener, "listen on", &address);
	if (!trial->transport->is_unix)
		listen_info.port = htons(address_port(&address));
	while (status == 0 && stream->count < trial->benchmark->params->connections)
		status = accept_client(trial, stream, &listen_info);
	stream->calls->close(stream->listener);
	stream->listener = -1;
	return status;
}

/* Finds the address as an RDMA program does, and hands the socket the route if there is one. */
static int resolve_route(int fd, struct address *address)
{
	char host[ADDRESS_TEXT_MAX], port[sizeof "65535"];
	struct rdma_addrinfo *found, hints = { .ai_port_space = RDMA_PS_TCP };
	address_format(address, host);
	snprintf(port, sizeof port, "%u", address_port(address));
	if (rdma_getaddrinfo(host, port, &hints, &found) != 0)
		return fail("rdma_getaddrinfo cannot resolve %s", host);
	int status = 0;
	if (found->ai_dst_len != address->length)
		status = fail("rdma_getaddrinfo gave another kind of address for %s", host);
	else if (found->ai_route &&
	         rsetsockopt(fd, SOL_RDMA, RDMA_ROUTE, found->ai_route, (socklen_t)found->ai_route_len) < 0)
		status = fail("cannot set RDMA_ROUTE: %s", strerror(errno));
	else
		memcpy(&address->v6, found->ai_dst_addr, address->length);
	rdma_freeaddrinfo(found);
	return status;
}

static int connect_one(struct trial *trial, struct stream *stream)
{
	struct listen_info listen_info;
	int status = trial_receive_setup(trial, &listen_info, sizeof listen_info);
	if (status < 0)
		return status;
	struct address source = trial->benchmark->control->local, target = listen_address(trial, &listen_info);
	address_set_port(&source, 0);
	int *fd = &stream->fds[stream->count++];
	status = make_socket(trial, &target, fd);
	if (status < 0)
		return status;
	if (trial->transport->is_shunt && trial->benchmark->params->resolve && resolve_route(*fd, &target) < 0)
		return FAILED;
	if (address_connect(stream->calls, *fd, trial->transport->is_unix ? NULL : &source, &target) < 0)
		return explain_failure(trial, *fd, "connect to", &target);
	return trial_send_setup(trial, NULL, 0);
}

static int connect_all(struct trial *trial, struct stream *stream)
{
	int status = 0;
	while (status == 0 && stream->count < trial->benchmark->params->connections)
		status = connect_one(trial, stream);
	return status;
}

int stream_open(struct trial *trial)
{
	const struct benchmark *benchmark = trial->benchmark;
	struct stream *stream = trial->state = malloc(sizeof *stream);
	if (!stream)
		return fail("out of memory");
	*stream = (struct stream){
		.calls = trial->transport->calls,
		.listener = -1,
		.blocks = benchmark_blocks(benchmark),
		.polls = benchmark->params->async,
		.verifies = benchmark->params->verify,
		.spin_policy = spin_policy_of(benchmark),
		.sent = pattern_first_seed(trial->is_client),
		.received = pattern_first_seed(!trial->is_client),
	};
	int status = trial->is_client ? connect_all(trial, stream) : serve(trial, stream);
	if (status < 0)
		return status;
	if (trial->transport->is_shunt) {
		read_text(stream->fds[0], SHUNT_SO_PATH, trial->path, sizeof trial->path);
		read_text(stream->fds[0], SHUNT_SO_REASON, trial->reason, sizeof trial->reason);
	}
	for (size_t i = 0; i < stream->count; i++)
		if (tune_after(trial, i) < 0)
			return FAILED;
	return 0;
}

void stream_close(struct trial *trial)
{
	struct stream *stream = trial->state;
	if (!stream)
		return;
	for (size_t i = 0; i < stream->count; i++)
		if (stream->fds[i] >= 0)
			stream->calls->close(stream->fds[i]);
	if (stream->listener >= 0)
		stream->calls->close(stream->listener);
	free(stream->buffer.bytes);
	free(stream->mapped_buffer.bytes);
	free(stream);
	trial->state = NULL;
}

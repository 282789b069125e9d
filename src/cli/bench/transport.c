#include "cli/bench/transport.h"

#include "cli/problem.h"

#include <fcntl.h>
#include <shunt/rsocket.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BUFFER_SIZE = 512 * 1024 }; /* as rstream asks for */

/* glibc declares these four with a transparent union for the address, so they do not fit the table as they are. */
static int kernel_bind(int fd, const struct sockaddr *address, socklen_t length)
{
	return bind(fd, address, length);
}

static int kernel_accept(int fd, struct sockaddr *address, socklen_t *length)
{
	return accept(fd, address, length);
}

static int kernel_connect(int fd, const struct sockaddr *address, socklen_t length)
{
	return connect(fd, address, length);
}

static int kernel_getsockname(int fd, struct sockaddr *address, socklen_t *length)
{
	return getsockname(fd, address, length);
}

const struct socket_calls kernel_calls = {
	.socket = socket,
	.bind = kernel_bind,
	.listen = listen,
	.accept = kernel_accept,
	.connect = kernel_connect,
	.getsockname = kernel_getsockname,
	.setsockopt = setsockopt,
	.getsockopt = getsockopt,
	.fcntl = fcntl,
	.send = send,
	.recv = recv,
	.poll = poll,
	.close = close,
};

static const struct socket_calls rsocket_calls = {
	.socket = rsocket,
	.bind = rbind,
	.listen = rlisten,
	.accept = raccept,
	.connect = rconnect,
	.getsockname = rgetsockname,
	.setsockopt = rsetsockopt,
	.getsockopt = rgetsockopt,
	.fcntl = rfcntl,
	.send = rsend,
	.recv = rrecv,
	.poll = rpoll,
	.close = rclose,
};

const struct transport transports[TRANSPORT_COUNT] = {
	[SHUNT_SHM] = { .name = "shunt-shm",
	                .calls = &rsocket_calls,
	                .is_shunt = true,
	                .path = PATH_SHM,
	                .buffer_size = BUFFER_SIZE },
	[SHUNT_RDMA] = { .name = "shunt-rdma",
	                 .calls = &rsocket_calls,
	                 .is_shunt = true,
	                 .path = PATH_RDMA,
	                 .buffer_size = BUFFER_SIZE },
	[SHUNT_TCP] = { .name = "shunt-tcp", .calls = &rsocket_calls, .is_shunt = true, .path = PATH_TCP },
	[KERNEL_TCP] = { .name = "kernel-tcp", .calls = &kernel_calls },
	[KERNEL_UNIX] = { .name = "kernel-unix", .calls = &kernel_calls, .is_unix = true, .buffer_size = BUFFER_SIZE },
};

const struct transport *transport_find(const char *name)
{
	for (size_t i = 0; i < TRANSPORT_COUNT; i++)
		if (strcmp(transports[i].name, name) == 0)
			return &transports[i];
	return NULL;
}

int transport_unavailable(const struct transport *transport, const char *reason)
{
	char label[sizeof "not rdma: "];
	snprintf(label, sizeof label, "not %s: ", path_name(transport->path));
	const char *clause = strstr(reason, label);
	if (!clause)
		return unavailable("%s", reason);
	clause += strlen(label);
	return unavailable("%.*s", (int)strcspn(clause, ";"), clause);
}

#include "cli/bench/address.h"

#include "cli/bench/clock.h"
#include "cli/problem.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

enum { BACKLOG = 64 };

static int every_local_address(uint16_t port, struct address *out, int capacity)
{
	const struct address all[] = {
		{ .v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) }, .length = sizeof(struct sockaddr_in6) },
		{ .v4 = { .sin_family = AF_INET, .sin_port = htons(port) }, .length = sizeof(struct sockaddr_in) },
	};
	int count = capacity < 2 ? capacity : 2;
	memcpy(out, all, (size_t)count * sizeof *out);
	return count;
}

int address_resolve(const char *host, uint16_t port, struct address *out, int capacity)
{
	if (!host)
		return every_local_address(port, out, capacity);
	struct addrinfo *found, hints = { .ai_socktype = SOCK_STREAM };
	int error = getaddrinfo(host, NULL, &hints, &found);
	if (error)
		return fail("cannot resolve '%s': %s", host, gai_strerror(error));
	int count = 0;
	for (const struct addrinfo *entry = found; entry && count < capacity; entry = entry->ai_next, count++) {
		out[count] = (struct address){ .length = entry->ai_addrlen };
		memcpy(&out[count].v6, entry->ai_addr, entry->ai_addrlen);
		address_set_port(&out[count], port);
	}
	freeaddrinfo(found);
	return count;
}

static void unmap_ipv4(struct address *address)
{
	if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
		return;
	struct sockaddr_in plain = { .sin_family = AF_INET, .sin_port = address->v6.sin6_port };
	memcpy(&plain.sin_addr, &address->v6.sin6_addr.s6_addr[12], sizeof plain.sin_addr);
	*address = (struct address){ .v4 = plain, .length = sizeof plain };
}

int address_of_ends(int fd, struct address *local, struct address *remote)
{
	*local = *remote = (struct address){ .length = sizeof local->v6 };
	if (getsockname(fd, &local->any, &local->length) < 0 || getpeername(fd, &remote->any, &remote->length) < 0)
		return fail("the connection has gone: %s", strerror(errno));
	unmap_ipv4(local);
	unmap_ipv4(remote);
	return 0;
}

uint16_t address_port(const struct address *address)
{
	return ntohs(address->any.sa_family == AF_INET6 ? address->v6.sin6_port : address->v4.sin_port);
}

void address_set_port(struct address *address, uint16_t port)
{
	if (address->any.sa_family == AF_INET6)
		address->v6.sin6_port = htons(port);
	else
		address->v4.sin_port = htons(port);
}

void address_format(const struct address *address, char out[ADDRESS_TEXT_MAX])
{
	if (getnameinfo(&address->any, address->length, out, ADDRESS_TEXT_MAX, NULL, 0, NI_NUMERICHOST) != 0)
		snprintf(out, ADDRESS_TEXT_MAX, "unknown");
}

int address_listen(const struct socket_calls *calls, int fd, struct address *address)
{
	const int on = 1, off = 0;
	if (address->any.sa_family == AF_INET6 &&
	    calls->setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) < 0)
		return -1;
	if (calls->setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
	    calls->bind(fd, &address->any, address->length) < 0 || calls->listen(fd, BACKLOG) < 0)
		return -1;
	return calls->getsockname(fd, &address->any, &address->length);
}

int address_connect(const struct socket_calls *calls, int fd, const struct address *source,
                    const struct address *target)
{
	if (source && calls->bind(fd, &source->any, source->length) < 0)
		return -1;
	if (calls->connect(fd, &target->any, target->length) == 0)
		return 0;
	int error;
	socklen_t length = sizeof error;
	if (errno != EINPROGRESS || process_await(calls->poll, fd, POLLOUT, deadline_after(STALL_LIMIT_MS)) < 0 ||
	    calls->getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) < 0)
		return -1;
	errno = error;
	return error ? -1 : 0;
}

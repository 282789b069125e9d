/* Every way to get a socket, or to give one up. */
#include "actor/actor.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

union address {
	struct sockaddr any;
	struct sockaddr_in four;
	struct sockaddr_in6 six;
};

static union address loopback(const struct order *order, int port)
{
	if (order->form == FORM_PLAIN)
		return (union address){ .four = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } } };
	return (union address){ .six = { AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT, 0 } };
}

/* Otherwise the moment at which bytes arrive would depend on acks, and on BBR's pacing. */
static int socket_without_delay(const union address *address, int flags)
{
	int fd = socket(address->any.sa_family, SOCK_STREAM | flags, 0), on = 1;
	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", 4) < 0)
		give_up("socket");
	return fd;
}

/* Gives the port. */
static long by_listen(const struct order *order, struct outcome *outcome)
{
	union address address = loopback(order, 0);
	socklen_t size = sizeof address;
	self.listener = socket_without_delay(&address, 0);
	if (bind(self.listener, &address.any, size) < 0 || listen(self.listener, 1) < 0 ||
	    getsockname(self.listener, &address.any, &size) < 0)
		give_up("listen");
	return ntohs(address.four.sin_port);
}

const struct form listen_forms[] = { { "listen on IPv4", by_listen, 0 }, { "listen on IPv6", by_listen, 0 }, { 0 } };

static long by_connect(const struct order *order, struct outcome *outcome)
{
	union address address = loopback(order, order->argument);
	self.fds[order->slot] = socket_without_delay(&address, order->flags);
	int result = connect(fd_of(order), &address.any, sizeof address);
	return result < 0 && errno == EINPROGRESS ? 0 : result;
}

const struct form connect_forms[] = { { "connect IPv4", by_connect, 0 }, { "connect IPv6", by_connect, 0 }, { 0 } };

static long by_accept(const struct order *order, struct outcome *outcome)
{
	int fd = order->flags ? accept4(self.listener, NULL, NULL, order->flags) : accept(self.listener, NULL, NULL);
	close(self.listener);
	return descriptor_into_slot(fd, order->slot);
}

const struct form accept_forms[] = { { "accept", by_accept, 0 }, { 0 } };

static long by_dup(const struct order *order, struct outcome *outcome)
{
	return descriptor_into_slot(dup(fd_of(order)), order->argument);
}

static int number_to_replace(void)
{
	return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static long by_dup2(const struct order *order, struct outcome *outcome)
{
	return descriptor_into_slot(dup2(fd_of(order), number_to_replace()), order->argument);
}

static long by_dup3(const struct order *order, struct outcome *outcome)
{
	return descriptor_into_slot(dup3(fd_of(order), number_to_replace(), O_CLOEXEC), order->argument);
}

static long by_fcntl(const struct order *order, struct outcome *outcome)
{
	return descriptor_into_slot(fcntl(fd_of(order), F_DUPFD, 40), order->argument);
}

static long by_fcntl64(const struct order *order, struct outcome *outcome)
{
	return descriptor_into_slot(fcntl64(fd_of(order), F_DUPFD_CLOEXEC, 3), order->argument);
}

const struct form dup_forms[] = {
	{ "dup", by_dup, 0 },
	{ "dup2", by_dup2, 0 },
	{ "dup3", by_dup3, SETS_CLOEXEC },
	{ "fcntl F_DUPFD", by_fcntl, 0 },
	{ "fcntl64 F_DUPFD_CLOEXEC", by_fcntl64, SETS_CLOEXEC },
	{ 0 },
};

static long pass(const struct order *order, struct outcome *outcome)
{
	char byte = 0;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	struct iovec data = { &byte, 1 };
	struct msghdr header = { NULL, 0, &data, 1, control, sizeof control, 0 };
	struct cmsghdr *rights = (struct cmsghdr *)control;
	if (order->verb == DO_SEND_FD) {
		*rights = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(rights), &self.fds[order->slot], sizeof(int));
		return sendmsg(PASS_IN_FD, &header, 0);
	}
	long result = recvmsg(PASS_OUT_FD, &header, 0);
	memcpy(&self.fds[order->slot], CMSG_DATA(rights), sizeof(int));
	return result;
}

const struct form send_fd_forms[] = { { "send SCM_RIGHTS", pass, 0 }, { 0 } };
const struct form receive_fd_forms[] = { { "receive SCM_RIGHTS", pass, 0 }, { 0 } };

static long by_close(const struct order *order, struct outcome *outcome)
{
	return close(fd_of(order));
}

static long by_syscall_close(const struct order *order, struct outcome *outcome)
{
	return syscall(SYS_close, fd_of(order));
}

static long by_close_range(const struct order *order, struct outcome *outcome)
{
	return close_range((unsigned)fd_of(order), (unsigned)fd_of(order), 0);
}

/* The number must then behave as the file that it has become. */
static long by_replacing(const struct order *order, struct outcome *outcome)
{
	int null = number_to_replace();
	long result = dup2(null, fd_of(order)) < 0 ? -1 : read(fd_of(order), buffer(), 1);
	close(null);
	close(fd_of(order));
	return result;
}

static long by_fclose(const struct order *order, struct outcome *outcome)
{
	return fclose(actor_file(order->slot));
}

const struct form close_forms[] = {
	{ "close", by_close, 0 },
	{ "syscall SYS_close", by_syscall_close, 0 },
	{ "close_range", by_close_range, 0 },
	{ "dup2 over", by_replacing, 0 },
	{ "fclose", by_fclose, IS_UNUSUAL | USES_STDIO },
	{ 0 },
};

static long by_shutdown(const struct order *order, struct outcome *outcome)
{
	long result = shutdown(fd_of(order), (int)order->form);
	if (!order->has_backlog)
		kernel_flush(fd_of(order));
	return result;
}

const struct form shutdown_forms[] = {
	[SHUT_RD] = { "shutdown SHUT_RD", by_shutdown, 0 },
	[SHUT_WR] = { "shutdown SHUT_WR", by_shutdown, 0 },
	[SHUT_RDWR] = { "shutdown SHUT_RDWR", by_shutdown, 0 },
	{ 0 },
};

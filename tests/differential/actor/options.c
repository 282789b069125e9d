/* A socket's state, as a program can ask for it or change it. */
#include "actor/actor.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

static long ask_ioctl(const struct order *order, unsigned long request)
{
	int value = -2;
	return ioctl(fd_of(order), request, &value) < 0 ? -1 : value;
}

static long ask_unread(const struct order *order, struct outcome *outcome)
{
	return ask_ioctl(order, FIONREAD);
}

static long ask_mark(const struct order *order, struct outcome *outcome)
{
	return ask_ioctl(order, SIOCATMARK);
}

static long ask_error(const struct order *order, struct outcome *outcome)
{
	int value = -2;
	socklen_t size = sizeof value;
	return getsockopt(fd_of(order), SOL_SOCKET, SO_ERROR, &value, &size) < 0 ? -1 : value;
}

/* Gives 100 if it is on, plus the seconds. */
static long ask_linger(const struct order *order, struct outcome *outcome)
{
	struct linger value = { 0 };
	socklen_t size = sizeof value;
	return getsockopt(fd_of(order), SOL_SOCKET, SO_LINGER, &value, &size) < 0
	               ? -1
	               : value.l_onoff * 100 + value.l_linger;
}

static long ask_peer(const struct order *order, struct outcome *outcome)
{
	struct sockaddr_in6 peer;
	socklen_t size = sizeof peer;
	return getpeername(fd_of(order), (struct sockaddr *)&peer, &size) < 0 ? -1 : (long)size;
}

static long ask_flags(const struct order *order, struct outcome *outcome)
{
	return fcntl(fd_of(order), F_GETFL);
}

const struct form query_forms[] = {
	{ "FIONREAD", ask_unread, 0 },
	{ "SIOCATMARK", ask_mark, 0 },
	{ "SO_ERROR", ask_error, 0 },
	{ "get SO_LINGER", ask_linger, 0 },
	{ "getpeername", ask_peer, 0 },
	{ "F_GETFL", ask_flags, 0 },
	{ 0 },
};

/* The argument is 0, 1 or 2. */
static long set_flags(const struct order *order, struct outcome *outcome)
{
	return fcntl(fd_of(order), F_SETFL, order->argument ? O_NONBLOCK : 0);
}

static long set_nonblocking(const struct order *order, struct outcome *outcome)
{
	return ioctl(fd_of(order), FIONBIO, &order->argument);
}

static long set_linger(const struct order *order, struct outcome *outcome)
{
	struct linger value = { order->argument != 0, order->argument == 2 };
	return setsockopt(fd_of(order), SOL_SOCKET, SO_LINGER, &value, sizeof value);
}

static long set_inline(const struct order *order, struct outcome *outcome)
{
	return setsockopt(fd_of(order), SOL_SOCKET, SO_OOBINLINE, &order->argument, sizeof(int));
}

static long set_low_water(const struct order *order, struct outcome *outcome)
{
	int bytes = order->argument * 10;
	return setsockopt(fd_of(order), SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
}

const struct form set_forms[] = {
	{ "set O_NONBLOCK", set_flags, SETS_NONBLOCK },
	{ "set FIONBIO", set_nonblocking, SETS_NONBLOCK },
	{ "set SO_LINGER (off, 0 s, 1 s)", set_linger, SETS_LINGER },
	{ "set SO_OOBINLINE", set_inline, 0 },
	{ "set SO_RCVLOWAT (tens)", set_low_water, IS_UNUSUAL | HIDES_UNREAD },
	{ 0 },
};

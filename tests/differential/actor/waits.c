/* Every way to wait. Each wait also covers OTHER_FD, which is no socket. */
#include "actor/actor.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>

int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room);
int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask, size_t room);

enum { POLL, PPOLL, POLL_CHK, PPOLL_CHK, SELECT, PSELECT };
enum { EPOLL_WAIT, EPOLL_PWAIT, EPOLL_PWAIT2 };

static const sigset_t no_signals;

static const struct timespec *limit_of(const struct order *order, struct timespec *limit)
{
	*limit = (struct timespec){ .tv_nsec = order->timeout_ms * 1000000L };
	return order->timeout_ms == FOREVER ? NULL : limit;
}

static void list_descriptors(const struct order *order, struct pollfd fds[SLOTS + 1])
{
	for (int slot = 0; slot < SLOTS; slot++)
		fds[slot] =
			(struct pollfd){ order->argument & 1 << slot ? self.fds[slot] : -1, (short)order->flags, -1 };
	fds[SLOTS] = (struct pollfd){ OTHER_FD, POLLIN, -1 };
}

static long by_poll(const struct order *order, struct outcome *outcome)
{
	struct pollfd fds[SLOTS + 1];
	struct timespec limit;
	long result;
	list_descriptors(order, fds);
	if (order->form == POLL)
		result = poll(fds, SLOTS + 1, order->timeout_ms);
	else if (order->form == PPOLL)
		result = ppoll(fds, SLOTS + 1, limit_of(order, &limit), &no_signals);
	else if (order->form == POLL_CHK)
		result = __poll_chk(fds, SLOTS + 1, order->timeout_ms, sizeof fds);
	else
		result = __ppoll_chk(fds, SLOTS + 1, limit_of(order, &limit), NULL, sizeof fds);
	for (int slot = 0; result >= 0 && slot <= SLOTS; slot++)
		outcome->events[slot == SLOTS ? OTHER : slot] = (uint16_t)fds[slot].revents;
	return result;
}

static long by_select(const struct order *order, struct outcome *outcome)
{
	enum { SETS = 3 };
	static const short meaning[SETS] = { POLLIN, POLLOUT, POLLPRI };
	struct pollfd fds[SLOTS + 1];
	fd_set sets[SETS] = { 0 };
	list_descriptors(order, fds);
	for (int slot = 0; slot <= SLOTS; slot++)
		for (int set = 0; set < SETS; set++)
			if (fds[slot].fd >= 0 && fds[slot].events & meaning[set])
				FD_SET(fds[slot].fd, &sets[set]);
	struct timespec limit;
	struct timeval left = { .tv_usec = order->timeout_ms * 1000L };
	long result;
	if (order->form == SELECT)
		result = select(OTHER_FD + 1, sets, sets + 1, sets + 2, order->timeout_ms == FOREVER ? NULL : &left);
	else
		result = pselect(OTHER_FD + 1, sets, sets + 1, sets + 2, limit_of(order, &limit), &no_signals);
	for (int slot = 0; result >= 0 && slot <= SLOTS; slot++)
		for (int set = 0; set < SETS; set++)
			if (fds[slot].fd >= 0 && FD_ISSET(fds[slot].fd, &sets[set]))
				outcome->events[slot == SLOTS ? OTHER : slot] |= (uint16_t)meaning[set];
	return result;
}

const struct form poll_forms[] = {
	[POLL] = { "poll", by_poll, 0 },
	[PPOLL] = { "ppoll", by_poll, 0 },
	[POLL_CHK] = { "__poll_chk", by_poll, 0 },
	[PPOLL_CHK] = { "__ppoll_chk", by_poll, 0 },
	[SELECT] = { "select", by_select, 0 },
	[PSELECT] = { "pselect", by_select, 0 },
	{ 0 },
};

void actor_open_epoll(void)
{
	struct epoll_event event = { EPOLLIN, { .u64 = OTHER } };
	self.epoll = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_ctl(self.epoll, EPOLL_CTL_ADD, OTHER_FD, &event) < 0)
		give_up("epoll");
}

static long by_epoll_ctl(const struct order *order, struct outcome *outcome)
{
	static const int operations[] = {
		[FORM_ADD] = EPOLL_CTL_ADD, [FORM_MOD] = EPOLL_CTL_MOD, [FORM_DEL] = EPOLL_CTL_DEL
	};
	struct epoll_event event = { (uint32_t)order->flags, { .u64 = (uint64_t)order->argument } };
	return epoll_ctl(self.epoll, operations[order->form], fd_of(order), &event);
}

const struct form epoll_ctl_forms[] = {
	[FORM_ADD] = { "EPOLL_CTL_ADD", by_epoll_ctl, 0 },
	[FORM_MOD] = { "EPOLL_CTL_MOD", by_epoll_ctl, 0 },
	[FORM_DEL] = { "EPOLL_CTL_DEL", by_epoll_ctl, 0 },
	{ 0 },
};

/* The order of events is not specified. One that is repeated or unknown shows as a count that is too high. */
static long by_epoll_wait(const struct order *order, struct outcome *outcome)
{
	enum { ROOM = OTHER + 1 };
	struct epoll_event events[ROOM];
	struct timespec limit;
	long count;
	if (order->form == EPOLL_WAIT)
		count = epoll_wait(self.epoll, events, ROOM, order->timeout_ms);
	else if (order->form == EPOLL_PWAIT)
		count = epoll_pwait(self.epoll, events, ROOM, order->timeout_ms, &no_signals);
	else
		count = epoll_pwait2(self.epoll, events, ROOM, limit_of(order, &limit), NULL);
	for (long i = 0; i < count; i++)
		if (events[i].data.u64 < ROOM)
			outcome->events[events[i].data.u64] = events[i].events;
	return count;
}

const struct form epoll_wait_forms[] = {
	[EPOLL_WAIT] = { "epoll_wait", by_epoll_wait, 0 },
	[EPOLL_PWAIT] = { "epoll_pwait", by_epoll_wait, 0 },
	[EPOLL_PWAIT2] = { "epoll_pwait2", by_epoll_wait, 0 },
	{ 0 },
};

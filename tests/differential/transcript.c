#include "transcript.h"

#include "forms.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

struct name {
	unsigned flag;
	const char *text;
};

static const struct name message_names[] = {
	{ MSG_DONTWAIT, "DONTWAIT" },
	{ MSG_PEEK, "PEEK" },
	{ MSG_WAITALL, "WAITALL" },
	{ MSG_TRUNC, "TRUNC" },
	{ MSG_OOB, "OOB" },
	{ MSG_NOSIGNAL, "NOSIGNAL" },
	{ 0 },
};
static const struct name event_names[] = {
	{ EPOLLIN, "IN" },
	{ EPOLLOUT, "OUT" },
	{ EPOLLPRI, "PRI" },
	{ EPOLLRDHUP, "RDHUP" },
	{ EPOLLHUP, "HUP" },
	{ EPOLLERR, "ERR" },
	{ EPOLLRDNORM, "RDNORM" },
	{ EPOLLWRNORM, "WRNORM" },
	{ EPOLLET, "ET" },
	{ EPOLLONESHOT, "ONESHOT" },
	{ 0 },
};
static const struct name socket_names[] = { { SOCK_CLOEXEC, "CLOEXEC" }, { SOCK_NONBLOCK, "NONBLOCK" }, { 0 } };

void line_add(struct line *line, const char *format, ...)
{
	size_t length = strlen(line->text);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line->text + length, sizeof line->text - length, format, arguments);
	va_end(arguments);
}

static void add_flags(struct line *line, const char *before, unsigned flags, const struct name *names)
{
	for (; names->text; names++) {
		if (flags & names->flag) {
			line_add(line, "%s%s", before, names->text);
			flags &= ~names->flag;
			before = "|";
		}
	}
	if (flags)
		line_add(line, "%s%#x", before, flags);
}

/* Such as "s2:a0", for slot 2, which holds the accepted end of connection 0. */
static void add_slot(struct line *line, const struct process *process, int slot)
{
	int end = process->slots[slot].end;
	line_add(line, " s%d:%c%d", slot, end & 1 ? 'a' : 'c', end / 2);
}

static void add_timeout(struct line *line, int timeout_ms)
{
	if (timeout_ms == FOREVER)
		line_add(line, ", no time limit");
	else
		line_add(line, ", %d ms", timeout_ms);
}

void line_add_call(struct line *line, const struct tracker *tracker, const struct order *order)
{
	const struct process *process = &tracker->processes[line->actor / THREADS];
	line_add(line, "p%d.t%d %s", line->actor / THREADS, line->actor % THREADS,
	         form_of(order->verb, order->form)->name);
	if (order->slot != NONE)
		add_slot(line, process, order->slot);
	switch (order->verb) {
	case DO_CONNECT:
	case DO_ACCEPT:
		add_flags(line, ", ", (unsigned)order->flags, socket_names);
		break;
	case DO_DRAIN:
	case DO_READ:
	case DO_WRITE:
		line_add(line, ", %zu bytes", order->size);
		add_flags(line, ", ", (unsigned)order->flags, message_names);
		if (order->timeout_ms > 0)
			add_timeout(line, order->timeout_ms);
		break;
	case DO_POLL:
		for (int slot = 0; slot < SLOTS; slot++)
			if (order->argument & 1 << slot)
				add_slot(line, process, slot);
		add_flags(line, ", ", (unsigned)order->flags, event_names);
		add_timeout(line, order->timeout_ms);
		break;
	case DO_EPOLL_CTL:
		line_add(line, " as [%d]", order->argument);
		add_flags(line, ", ", (unsigned)order->flags, event_names);
		break;
	case DO_EPOLL_WAIT:
		add_timeout(line, order->timeout_ms);
		break;
	case DO_SET:
		line_add(line, " to %d", order->argument);
		break;
	case DO_DUP:
		line_add(line, " to s%d", order->argument);
		break;
	case DO_FORK:
		line_add(line, " as p%d", order->argument);
		break;
	default:
		break;
	}
}

void line_add_outcome(struct line *line, const struct order *order, const struct outcome *outcome)
{
	if (outcome->result < 0)
		line_add(line, " = %s", strerrorname_np(outcome->error) ? strerrorname_np(outcome->error) : "no errno");
	else if (order->verb != DO_LISTEN) /* whose result is a port */
		line_add(line, " = %ld", outcome->result);
	if (outcome->sigpipes)
		line_add(line, ", %u SIGPIPE", outcome->sigpipes);
	if (outcome->digest)
		line_add(line, ", digest %08x", outcome->digest);
	for (int index = 0; index <= OTHER; index++) {
		if (!outcome->events[index])
			continue;
		if (index == OTHER)
			line_add(line, " [eventfd]");
		else
			line_add(line, " [%d]", index);
		add_flags(line, " ", outcome->events[index], event_names);
	}
}

/* A *verb* is a kind of operation, such as a read. Its *forms* are the libc calls that can perform it: read, recv,
 * readv and so on. */
#pragma once

#include "order.h"

enum trait {
	TAKES_FLAGS = 1 << 0,
	IS_BATCH = 1 << 1,
	IS_UNUSUAL = 1 << 2, /* keeps a connection on TCP for good, so most scripts go without it */
	SETS_CLOEXEC = 1 << 3,
	RUNS_ANEW = 1 << 4, /* the new process starts with exec */
	SHARES_EPOLL = 1 << 5,
	HIDES_UNREAD = 1 << 6, /* afterwards, unread bytes need not be readable */
	TAKES_NOWAIT = 1 << 7, /* MSG_DONTWAIT alone, as RWF_NOWAIT */
	SETS_NONBLOCK = 1 << 8,
	SETS_LINGER = 1 << 9,
	USES_STDIO = 1 << 10,
	DROPS_PRELOAD = 1 << 11, /* the new program runs without it */
};

struct form {
	const char *name;
	long (*call)(const struct order *order, struct outcome *outcome);
	unsigned traits;
};

/* Each list ends with an empty form. */
extern const struct form listen_forms[], connect_forms[], accept_forms[], read_forms[], write_forms[], query_forms[],
	set_forms[], shutdown_forms[], close_forms[], dup_forms[], send_fd_forms[], receive_fd_forms[], poll_forms[],
	epoll_ctl_forms[], epoll_wait_forms[], fork_forms[], exec_forms[], exit_forms[], drain_forms[], finish_forms[];

/* The forms that the driver must tell apart. */
enum { FORM_PLAIN = 0 };
enum { FORM_RECV = 1 };
enum { FORM_ADD, FORM_MOD, FORM_DEL };

const struct form *form_of(enum verb verb, unsigned form);
unsigned form_count(enum verb verb);

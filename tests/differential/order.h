/* What the driver asks of an actor, which is one thread of a process under test. Orders go through shared memory
 * and raw futexes, so that a preload sees no call but those of the script. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
	PROCESSES = 4,
	THREADS = 2,
	ACTORS = PROCESSES * THREADS,
	SLOTS = 8,       /* sockets that a process holds; scripts do not depend on descriptor numbers */
	WATCHES = 24,    /* registrations in the life of an epoll set */
	OTHER = WATCHES, /* where `events` has the descriptor that is no socket */
	FLOOD_MAX = 1 << 20,
};

/* Every actor inherits these. */
enum { CONTROL_FD = 100, PASS_IN_FD, PASS_OUT_FD, OTHER_FD };

enum verb {
	DO_LISTEN,
	DO_CONNECT,
	DO_ACCEPT,
	DO_READ,
	DO_WRITE,
	DO_QUERY,
	DO_SET,
	DO_SHUTDOWN,
	DO_CLOSE,
	DO_DUP,
	DO_SEND_FD,
	DO_RECEIVE_FD,
	DO_POLL,
	DO_EPOLL_CTL,
	DO_EPOLL_WAIT,
	DO_FORK,
	DO_EXEC,
	DO_EXIT,
	DO_DRAIN,
	DO_FINISH,
	VERBS,
};

enum { FOREVER = -1 };

struct order {
	enum verb verb;
	unsigned form; /* an index into the verb's forms */
	int slot;
	int argument;   /* a port, a second slot, a new process, a watch, an option's value, or a set of slots */
	int flags;      /* MSG_*, POLL*, EPOLL*, or SOCK_CLOEXEC */
	int timeout_ms; /* of a wait; for a read, SO_RCVTIMEO if positive */
	size_t size;
	uint64_t offset;  /* decides the bytes of a write */
	bool has_backlog; /* bytes may stay in the send queue, so the actor does not wait for them to arrive */
};

struct outcome {
	long result;
	int error;
	unsigned sigpipes;
	uint32_t digest;            /* of all else that the call gave back */
	uint32_t events[OTHER + 1]; /* by slot or by watch */

	/* From the kernel itself, and not compared. */
	uint64_t tcp_received;
	bool bypassed_tcp;
};

enum turn { TURN_ABSENT, TURN_ORDERED, TURN_CALLING, TURN_DONE };

struct mailbox {
	_Atomic uint32_t turn; /* sequentially consistent, so each change hands over the rest */
	pid_t process_id, thread_id;
	struct order order;
	struct outcome outcome;
};

/* The control block: the memory that the driver shares with every actor. */
struct control {
	struct mailbox mailboxes[ACTORS];
	int fds[PROCESSES][SLOTS]; /* here, so that they outlive exec */
};

/* A sequence of steps, made from a seed alone. A step that makes no sense when its turn comes is left out, so any part
 * of a script is a script too. */
#pragma once

#include "order.h"

enum { CONNECTIONS = 3, ENDS = 2 * CONNECTIONS, STEPS_MAX = 400 };

enum action {
	STEP_WRITE,
	STEP_READ,
	STEP_QUERY,
	STEP_POLL,
	STEP_EPOLL_CTL,
	STEP_EPOLL_WAIT,
	STEP_SET,
	STEP_FLIP_OTHER,
	STEP_SIGNAL,
	STEP_DUP,
	STEP_FLOOD,
	STEP_CLOSE,
	STEP_SHUTDOWN,
	STEP_FORK,
	STEP_EXEC,
	STEP_EXIT,
	STEP_PASS,
	STEP_PAUSE,
	STEP_KILL,
	STEP_STOP,
	STEP_BACKLOG,
	STEP_CONNECT,
	ACTIONS,
};

struct step {
	int number; /* its place in the whole script */
	enum action action;
	int end;         /* 2n connected and 2n + 1 accepted; the process is one that holds it */
	unsigned holder; /* which of the end's descriptors, in all processes */
	unsigned thread, form;
	unsigned choice; /* random bits for whatever else the action needs */
	int flags, timeout_ms;
	size_t size;
};

struct script {
	int length;
	struct step steps[STEPS_MAX];
};

void script_generate(struct script *script, uint64_t seed);

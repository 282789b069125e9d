/* The server end of shunt bench, which runs the tests that the client asks for. */
#pragma once

#include "cli/bench/control.h"
#include "cli/bench/options.h"

enum { NO_LOCK = -1 };

/* Serves one client until its GOODBYE, and reports any failure to it. Call this in a process of its own: it pins the
 * process, and holds a lock on `lock_fd` (unless that is NO_LOCK) until the process ends. */
int server_serve(struct control *control, const struct options *options, int lock_fd);

/* --listen: serves clients until a signal says to stop. */
int listener_run(const struct options *options);

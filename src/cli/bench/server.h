/* The end that follows. */
#pragma once

#include "cli/bench/control.h"
#include "cli/bench/options.h"

enum { NO_TURNS = -1 };

/* Serves one client to its goodbye, and tells it of any failure. Run it in a process of its own: it pins the process,
 * and locks the file `turns`, unless that is NO_TURNS, until the process ends. */
int server_serve(struct control *control, const struct options *options, int turns);

/* --listen: serves clients until a signal says to stop. */
int listener_run(const struct options *options);

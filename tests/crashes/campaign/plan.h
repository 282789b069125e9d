/* One round: what two ends say to each other, and how each is disturbed meanwhile. Both know all of it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { STEPS_MAX = 96, STREAM_MAX = 1024 * 1024 };

enum transfer_kind { BY_MESSAGE, BY_PUT, BY_GET, TRANSFER_KINDS };

/* One end sends these bytes of its stream, and the other receives them. */
struct step {
	bool is_send;
	enum transfer_kind transfer_kind; /* for a face that has a choice */
	unsigned number;                  /* among those of its direction */
	size_t offset, size;
};

enum disturbance {
	UNDISTURBED,
	/* These strike inside any call, from a timer or from another thread. */
	STOPPED,
	FLOODED,
	FORKED,
	KILLED,
	STOPPED_AND_KILLED,
	EXITED,
	REPLACED, /* by exec */
	/* These come between two steps, and a successor carries on with the connection. */
	HANDED_DOWN,      /* to a child, whose parent exits */
	ORPHANED,         /* to a child, whose parent is killed */
	KEPT_ACROSS_EXEC, /* across exec */
	DISTURBANCES,
};

enum { MOMENT_OF_SET_UP = -2, MOMENT_OF_HANDSHAKE = -1 };

struct part {
	struct step steps[STEPS_MAX];
	int step_count;
	size_t salt, total; /* its stream is so many bytes of the pattern, from there on */
	unsigned style;     /* random bits, by which a face varies its calls */

	enum disturbance disturbance;
	int moment; /* the disturbance starts before this step; step_count means at the close */
	int delay_us, duration_us;
};

struct plan {
	int round, listener;
	int closer; /* sends last, and closes first */
	struct part parts[2];
};

struct face;

void make_plan(struct plan *plan, const struct face *face, int round);
const char *disturbance_name(enum disturbance disturbance);
/* Whether the connection may fail because of it. */
bool is_fatal(enum disturbance disturbance);

/* The tracker: what the driver knows of a run, from the results so far. The steps consult it to keep a script clear of
 * races and of behaviour that TCP leaves open. It predicts nothing: the kernel is the oracle. */
#pragma once

#include "script.h"

enum { NONE = -1, EPOLL_SETS = 16 };

struct end {
	uint64_t written, read;
	uint64_t delivered; /* of those written: the bytes that no reset can have discarded */
	uint64_t stream;    /* where its bytes start, so that no two ends send the same */
	uint64_t read_from_tcp;
	bool is_nonblocking, may_linger;
	bool may_hide_unread; /* by urgent data or a low-water mark: unread bytes need not be readable */
	bool is_ending;       /* either end has shut down or closed */
};

struct slot {
	int end, watch;
	bool is_cloexec;
};

struct watch {
	int end; /* NONE when the watch is over */
	uint32_t events;
	bool is_orphan; /* its descriptor was closed, but not the socket */

	/* For edges.h. */
	bool is_owed_edge, has_new_bytes;
	bool may_have_spare;
	bool has_had_spare; /* differs between runs, so no step may depend on it */
};

struct epoll_set {
	int count;
	struct watch watches[WATCHES];
};

struct process {
	bool was_started, is_alive, is_stopped;
	bool owns_set; /* one that only shares its parent's does not change it */
	struct epoll_set *set;
	struct slot slots[SLOTS];
};

struct tracker {
	struct end ends[ENDS];
	struct process processes[PROCESSES];
	int set_count;
	struct epoll_set sets[EPOLL_SETS];
	bool has_backlog; /* within step_backlog */
	bool is_blocked[ACTORS];
	struct order orders[ACTORS]; /* each actor's last */
};

/* One descriptor. */
struct place {
	int process, slot;
};

void tracker_start(struct tracker *tracker);
void tracker_give_new_set(struct tracker *tracker, int process);
/* Lists the descriptors of an end, and returns how many there are. `places` may be null. */
int tracker_holders(const struct tracker *tracker, int end, struct place places[PROCESSES * SLOTS]);
int tracker_free_slot(const struct tracker *tracker, int process, int other_than);
void tracker_close(struct tracker *tracker, struct place place);
void tracker_close_all(struct tracker *tracker, int process, bool only_cloexec);

static inline uint64_t tracker_unread(const struct tracker *tracker, int end)
{
	return tracker->ends[end ^ 1].written - tracker->ends[end].read;
}

/* Sets of ends, as bits. */
unsigned tracker_ends_of_process(const struct process *process, bool only_kept_by_exec);
unsigned tracker_ends_of_set(const struct epoll_set *set);
/* The ends on which an actor is blocked, in a read or in a wait. */
unsigned tracker_ends_read(const struct tracker *tracker);
unsigned tracker_ends_awaited_by(const struct tracker *tracker, int actor);
unsigned tracker_ends_awaited(const struct tracker *tracker);
/* The ends that have several members in a set on which a thread sleeps. The kernel wakes the members one by one, so
 * that thread may see any number of them. */
unsigned tracker_ends_awaited_twice(const struct tracker *tracker);
bool tracker_any_blocked(const struct tracker *tracker);

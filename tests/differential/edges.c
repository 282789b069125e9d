#include "edges.h"

#include <sys/epoll.h>

/* A one-shot registration fires once whatever wakes it, so it is compared in full. */
static bool is_edge_triggered(const struct watch *watch)
{
	return watch->end != NONE && (watch->events & (EPOLLET | EPOLLONESHOT)) == EPOLLET;
}

static void each_watch_of(struct tracker *tracker, int end, void (*note)(struct watch *))
{
	for (int set = 0; set < tracker->set_count; set++)
		for (int watch = 0; watch < tracker->sets[set].count; watch++)
			if (tracker->sets[set].watches[watch].end == end)
				note(&tracker->sets[set].watches[watch]);
}

static void allow_spare(struct watch *watch)
{
	watch->may_have_spare = true;
	watch->has_had_spare = false;
}

static void note_bytes(struct watch *watch)
{
	watch->has_new_bytes = watch->events & (EPOLLIN | EPOLLRDNORM);
	allow_spare(watch);
}

static void owe(struct watch *watch)
{
	watch->is_owed_edge = true;
}

void edges_note_bytes(struct tracker *tracker, int reading_end)
{
	each_watch_of(tracker, reading_end, note_bytes);
}

void edges_note_flood(struct tracker *tracker, int end)
{
	each_watch_of(tracker, end, allow_spare);
}

void edges_note_ending(struct tracker *tracker, int end, bool peer_is_told)
{
	if (peer_is_told && !tracker->ends[end].is_ending)
		each_watch_of(tracker, end ^ 1, owe);
	tracker->ends[end].is_ending = tracker->ends[end ^ 1].is_ending = true;
}

static bool allows_any(const struct tracker *tracker, const struct watch *watch)
{
	return tracker->ends[watch->end].is_ending || tracker->ends[watch->end].may_hide_unread;
}

bool edges_may_come(const struct tracker *tracker, const struct epoll_set *set)
{
	for (const struct watch *watch = set->watches; watch < set->watches + set->count; watch++)
		if (is_edge_triggered(watch) && (allows_any(tracker, watch) || tracker_unread(tracker, watch->end) ||
		                                 (watch->may_have_spare && watch->events & (EPOLLOUT | EPOLLWRNORM))))
			return true;
	return false;
}

void edges_filter(const struct tracker *tracker, struct epoll_set *set, struct outcome *outcome)
{
	for (int index = 0; index < set->count; index++) {
		struct watch *watch = &set->watches[index];
		if (!is_edge_triggered(watch))
			continue;
		bool has_unread = tracker_unread(tracker, watch->end);
		bool is_owed = watch->is_owed_edge ||
		               (watch->has_new_bytes && has_unread && !tracker->ends[watch->end].may_hide_unread);
		if (!is_owed && outcome->events[index] &&
		    (allows_any(tracker, watch) || (watch->may_have_spare && !watch->has_had_spare))) {
			watch->has_had_spare = true;
			outcome->events[index] = 0;
			outcome->result--;
		}
		watch->is_owed_edge = watch->has_new_bytes = false;
		if (!has_unread)
			watch->may_have_spare = false;
	}
}

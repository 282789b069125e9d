#include "tracker.h"

#include "edges.h"

void tracker_start(struct tracker *tracker)
{
	*tracker = (struct tracker){ 0 };
	for (int process = 0; process < PROCESSES; process++)
		for (int slot = 0; slot < SLOTS; slot++)
			tracker->processes[process].slots[slot] = (struct slot){ NONE, NONE, false };
	for (int process = 0; process < 2; process++) {
		tracker->processes[process].was_started = tracker->processes[process].is_alive = true;
		tracker_give_new_set(tracker, process);
	}
}

void tracker_give_new_set(struct tracker *tracker, int process)
{
	struct process *owner = &tracker->processes[process];
	owner->set = &tracker->sets[tracker->set_count++];
	owner->owns_set = true;
	for (int slot = 0; slot < SLOTS; slot++)
		owner->slots[slot].watch = NONE;
}

int tracker_holders(const struct tracker *tracker, int end, struct place places[PROCESSES * SLOTS])
{
	int count = 0;
	for (int process = 0; process < PROCESSES; process++) {
		for (int slot = 0; slot < SLOTS; slot++) {
			if (tracker->processes[process].slots[slot].end != end)
				continue;
			if (places)
				places[count] = (struct place){ process, slot };
			count++;
		}
	}
	return count;
}

int tracker_free_slot(const struct tracker *tracker, int process, int other_than)
{
	for (int slot = 0; slot < SLOTS; slot++)
		if (tracker->processes[process].slots[slot].end == NONE && slot != other_than)
			return slot;
	return NONE;
}

void tracker_close(struct tracker *tracker, struct place place)
{
	struct process *process = &tracker->processes[place.process];
	struct slot closed = process->slots[place.slot];
	process->slots[place.slot] = (struct slot){ NONE, NONE, false };
	if (closed.watch != NONE)
		process->set->watches[closed.watch].is_orphan = true;
	if (tracker_holders(tracker, closed.end, NULL))
		return;
	edges_note_ending(tracker, closed.end, true);
	for (int set = 0; set < tracker->set_count; set++)
		for (int watch = 0; watch < tracker->sets[set].count; watch++)
			if (tracker->sets[set].watches[watch].end == closed.end)
				tracker->sets[set].watches[watch].end = NONE;
}

void tracker_close_all(struct tracker *tracker, int process, bool only_cloexec)
{
	for (int slot = 0; slot < SLOTS; slot++) {
		const struct slot *held = &tracker->processes[process].slots[slot];
		if (held->end != NONE && (held->is_cloexec || !only_cloexec))
			tracker_close(tracker, (struct place){ process, slot });
	}
}

unsigned tracker_ends_of_process(const struct process *process, bool only_kept_by_exec)
{
	unsigned ends = 0;
	for (const struct slot *slot = process->slots; slot < process->slots + SLOTS; slot++)
		if (slot->end != NONE && !(only_kept_by_exec && slot->is_cloexec))
			ends |= 1U << slot->end;
	return ends;
}

unsigned tracker_ends_of_set(const struct epoll_set *set)
{
	unsigned ends = 0;
	for (int watch = 0; watch < set->count; watch++)
		if (set->watches[watch].end != NONE)
			ends |= 1U << set->watches[watch].end;
	return ends;
}

unsigned tracker_ends_read(const struct tracker *tracker)
{
	unsigned ends = 0;
	for (int actor = 0; actor < ACTORS; actor++)
		if (tracker->is_blocked[actor] && tracker->orders[actor].verb == DO_READ)
			ends |= 1U << tracker->processes[actor / THREADS].slots[tracker->orders[actor].slot].end;
	return ends;
}

unsigned tracker_ends_awaited_by(const struct tracker *tracker, int actor)
{
	const struct process *process = &tracker->processes[actor / THREADS];
	const struct order *order = &tracker->orders[actor];
	if (!tracker->is_blocked[actor] || order->verb == DO_READ)
		return 0;
	if (order->verb == DO_EPOLL_WAIT)
		return tracker_ends_of_set(process->set);
	unsigned ends = 0;
	for (int slot = 0; slot < SLOTS; slot++)
		if (order->argument & 1 << slot)
			ends |= 1U << process->slots[slot].end;
	return ends;
}

unsigned tracker_ends_awaited_twice(const struct tracker *tracker)
{
	unsigned twice = 0;
	for (int actor = 0; actor < ACTORS; actor++) {
		const struct epoll_set *set = tracker->processes[actor / THREADS].set;
		unsigned once = 0;
		if (!tracker->is_blocked[actor] || tracker->orders[actor].verb != DO_EPOLL_WAIT)
			continue;
		for (const struct watch *watch = set->watches; watch < set->watches + set->count; watch++) {
			unsigned end = watch->end == NONE ? 0 : 1U << watch->end;
			twice |= once & end;
			once |= end;
		}
	}
	return twice;
}

unsigned tracker_ends_awaited(const struct tracker *tracker)
{
	unsigned ends = 0;
	for (int actor = 0; actor < ACTORS; actor++)
		ends |= tracker_ends_awaited_by(tracker, actor);
	return ends;
}

bool tracker_any_blocked(const struct tracker *tracker)
{
	for (int actor = 0; actor < ACTORS; actor++)
		if (tracker->is_blocked[actor])
			return true;
	return false;
}

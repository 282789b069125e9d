#include "ledger.h"

#include "edges.h"

void ledger_start(struct ledger *ledger)
{
	*ledger = (struct ledger){ 0 };
	for (int process = 0; process < PROCESSES; process++)
		for (int slot = 0; slot < SLOTS; slot++)
			ledger->processes[process].slots[slot] = (struct slot){ NONE, NONE, false };
	for (int process = 0; process < 2; process++) {
		ledger->processes[process].was_started = ledger->processes[process].is_alive = true;
		ledger_give_new_set(ledger, process);
	}
}

void ledger_give_new_set(struct ledger *ledger, int process)
{
	struct process *owner = &ledger->processes[process];
	owner->set = &ledger->sets[ledger->set_count++];
	owner->owns_set = true;
	for (int slot = 0; slot < SLOTS; slot++)
		owner->slots[slot].watch = NONE;
}

int ledger_holders(const struct ledger *ledger, int end, struct place places[PROCESSES * SLOTS])
{
	int count = 0;
	for (int process = 0; process < PROCESSES; process++) {
		for (int slot = 0; slot < SLOTS; slot++) {
			if (ledger->processes[process].slots[slot].end != end)
				continue;
			if (places)
				places[count] = (struct place){ process, slot };
			count++;
		}
	}
	return count;
}

int ledger_free_slot(const struct ledger *ledger, int process, int other_than)
{
	for (int slot = 0; slot < SLOTS; slot++)
		if (ledger->processes[process].slots[slot].end == NONE && slot != other_than)
			return slot;
	return NONE;
}

void ledger_close(struct ledger *ledger, struct place place)
{
	struct process *process = &ledger->processes[place.process];
	struct slot closed = process->slots[place.slot];
	process->slots[place.slot] = (struct slot){ NONE, NONE, false };
	if (closed.watch != NONE)
		process->set->watches[closed.watch].is_orphan = true;
	if (ledger_holders(ledger, closed.end, NULL))
		return;
	edges_note_ending(ledger, closed.end, true);
	for (int set = 0; set < ledger->set_count; set++)
		for (int watch = 0; watch < ledger->sets[set].count; watch++)
			if (ledger->sets[set].watches[watch].end == closed.end)
				ledger->sets[set].watches[watch].end = NONE;
}

void ledger_close_all(struct ledger *ledger, int process, bool only_cloexec)
{
	for (int slot = 0; slot < SLOTS; slot++) {
		const struct slot *held = &ledger->processes[process].slots[slot];
		if (held->end != NONE && (held->is_cloexec || !only_cloexec))
			ledger_close(ledger, (struct place){ process, slot });
	}
}

unsigned ledger_ends_of_process(const struct process *process, bool only_kept_by_exec)
{
	unsigned ends = 0;
	for (const struct slot *slot = process->slots; slot < process->slots + SLOTS; slot++)
		if (slot->end != NONE && !(only_kept_by_exec && slot->is_cloexec))
			ends |= 1U << slot->end;
	return ends;
}

unsigned ledger_ends_of_set(const struct epoll_set *set)
{
	unsigned ends = 0;
	for (int watch = 0; watch < set->count; watch++)
		if (set->watches[watch].end != NONE)
			ends |= 1U << set->watches[watch].end;
	return ends;
}

unsigned ledger_ends_read(const struct ledger *ledger)
{
	unsigned ends = 0;
	for (int actor = 0; actor < ACTORS; actor++)
		if (ledger->is_blocked[actor] && ledger->orders[actor].verb == DO_READ)
			ends |= 1U << ledger->processes[actor / THREADS].slots[ledger->orders[actor].slot].end;
	return ends;
}

unsigned ledger_ends_awaited_by(const struct ledger *ledger, int actor)
{
	const struct process *process = &ledger->processes[actor / THREADS];
	const struct order *order = &ledger->orders[actor];
	if (!ledger->is_blocked[actor] || order->verb == DO_READ)
		return 0;
	if (order->verb == DO_EPOLL_WAIT)
		return ledger_ends_of_set(process->set);
	unsigned ends = 0;
	for (int slot = 0; slot < SLOTS; slot++)
		if (order->argument & 1 << slot)
			ends |= 1U << process->slots[slot].end;
	return ends;
}

unsigned ledger_ends_awaited(const struct ledger *ledger)
{
	unsigned ends = 0;
	for (int actor = 0; actor < ACTORS; actor++)
		ends |= ledger_ends_awaited_by(ledger, actor);
	return ends;
}

bool ledger_any_blocked(const struct ledger *ledger)
{
	for (int actor = 0; actor < ACTORS; actor++)
		if (ledger->is_blocked[actor])
			return true;
	return false;
}

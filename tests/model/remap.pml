/* A change of mapping against one-sided access: paths/shm/areas.c and paths/shm/direct.c.
 *
 * The target shares a page in place, makes it private, and shares it again through another memfd in the same slot. It
 * gives up a change if an access is under way. The initiator writes 1, 2 and 3, and no write may be lost. With STOP the
 * initiator may stop for good at any moment, and the target must still finish. */

#define THREADS 2
#define WRITES 3

#define GUARD 1
#define NOTICE 2
#define PAGE(which) (3 + (which)) /* the private page, and then the two memfds */
#define WORDS 5
#include "memory.pml"

SWITCH(STOP) SWITCH(NO_PAUSE) SWITCH(NO_WAIT_FOR_COUNT) SWITCH(NO_GIVING_UP) SWITCH(NO_RELEASE_OF_COUNT)
SWITCH(NO_RELEASE_AT_RESUMING) SWITCH(NO_FOLLOWING) SWITCH(NO_NOTICE)

#define COUNT 1
#define PAUSED 2
#define SLOT 4

byte mapped_here; /* the page that the program's address leads to */
byte changes, written;
bool stopped;

active proctype target()
{
	byte old, next;

	do
	:: changes < 3 ->
		next = (mapped_here -> 0 : (changes == 0 -> 1 : 2));
		update(GUARD, old, old | (NO_PAUSE -> 0 : PAUSED), SEQ_CST);
		if
		:: (memory[GUARD] & COUNT) == 0 || NO_WAIT_FOR_COUNT ->
			old = load(PAGE(mapped_here));
			store(PAGE(next), old, RELAXED);
			mapped_here = next;
			store(NOTICE, next, RELAXED)
		:: (memory[GUARD] & COUNT) != 0 && !NO_GIVING_UP
		fi;
		update(GUARD, old, (old & COUNT) | (mapped_here -> SLOT : 0), (NO_RELEASE_AT_RESUMING -> RELAXED : SEQ_CST));
		d_step { changes++; old = 0; next = 0 }
	:: else -> break
	od
}

active proctype initiator() provided (!stopped)
{
	byte old, area, mapping;

	do
	:: written < WRITES && !(memory[GUARD] & PAUSED) ->
		update(GUARD, old, old + 1, RELAXED);
		area = (old & SLOT -> (NO_NOTICE && mapping -> mapping : load(NOTICE)) : 0);
		if
		:: old & PAUSED
		:: !(old & PAUSED) && area != mapping && !(NO_FOLLOWING && mapping) -> mapping = area
		:: else ->
			/* The kernel's copy finds the page first, and writes to it later. */
			area = (mapping -> mapping : mapped_here);
			d_step { store(PAGE(area), written + 1, RELAXED); written++ }
		fi;
		d_step { update(GUARD, old, old - 1, (NO_RELEASE_OF_COUNT -> RELAXED : RELEASE)); old = 0; area = 0 }
	:: written == WRITES -> break
	od
}

active proctype stopper()
{
	stopped = STOP
}

active proctype memory_system()
{
	do
	ALL_LANDINGS
	:: timeout ->
		check(deadlock, changes == 3);
		check(wrong_byte, memory[PAGE(mapped_here)] == written);
		break
	od
}

/* Deregistration against one-sided access: paths/shm/grants.c and paths/shm/direct.c.
 *
 * The target grants two regions in turn through one guard word, and revokes each. Initiator N holds generation N, and
 * goes on writing to region N after it is revoked. With KILL the initiators' process may die at any moment. */

#define THREADS 3
#define ACCESSES 2

#define GUARD 1
#define REGION(generation) (1 + (generation))
#define WORDS 3
#include "memory.pml"

SWITCH(KILL) SWITCH(NO_ADDING_AT_GRANT) SWITCH(NO_CLEARING) SWITCH(NO_WAIT_FOR_COUNT) SWITCH(NO_LOOK_AT_DEATH)
SWITCH(NO_GENERATIONS) SWITCH(NO_SINGLE_STEP) SWITCH(NO_RELEASE_OF_COUNT)

#define COUNT_BITS 3
#define COUNT 7

#define next_generation ((granted + 1) << COUNT_BITS)

byte granted, revoked;
bool killed;

active proctype target()
{
	byte old;

	do
	:: granted < 2 ->
		update(GUARD, old, (NO_ADDING_AT_GRANT -> 0 : old) + next_generation, SEQ_CST);
		d_step { granted++; old = 0 }
		do
		:: update(GUARD, old, old & (NO_CLEARING -> 255 : COUNT), SEQ_CST);
			if
			:: (old & COUNT) == 0 || NO_WAIT_FOR_COUNT -> break
			/* The caller tries again after -EBUSY. A dead process has no stores on their way. */
			:: else ->
				if
				:: (memory[GUARD] & COUNT) == 0
				:: killed && buffered[1] + buffered[2] == 0 && !NO_LOOK_AT_DEATH -> break
				fi
			fi
		od;
		atomic { check(late_access, is_flushed(REGION(granted))); revoked++; old = 0 }
	:: else -> break
	od
}

#define is_mine (old >> COUNT_BITS == _pid || (NO_GENERATIONS && old > COUNT))

active [2] proctype initiator() provided (!killed)
{
	byte old, i;

	granted >= _pid;
	for (i : 1 .. ACCESSES) {
		if
		:: NO_SINGLE_STEP -> old = load(GUARD); update(GUARD, cursor, cursor + 1, RELAXED)
		:: else -> update(GUARD, old, old + 1, RELAXED)
		fi;
		if
		:: is_mine -> d_step { store(REGION(_pid), 1, RELAXED); check(late_access, revoked < _pid) }
		:: else
		fi;
		d_step { update(GUARD, old, old - 1, (NO_RELEASE_OF_COUNT -> RELAXED : RELEASE)); old = 0 }
	}
}

active proctype killer()
{
	killed = KILL
}

MEMORY_PROCESS(deadlock, revoked == 2)

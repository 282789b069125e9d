/* Hazard pointers: base/hazard.{h,c}, as core/stream/handle.{h,c} uses them. Two threads register, use an object twice
 * and exit, while a third retires it. */

#define THREADS 3
#define USES 2

#define UNSPLIT 1
#define RETIRED 2
#define OBJECT 3
#define TAKEN(thread) (3 + (thread))
#define IN_USE(thread) (5 + (thread))
#define WORDS 7
#include "memory.pml"
#include "barrier.pml"

SWITCH(NO_WAIT_FOR_USERS) SWITCH(NO_FENCE_AFTER_RETIRING) SWITCH(NO_FENCE_AFTER_REGISTERING)
SWITCH(NO_LATE_LOOK_AT_SPLITTING) SWITCH(NO_LOOK_AT_RETIREMENT) SWITCH(NO_RELEASE_AT_END)

#define EVERY_THREAD 7

bool freed;

inline wait_for(thread)
{
	!load(IN_USE(thread)) || NO_WAIT_FOR_USERS
}

active proctype closer()
{
	if
	:: REFUSED -> barrier_heavy(EVERY_THREAD) /* for some earlier object */
	:: true
	fi;
	store(RETIRED, 1, (NO_FENCE_AFTER_RETIRING -> RELEASE : SEQ_CST));
	if
	:: !load(TAKEN(1)) ->
		if
		:: !load(TAKEN(2)) -> goto alone
		:: else
		fi
	:: else
	fi;
	barrier_heavy(EVERY_THREAD);
	wait_for(1);
	wait_for(2);
alone:
	atomic { check(late_access, is_flushed(OBJECT)); freed = true }
}

active [2] proctype user()
{
	byte i;

	store(TAKEN(_pid), 1, (NO_FENCE_AFTER_REGISTERING -> RELAXED : SEQ_CST));
	for (i : _pid .. USES) {
		if
		:: NO_LATE_LOOK_AT_SPLITTING && !barriers_are_split -> break
		:: else
		fi;
		store(IN_USE(_pid), 1, RELEASE);
		if
		:: barriers_are_split || NO_LATE_LOOK_AT_SPLITTING ->
			if
			:: !load(RETIRED) || NO_LOOK_AT_RETIREMENT ->
				d_step { store(OBJECT, 1, RELAXED); check(late_access, !freed) }
			:: else
			fi
		:: else
		fi;
		store(IN_USE(_pid), 0, (NO_RELEASE_AT_END -> RELAXED : RELEASE))
	}
	store(TAKEN(_pid), 0, SEQ_CST)
}

MEMORY_PROCESS(deadlock, freed)

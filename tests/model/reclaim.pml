/* Giving an idle ring's pages back (paths/shm/reclaim.c), against a writer that fills and commits its records outside
 * the lock (paths/shm/records.c), and a reader. */

#define THREADS 3
#define RECORDS 2

#define LOCK 1
#define RESERVED 2
#define POSITION 3
#define CONSUMED 4
#define HEADER 5
#define PAYLOAD (HEADER + RECORDS)
#define WORDS (PAYLOAD + RECORDS - 1)
#include "memory.pml"

SWITCH(NO_RESERVATION) SWITCH(NO_RELEASE_OF_RESERVATION) SWITCH(NO_LOCK) SWITCH(NO_LOOK_AT_READER)

byte got;

inline lock()
{
	d_step { can_store(RELAXED) && is_flushed(LOCK) && !memory[LOCK] -> memory[LOCK] = 1 }
}

active proctype writer()
{
	byte i;

	for (i : 0 .. RECORDS - 1) {
		lock();
		store(RESERVED, !NO_RESERVATION, RELAXED);
		store(LOCK, 0, RELEASE);
		store(PAYLOAD + i, i + 1, RELAXED);
		store(HEADER + i, 1, RELEASE);
		/* The fence before the check of the wakeup flag is left out: this protocol must not depend on it. */
		store(POSITION, i + 1, RELAXED);
		store(RESERVED, 0, (NO_RELEASE_OF_RESERVATION -> RELAXED : RELEASE))
	}
}

active proctype reader()
{
	do
	:: got < RECORDS && load(HEADER + got) ->
		d_step { check(wrong_byte, load(PAYLOAD + got) == got + 1); got++ }
		store(CONSUMED, got, RELEASE)
	:: got == RECORDS -> break
	od
}

active proctype timer()
{
	byte position;

	if
	:: NO_LOCK
	:: else -> lock()
	fi;
	if
	:: !load(RESERVED) ->
		position = load(POSITION);
		if
		:: load(CONSUMED) == position || NO_LOOK_AT_READER ->
			d_step {
				for (cursor : HEADER .. WORDS) {
					memory[cursor] = 0
				}
				cursor = 0
			}
		:: else
		fi
	:: else
	fi;
	if
	:: NO_LOCK
	:: else -> store(LOCK, 0, RELEASE)
	fi
}

MEMORY_PROCESS(wrong_byte, got == RECORDS)

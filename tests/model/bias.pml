/* The biased lock: base/shared_lock.{h,c}. Each holder adds one to a word that the lock guards.
 *
 * Thread 0 is the favourite, and may earn the bias at any unlocking. Thread 1 locks or only tries. With FORK it forks,
 * and goes on as the child, which no membarrier joins to thread 0. With SIGNALS, handlers take the lock in thread 0. */

#define THREADS 2
#define ROUNDS 3

#define UNSPLIT 1
#define HOLDER 2
#define INSIDE 3
#define BIAS 4
#define FORKS 5
#define GUARDED 6
#define WORDS 6
#include "memory.pml"
#include "barrier.pml"

SWITCH(FORK) SWITCH(SIGNALS) SWITCH(NO_RELEASE_OF_HOLDER) SWITCH(NO_ERA) SWITCH(NO_LOOK_AT_SPLITTING)
SWITCH(NO_DROPPING_OF_OWN_BIAS) SWITCH(NO_RELEASE_OF_INSIDE) SWITCH(NO_BARRIER_AT_FORK) SWITCH(NO_END_OF_BIAS)
SWITCH(NO_WAIT_FOR_FAVOURITE)

#define BORN 1
#define era (BORN + load(FORKS))
#define BOTH_THREADS 3
#define own_process (FORK -> 1 << _pid : BOTH_THREADS)

byte holders, total, finished;

inline enter()
{
	d_step { holders++; check(two_holders, holders == 1); check(stale_data, load(GUARDED) == total) }
}

inline leave()
{
	d_step { store(GUARDED, total + 1, RELAXED); total++; holders-- }
}

inline take()
{
	d_step { is_settled(HOLDER) && !memory[HOLDER] -> memory[HOLDER] = 1 }
}

inline let_go()
{
	store(HOLDER, 0, (NO_RELEASE_OF_HOLDER -> RELAXED : RELEASE))
}

inline enter_by_bias(entered)
{
	store(INSIDE, 1, RELEASE);
	bias = load(BIAS);
	d_step { entered = (NO_ERA -> bias == BORN : bias == era); bias = 0 }
	entered = entered && (barriers_are_split || NO_LOOK_AT_SPLITTING);
	if
	:: !entered -> store(INSIDE, 0, RELEASE)
	:: else
	fi
}

inline lock_as_favourite()
{
	take();
	if
	:: NO_DROPPING_OF_OWN_BIAS
	:: else -> store(BIAS, 0, RELAXED)
	fi
}

inline unlock_as_favourite(by_bias)
{
	if
	:: by_bias -> store(INSIDE, 0, (NO_RELEASE_OF_INSIDE -> RELAXED : RELEASE)); by_bias = false
	:: else ->
		if
		:: era == BORN && barriers_are_split -> store(BIAS, BORN, RELAXED)
		:: true
		fi;
		let_go()
	fi
}

/* A handler gets -EDEADLK if its thread is inside by the bias, or is the holder. */
inline maybe_signal(thread_is_holder)
{
	if
	:: SIGNALS && !load(INSIDE) ->
		enter_by_bias(handler_by_bias);
		if
		:: !handler_by_bias && thread_is_holder
		:: else ->
			if
			:: !handler_by_bias -> lock_as_favourite()
			:: else
			fi;
			enter();
			leave();
			unlock_as_favourite(handler_by_bias)
		fi
	:: true
	fi
}

active proctype favourite()
{
	bool by_bias, handler_by_bias;
	byte i, bias;

	for (i : 1 .. (SIGNALS -> ROUNDS - 1 : ROUNDS)) {
		enter_by_bias(by_bias);
		if
		:: !by_bias -> maybe_signal(false); lock_as_favourite()
		:: else
		fi;
		enter();
		maybe_signal(true);
		leave();
		unlock_as_favourite(by_bias)
	}
	finished++
}

active proctype other()
{
	byte i;

	if
	:: FORK ->
		store(FORKS, 1, SEQ_CST);
		if
		:: NO_BARRIER_AT_FORK
		:: else -> barrier_heavy(BOTH_THREADS)
		fi
	:: !FORK && REFUSED -> barrier_heavy(BOTH_THREADS) /* for some other lock */
	:: !FORK
	fi;
	for (i : 1 .. 2) {
		take();
		if
		:: load(BIAS) -> store(BIAS, (NO_END_OF_BIAS -> BORN : 0), SEQ_CST); barrier_heavy(own_process)
		:: else
		fi;
		if
		:: !load(INSIDE) || NO_WAIT_FOR_FAVOURITE -> enter(); leave()
		:: load(INSIDE) /* it only tried */
		fi;
		let_go()
	}
	finished++
}

MEMORY_PROCESS(deadlock, finished == THREADS)

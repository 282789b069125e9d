/* The biased lock: base/shared_lock.{h,c}. Each holder adds one to a word that the lock guards.
 *
 * Thread 0 is the bias owner, and may earn the bias at any unlocking. Thread 1 locks or only tries. With FORK it forks,
 * and goes on as the child, which no membarrier joins to thread 0. With SIGNALS, handlers take the lock in thread 0.
 * With BIAS_SLOTS, thread 1 may earn the bias too. A bias slot has the number of its thread. */

#define THREADS 2
#define ROUNDS 3

#define UNSPLIT 1
#define HOLDER 2
#define FORKS 3
#define GUARDED 4
#define BIAS_SLOT 5
#define INSIDE(bias_slot) (6 + (NO_OWN_BIAS_SLOT -> 0 : bias_slot))
#define BIAS(bias_slot) (8 + (NO_OWN_BIAS_SLOT -> 0 : bias_slot))
#define WORDS 9
#include "memory.pml"
#include "barrier.pml"

SWITCH(FORK) SWITCH(SIGNALS) SWITCH(NO_RELEASE_OF_HOLDER) SWITCH(NO_GENERATION) SWITCH(NO_LOOK_AT_SPLITTING)
SWITCH(NO_DROPPING_OF_OWN_BIAS) SWITCH(NO_RELEASE_OF_INSIDE) SWITCH(NO_BARRIER_AT_FORK) SWITCH(NO_END_OF_BIAS)
SWITCH(NO_WAIT_FOR_BIAS_OWNER) SWITCH(BIAS_SLOTS) SWITCH(NO_OWN_BIAS_SLOT) SWITCH(NO_LOOK_AT_BIAS_OWNER)
SWITCH(NO_SECOND_LOOK_AT_BIAS_SLOT) SWITCH(NO_MOVING_ONLY_AS_HOLDER)

#define FIRST_GENERATION 1
#define generation (FIRST_GENERATION + load(FORKS))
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
	d_step { is_flushed(HOLDER) && !memory[HOLDER] -> memory[HOLDER] = 1 }
}

inline release_holder()
{
	store(HOLDER, 0, (NO_RELEASE_OF_HOLDER -> RELAXED : RELEASE))
}

inline enter_by_bias(entered)
{
	if
	:: d_step { load(BIAS_SLOT) == _pid || NO_LOOK_AT_BIAS_OWNER -> bias_slot = load(BIAS_SLOT) }
		store(INSIDE(bias_slot), 1, RELEASE);
		bias = load(BIAS(bias_slot));
		d_step { entered = (NO_GENERATION -> bias == FIRST_GENERATION : bias == generation); bias = 0 }
		entered = entered && (barriers_are_split || NO_LOOK_AT_SPLITTING);
		if
		:: !entered -> d_step { store(INSIDE(bias_slot), 0, RELEASE); bias_slot = 0 }
		:: d_step { entered -> bias_slot = 0 }
		fi
	:: else
	fi
}

/* Locking without the bias, except for the wait for the bias owner to leave. */
inline take_and_end_bias()
{
	if
	:: NO_SECOND_LOOK_AT_BIAS_SLOT -> bias_slot = load(BIAS_SLOT); take()
	:: else -> d_step { take(); bias_slot = load(BIAS_SLOT) }
	fi;
	if
	:: bias_slot == _pid && !NO_DROPPING_OF_OWN_BIAS -> store(BIAS(bias_slot), 0, RELAXED)
	:: bias_slot != _pid && load(BIAS(bias_slot)) ->
		store(BIAS(bias_slot), (NO_END_OF_BIAS -> FIRST_GENERATION : 0), SEQ_CST);
		barrier_heavy(own_process)
	:: else
	fi
}

#define bias_owner_is_out (bias_slot == _pid || !load(INSIDE(bias_slot)) || NO_WAIT_FOR_BIAS_OWNER)

inline lock_without_bias()
{
	take_and_end_bias();
	d_step { bias_owner_is_out -> bias_slot = 0 }
}

inline unlock(by_bias)
{
	if
	:: d_step { by_bias -> bias_slot = load(BIAS_SLOT) }
		d_step {
			store(INSIDE(bias_slot), 0, (NO_RELEASE_OF_INSIDE -> RELAXED : RELEASE));
			by_bias = false;
			bias_slot = 0
		}
	:: else ->
		if
		:: (_pid == 0 || BIAS_SLOTS) && generation == FIRST_GENERATION && barriers_are_split ->
			if
			:: NO_MOVING_ONLY_AS_HOLDER ->
				store(BIAS(_pid), FIRST_GENERATION, RELAXED);
				release_holder();
				store(BIAS_SLOT, _pid, RELAXED)
			:: else ->
				if
				:: BIAS_SLOTS -> store(BIAS_SLOT, _pid, RELAXED)
				:: else
				fi;
				store(BIAS(_pid), FIRST_GENERATION, RELAXED);
				release_holder()
			fi
		:: release_holder()
		fi
	fi
}

/* A handler gets -EDEADLK if its thread is inside by the bias, or is the holder. */
inline maybe_signal(thread_is_holder)
{
	if
	:: SIGNALS && !load(INSIDE(0)) ->
		enter_by_bias(handler_by_bias);
		if
		:: !handler_by_bias && thread_is_holder
		:: else ->
			if
			:: !handler_by_bias -> lock_without_bias()
			:: else
			fi;
			enter();
			leave();
			unlock(handler_by_bias)
		fi
	:: true
	fi
}

active proctype bias_owner()
{
	bool by_bias, handler_by_bias;
	byte i, bias, bias_slot;

	for (i : 1 .. (SIGNALS -> ROUNDS - 1 : ROUNDS)) {
		enter_by_bias(by_bias);
		if
		:: !by_bias -> maybe_signal(false); lock_without_bias()
		:: else
		fi;
		enter();
		maybe_signal(true);
		leave();
		unlock(by_bias)
	}
	finished++
}

active proctype other()
{
	bool by_bias;
	byte i, bias, bias_slot;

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
		if
		:: BIAS_SLOTS -> enter_by_bias(by_bias)
		:: else
		fi;
		if
		:: !by_bias -> take_and_end_bias()
		:: else
		fi;
		if
		:: d_step { by_bias || bias_owner_is_out -> bias_slot = 0 } enter(); leave(); unlock(by_bias)
		:: d_step { !by_bias && bias_slot != _pid && load(INSIDE(bias_slot)) -> bias_slot = 0 }
			release_holder() /* it only tried */
		fi
	}
	finished++
}

MEMORY_PROCESS(deadlock, finished == THREADS)

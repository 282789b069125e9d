/* The biased lock: base/shared_lock.{h,c}. Each holder adds one to a word that the lock guards.
 *
 * Thread 0 is the favourite, and may earn the bias at any unlocking. Thread 1 locks or only tries. With FORK it forks,
 * and goes on as the child, which no membarrier joins to thread 0. With SIGNALS, handlers take the lock in thread 0.
 * With SEATS, thread 1 may earn the bias too. A seat has the number of its thread. */

#define THREADS 2
#define ROUNDS 3

#define UNSPLIT 1
#define HOLDER 2
#define FORKS 3
#define GUARDED 4
#define SEAT 5
#define INSIDE(seat) (6 + (NO_OWN_SEAT -> 0 : seat))
#define BIAS(seat) (8 + (NO_OWN_SEAT -> 0 : seat))
#define WORDS 9
#include "memory.pml"
#include "barrier.pml"

SWITCH(FORK) SWITCH(SIGNALS) SWITCH(NO_RELEASE_OF_HOLDER) SWITCH(NO_ERA) SWITCH(NO_LOOK_AT_SPLITTING)
SWITCH(NO_DROPPING_OF_OWN_BIAS) SWITCH(NO_RELEASE_OF_INSIDE) SWITCH(NO_BARRIER_AT_FORK) SWITCH(NO_END_OF_BIAS)
SWITCH(NO_WAIT_FOR_FAVOURITE) SWITCH(SEATS) SWITCH(NO_OWN_SEAT) SWITCH(NO_LOOK_AT_FAVOURITE)
SWITCH(NO_SECOND_LOOK_AT_SEAT) SWITCH(NO_MOVING_ONLY_AS_HOLDER)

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
	if
	:: d_step { load(SEAT) == _pid || NO_LOOK_AT_FAVOURITE -> seat = load(SEAT) }
		store(INSIDE(seat), 1, RELEASE);
		bias = load(BIAS(seat));
		d_step { entered = (NO_ERA -> bias == BORN : bias == era); bias = 0 }
		entered = entered && (barriers_are_split || NO_LOOK_AT_SPLITTING);
		if
		:: !entered -> d_step { store(INSIDE(seat), 0, RELEASE); seat = 0 }
		:: d_step { entered -> seat = 0 }
		fi
	:: else
	fi
}

/* All but the wait for the favourite. */
inline take_and_end_bias()
{
	if
	:: NO_SECOND_LOOK_AT_SEAT -> seat = load(SEAT); take()
	:: else -> d_step { take(); seat = load(SEAT) }
	fi;
	if
	:: seat == _pid && !NO_DROPPING_OF_OWN_BIAS -> store(BIAS(seat), 0, RELAXED)
	:: seat != _pid && load(BIAS(seat)) ->
		store(BIAS(seat), (NO_END_OF_BIAS -> BORN : 0), SEQ_CST);
		barrier_heavy(own_process)
	:: else
	fi
}

#define favourite_is_out (seat == _pid || !load(INSIDE(seat)) || NO_WAIT_FOR_FAVOURITE)

inline lock_ordinarily()
{
	take_and_end_bias();
	d_step { favourite_is_out -> seat = 0 }
}

inline unlock(by_bias)
{
	if
	:: d_step { by_bias -> seat = load(SEAT) }
		d_step { store(INSIDE(seat), 0, (NO_RELEASE_OF_INSIDE -> RELAXED : RELEASE)); by_bias = false; seat = 0 }
	:: else ->
		if
		:: (_pid == 0 || SEATS) && era == BORN && barriers_are_split ->
			if
			:: NO_MOVING_ONLY_AS_HOLDER -> store(BIAS(_pid), BORN, RELAXED); let_go(); store(SEAT, _pid, RELAXED)
			:: else ->
				if
				:: SEATS -> store(SEAT, _pid, RELAXED)
				:: else
				fi;
				store(BIAS(_pid), BORN, RELAXED);
				let_go()
			fi
		:: let_go()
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
			:: !handler_by_bias -> lock_ordinarily()
			:: else
			fi;
			enter();
			leave();
			unlock(handler_by_bias)
		fi
	:: true
	fi
}

active proctype favourite()
{
	bool by_bias, handler_by_bias;
	byte i, bias, seat;

	for (i : 1 .. (SIGNALS -> ROUNDS - 1 : ROUNDS)) {
		enter_by_bias(by_bias);
		if
		:: !by_bias -> maybe_signal(false); lock_ordinarily()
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
	byte i, bias, seat;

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
		:: SEATS -> enter_by_bias(by_bias)
		:: else
		fi;
		if
		:: !by_bias -> take_and_end_bias()
		:: else
		fi;
		if
		:: d_step { by_bias || favourite_is_out -> seat = 0 } enter(); leave(); unlock(by_bias)
		:: d_step { !by_bias && seat != _pid && load(INSIDE(seat)) -> seat = 0 } let_go() /* it only tried */
		fi
	}
	finished++
}

MEMORY_PROCESS(deadlock, finished == THREADS)

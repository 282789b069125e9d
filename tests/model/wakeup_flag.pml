/* Sleeping and waking on one shm ring: paths/shm/{wakeup_flag.h,wakeup_flag.c,shm_link.c,ending.c}.
 *
 * Thread 0 is one end, and moves three records. Threads 1 and 2 share the other end, and move two and one. They are
 * readers, or with ROOM they are writers that begin at a full ring. Each sleeps on the futex, or with POLL_1 and POLL_2
 * in an epoll set of its own. With PEER_ENDS or OWN_END, thread 0 moves one record and then the link ends: by its end
 * state, or by a third thread at the sleepers' end.
 *
 * With WAIVER the writer's fence begins waived, and a reader may waive it once more. With ONLOOKER, thread 0 moves two
 * records, and thread 2 takes none: it asks to be woken and goes away, or is killed on the way. With OLD_WRITER, thread
 * 0 knows of no waiver, and takes its bit for a request. */

#define THREADS 3
#define RING 2

#define WRITTEN 1 /* stands for the headers */
#define RELEASED 2
#define DATA_WAKEUP 3
#define ROOM_WAKEUP 4
#define ENDED 5
#define ENDERS 6
#define PAYLOAD 7
#define WORDS (PAYLOAD + RING - 1)
#include "memory.pml"

SWITCH(POLL_1) SWITCH(POLL_2) SWITCH(PEER_ENDS) SWITCH(OWN_END) SWITCH(ROOM) SWITCH(NO_FENCE_AFTER_PUBLISHING)
SWITCH(NO_FENCE_AFTER_RELEASING) SWITCH(NO_FENCE_AFTER_ASKING) SWITCH(NO_COUNT) SWITCH(NO_WAKING_OF_ALL)
SWITCH(NO_CLEARING_BEFORE_COUNT) SWITCH(NO_DOORBELL) SWITCH(NO_RINGING_AT_END) SWITCH(NO_WAKING_OF_OWN)
SWITCH(NO_SECOND_LOOK_AT_END) SWITCH(NO_SECOND_LOOK) SWITCH(NO_WATCH_FOR_WRITING) SWITCH(NO_RELEASE_OF_HEADER)
SWITCH(NO_END_BEFORE_RING) SWITCH(WAIVER) SWITCH(ONLOOKER) SWITCH(OLD_WRITER) SWITCH(NO_HEAVY_BARRIER)
SWITCH(NO_LOOK_AT_ENDERS) SWITCH(NO_ENDER_BEFORE_CLEARING) SWITCH(NO_CLEARING_BEFORE_BARRIER)
SWITCH(NO_BARRIER_BEFORE_LEAVING) SWITCH(NO_LOOK_AT_REQUESTS)

#define FUTEX 1
#define DOORBELL 2
#define REQUESTS 3
#define WAIVED 4
#define COUNT_UNIT 8
#define served (OLD_WRITER && _pid == 0 -> REQUESTS | WAIVED : REQUESTS)
#define ALL_THREADS 7

/* The kernel. Only the end of threads 1 and 2 is sent doorbell bytes. */
byte asleep_on[THREADS];
bool has_doorbells, has_edge[THREADS];

/* Private to an end, and indexed by `writes`. */
bool locked[2];
byte position[2];
bool has_waived;

bool has_begun;
byte finished;

#define polls ((_pid == 1 && POLL_1) || (_pid == 2 && POLL_2))
#define is_onlooker (ONLOOKER && _pid == 2)
#define ends_early (PEER_ENDS || OWN_END)
#define own_wakeup (writes -> ROOM_WAKEUP : DATA_WAKEUP)
#define peer_wakeup (writes -> DATA_WAKEUP : ROOM_WAKEUP)
#define is_ready (writes -> position[1] - load(RELEASED) < RING : load(WRITTEN) > position[0])

/* ---- The waker's fence ---- */

inline waker_barrier()
{
	if
	:: (writes -> NO_FENCE_AFTER_PUBLISHING : NO_FENCE_AFTER_RELEASING)
	:: else -> fence()
	fi
}

/* ---- The waiver ---- */

#define skips_fence \
	(writes && !OLD_WRITER && (load(DATA_WAKEUP) & (NO_LOOK_AT_REQUESTS -> WAIVED : WAIVED | REQUESTS)) == WAIVED)

#define may_waive (WAIVER && !has_waived && can_store(RELAXED) && is_flushed(DATA_WAKEUP))

inline waive()
{
	put(DATA_WAKEUP, memory[DATA_WAKEUP] | WAIVED, RELAXED);
	has_waived = true
}

inline add_enders(number)
{
	d_step { update(ENDERS, seen, seen + number, SEQ_CST); seen = 0 }
}

inline clear_waiver()
{
	d_step { update(DATA_WAKEUP, seen, seen & ~WAIVED, SEQ_CST); seen = 0 }
}

/* Where membarrier is refused, a wait for a tick does the same. */
inline heavy_barrier()
{
	if
	:: NO_HEAVY_BARRIER
	:: else -> membarrier(ALL_THREADS)
	fi
}

inline end_waiver()
{
	if
	:: load(DATA_WAKEUP) & WAIVED ->
		if
		:: NO_ENDER_BEFORE_CLEARING -> clear_waiver(); add_enders(1); heavy_barrier(); add_enders(-1)
		:: NO_CLEARING_BEFORE_BARRIER -> add_enders(1); heavy_barrier(); clear_waiver(); add_enders(-1)
		:: NO_BARRIER_BEFORE_LEAVING -> add_enders(1); clear_waiver(); add_enders(-1); heavy_barrier()
		:: else ->
			add_enders(1);
			clear_waiver();
			if
			:: is_onlooker /* killed */
			:: heavy_barrier(); add_enders(-1)
			fi
		fi
	:: else ->
		if
		:: load(ENDERS) && !NO_LOOK_AT_ENDERS -> heavy_barrier()
		:: else
		fi
	fi
}

/* ---- Waking ---- */

inline count(wakeup_flag)
{
	d_step { update(wakeup_flag, seen, seen + (NO_COUNT -> 0 : COUNT_UNIT), SEQ_CST); seen = 0 }
}

inline wake_word(wakeup_flag)
{
	d_step {
		for (cursor : 0 .. THREADS - 1) {
			if
			:: asleep_on[cursor] == wakeup_flag ->
				asleep_on[cursor] = 0;
				if
				:: NO_WAKING_OF_ALL -> break
				:: else
				fi
			:: else
			fi
		}
		cursor = 0
	}
}

inline give_edges()
{
	has_edge[1] = POLL_1;
	has_edge[2] = POLL_2
}

inline wakeup_deliver(wakeup_flag)
{
	if
	:: NO_CLEARING_BEFORE_COUNT -> count(wakeup_flag)
	:: else
	fi;
	d_step { update(wakeup_flag, value, value & ~served, SEQ_CST); value = value & REQUESTS }
	if
	:: (value & FUTEX) && NO_CLEARING_BEFORE_COUNT -> wake_word(wakeup_flag)
	:: atomic { (value & FUTEX) && !NO_CLEARING_BEFORE_COUNT -> count(wakeup_flag) } wake_word(wakeup_flag)
	:: else
	fi;
	d_step {
		if
		:: (value & DOORBELL) && !NO_DOORBELL -> has_doorbells = true; give_edges()
		:: else
		fi;
		value = 0
	}
}

inline end_link()
{
	store(ENDED, 1, SEQ_CST);
	if
	:: PEER_ENDS && !NO_RINGING_AT_END -> wakeup_deliver(peer_wakeup)
	:: OWN_END && !NO_WAKING_OF_OWN ->
		count(peer_wakeup);
		wake_word(peer_wakeup);
		d_step { has_doorbells = true; give_edges() } /* stands for the link's `changed` callback */
	:: else
	fi
}

/* ---- Sleeping ---- */

inline ask()
{
	if
	:: polls && !(load(own_wakeup) & DOORBELL) -> has_doorbells = false
	:: else
	fi;
	d_step {
		update(own_wakeup, value, value | (polls -> DOORBELL : FUTEX), RELAXED);
		value = (polls -> 0 : value | FUTEX)
	}
	if
	:: WAIVER -> fence(); end_waiver()
	:: !WAIVER && (NO_FENCE_AFTER_ASKING || buffered[_pid] == 0) /* the fence */
	fi
}

inline sleep()
{
	ask();
	if
	:: load(ENDED) && !NO_SECOND_LOOK_AT_END
	:: else ->
		if
		:: is_ready && !NO_SECOND_LOOK
		:: else ->
			if
			/* epoll drops an edge if no event holds by the time that it looks. */
			:: d_step { polls && has_edge[_pid] && (has_doorbells || !NO_WATCH_FOR_WRITING) -> has_edge[_pid] = false }
			:: d_step {
				!polls && buffered[_pid] == 0 ->
				asleep_on[_pid] = (memory[own_wakeup] == value -> own_wakeup : 0);
				value = 0
			}
				asleep_on[_pid] == 0
			fi
		fi
	fi;
	value = 0
}

/* ---- The ring ---- */

inline move_record()
{
	if
	:: writes ->
		store(PAYLOAD + position[1] % RING, position[1] + 1, RELAXED);
		d_step { store(WRITTEN, position[1] + 1, (NO_RELEASE_OF_HEADER -> RELAXED : RELEASE)); position[1]++ }
	:: else ->
		d_step {
			can_store(RELEASE) ->
			check(wrong_byte, load(PAYLOAD + position[0] % RING) == position[0] + 1);
			position[0]++;
			put(RELEASED, position[0], RELEASE)
		}
	fi;
	if
	:: skips_fence
	:: else ->
		waker_barrier();
		if
		:: load(peer_wakeup) & served -> wakeup_deliver(peer_wakeup)
		:: else
		fi
	fi
}

/* bias.pml has the real lock. */
inline unlock()
{
	d_step { buffered[_pid] == 0 -> locked[writes] = false; has_ended = false }
}

active [THREADS] proctype thread()
{
	bool writes, has_ended;
	byte left, value, seen;

	d_step {
		writes = (_pid == 0) != ROOM;
		left = (_pid == 0 && ends_early -> 1 : (ONLOOKER -> (is_onlooker -> 0 : 2) : 3 - _pid));
		if
		:: WAIVER && !has_begun -> memory[DATA_WAKEUP] = WAIVED; has_begun = true
		:: ROOM && position[1] == 0 ->
			position[1] = RING;
			memory[WRITTEN] = RING;
			memory[PAYLOAD] = 1;
			memory[PAYLOAD + 1] = 2
		:: else
		fi
	}
	do
	:: d_step { left > 0 && !locked[writes] -> locked[writes] = true; has_ended = load(ENDED) }
		if
		:: is_ready ->
			move_record();
			if
			:: d_step { unlock(); left-- }
			:: d_step { !writes && !ONLOOKER && may_waive -> waive() } d_step { unlock(); left-- }
			fi
		:: else ->
			if
			:: has_ended || (NO_END_BEFORE_RING && load(ENDED)) ->
				d_step { unlock(); check(false_end, writes || position[0] == position[1]); left = 0 }
			:: else -> unlock(); sleep()
			fi
		fi
	:: left == 0 -> break
	od;
	if
	:: _pid == 0 && ends_early -> end_link()
	:: is_onlooker ->
		ask();
		if
		:: d_step { may_waive -> waive(); value = 0 }
		:: value = 0
		fi
	:: else
	fi;
	finished++
}

MEMORY_PROCESS(lost_wake_up, finished == THREADS)

/* One direction of one session of docs/internals/plain-sockets.md. The sender writes the bytes 1 to BYTES; the reader
 * must get them.
 *
 * An end that is stopped for good is one that is never scheduled again. So no step stops it: in every state `watchdog`
 * asks whether each end could go on by itself. It does not count what is `optional` (a timer, close, a kill) as a way
 * forward, so none of those can hide a lost wake-up. To the sender, a killed reader is a stopped one that has hung up.
 * A killed sender's threads stay where they are, so run pan with -E.
 *
 * Memory is sequentially consistent; wakeup_flag.pml has the fences. Some steps are joined, to keep the search small.
 * Of the other direction only its effect on the ending is here, and TCP's send queue always has room.
 *
 * Switches come from pan's environment, so that one compilation serves them all: `NO_SEAL=1 ./pan -E`, and then
 * `NO_SEAL=1 ./pan -r` for the trail. Each NO_* removes one step of the protocol. */

#ifndef BYTES
#define BYTES 4
#endif
#ifndef RING
#define RING 3
#endif

#define QUOTED(text) #text
#define SWITCH(name) \
	hidden byte name; \
	c_code { int read_##name(void) { extern uchar name; return name = !!getenv(#name); } } \
	c_state QUOTED(int is_##name) "Hidden" QUOTED(read_##name())

SWITCH(POLL)      /* the reader sleeps in poll, not on the futex */
SWITCH(HAND_OVER) /* the reader may pass the socket to a foreign reader, and the two then take turns */
SWITCH(FORK)      /* a second process holds the sender's socket, and goes on if the first is killed */
SWITCH(UNREAD)    /* the sender may be killed with bytes of the other direction unread, which TCP answers by a reset */
SWITCH(SHUTDOWN)  /* the reader may shut both directions down, and read on; not with HAND_OVER */
SWITCH(UNCOUNTED) /* the first byte may go round the sender's library */

/* Opening */
SWITCH(NO_CONSENT)
SWITCH(NO_WAIT_FOR_RECEIVES)
SWITCH(NO_COUNT_OF_READERS)
SWITCH(NO_WAIT_FOR_SENDS)
SWITCH(NO_SENDER_COUNT)
SWITCH(NO_NOTE_OF_LINGER)
SWITCH(NO_NOTE_BEFORE_LOOK)
SWITCH(NO_LOOK_BEFORE_LINGER)
SWITCH(NO_ZERO_LINGER)
SWITCH(NO_SWAP_AT_OPENING)
SWITCH(NO_UNDOING)
/* The open ring */
SWITCH(NO_LEAVING_WHEN_FULL)
SWITCH(NO_FREEZING_OF_ROOM)
SWITCH(NO_SWAP_AT_READING)
/* Leaving */
SWITCH(NO_SEAL)
SWITCH(NO_SEAL_BY_READER)
SWITCH(NO_SWAP_AT_CLAIM)
SWITCH(NO_PLACE_BEFORE_CLAIM)
SWITCH(NO_RESUMING_FROM_COUNT)
SWITCH(NO_KEEPING_OF_RING)
SWITCH(NO_SEAL_BEFORE_KEEPING)
SWITCH(NO_REFUSING_OF_COPIES)
SWITCH(NO_LINGER_DURING_REPLAY)
SWITCH(NO_LINGER_RESTORED)
SWITCH(NO_RESTORING_UNLESS_OPEN)
SWITCH(NO_RESTORING_BEFORE_WITHDRAWAL)
SWITCH(NO_WAIT_FOR_REPLAY)
SWITCH(NO_LEAVING_AT_CLOSE)
/* Reading after leaving */
SWITCH(NO_READING_OF_CLAIMED_RING)
SWITCH(NO_COUNT_OF_SERVED)
SWITCH(NO_DROPPING)
SWITCH(NO_SKIPPING)
SWITCH(NO_ARRIVED_BEFORE_QUEUED)
SWITCH(NO_DEATH_BEFORE_ARRIVED)
SWITCH(NO_KERNEL_ONLY_IF_CLAIMED)
SWITCH(NO_WAIT_FOR_COPIES)
SWITCH(NO_END_OF_OWING_AT_DEATH)
/* The ending */
SWITCH(NO_WAIT_FOR_WITHDRAWAL)
SWITCH(NO_KEEPING_OF_ERROR)
SWITCH(NO_LOOK_AT_UNREAD)
SWITCH(NO_RESET_FOR_UNREAD)
/* Foreign readers */
SWITCH(NO_DROPPING_AT_HAND_OVER)
SWITCH(NO_YIELDING_OF_CLAIMED_RING)
SWITCH(NO_LEAVING_OF_ERROR)
SWITCH(NO_REFILL)
SWITCH(NO_QUEUE_IN_REFILL)
SWITCH(NO_SKIPPING_IN_REFILL)
/* Sleeping */
SWITCH(NO_SECOND_LOOK)
SWITCH(NO_WAKEUP)
SWITCH(NO_PASSING_OF_EVENTS)
SWITCH(NO_WAKING_OF_OWN)
SWITCH(NO_HANGING_UP)
SWITCH(NO_LEAVING_AT_HANG_UP)

/* Always 0. They only put a name into the message of a failed assertion. */
hidden byte wrong_byte, lost_byte, false_end, false_reset, reader_waits, sender_waits;
#define check(fault, holds) assert((holds) || fault)
#define min(a, b) ((a) < (b) -> (a) : (b))

/* The kernel. The send queue is wire[delivered..sent), and the receive queue is wire[taken..delivered). */
byte wire[2 * BYTES], sent, delivered, taken;
bool zero_linger, fin;
bool reset, error_pending; /* at the reader; like any socket error, a reset is reported once */
#define readable (taken < delivered || fin || reset)

/* Shared by the two ends. First the cursor, whose `place` counts TCP bytes until the ring opens. */
bool consents, open, closed, claimed, kept, reading_tcp;
byte place;
byte ring[RING], written; /* `written` and `sealed` stand for the headers */
bool sealed, linger_noted;
byte opened_at;
bool wakeup_flag, woken = true, hung_up; /* `woken` stands for a change of the futex, or for a byte on the channel */

/* Shared by the sender's holders. */
bool sender_locked, sender_left, in_send;
byte send_count, claimed_at;

/* Private to the sender's writer, and to the thread that has its lock. */
byte room_end, next;
bool refused, has_tried;

/* Shared by the reader's holders. */
bool wants_to_leave, reader_left, in_recv, input_done, session_ended, handed_over, error_kept;
bool is_shut, refuses_copies;
byte served, dropped;
#define owed (served - dropped)

/* What an observer knows. A byte is `offered` once the reader can get it, and `accepted` when its send returns. */
byte offered, accepted, got;
bool first_holder_gone, sender_gone, reader_gone, left_unread, other_replayed, judging;
bool in_foreign_read, handing_over;
bool past_refill, killed_past_refill; /* a hand-over has made its last look for the sender's death */
#define optional (!judging)

/* ---- The kernel ---- */

/* The reader's service thread passes TCP's events on to the futex, until it leaves. */
inline tcp_event()
{
	woken = woken || (!POLL && !reader_left && !NO_PASSING_OF_EVENTS)
}

inline queue(value)
{
	wire[sent] = value;
	sent++
}

/* Forgets where the threads `writer` and `sender_service` were, which makes the search several times smaller. */
inline end_first_holder()
{
	c_code { ((P0 *)pptr(BASE + 1))->_p = ((P0 *)pptr(BASE + 2))->_p = 0; };
	first_holder_gone = true;
	sender_locked = false; /* the lock is robust */
	in_send = false;
	refused = false;
	has_tried = false;
	send_count = 0;
	room_end = 0;
	next = 0
}

/* A reset discards the send queue. Bytes that have arrived survive it. */
inline close_socket()
{
	end_first_holder();
	sender_gone = true;
	reset = zero_linger || (left_unread && other_replayed);
	error_pending = reset;
	hung_up = true;
	if
	:: reset -> tcp_event()
	:: else
	fi;
	zero_linger = false;
	sender_left = true
}

active proctype kernel()
{
	do
	:: d_step { !reset && delivered < sent -> delivered++; tcp_event() }
	:: d_step { !reset && delivered == sent && sender_gone && !fin -> fin = true; tcp_event() }
	od
}

/* ---- The sender ---- */

#define may_open \
	((consents || NO_CONSENT) && (!in_send || NO_WAIT_FOR_SENDS) && (send_count == sent || NO_SENDER_COUNT) && \
	 !sender_locked && !sender_left)
#define cursor_allows_opening (!closed && !reading_tcp && place == send_count)

inline open_ring()
{
	linger_noted = !NO_NOTE_OF_LINGER && !NO_NOTE_BEFORE_LOOK;
	if
	:: cursor_allows_opening || NO_LOOK_BEFORE_LINGER ->
		d_step { linger_noted = !NO_NOTE_OF_LINGER; zero_linger = !NO_ZERO_LINGER; opened_at = send_count }
		if
		:: d_step { cursor_allows_opening || NO_SWAP_AT_OPENING -> open = true; place = 0 }
		:: !cursor_allows_opening && !NO_SWAP_AT_OPENING -> zero_linger = zero_linger && NO_UNDOING
		fi
	:: else
	fi;
	d_step { linger_noted = linger_noted && open; sender_locked = false }
}

/* The place is stored before the swap, which expects it. A later store would be lost if the holder were killed, and
 * the reader goes on moving the cursor. A holder that finds the ring claimed resumes from the kernel's count. */
inline claim()
{
	d_step {
		if
		:: open && !claimed && (!kept || NO_KEEPING_OF_RING) ->
			claimed = true;
			next = (NO_SWAP_AT_CLAIM -> next : place);
			claimed_at = (NO_PLACE_BEFORE_CLAIM -> 0 : next)
		:: else -> next = claimed_at + (NO_RESUMING_FROM_COUNT || !claimed -> 0 : sent - opened_at)
		fi
	}
}

/* Ends by restoring the linger. */
inline replay()
{
	do
	:: d_step {
		claimed && next < written ->
		check(false_reset, !is_shut || refuses_copies); /* the reader's kernel would answer these bytes with a reset */
		check(wrong_byte, ring[next % RING] == opened_at + next + 1); /* or the walk would meet a false header */
		queue(ring[next % RING]);
		next++
	}
	:: atomic {
		!claimed || next >= written ->
		next = 0;
		if
		:: NO_RESTORING_BEFORE_WITHDRAWAL -> linger_noted = false
		:: else -> zero_linger = zero_linger && (NO_LINGER_RESTORED || (NO_RESTORING_UNLESS_OPEN && !open))
		fi;
		break
	}
	od
}

inline leave_as_sender(when)
{
	if
	:: (when) && (sender_left || (NO_WAIT_FOR_REPLAY && sender_locked))
	:: d_step { (when) && !sender_left && !sender_locked -> sender_locked = true; closed = true }
		d_step {
			sealed = true;
			next = (NO_SWAP_AT_CLAIM -> place : 0);
			zero_linger = zero_linger && !NO_LINGER_DURING_REPLAY
		}
		claim();
		replay();
		atomic { zero_linger = zero_linger && !NO_RESTORING_BEFORE_WITHDRAWAL; linger_noted = false }
		d_step { sender_left = true; sender_locked = false; has_tried = false; hung_up = true }
	fi
}

inline send_by_tcp()
{
	offered++;
	queue(offered);
	accepted = offered
}

/* A writer waits for room only for a bounded time, which here is any delay before its look at the cursor. */
inline write_ring()
{
	d_step {
		written < room_end || closed || written < place + RING || !NO_LEAVING_WHEN_FULL ->
		room_end = (written == room_end && (!closed || NO_FREEZING_OF_ROOM) -> place + RING : room_end)
	}
	if
	:: d_step { written < room_end -> ring[written % RING] = offered + 1 }
		if
		:: d_step { !sealed || NO_SEAL -> written++; offered++ }
			d_step { woken = woken || (wakeup_flag && !NO_WAKEUP); wakeup_flag = false; accepted = offered }
		:: sealed && !NO_SEAL -> refused = true
		fi
	:: d_step { written == room_end -> refused = true }
	fi
}

active proctype writer() provided (!first_holder_gone)
{
	do
	:: d_step { UNCOUNTED && offered == 0 && !open && !sender_locked -> send_by_tcp() }
	:: d_step { offered < BYTES && !open && !sender_locked && !sender_left -> in_send = true }
		d_step { send_by_tcp(); send_count++; in_send = false }
	:: d_step { offered < BYTES && sender_left && !refused -> send_by_tcp() }
	:: offered < BYTES && open && !sender_left && !refused -> write_ring()
	:: leave_as_sender(refused);
		d_step { send_by_tcp(); refused = false }
	:: d_step { offered == BYTES && optional && (sender_left || NO_LEAVING_AT_CLOSE) -> close_socket() }
	od
}

/* Also stands for the timer, and for any other thread, holder or signal handler that opens or leaves. */
active proctype sender_service() provided (!first_holder_gone)
{
	do
	:: d_step { optional && may_open && !has_tried -> sender_locked = true; has_tried = true }
		open_ring()
	:: leave_as_sender(!sender_left && (hung_up || optional))
	od
}

/* The forked holder. It leaves whatever the first was doing. */
active proctype forked_holder() provided (!sender_gone)
{
	leave_as_sender(first_holder_gone && (hung_up || optional));
	do
	:: d_step { offered < BYTES -> send_by_tcp() }
	:: d_step { offered == BYTES && optional -> close_socket() }
	od
}

/* ---- The reader ---- */

inline receive(value)
{
	check(wrong_byte, value == got + 1);
	got++
}

inline receive_from_kernel()
{
	receive(wire[taken]);
	wire[taken] = 0;
	taken++
}

inline keep_error()
{
	error_kept = error_kept || (error_pending && !NO_KEEPING_OF_ERROR);
	error_pending = false
}

inline report_ending(is_reset)
{
	if
	:: is_reset && in_foreign_read && killed_past_refill /* the loss that the manual allows, or TCP's own */
	:: is_reset && !(in_foreign_read && killed_past_refill) ->
		check(false_reset, left_unread);
		check(lost_byte, !open || got >= opened_at + written)
	:: !is_reset -> check(false_end, got >= accepted && sender_gone && !left_unread)
	fi;
	reader_gone = true
}

#define reset_is_hidden (!session_ended && linger_noted && (!left_unread || NO_LOOK_AT_UNREAD))
#define reset_stands ((error_pending || error_kept) && !reset_is_hidden)

/* Any thread may do these steps, under the lock. Here the service thread does them for all. */
inline leave_as_reader()
{
	d_step { wants_to_leave || hung_up || optional -> was_closed = closed; closed = true; wants_to_leave = true }
	d_step { sealed = sealed || !(NO_SEAL_BY_READER && was_closed); was_closed = false }
	d_step {
		/* The replay of the other direction is a send, so it takes the error of a socket that has just died. */
		keep_error();
		error_kept = error_kept || (left_unread && !reset && !NO_RESET_FOR_UNREAD);
		other_replayed = UNREAD;
		reader_left = true;
		woken = woken || (!POLL && !NO_WAKING_OF_OWN);
		hung_up = hung_up || !NO_HANGING_UP
	}
}

inline sleep()
{
	d_step { must_sleep -> must_sleep = false; wakeup_flag = true; woken = false }
	woken = woken || (!NO_SECOND_LOOK && (closed || readable || (open && place < written)));
	d_step {
		woken || (POLL && (readable || hung_up)) ->
		woken = true;
		wakeup_flag = false;
		wants_to_leave = wants_to_leave || (POLL && hung_up && !NO_LEAVING_AT_HANG_UP)
	}
}

/* Until the reader leaves, an ending is not reported: what it means depends on the rings. */
inline read_before_consent()
{
	d_step {
		readable ->
		in_recv = false;
		if
		:: taken < delivered -> receive_from_kernel()
		:: else -> keep_error(); wants_to_leave = true
		fi
	}
}

inline read_before_opening()
{
	d_step {
		if
		:: taken < delivered -> receive_from_kernel(); copy = 1
		:: taken == delivered && readable -> keep_error(); wants_to_leave = true
		:: else -> must_sleep = true
		fi
	}
	d_step { place = place + copy; reading_tcp = false; copy = 0 }
}

inline look_at_tcp()
{
	wants_to_leave = readable;
	must_sleep = !readable
}

inline read_open_ring()
{
	d_step {
		if
		:: !closed || NO_SWAP_AT_READING -> place++; receive(copy)
		:: else
		fi;
		copy = 0
	}
}

inline look_for_death()
{
	dead = reset;
	error_pending = error_pending && !(handed_over && NO_LEAVING_OF_ERROR);
	past_refill = past_refill || handing_over
}

/* Drops the copies that are owed, and skips the ring bytes that have arrived. The kernel counts a FIN as a byte. */
inline drop_and_skip()
{
	copy = min(owed, queued);
	taken = taken + (NO_DROPPING -> 0 : copy);
	dropped = dropped + copy;
	copy = (arrived > served && !NO_SKIPPING -> min(arrived - served, written - place) : 0);
	place = place + copy;
	served = served + copy;
	dropped = dropped + copy;
	copy = 0;
	arrived = 0;
	queued = 0
}

inline reconcile()
{
	if
	:: d_step { claimed -> saw_claim = true; queued = (NO_ARRIVED_BEFORE_QUEUED -> delivered - taken : 0) }
		arrived = delivered - opened_at + fin;
		d_step {
			queued = (NO_ARRIVED_BEFORE_QUEUED -> queued : delivered - taken);
			drop_and_skip()
		}
	:: !claimed
	fi
}

#define kernel_is_next ((saw_claim || NO_KERNEL_ONLY_IF_CLAIMED) && owed == 0 && taken < delivered)
#define ring_is_yielded \
	(claimed && !dead && (NO_READING_OF_CLAIMED_RING || (handed_over && !NO_YIELDING_OF_CLAIMED_RING)))
#define copies_will_come (owed > 0 && !NO_WAIT_FOR_COPIES && (!dead || NO_END_OF_OWING_AT_DEATH))

inline read_after_leaving()
{
	reconcile();
	if
	:: d_step { kernel_is_next -> receive_from_kernel(); saw_claim = false; dead = false }
	:: !kernel_is_next ->
		d_step {
			dead = (NO_DEATH_BEFORE_ARRIVED -> reset : dead);
			if
			:: open && place < written && !ring_is_yielded ->
				receive(ring[place % RING]);
				place++;
				served = served + (claimed && !NO_COUNT_OF_SERVED)
			:: (!open || place >= written) && !copies_will_come -> input_done = true
			:: else -> must_sleep = true
			fi;
			saw_claim = false;
			dead = false
		}
		d_step { !must_sleep || readable -> must_sleep = false }
	fi
}

inline read_kernel(is_reset)
{
	d_step {
		readable ->
		if
		:: taken < delivered -> receive_from_kernel()
		:: else -> report_ending(is_reset)
		fi;
		in_foreign_read = false
	}
}

/* It gathers the bytes by ordinary reads, since a dead sender's kernel that has not reset may still be sending. */
inline refill()
{
	arrived = (claimed && !NO_SKIPPING_IN_REFILL -> delivered - opened_at : 0);
	queued = delivered - taken;
	drop_and_skip();
	sent = (NO_QUEUE_IN_REFILL -> taken : delivered);
	do
	:: open && place < written -> queue(ring[place % RING]); place++
	:: else -> break
	od;
	delivered = sent;
	reset = reset_stands;
	fin = !reset;
	error_pending = reset;
	error_kept = false;
	input_done = true;
	session_ended = true
}

inline hand_over()
{
	do
	:: reconcile();
		if
		:: atomic { input_done || owed == 0 || dead || NO_DROPPING_AT_HAND_OVER -> break }
		:: d_step { !input_done && owed > 0 && !dead && !NO_DROPPING_AT_HAND_OVER -> past_refill = false }
			d_step { readable -> saw_claim = false; killed_past_refill = false; look_for_death() }
		fi
	od;
	atomic {
		if
		:: (dead || error_kept) && !NO_REFILL -> refill()
		:: else
		fi;
		handed_over = true;
		handing_over = false;
		saw_claim = false;
		dead = false
	}
}

#define has_consented (consents && !wants_to_leave && !must_sleep)
#define has_left (reader_left && !must_sleep)

/* There is one reading thread, so the reader's lock is left out. */
active proctype reader() provided (!reader_gone)
{
	byte copy, arrived, queued;
	bool must_sleep, saw_claim, dead;

	do
	:: d_step { !consents && !closed && !wants_to_leave -> in_recv = true }
		read_before_consent()
	:: d_step { has_consented && !open && !closed -> reading_tcp = !NO_COUNT_OF_READERS }
		read_before_opening()
	:: d_step { has_consented && open && !closed && place < written -> copy = ring[place % RING] }
		read_open_ring()
	:: d_step { has_consented && open && !closed && place >= written -> look_at_tcp() }
	:: sleep()
	:: d_step { closed && !wants_to_leave && !must_sleep -> wants_to_leave = true }
	:: d_step { has_left && !input_done -> look_for_death() }
		read_after_leaving()
	:: d_step { has_left && input_done -> session_ended = session_ended || !linger_noted || NO_WAIT_FOR_WITHDRAWAL }
		read_kernel(reset_stands)
	:: d_step { has_left && handed_over -> in_foreign_read = true }
		read_kernel(error_pending)
	:: d_step { HAND_OVER && optional && has_left && !handed_over -> handing_over = true; look_for_death() }
		hand_over()
	od
}

/* Before or after leaving. Only the replay's effect on a shut socket is modelled, so the reader goes on as if the kernel
 * still delivered. The filter is for a claim that came first, while the sender may have more to queue. */
inline shut_down()
{
	d_step { SHUTDOWN && optional && open && !is_shut -> closed = true; wants_to_leave = true }
	sealed = sealed || !NO_SEAL_BEFORE_KEEPING;
	kept = !claimed && place < written;
	d_step {
		refuses_copies = claimed && !NO_REFUSING_OF_COPIES &&
			(served > delivered - opened_at || (place < written && linger_noted));
		is_shut = true
	}
}

#define may_consent (!closed && (!in_recv || NO_WAIT_FOR_RECEIVES))

/* Also stands for any other thread or signal handler that consents. */
active proctype reader_service() provided (!reader_gone)
{
	bool was_closed;

	do
	:: d_step { optional && !consents && may_consent -> consents = true; place = taken }
	:: shut_down()
	:: leave_as_reader();
		break
	od;
	shut_down()
}

/* ---- The world ---- */

inline kill(unread)
{
	left_unread = unread;
	killed_past_refill = past_refill && (zero_linger || unread);
	close_socket()
}

active proctype killer()
{
	do
	:: d_step { FORK && !first_holder_gone -> end_first_holder() }
	:: d_step { !sender_gone -> kill(false) }
	:: d_step { UNREAD && !sender_gone -> kill(true) }
	od
}

/* With -DCYCLES there is no watchdog, and every other step makes progress. So a cycle is a busy wait. */
#ifndef CYCLES
#define sender_can_move ((!first_holder_gone && (enabled(1) || enabled(2))) || (!sender_gone && enabled(3)))
#define reader_can_move (enabled(0) || enabled(4) || enabled(5))
#define sender_is_served (offered == BYTES || first_holder_gone)
#define reader_is_served (reader_gone || (got >= accepted && !sender_gone && !handing_over))

/* Only a hand-over makes a reader depend on the sender, and only for the replay. */
#define replay_is_under_way (claimed && sent - opened_at < written - claimed_at)
#define reader_may_wait ((in_foreign_read && !claimed) || ((handed_over || handing_over) && replay_is_under_way))

active proctype watchdog()
{
	do
	:: d_step {
		judging = true;
		check(sender_waits, sender_is_served || sender_can_move);
		check(reader_waits, reader_is_served || reader_can_move || (reader_may_wait && sender_can_move));
		judging = false
	}
	od
}
#endif

/* One direction of one session of docs/upgrade.md. The sender writes the bytes 1 to BYTES; the reader must get them.
 *
 * Each -DNO_* removes one step of the protocol. Spin's memory is sequentially consistent, so a missing fence is
 * modelled as the reordering that it would allow. Some steps are joined, to keep the search small.
 *
 * A killed end's processes stop where they are, so run pan with -E: `watchdog` finds the deadlocks. It does not count
 * what is `optional` (the stall timer, close, a kill) as a way forward, so none of those can hide a lost wake-up. */

#ifndef BYTES
#define BYTES 3
#endif
#ifndef RING
#define RING 2
#endif
#ifndef SLEEP
#define SLEEP FUTEX /* or BELL */
#endif
/* With -DUNCOUNTED, the first byte may go round the library at either end.
 * With -DSTRAY, one more byte may go round the library after the last, while the ring is open. Nobody is killed then,
 * and a reader waits for the replay as long as it takes. */

#define RECEIVE_QUEUE 1
#define BACKLOG 0 /* stands for the 64 KiB that may be in the send queue while the ring fills */
#define SEND_QUEUE (BACKLOG + RING)

/* Always 0. They only put a name into the message of a failed assertion. */
hidden byte wrong_byte, false_end, false_reset, missing_reset, replay_blocks, deadlock;
#define check(fault, holds) assert((holds) || fault)

mtype = { FUTEX, BELL, ON_TCP, OPENING, ON_RING, ENDING, ENDED };

/* The kernel. The send queue is wire[delivered..sent), and the receive queue is wire[taken..delivered). */
byte wire[2 * BYTES + 1], sent, delivered, taken;
bool ack_is_late, zero_linger, sender_closed, reader_closed;
bool reset, error_pending; /* at the reader; like any socket error, a reset is reported once */
#define fin (sender_closed && !reset && delivered == sent)
#define refused (reader_closed && taken < sent)
#define can_send (sent - delivered < SEND_QUEUE || refused)
#define readable (taken < delivered || fin || reset)

/* Shared memory. */
bool consents, arrived, closed;
byte position; /* these four are the word */
bool opened, recalled, replayed, broken;
byte start, ring[RING], written;

/* An alarm has one sleeper here, so `woken` stands for a change of its count, or for a bell on the channel. */
#define DATA 0
#define ROOM 1
bool request[2], woken[2] = true, hung_up;

/* Private to the sender. */
mtype phase = ON_TCP;
bool in_send, held_back;
byte send_count, stopped_at;

/* Private to the reader. */
bool reader_ended, closing, error_kept;
byte receive_count;

/* What an observer knows. */
bool killed, strayed, sender_gone, reader_gone, judging;
byte accepted, got;
#define optional (!judging)

/* ---- Sleeping ---- */

inline serve(alarm)
{
	woken[alarm] = woken[alarm] || request[alarm];
	request[alarm] = false
}

inline wake_own(alarm)
{
	woken[alarm] = woken[alarm] || SLEEP == FUTEX
}

inline hang_up()
{
	hung_up = true;
	woken[DATA] = woken[DATA] || SLEEP == BELL;
	woken[ROOM] = woken[ROOM] || SLEEP == BELL
}

/* `polled` is what poll sees on the TCP socket by itself. */
inline sleep(alarm, ready, polled)
{
	d_step { request[alarm] = true; woken[alarm] = false }
#ifndef NO_SECOND_LOOK
	woken[alarm] = woken[alarm] || ready;
#endif
	d_step { woken[alarm] || (SLEEP == BELL && polled) -> woken[alarm] = true; request[alarm] = false }
}

/* ---- The kernel ---- */

/* The reader's service thread passes TCP's events on to the futex, while the session lasts. */
inline tcp_event()
{
#ifndef NO_PASSING_OF_EVENTS
	if
	:: !reader_ended -> wake_own(DATA)
	:: else
	fi
#else
	skip
#endif
}

inline deliver()
{
	if
	:: delivered < sent && delivered - taken < RECEIVE_QUEUE && !reset && !reader_closed -> delivered++; tcp_event()
	:: else
	fi
}

inline queue(value)
{
	if
	:: !refused -> wire[sent] = value; sent++; deliver()
	:: else
	fi
}

inline sender_exits()
{
	sender_gone = true;
	sender_closed = true;
	reset = zero_linger;
	error_pending = zero_linger;
	tcp_event();
	hang_up()
}

/* Nobody is told when an ack comes. */
active proctype kernel()
{
	d_step { ack_is_late -> ack_is_late = false }
}

/* ---- The sender ---- */

inline mark()
{
#ifndef NO_MARK
	recalled = true
#else
	skip
#endif
}

#ifndef NO_WAIT_FOR_OPENING
#define can_end (phase == ON_TCP || phase == ON_RING)
#else
#define can_end (phase != ENDING && phase != ENDED)
#endif

/* The way back, after `phase = ENDING`. The first thread to come does it, and takes no writer's lock. */
inline end_at_sender()
{
#ifndef NO_CLOSING_OF_WORD
	d_step { closed = true; stopped_at = position }
#else
	stopped_at = position;
#endif
#ifndef NO_RECALL_FENCE
	mark();
#endif
#ifdef NO_LINGER_DURING_REPLAY
	zero_linger = false;
#endif
	do
#ifdef STRAY
	/* The replay cannot follow a stray byte, so the sender resets the connection. */
	:: atomic { strayed -> broken = true; reset = true; error_pending = true; tcp_event(); break }
#endif
	:: d_step {
		!strayed && stopped_at < written ->
		check(replay_blocks, can_send);
		queue(ring[stopped_at % RING]);
		stopped_at++
	}
	:: atomic { !strayed && stopped_at >= written -> break }
	od;
#ifdef NO_RECALL_FENCE
	mark();
#endif
	atomic {
#ifndef NO_LINGER_RESTORED
		zero_linger = false;
#endif
		replayed = !broken;
		phase = ENDED
	}
	d_step {
#ifndef NO_WAKING_AT_SENDER
		wake_own(ROOM);
#endif
		hang_up()
	}
}

/* Any thread of the sender may open the ring, so here it is not the writer. */
active proctype opener() provided (!sender_gone)
{
	atomic {
#ifndef NO_CONSENT
		consents &&
#endif
#ifndef NO_WAIT_FOR_SENDS
		!in_send &&
#endif
#ifndef NO_SENDER_COUNT
		send_count == sent &&
#endif
		phase == ON_TCP && optional ->
		phase = OPENING;
		if
		:: sent > 0 -> ack_is_late = true
		:: true
		fi;
		held_back = ack_is_late || sent - delivered > BACKLOG
	}
#ifndef NO_ZERO_LINGER
	zero_linger = true;
#endif
	d_step { start = send_count; opened = true; phase = (phase == OPENING -> ON_RING : phase) }
#ifndef NO_ALARM_AT_OPENING
	d_step { serve(DATA) }
#endif
}

#ifndef NO_HOLDING_BACK
#define ring_has_room (written - position < RING && (!held_back || arrived || (delivered == sent && !ack_is_late)))
#else
#define ring_has_room (written - position < RING)
#endif

#ifndef NO_WAIT_FOR_REPLAY
#define back_on_tcp (phase == ENDED)
#else
#define back_on_tcp (phase == ENDED || phase == ENDING)
#endif

#ifndef NO_COMPARING_WITH_STOP
#define left_out (written > stopped_at)
#else
#define left_out true
#endif

inline publish()
{
	d_step { ring[written % RING] = accepted + 1; written++ }
}

inline write_ring()
{
#ifndef NO_WRITER_FENCE
	publish();
#endif
	if
	:: recalled ->
#ifdef NO_WRITER_FENCE
		publish();
#endif
		d_step {
#ifndef NO_WAIT_FOR_STOP
			phase == ENDED &&
#endif
			(!left_out || can_send) ->
			if
			:: left_out -> queue(accepted + 1)
			:: else
			fi;
			accepted++
		}
	:: d_step {
		!recalled ->
#ifndef NO_DATA_ALARM
		serve(DATA);
#endif
#ifndef NO_WRITER_FENCE
		accepted++
#endif
	}
#ifdef NO_WRITER_FENCE
		publish();
		accepted++
#endif
	fi
}

active proctype writer() provided (!sender_gone)
{
	do
#ifdef UNCOUNTED
	:: d_step { accepted == 0 && phase == ON_TCP -> queue(1); accepted++ }
#endif
	:: d_step { accepted < BYTES && phase == ON_TCP -> in_send = true }
		d_step { can_send -> queue(accepted + 1); send_count++; accepted++; in_send = false }
	:: d_step { accepted < BYTES && back_on_tcp && can_send -> queue(accepted + 1); accepted++ }
	:: accepted < BYTES && phase == ON_RING && ring_has_room -> write_ring()
	:: accepted < BYTES && phase == ON_RING && !ring_has_room ->
		sleep(ROOM, (ring_has_room || phase != ON_RING), refused)

#ifdef STRAY
	:: d_step {
		accepted == BYTES && optional && phase == ON_RING && arrived && !closed && !strayed && can_send ->
		strayed = true;
		queue(BYTES + 1)
	}
#endif

	/* It may close, or leave the connection open. */
#ifndef NO_WAY_BACK_AT_CLOSE
	:: d_step { accepted == BYTES && optional && can_end -> phase = ENDING }
		end_at_sender()
	:: d_step { accepted == BYTES && optional && phase == ENDED -> sender_exits() }
#else
	:: d_step { accepted == BYTES && optional -> sender_exits() }
#endif
#ifdef NO_WAIT_AT_CLOSE
	:: d_step { accepted == BYTES && optional && phase == ENDING -> sender_exits() }
#endif
	od
}

/* Also stands for the stall timer, and for any other thread or signal handler that ends the session. */
active proctype sender_service() provided (!sender_gone)
{
#ifndef NO_WATCHING_OF_CHANNEL
	d_step { (hung_up || optional) && can_end -> phase = ENDING }
#else
	d_step { optional && can_end -> phase = ENDING }
#endif
	end_at_sender()
}

/* ---- The reader ---- */

/* The way back, after the word has been closed. */
inline end_at_reader()
{
	atomic {
		/* The replay of the other direction is a send, which takes the socket's error. */
		if
		:: error_pending ->
			error_pending = false;
#ifndef NO_KEEPING_OF_ERROR
			error_kept = true
#endif
		:: true
		fi;
#ifndef NO_WAKING_AT_READER
		wake_own(DATA);
#endif
#ifndef NO_HANGING_UP
		hang_up()
#endif
	}
}

inline receive(value)
{
	check(wrong_byte, value == got + 1);
	got++
}

inline report_end()
{
	check(false_end, got >= accepted);
	reader_gone = true
}

inline report_reset()
{
	check(false_reset, killed || strayed);
	reader_gone = true
}

inline kernel_recv()
{
	d_step {
		readable ->
		if
		:: taken < delivered -> receive(wire[taken]); taken++; receive_count++; deliver()
		:: taken == delivered && (error_pending || error_kept) -> report_reset()
		:: else -> report_end()
		fi
	}
}

#ifndef NO_READING_UP_TO_START
#define at_ring (opened && receive_count >= start)
#else
#define at_ring opened
#endif
#define in_session (consents && !closed)
#define is_owed (position < written)
#define reader_has_news (closed || readable || (at_ring && (!arrived || position < written)))

inline commit()
{
	d_step {
		if
#ifndef NO_COMPARE_AND_SWAP
		:: closed
#endif
		:: else -> position++; receive(copy)
		fi;
		copy = 0
	}
#ifndef NO_ROOM_ALARM
	d_step { serve(ROOM) }
#endif
}

/* TCP has something to say, though the ring was open and empty a moment ago. */
inline explain_tcp()
{
	d_step {
		if
#ifndef NO_LOOK_AFTER_STRAY
		:: taken < delivered && closed /* the replay */
#endif
#ifndef NO_LOOK_AFTER_DEATH
		:: taken == delivered && (closed || position < written)
#endif
		:: else ->
			if
			:: taken < delivered -> report_reset()
			:: else -> report_end()
			fi
		fi
	}
}

active proctype reader() provided (!reader_gone)
{
	byte copy, due;

	do
#ifdef UNCOUNTED
	:: d_step { got == 0 && !consents && taken < delivered -> receive(wire[taken]); taken++; deliver() }
#endif
	:: !consents && !closed -> kernel_recv()
#ifdef STRAY
	:: atomic { closed && (!is_owed || replayed) -> kernel_recv() }
#ifndef NO_NOTE_OF_BREAKING
	:: d_step { closed && is_owed && broken -> report_reset() }
#else
	:: atomic { closed && is_owed && broken -> kernel_recv() }
#endif
#else
	:: atomic { closed -> kernel_recv() }
#endif
#ifndef NO_READER_COUNT
	:: d_step { !consents && !closed && receive_count == taken -> consents = true }
#else
	:: d_step { !consents && !closed -> consents = true }
#endif
	:: in_session && !at_ring ->
		if
		:: kernel_recv()
#ifndef NO_SLEEP_OUTSIDE_RECV
		:: !readable -> sleep(DATA, reader_has_news, readable)
#endif
		fi
	:: d_step {
		in_session && at_ring && !arrived ->
		arrived = true;
#ifndef NO_ALARM_AT_ARRIVAL
		serve(ROOM)
#endif
	}
	:: d_step { in_session && arrived && position < written -> copy = ring[position % RING] }
		commit()
	:: in_session && arrived && position == written ->
		if
		:: atomic { readable -> explain_tcp() }
		:: !readable -> sleep(DATA, reader_has_news, readable)
		fi
	:: d_step {
		optional && !closed && !killed ->
		closing = true;
		due = accepted;
		reader_ended = true;
		closed = true
	}
		end_at_reader();
		d_step {
#ifndef NO_WAIT_FOR_PEER
			replayed || broken || sender_gone ->
#endif
			/* The kernel answers unread bytes with a reset only if it has them. */
			check(missing_reset, got >= due || taken < sent || killed);
			due = 0;
			reader_closed = true;
			reader_gone = true
		}
	od
}

/* A hang-up with the word still open is a death, and leaves the ring to be drained. */
active proctype reader_service() provided (!reader_gone)
{
	d_step { !reader_ended && ((hung_up && closed) || (optional && !closed)) -> reader_ended = true; closed = true }
	end_at_reader()
}

/* ---- The world ---- */

/* Once the way back is done, the connection is the kernel's business. */
#ifndef STRAY
#define may_kill (optional && !sender_gone && !reader_gone && !(replayed && hung_up))
#else
#define may_kill false
#endif

active proctype fate()
{
	if
	:: d_step { may_kill -> killed = true; sender_exits() }
	:: d_step { may_kill -> killed = true; reader_gone = true; reader_closed = true; hang_up() }
	fi
}

#define can_move (enabled(0) || enabled(1) || enabled(2) || enabled(3) || enabled(4) || enabled(5))
#define writer_finished (accepted == BYTES || sender_gone)
#define reader_finished (reader_gone || (got >= BYTES && !sender_closed && !closing))

active proctype watchdog()
{
	do
	:: d_step { judging = true; check(deadlock, (writer_finished && reader_finished) || can_move); judging = false }
	od
}

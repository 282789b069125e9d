#include "core/plain/session/pace.h"

#include "base/settings.h"
#include "core/plain/wait/spinning.h"

enum {
	/* A connection's calls are timed after this many, so that a short one never reads the clock. */
	UNTIMED_CALLS = PLAIN_CALLS_TO_MOVE / 2,
	TIMED_CALLS = PLAIN_CALLS_TO_MOVE - UNTIMED_CALLS,
	BACKOFF_MAX = 6, /* each level of back-off quadruples the calls that are timed */

	/* The least that a send over loopback TCP costs beyond one to the ring, in nanoseconds. */
	SAVING_A_CALL = 1500,
	SAVING_A_KIB = 400,
	SPIN_STRIDE = 16,
};
/* Several times the cost of beginning and leaving a session. */
#define SAVING_THAT_REPAYS (4 * MILLISECOND)
/* About what it takes to wake the reader. */
#define WAIT_FOR_READER_MIN (50 * MICROSECOND)
/* A reader on TCP is waited for only while it takes a byte a nanosecond, and then no longer than this. */
#define CATCHING_UP_MAX (10 * MILLISECOND)

/* Races between threads in this file only blur an estimate. */
static _Atomic uint32_t process_calls;

static int32_t calls_to_time(const struct pace *pace)
{
	return TIMED_CALLS << 2 * pace->backoff;
}

HOT void pace_begin(struct pace *pace)
{
	/* Relaxed, as in end_count_call. */
	atomic_store_explicit(&pace->countdown, settings()->is_eager ? 0 : UNTIMED_CALLS, memory_order_relaxed);
}

bool pace_is_busy(struct pace *pace)
{
	if (pace->is_busy || settings()->is_eager)
		return true;
	uint64_t now = clock_now(), elapsed = now - pace->timed_from;
	uint32_t calls = (uint32_t)((pace->timed_from ? calls_to_time(pace) : UNTIMED_CALLS) - pace->countdown);
	uint32_t all_calls = (process_calls += calls) - pace->process_calls;
	pace->is_busy = pace->timed_from && elapsed <= calls * SECOND / (2 * (uint64_t)PLAIN_OWN_RATE_TO_STAY) &&
	                elapsed <= all_calls * SECOND / (2 * (uint64_t)PLAIN_PROCESS_RATE_TO_STAY);
	if (!pace->is_busy) {
		pace->timed_from = now;
		pace->process_calls = process_calls;
		pace->countdown = calls_to_time(pace);
	}
	return pace->is_busy;
}

void pace_retry_after(struct pace *pace, int32_t calls)
{
	enum { EAGER_SHARE = 256 };
	pace->countdown = settings()->is_eager ? calls / EAGER_SHARE : calls;
}

uint64_t pace_period(void)
{
	return settings()->is_eager ? 2 * SECOND : SECOND / 2;
}

uint64_t pace_calls_of(const struct session *session)
{
	return session->writes + session->reads +
	       (session->end->ring_sent + session->end->ring_received) / PLAIN_BYTES_A_CALL;
}

bool pace_is_worth_staying(uint64_t calls, uint64_t all_calls)
{
	uint64_t periods_a_second = SECOND / pace_period();
	if (settings()->is_eager)
		return calls > 0;
	return calls * periods_a_second >= PLAIN_OWN_RATE_TO_STAY &&
	       all_calls * periods_a_second >= PLAIN_PROCESS_RATE_TO_STAY;
}

void pace_count_calls(uint64_t calls)
{
	process_calls += (uint32_t)calls;
}

static uint64_t saving(uint64_t calls, uint64_t bytes)
{
	return calls * SAVING_A_CALL + bytes / KIB * SAVING_A_KIB;
}

void pace_end_session(struct session *session)
{
	struct tcp_end *end = session->end;
	struct pace *pace = &end->pace;
	uint64_t bytes = end->ring_sent + end->ring_received - session->bytes_before;
	if (saving(session->writes + session->reads, bytes) >= SAVING_THAT_REPAYS)
		pace->backoff = 0;
	else if (pace->backoff < BACKOFF_MAX && !session->is_withdrawn &&
	         !(end->fallback_reason == FALLBACK_PEER_LEFT && end->peers_reason == FALLBACK_SWITCHED_OFF))
		pace->backoff++;
	pace->is_busy = false;
	pace->timed_from = 0;
	pace_begin(pace);
}

static bool may_write(struct session *session)
{
	cpu_relax(); /* each check takes the cursor's cache line from the reader */
	cpu_relax();
	return plain_ring_has_room(&session->rings.out) || session_is_ending(session);
}

/* TCP would have let the writer on, so it waits only with time that the ring has saved it. */
bool pace_await_room(struct session *session)
{
	uint64_t saved = saving(session->writes, session->end->ring_sent);
	uint64_t allowed = min_size(session->wait_allowed + (saved - session->saving_counted), WAIT_FOR_READER_MAX);
	/* Paired with the same two lines at the peer, so that one of two waiting writers sees the other. Perhaps
	 * neither end is reading, so the wait is then short. */
	plain_ring_set_writer_waits(&session->rings.out, true);
	bool may_be_deadlocked = plain_ring_writer_waits(&session->rings.in);
	uint64_t deadline = deadline_after(max_size(may_be_deadlocked ? 0 : allowed, WAIT_FOR_READER_MIN));
	struct spin spin;
	bool is_ready = false;
	session->saving_counted = saved;
	for (spin_begin(&spin, &thread_spinning.for_room, deadline, SPIN_STRIDE); !is_ready && spin_again(&spin);)
		is_ready = may_write(session);
	if (is_ready)
		spin_succeeded(&spin);
	while (!is_ready && clock_now() < deadline) {
		stats_slot_count_sleep(&session->end->stats_slot, FLOW_SENT);
		plain_ring_await_room(&session->rings.out, deadline);
		is_ready = may_write(session);
	}
	plain_ring_set_writer_waits(&session->rings.out, false);
	session->wait_allowed = min_size(time_until(deadline), allowed);
	return is_ready && !session_is_ending(session);
}

bool pace_await_reader(struct session *session, uint64_t sent)
{
	const struct plain_ring *out = &session->rings.out;
	const uint64_t began_at = clock_now(), at_first = plain_ring_tcp_backlog(out, sent);
	uint64_t backlog;
	for (unsigned round = 0; (backlog = plain_ring_tcp_backlog(out, sent)) > 0; round++) {
		if (backlog > at_first ||
		    clock_now() - began_at > min_size(WAIT_FOR_READER_MAX + (at_first - backlog), CATCHING_UP_MAX))
			return false;
		spin_back_off(round);
	}
	return true;
}

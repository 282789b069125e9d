/* When shared memory saves more than it costs: how busy a connection must be to move and to stay, and how long a writer
 * may wait for its reader. The handshake, the service thread's checks and the send path ask here. */
#pragma once

#include "core/plain/session/session.h"

/* A writer waits at most this long for a reader that it cannot see advancing. */
#define WAIT_FOR_READER_MAX (400 * MICROSECOND)

/* Starts the countdown of calls: for a new connection, and after each session. */
void pace_begin(struct pace *pace);
/* Whether the connection is busy enough to move. Call when an end without a session has run out its countdown. If it is
 * not busy, the countdown starts again. */
bool pace_is_busy(struct pace *pace);
/* For a busy connection: puts off the next handshake step for this many calls. */
void pace_retry_after(struct pace *pace, int32_t calls);

/* The length of the periods over which sessions are judged. */
uint64_t pace_period(void);
/* The calls that the session has served, with every PLAIN_BYTES_A_CALL bytes counted as one more. */
uint64_t pace_calls_of(const struct session *session);
/* Whether a session that had `calls` in a period is worth keeping, when all of this process's had `all_calls`. */
bool pace_is_worth_staying(uint64_t calls, uint64_t all_calls);
/* Counts calls that sessions have served towards how busy the process is. */
void pace_count_calls(uint64_t calls);
/* Call when a session has ended. A session that did not repay its cost makes the next harder to begin. */
void pace_end_session(struct session *session);

/* Waits briefly for room in the full outgoing ring; for its writer only. False if the reader is too slow, or the
 * session is ending: the caller must then leave. */
bool pace_await_room(struct session *session);
/* Waits briefly until the peer has read all `sent` bytes from TCP, so that the ring can open. False if the peer is too
 * slow. */
bool pace_await_reader(struct session *session, uint64_t sent);

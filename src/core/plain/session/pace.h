/* When shared memory saves more than it costs: how busy a connection must be to move and to stay, and how long a writer
 * may wait for its reader. */
#pragma once

#include "core/plain/session/session.h"

/* A writer waits at most this long for a reader that it cannot see advancing. */
#define WAIT_FOR_READER_MAX (400 * MICROSECOND)

/* For a new connection, and after each session. */
void pace_begin(struct pace *pace);
/* For an end without a session whose countdown has run out. If it is not busy, the countdown starts again. */
bool pace_is_busy(struct pace *pace);
/* For a busy one: sets the countdown. */
void pace_retry_after(struct pace *pace, int32_t calls);

/* The length of the periods over which sessions are judged. */
uint64_t pace_period(void);
/* The calls that it has carried, with their bytes counted in. */
uint64_t pace_calls_of(const struct session *session);
/* Whether a session that had `calls` in a period is worth keeping, when all of this process's had `all_calls`. */
bool pace_is_worth_staying(uint64_t calls, uint64_t all_calls);
/* Counts calls that sessions have carried towards how busy the process is. */
void pace_count_calls(uint64_t calls);
/* When a session has ended. One that did not repay its cost makes the next harder to begin. */
void pace_end_session(struct session *session);

/* For the ring's writer, when the ring is full. False if the reader is too slow: leave. */
bool pace_await_room(struct session *session);
/* For a sender whose reader has yet to read some of the `sent` bytes from TCP. False if it is too slow to wait for. */
bool pace_await_reader(struct session *session, uint64_t sent);

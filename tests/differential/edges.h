/* Which edge-triggered events are compared.
 *
 * An edge is owed after a registration, for new bytes that are still unread, and for the first end of the stream. Those
 * must match. The kernel gives others too, some of them by timer, and shunt gives one when unread bytes return to TCP.
 * So a write allows one spare edge, and a connection that is ending allows any. */
#pragma once

#include "tracker.h"

void edges_note_bytes(struct tracker *tracker, int reading_end);
/* A full buffer gives edges for room as well. */
void edges_note_flood(struct tracker *tracker, int end);
void edges_note_ending(struct tracker *tracker, int end, bool peer_is_told);
/* Whether a spare edge could end a wait on this set at any moment. */
bool edges_may_come(const struct tracker *tracker, const struct epoll_set *set);
/* Takes the spare edges out of what a wait returned. */
void edges_filter(const struct tracker *tracker, struct epoll_set *set, struct outcome *outcome);

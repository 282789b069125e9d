/* The end that is struck. It pings the survivor with single bytes until the connection has moved, and sends a burst. */
#include "crashes/survivor/board.h"
#include "crashes/survivor/tracer.h"
#include "support/suite.h"

#include <stdlib.h>
#include <unistd.h>

enum { TRACED_PINGS = 8, PINGS_MAX = 500 };

static struct victim_record *record;

static void reach(int moment)
{
	if (moment == plan()->moment)
		assert_ok(raw_call(SYS_tgkill, getpid(), getpid(), TRACER_MARK));
}

static void receive(size_t size)
{
	static char bytes[READ_MAX];
	while (size > 0) {
		record->is_reading = true;
		ssize_t count = recv(record->fd, bytes, size, 0);
		expect(count > 0, "the victim lost the survivor's bytes");
		check_next(bytes, (size_t)count, &record->counts, &board->round.survivor.counts);
		record->counts.received += (size_t)count;
		record->is_reading = false;
		size -= (size_t)count;
	}
}

static void ping_once(void)
{
	send_next(record->fd, &record->counts, 1, 0);
	receive(1);
}

static bool ping_avoids_tcp(void)
{
	uint64_t before = tcp_bytes_sent(record->fd) + tcp_bytes_received(record->fd);
	ping_once();
	return tcp_bytes_sent(record->fd) + tcp_bytes_received(record->fd) == before;
}

static void ping_while_traced(void)
{
	record->last_ping = TRACED_PINGS;
	reach(IN_PINGS);
	for (int ping = 0; ping < TRACED_PINGS; ping++)
		ping_once();
}

static void ping_until_moved(void)
{
	while (!ping_avoids_tcp() && on_preload() && record->counts.accepted < PINGS_MAX)
		continue;
	record->last_ping = (int)record->counts.accepted + 1;
	bool is_on_ring = ping_avoids_tcp();
	record->pings_by_tcp = tcp_bytes_sent(record->fd);
	record->reached_ring = is_on_ring;
}

static void play_last_action(void)
{
	enum last_action last_action = plan()->last_action;
	record->is_ending = last_action >= SHUTS_DOWN;
	if (last_action == BLOCKS_IN_SEND)
		send_next(record->fd, &record->counts, plan()->blocking_send, 0);
	else if (last_action == OPENS_STDIO)
		assert_non_null(fdopen(record->fd, "w"));
	else if (last_action == SHUTS_DOWN)
		assert_ok(shutdown(record->fd, SHUT_WR));
	else if (last_action == CLOSES)
		assert_ok(close(record->fd));
	else if (last_action == EXITS)
		exit(EXIT_SUCCESS);
	record->has_ended = record->is_ending;
}

void play_victim(void)
{
	struct round *round = &board->round;
	record = &round->victim;
	await(round->is_traced);
	record->fd = make_connection(plan()->victim_listens);
	if (plan()->moment == IN_PINGS)
		ping_while_traced();
	else
		ping_until_moved();
	if (plan()->reset == BY_ZERO_LINGER)
		set_zero_linger(record->fd);
	await(plan()->reset != BY_UNREAD_BYTES || round->survivor.counts.accepted > record->counts.received);
	for (int i = 0; i < plan()->send_count; i++) {
		reach(i);
		send_next(record->fd, &record->counts, plan()->sends[i], MSG_DONTWAIT);
	}
	reach(plan()->send_count);
	record->has_sent_burst = true;
	play_last_action();
	/* One sleep, so that the calls which are counted from here on are the library's. */
	while (sem_wait(&round->continuation) != 0)
		continue;
	receive(plan()->reply);
	record->is_ending = true;
	exit(EXIT_SUCCESS);
}

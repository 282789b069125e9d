/* Every way to read a stream to its end. Each gives a count of bytes in `bytes`, 0 at end-of-file, or -1 with errno. */
#include "crashes/survivor/board.h"
#include "support/suite.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { PAUSED_READS = 8, LOW_WATER_MAX = 2 * KIB, ENDING_EVENTS = POLLRDHUP | POLLERR | POLLHUP };

static char bytes[READ_MAX];
static int set = -1;

static size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* Bytes that the victim is known to have sent. */
static size_t unread(void)
{
	size_t accepted = board->round.victim.counts.accepted, received = board->round.survivor.counts.received;
	return accepted > received ? accepted - received : 0;
}

/* Whether TCP would have delivered all that the victim has done, so that no call for it may wait or give EAGAIN. */
static bool all_has_arrived(void)
{
	return plan()->arrives_at_once && !reader_depends_on_sender();
}

static bool ending_has_arrived(void)
{
	return all_has_arrived() && (board->round.is_dead || board->round.victim.has_ended);
}

static bool must_be_readable(void)
{
	return ending_has_arrived() || (all_has_arrived() && unread());
}

static void expect_cause_of_ending(void)
{
	expect(board->round.kill_is_imminent || board->round.victim.is_ending, "an ending while the peer was open");
}

static uint32_t epoll_events(void)
{
	return EPOLLIN | EPOLLRDHUP | (plan()->method == BY_EDGE ? EPOLLET : 0) |
	       (plan()->method == BY_ONE_SHOT ? EPOLLONESHOT : 0);
}

void watch_with_epoll(int fd)
{
	if (set >= 0 || plan()->method < BY_LEVEL)
		return;
	set = assert_ok(epoll_create1(EPOLL_CLOEXEC));
	assert_ok(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = epoll_events() }));
}

static uint32_t wait_in_select(int fd, int timeout_ms)
{
	fd_set readable = { 0 }, urgent = { 0 };
	FD_SET(fd, &readable);
	FD_SET(fd, &urgent);
	assert_ok(select(fd + 1, &readable, NULL, &urgent, timeout_ms ? NULL : &(struct timeval){ 0 }));
	return (FD_ISSET(fd, &readable) ? POLLIN : 0) | (FD_ISSET(fd, &urgent) ? POLLPRI : 0);
}

static uint32_t wait_in_epoll(int fd, int timeout_ms)
{
	struct epoll_event event = { 0 };
	assert_ok(epoll_wait(set, &event, 1, timeout_ms));
	if (plan()->method == BY_ONE_SHOT) {
		expect(epoll_wait(set, &(struct epoll_event){ 0 }, 1, 0) == 0 || !event.events, "a second shot");
		assert_ok(epoll_ctl(set, EPOLL_CTL_MOD, fd, &(struct epoll_event){ .events = epoll_events() }));
	}
	return event.events;
}

static uint32_t wait_in_poll(int fd, short events, int timeout_ms)
{
	struct pollfd entry = { .fd = fd, .events = events };
	assert_ok(poll(&entry, 1, timeout_ms));
	return (uint32_t)entry.revents;
}

static void wait_until_readable(int fd)
{
	struct survivor_record *record = &board->round.survivor;
	bool shows_ending = ending_has_arrived() && plan()->method != BY_SELECT;
	int timeout_ms = must_be_readable() ? 0 : -1;
	uint32_t events = plan()->method == BY_SELECT  ? wait_in_select(fd, timeout_ms)
	                  : plan()->method >= BY_LEVEL ? wait_in_epoll(fd, timeout_ms)
	                                               : wait_in_poll(fd, POLLIN | POLLRDHUP, timeout_ms);
	/* The kernel sets the bits of a reset one by one, and a wait may look in between. */
	expect(events & (POLLIN | POLLERR), "not readable, though TCP would be");
	if (events & ENDING_EVENTS)
		expect_cause_of_ending();
	record->events_seen |= events;
	if (shows_ending)
		record->events_missed |= ENDING_EVENTS & ~events;
}

static ssize_t take_what_is_ready(int fd, size_t size)
{
	ssize_t count = recv(fd, bytes, size, MSG_DONTWAIT);
	expect(count >= 0 || errno != EAGAIN, "readable, but a read gives EAGAIN");
	return count;
}

static ssize_t by_recv(int fd, size_t size)
{
	return recv(fd, bytes, size, must_be_readable() ? MSG_DONTWAIT : 0);
}

static ssize_t by_waiting(int fd, size_t size)
{
	wait_until_readable(fd);
	return take_what_is_ready(fd, size);
}

static ssize_t by_edge(int fd, size_t size)
{
	static bool has_had_edge;
	bool is_due = must_be_readable();
	ssize_t count;
	if (has_had_edge && ((count = recv(fd, bytes, size, MSG_DONTWAIT)) >= 0 || errno != EAGAIN || is_due))
		return count;
	has_had_edge = true;
	return by_waiting(fd, size);
}

static ssize_t by_peek(int fd, size_t size)
{
	static char peeked[READ_MAX];
	bool waits_for_all = plan()->method == BY_PEEK_WAITALL;
	bool may_ask_for_more = ending_has_arrived();
	size_t due = least(size, unread());
	if (waits_for_all && !may_ask_for_more)
		size = due ? due : 1;
	ssize_t count = recv(fd, peeked, size, MSG_PEEK | (waits_for_all ? MSG_WAITALL : 0));
	if (count <= 0)
		return count;
	expect((size_t)count >= due || !waits_for_all || reader_depends_on_sender(), "a short MSG_WAITALL peek");
	expect(take_what_is_ready(fd, (size_t)count) == count && memcmp(bytes, peeked, (size_t)count) == 0,
	       "a read differs from the peek before it");
	return count;
}

static ssize_t by_fionread(int fd, size_t size)
{
	int queued;
	wait_until_readable(fd);
	size_t due = all_has_arrived() ? unread() : 0;
	assert_ok(ioctl(fd, FIONREAD, &queued));
	expect((size_t)queued >= due, "FIONREAD is too low");
	expect(board->round.survivor.counts.received + (size_t)queued <= board->round.victim.counts.offered,
	       "FIONREAD is too high");
	ssize_t count = take_what_is_ready(fd, queued ? least(size, (size_t)queued) : size);
	expect(count > 0 ? (size_t)count == least(size, (size_t)queued) : !queued, "a read differs from FIONREAD");
	return count;
}

static ssize_t by_splice(int fd, size_t size)
{
	static int ends[2] = { -1, -1 };
	if (ends[0] < 0)
		assert_ok(pipe(ends));
	ssize_t count = splice(fd, NULL, ends[1], NULL, size, 0);
	if (count > 0)
		assert_int_equal(read(ends[0], bytes, (size_t)count), count);
	return count;
}

/* The mark is one that the known bytes reach, or any once the ending is on its way. */
static ssize_t by_low_water(int fd, size_t size)
{
	size_t mark = least(size, LOW_WATER_MAX);
	if (!board->round.is_dead)
		mark = least(mark, unread());
	set_option(fd, SOL_SOCKET, SO_RCVLOWAT, (int)mark);
	return by_waiting(fd, size);
}

/* A longer fread would hold back what it has while it waits for more. One may meet both bytes and an error. */
static ssize_t by_stdio(FILE *file, size_t size)
{
	static int error;
	size_t count = error ? 0 : fread(bytes, 1, unread() ? least(size, unread()) : 1, file);
	if (!error && ferror(file))
		error = errno;
	errno = error;
	return count == 0 && error ? -1 : (ssize_t)count;
}

static bool note(ssize_t count)
{
	struct survivor_record *record = &board->round.survivor;
	if (count > 0) {
		check_next(bytes, (size_t)count, &record->counts, &board->round.victim.counts);
		record->counts.received += (size_t)count;
		return true;
	}
	record->ending = count < 0 ? errno : 0;
	expect(record->ending != EAGAIN, "EAGAIN, though TCP would be readable");
	expect_cause_of_ending();
	return false;
}

bool receive_some(int fd, size_t most)
{
	return note(by_recv(fd, least(most, READ_MAX)));
}

static int result_of(ssize_t result)
{
	return result < 0 ? -errno : (int)result;
}

static void probe_ended_socket(int fd)
{
	__typeof__(board->round.survivor.afterwards) *found = &board->round.survivor.afterwards;
	found->read_result = result_of(recv(fd, bytes, 1, MSG_DONTWAIT));
	found->events = (int)wait_in_poll(fd, POLLIN | POLLOUT | POLLRDHUP, 0);
	found->error = get_option(fd, SOL_SOCKET, SO_ERROR);
	/* A victim that goes on must not be left with unread bytes. */
	if (plan()->failure != STOPPED_THEN_CONTINUED)
		found->send_result = result_of(send(fd, "", 1, MSG_NOSIGNAL));
	found->was_probed = true;
}

void read_to_the_end(int fd, FILE *file)
{
	static ssize_t (*const methods[METHODS])(int, size_t) = {
		[BY_RECV] = by_recv,         [BY_PEEK] = by_peek,        [BY_PEEK_WAITALL] = by_peek,
		[BY_FIONREAD] = by_fionread, [BY_SPLICE] = by_splice,    [BY_LOW_WATER] = by_low_water,
		[BY_POLL] = by_waiting,      [BY_SELECT] = by_waiting,   [BY_LEVEL] = by_waiting,
		[BY_EDGE] = by_edge,         [BY_ONE_SHOT] = by_waiting,
	};
	struct random random = random_start((unsigned)plan()->round);
	assert_int_equal(file != NULL, plan()->reader == STDIO);
	watch_with_epoll(fd);
	board->round.survivor.reader_has_begun = true;
	for (int reads = 0;; reads++) {
		size_t size = random_below(&random, 2) ? READ_MAX : random_size(&random, READ_MAX);
		if (reads < PAUSED_READS && plan()->pause_us)
			sleep_us(plan()->pause_us);
		if (!note(file ? by_stdio(file, size) : methods[plan()->method](fd, size)))
			break;
	}
	probe_ended_socket(fd);
	board->round.survivor.is_done = true;
	exit(EXIT_SUCCESS);
}

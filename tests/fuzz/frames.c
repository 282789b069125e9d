/* The frames of the tcp path, against a plain parser that sees the whole stream at once. The small frames of mapped
 * I/O and of datagrams share this target. */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuzz/harness/service.h"
#include "fuzz/harness/target.h"
#include "fuzz/parts.h"
#include "paths/tcp/tcp.h"
#include "paths/tcp/tcp_link.h"
#include "support/environment.h"

enum { WIRE_MAX = 1 * MIB, BODY_MAX = 128 * KIB };

struct log {
	size_t size;
	char bytes[WIRE_MAX];
};
static struct log wire, stream, records; /* what the peer sent, and what the link made of it */

static void append(struct log *log, const void *bytes, size_t size)
{
	require(size <= WIRE_MAX - log->size);
	memcpy(log->bytes + log->size, bytes, size);
	log->size += size;
}

static bool take_record(void *owner, const void *record, size_t size)
{
	(void)owner;
	append(&records, &(uint32_t){ (uint32_t)size }, sizeof(uint32_t));
	append(&records, record, size);
	return true;
}

static void ignore_change(void *owner)
{
	(void)owner;
}

static void say(int fd, const char *bytes, size_t size)
{
	ssize_t sent = send(fd, bytes, min_size(size, WIRE_MAX - wire.size), MSG_DONTWAIT);
	append(&wire, bytes, sent > 0 ? (size_t)sent : 0);
}

static ssize_t take_some(struct link *link, size_t room, bool peek)
{
	static char buffer[PATTERN_MAX];
	if (!(link->lanes & LANE_BYTES))
		return link->ops->deliver(link, INT_MAX);
	const struct iovec pieces[] = { { buffer, room / 3 }, { buffer + room / 3, room - room / 3 } };
	struct iov_cursor to;
	require(iov_of_vector(&to, pieces, COUNT_OF(pieces)));
	ssize_t got = link->ops->read(link, &to, peek);
	require(got <= (ssize_t)room && to.left == room - (got > 0 ? (size_t)got : 0));
	if (got > 0 && !peek)
		append(&stream, buffer, (size_t)got);
	return got;
}

static void act_on_link(struct input *input, struct link *link)
{
	size_t kind = take_below(input, 8);
	if (kind == 0)
		link->ops->ready(link, POLLIN, KERNEL_UNASKED);
	else if (kind == 1 && (link->lanes & LANE_RECORDS))
		link->ops->deliver(link, 1);
	else if (kind == 2 && (link->lanes & LANE_BYTES)) /* as if another thread slept, or had woken */
		tcp_of(link)->state->inbox.sleepers ^= 1;
	else if (kind == 3)
		service_turn();
	else if (kind > 4)
		take_some(link, take_size(input, PATTERN_MAX), kind == 5);
}

/* In pieces, with the link at work between them. */
static void send_frame(struct input *input, int fd, struct link *link)
{
	static char frame[FRAME_HEADER + BODY_MAX];
	bool is_record = link->lanes == LANE_RECORDS || (link->lanes != LANE_BYTES && take_flag(input));
	bool is_close = take_below(input, 32) == 1;
	size_t length = is_close ? 0 : take_size(input, is_record ? LINK_RECORD_MAX : BODY_MAX),
	       size = FRAME_HEADER + length;
	store_frame_header(frame, is_close ? FRAME_CLOSE : is_record ? FRAME_RECORD : FRAME_BYTES, length);
	memcpy(frame + FRAME_HEADER, pattern_at(wire.size), length);
	maybe_damage(input, frame, FRAME_HEADER);
	for (size_t done = 0, piece; done < size && input->left > 0; done += piece) {
		piece = take_flag(input) ? size - done : take_size(input, size - done);
		say(fd, frame + done, piece);
		act_on_link(input, link);
	}
}

static int read_to_end(struct link *link)
{
	tcp_of(link)->state->inbox.sleepers = 0;
	for (;;) {
		ssize_t got = take_some(link, PATTERN_MAX, false);
		if (got == (link->lanes & LANE_BYTES ? -EAGAIN : 0))
			require(poll(&(struct pollfd){ .fd = link->fd, .events = POLLIN }, 1, wait_limit_ms()) != 0);
		else if (got <= 0)
			return got == -EPIPE ? 0 : (int)got;
	}
}

static void expect(const struct log *log, size_t *checked, const void *bytes, size_t size)
{
	require(size <= log->size - *checked && memcmp(log->bytes + *checked, bytes, size) == 0);
	*checked += size;
}

/* Returns how the link should have ended. */
static int compare_with_wire(unsigned lanes, size_t *stream_checked, size_t *records_checked)
{
	const int if_cut_short = lanes & LANE_RECORDS ? -ECONNRESET : 0;
	for (size_t at = 0; at < wire.size;) {
		if (wire.size - at < FRAME_HEADER)
			return if_cut_short;
		uint32_t type = (uint8_t)wire.bytes[at + 3], length = load_le32(wire.bytes + at) & FRAME_LENGTH_MAX;
		at += FRAME_HEADER;
		size_t present = min_size(length, wire.size - at);
		if (type == FRAME_BYTES && length > 0 && (lanes & LANE_BYTES)) {
			expect(&stream, stream_checked, wire.bytes + at, present);
		} else if (type != FRAME_RECORD || length == 0 || length > LINK_RECORD_MAX || !(lanes & LANE_RECORDS)) {
			return type == FRAME_CLOSE && length == 0 ? 0 : -EPROTO;
		} else if (present == length) {
			expect(&records, records_checked, &length, sizeof length);
			expect(&records, records_checked, wire.bytes + at, length);
		}
		if (present < length)
			return if_cut_short;
		at += length;
	}
	return 0;
}

static void play_tcp(struct input *input)
{
	struct link *link, common = { .path = PATH_TCP, .changed = ignore_change, .on_record = take_record };
	size_t stream_checked = 0, records_checked = 0;
	int ends[2];
	connect_tcp_pair(ends);
	common.fd = ends[1];
	common.lanes = 1 + (unsigned)take_below(input, LANE_BYTES | LANE_RECORDS);
	wire.size = stream.size = records.size = 0;
	require(tcp_link_open(&common, &link) == 0);
	while (input->left > 0)
		send_frame(input, ends[0], link);
	shutdown(ends[0], SHUT_WR);
	int end = read_to_end(link);
	require(end == compare_with_wire(link->lanes, &stream_checked, &records_checked));
	require(stream_checked == stream.size && records_checked == records.size);
	link->ops->close(link, true); /* a reset leaves no port in TIME_WAIT */
	close(ends[0]);
}

static void run(struct input *input)
{
	take_fault_rate(input);
	size_t part = take_below(input, 4);
	(part == 0 ? play_mapped_io : part == 1 ? play_datagrams : play_tcp)(input);
}

const struct target target = { .run = run, .short_runs = 1000 };

/* The crash campaign for datagram rsockets. So few are under way at once that none may be dropped while both ends
 * live. */
#include "crashes/campaign/face.h"
#include "support/suite.h"

#include <string.h>

enum { BYTES_MAX = 2000 };

struct datagram {
	uint8_t number, bytes[BYTES_MAX];
};

/* A datagram that goes by a ring may overtake an earlier one that went by UDP. */
static struct datagram arrivals[STEPS_MAX];
static size_t sizes[STEPS_MAX];

static void open_end(struct role *role, bool listens)
{
	(void)listens;
	memset(sizes, 0, sizeof sizes);
	role->fd = assert_ok(net.socket(parse_address(test_host(), 0).any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	*(struct address *)role->contact = bind_to(role->fd, test_host());
}

static int connect_to_peer(struct role *role)
{
	return assert_ok(try_connect(role->fd, *(const struct address *)role->peers_contact));
}

static long send_one(struct role *role, const struct step *step)
{
	struct datagram datagram = { .number = (uint8_t)step->number };
	ssize_t count;
	memcpy(datagram.bytes, stream_of(role->part) + step->offset, step->size);
	while ((count = net.send(role->fd, &datagram, 1 + step->size, 0)) < 0 && errno == EINTR)
		continue;
	return count < 0 ? -errno : count - 1;
}

static int take_one(struct role *role)
{
	struct datagram datagram;
	bool has_left = peer_has_left();
	ssize_t count = net.recv(role->fd, &datagram, sizeof datagram, MSG_DONTWAIT);
	if (count < 0 && (errno != EAGAIN || has_left))
		return -errno;
	if (count < 0) {
		net.poll(&(struct pollfd){ .fd = role->fd, .events = POLLIN }, 1, SHORT_WHILE_MS);
		return 0;
	}
	assert_in_range(datagram.number, 0, STEPS_MAX - 1);
	assert_int_equal(sizes[datagram.number], 0);
	arrivals[datagram.number] = datagram;
	sizes[datagram.number] = (size_t)count - 1;
	return 0;
}

static long receive_one(struct role *role, const struct step *step, const void **bytes)
{
	for (int error; !sizes[step->number];)
		if ((error = take_one(role)) != 0)
			return error;
	assert_int_equal(sizes[step->number], step->size);
	*bytes = arrivals[step->number].bytes;
	return (long)step->size;
}

static bool is_on_path(struct role *role, size_t received)
{
	(void)received;
	return datagrams_on_path(role->fd);
}

static int close_end(struct role *role)
{
	return assert_ok(net.close(role->fd));
}

int main(int argc, char **argv)
{
	const struct face face = {
		.name = "rsocket datagrams",
		.quick_rounds = 80,
		.full_rounds = 1000,
		.message_max = BYTES_MAX,
		.last_disturbance = REPLACED,
		.has_no_end = true,
		.moves_when_busy = !on_path("tcp"),
		.may_strand_a_file = on_path("shm"),
		.keeps.other_descriptors = 2, /* of a thread that has slept in rpoll */
		.open = open_end,
		.accept = connect_to_peer,
		.connect = connect_to_peer,
		.send = send_one,
		.receive = receive_one,
		.is_on_path = is_on_path,
		.close = close_end,
	};
	return run_campaign(&face, argc, argv);
}

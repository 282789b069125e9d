#include "crashes/campaign/stream_face.h"

#include "support/suite.h"

#include <fcntl.h>
#include <netinet/tcp.h>

enum waiting { BY_BLOCKING, BY_POLL, BY_LEVEL, BY_EDGE };
enum { WAITING_BITS = 3, HALF_CLOSES = 1 << 2, WAITS_FOR_ALL = 1 << 3, SEND_MAX = 384 * KIB };

int stream_mapping_slots;

static int listener = -1, set = -1;
static bool was_reset;

static enum waiting waiting_of(const struct role *role)
{
	return role->part->style & WAITING_BITS;
}

static int new_stream(void)
{
	int fd = assert_ok(net.socket(parse_address(test_host(), 0).any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
	if (stream_mapping_slots)
		set_option(fd, SOL_RDMA, RDMA_IOMAPSIZE, stream_mapping_slots);
	return fd;
}

static int poll_for(int fd, short events, int timeout_ms)
{
	int ready = net.poll(&(struct pollfd){ .fd = fd, .events = events }, 1, timeout_ms);
	assert_true(ready >= 0 || errno == EINTR);
	return ready;
}

static void wait_for(const struct role *role, short events)
{
	struct epoll_event event = { .events = (uint32_t)events };
	assert_int_not_equal(waiting_of(role), BY_BLOCKING);
	if (waiting_of(role) == BY_POLL) {
		poll_for(role->fd, events, -1);
		return;
	}
	if (waiting_of(role) == BY_LEVEL)
		assert_ok(net.epoll_ctl(set, EPOLL_CTL_MOD, role->fd, &event));
	assert_true(net.epoll_wait(set, &event, 1, -1) == 1 || errno == EINTR);
}

static void make_set(struct role *role)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLOUT | (waiting_of(role) == BY_EDGE ? EPOLLET : 0) };
	if (waiting_of(role) < BY_LEVEL)
		return;
	set = assert_ok(net.epoll_create(EPOLL_CLOEXEC));
	assert_ok(net.epoll_ctl(set, EPOLL_CTL_ADD, role->fd, &event));
}

static void close_if_open(int *fd)
{
	if (*fd >= 0)
		assert_ok(net.close(*fd));
	*fd = -1;
}

static int finish_set_up(struct role *role)
{
	assert_ok(net.fcntl(role->fd, F_SETFD, FD_CLOEXEC));
	set_nonblocking(role->fd, waiting_of(role) != BY_BLOCKING);
	set_option(role->fd, IPPROTO_TCP, TCP_NODELAY, 1);
	make_set(role);
	return 0;
}

static void open_end(struct role *role, bool listens)
{
	role->fd = -1;
	was_reset = false;
	if (!listens)
		return;
	listener = start_listening(new_stream());
	set_nonblocking(listener, true);
	*(struct address *)role->contact = local_address(listener);
}

static int accept_peer(struct role *role)
{
	poll_for(listener, POLLIN, SHORT_WHILE_MS);
	role->fd = on_kernel() ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : net.accept(listener, NULL, NULL);
	if (role->fd < 0)
		return -errno;
	close_if_open(&listener);
	return finish_set_up(role);
}

static int connect_to_peer(struct role *role)
{
	role->fd = new_stream();
	set_nonblocking(role->fd, waiting_of(role) != BY_BLOCKING);
	if (try_connect(role->fd, *(const struct address *)role->peers_contact) == 0)
		return finish_set_up(role);
	if (errno != EINPROGRESS && errno != EINTR)
		return -errno;
	while (poll_for(role->fd, POLLOUT, -1) < 0)
		continue;
	int error = get_option(role->fd, SOL_SOCKET, SO_ERROR);
	return error ? -error : finish_set_up(role);
}

/* Half of the children of plain sockets go on with their parent's epoll set. */
static void inherit(struct role *role)
{
	assert_ok(net.fcntl(role->fd, F_SETFD, FD_CLOEXEC));
	if (set >= 0 && on_kernel() && role->part->delay_us / 2 % 2)
		return;
	close_if_open(&set);
	make_set(role);
}

bool goes_on(const struct role *role, short events)
{
	if (errno != EAGAIN)
		return errno == EINTR;
	wait_for(role, events);
	return true;
}

static long send_some(struct role *role, const struct step *rest)
{
	ssize_t count;
	while ((count = net.send(role->fd, stream_of(role->part) + rest->offset, rest->size, 0)) < 0)
		if (!goes_on(role, POLLOUT)) {
			was_reset = errno == ECONNRESET;
			return -errno;
		}
	return count;
}

static long receive_some(struct role *role, const struct step *rest, const void **bytes)
{
	static uint8_t buffer[SEND_MAX];
	int flags = role->part->style & WAITS_FOR_ALL ? MSG_WAITALL : 0;
	ssize_t count;
	*bytes = buffer;
	while ((count = net.recv(role->fd, buffer, rest->size, flags)) < 0)
		if (!goes_on(role, POLLIN))
			return -errno;
	/* TCP reports a reset once, to whichever call comes first. */
	return count == 0 && was_reset && on_kernel() ? -ECONNRESET : count;
}

static bool is_on_path(struct role *role, size_t received)
{
	if (on_kernel())
		return (tcp_bytes_received(role->fd) < received) == on_preload();
	expect_on_path(role->fd);
	return true;
}

static bool half_close(struct role *role)
{
	return (role->part->style & HALF_CLOSES) && net.shutdown(role->fd, SHUT_WR) == 0;
}

static int close_end(struct role *role)
{
	close_if_open(&listener);
	close_if_open(&role->fd);
	close_if_open(&set);
	return 0;
}

struct face stream_face(void)
{
	return (struct face){
		.name = on_kernel() ? "plain sockets" : "rsocket streams",
		.quick_rounds = on_preload() ? 200 : 80,
		.full_rounds = on_preload() ? 4000 : 1500,
		.message_max = SEND_MAX,
		.last_disturbance = on_kernel()       ? KEPT_ACROSS_EXEC
		                    : on_path("rdma") ? REPLACED
		                                      : ORPHANED,
		.loses_nothing = on_kernel(),
		.moves_when_busy = on_preload(),
		.keeps.other_descriptors = on_kernel() ? 0 : 2, /* of a thread that has slept in rpoll */
		.open = open_end,
		.accept = accept_peer,
		.connect = connect_to_peer,
		.inherit = inherit,
		.send = send_some,
		.receive = receive_some,
		.is_on_path = is_on_path,
		.half_close = half_close,
		.close = close_end,
	};
}

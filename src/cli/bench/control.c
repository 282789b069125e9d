#include "cli/bench/control.h"

#include "cli/bench/clock.h"
#include "cli/problem.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

enum { ADDRESSES_MAX = 8, PEER_ERROR_WAIT_MS = 200 };

struct header {
	char magic[4];
	uint8_t version, type;
	uint16_t length;
};
static const struct header our_header = { .magic = { 'S', 'H', 'N', 'B' }, .version = CONTROL_VERSION };

static const char *peer_name(const struct control *control)
{
	return control->is_client ? "the server" : "the client";
}

static int open_socket(const struct address *address)
{
	return socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Closes a socket whose set-up failed, and returns the errno of that failure. */
static int close_after_error(int fd)
{
	int error = errno;
	if (fd >= 0)
		close(fd);
	return error;
}

int control_listen(const char *host, uint16_t port, struct address *bound)
{
	struct address candidates[ADDRESSES_MAX];
	int error = 0, count = address_resolve(host, port, candidates, ADDRESSES_MAX);
	if (count < 0)
		return FAILED;
	for (int i = 0; i < count && error != EADDRINUSE; i++) {
		*bound = candidates[i];
		int fd = open_socket(bound);
		if (fd >= 0 && address_listen(&kernel_calls, fd, bound) == 0)
			return fd;
		error = close_after_error(fd);
	}
	return fail("cannot listen on %s port %u: %s", host ? host : "TCP", port, strerror(error));
}

static int adopt_socket(struct control *control, int fd, bool is_client)
{
	const int on = 1;
	*control = (struct control){ .fd = fd, .is_client = is_client };
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
	if (address_of_ends(fd, &control->local, &control->remote) == 0)
		return 0;
	control_close(control);
	return FAILED;
}

int control_accept(struct control *control, int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	return fd < 0 ? fail("cannot accept a client: %s", strerror(errno)) : adopt_socket(control, fd, false);
}

static const struct address *first_of_family(const struct address *addresses, int count, sa_family_t family)
{
	for (int i = 0; i < count; i++)
		if (addresses[i].any.sa_family == family)
			return &addresses[i];
	return NULL;
}

int control_connect(struct control *control, const char *host, uint16_t port, const char *source)
{
	struct address targets[ADDRESSES_MAX], sources[ADDRESSES_MAX];
	int target_count = address_resolve(host, port, targets, ADDRESSES_MAX);
	int source_count = source ? address_resolve(source, 0, sources, ADDRESSES_MAX) : 0;
	if (target_count < 0 || source_count < 0)
		return FAILED;
	int error = EAFNOSUPPORT;
	for (int i = 0; i < target_count; i++) {
		const struct address *from = first_of_family(sources, source_count, targets[i].any.sa_family);
		if (source && !from)
			continue;
		int fd = open_socket(&targets[i]);
		if (fd >= 0 && address_connect(&kernel_calls, fd, from, &targets[i]) == 0)
			return adopt_socket(control, fd, true);
		error = close_after_error(fd);
	}
	return fail("cannot connect to %s port %u: %s%s", host, port, strerror(error),
	            error == ECONNREFUSED ? "; start 'shunt bench --listen' there" : "");
}

void control_close(struct control *control)
{
	close(control->fd);
	control->fd = -1;
}

int control_send(struct control *control, enum frame_type type, const void *payload, size_t length)
{
	struct {
		struct header header;
		char payload[FRAME_PAYLOAD_MAX];
	} wire = { .header = our_header };
	if (length > sizeof wire.payload)
		return fail("a control message of %zu bytes is too long", length);
	wire.header.type = (uint8_t)type;
	wire.header.length = htons((uint16_t)length);
	if (length)
		memcpy(wire.payload, payload, length);
	/* The ends take turns, so a frame always fits the socket's buffer unless the peer has stopped reading. */
	size_t total = sizeof wire.header + length;
	if (send(control->fd, &wire, total, MSG_NOSIGNAL) != (ssize_t)total)
		return fail("%s has gone", peer_name(control));
	return 0;
}

static int read_exactly(struct control *control, void *out, size_t length, uint64_t deadline_ns)
{
	for (size_t done = 0; done < length;) {
		if (process_await(poll, control->fd, POLLIN, deadline_ns) < 0)
			return fail("no word from %s: %s", peer_name(control), strerror(errno));
		ssize_t got = recv(control->fd, (char *)out + done, length - done, 0);
		if (got > 0)
			done += (size_t)got;
		else if (got == 0 || (errno != EAGAIN && errno != EINTR))
			return fail("%s has gone", peer_name(control));
	}
	return 0;
}

static int read_frame(struct control *control, struct frame *frame, uint64_t deadline_ns)
{
	struct header header;
	if (read_exactly(control, &header, sizeof header, deadline_ns) < 0)
		return FAILED;
	if (memcmp(header.magic, our_header.magic, sizeof header.magic) != 0)
		return fail("%s is not shunt bench", peer_name(control));
	if (header.version != CONTROL_VERSION)
		return fail(
			"%s speaks version %u of the bench protocol and this end version %d: use one release on both",
			peer_name(control), header.version, CONTROL_VERSION);
	frame->type = header.type;
	frame->length = ntohs(header.length);
	if (frame->length > FRAME_PAYLOAD_MAX)
		return fail("%s sent a control message that is too long", peer_name(control));
	frame->payload[frame->length] = '\0';
	return read_exactly(control, frame->payload, frame->length, deadline_ns);
}

int control_receive(struct control *control, struct frame *frame, int timeout_ms)
{
	if (read_frame(control, frame, deadline_after(timeout_ms)) < 0)
		return FAILED;
	if (frame->type == FRAME_FAILED)
		return fail("%s says: %s", peer_name(control), frame->payload);
	if (frame->type == FRAME_OPENED || frame->type == FRAME_UNAVAILABLE)
		control->has_peer_open_result = true;
	if (frame->type == FRAME_UNAVAILABLE)
		return *frame->payload ? unavailable("%s", frame->payload)
		                       : unavailable("%s gave no reason", peer_name(control));
	return 0;
}

int control_expect(struct control *control, enum frame_type type, struct frame *frame, int timeout_ms)
{
	int status = control_receive(control, frame, timeout_ms);
	if (status == 0 && frame->type != type)
		return fail("%s sent a control message out of turn", peer_name(control));
	return status;
}

void control_send_problem(struct control *control)
{
	control_send(control, FRAME_FAILED, problem_text(), strlen(problem_text()));
}

void control_adopt_problem(struct control *control)
{
	struct frame frame;
	if (read_frame(control, &frame, deadline_after(PEER_ERROR_WAIT_MS)) < 0 || frame.type != FRAME_FAILED)
		return;
	problem_clear();
	problem_set("%s says: %s", peer_name(control), frame.payload);
}

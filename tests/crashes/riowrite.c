/* The crash campaign for mapped I/O. Most steps are written into the peer's mapping, and then announced by one stream
 * byte, which must not overtake them. The other steps are stream bytes. */
#include "crashes/campaign/stream_face.h"
#include "support/suite.h"

#include <stdlib.h>
#include <sys/mman.h>

static struct face stream;
static uint8_t mapping[STREAM_MAX];

static long send_notice(struct role *role)
{
	return stream.send(role, &(struct step){ .size = 1 });
}

static long receive_notice(struct role *role)
{
	const void *bytes;
	long count = stream.receive(role, &(struct step){ .size = 1 }, &bytes);
	if (count > 0)
		check_pattern(bytes, role->peers_part->salt, 1);
	return count;
}

static void open_end(struct role *role, bool listens)
{
	allow_sibling_ptrace();
	expect_filled(mapping, 0, sizeof mapping); /* the last peer has written nothing since the close */
	stream.open(role, listens);
}

static int exchange_mappings(struct role *role)
{
	if (riomap(role->fd, mapping, sizeof mapping, PROT_WRITE, 0, 0) != 0)
		return -errno;
	long count = send_notice(role);
	if (count > 0)
		count = receive_notice(role);
	return count > 0 ? 0 : count < 0 ? (int)count : -ECONNRESET;
}

static int accept_peer(struct role *role)
{
	int error = stream.accept(role);
	return error ? error : exchange_mappings(role);
}

static int connect_to_peer(struct role *role)
{
	int error = stream.connect(role);
	return error ? error : exchange_mappings(role);
}

/* The first step always is, so an end that has proved its path has also checked a riowrite. */
static bool is_mapped(const struct step *step)
{
	return step->number == 0 || step->transfer_kind != BY_MESSAGE;
}

static long send_some(struct role *role, const struct step *rest)
{
	if (!is_mapped(rest))
		return stream.send(role, rest);
	for (size_t at = rest->offset, end = at + rest->size; at < end;) {
		ssize_t count = (ssize_t)riowrite(role->fd, stream_of(role->part) + at, end - at, (off_t)at, 0);
		assert_int_not_equal(count, 0);
		if (count > 0)
			at += (size_t)count;
		else if (!goes_on(role, POLLOUT))
			return -errno;
	}
	long count = send_notice(role);
	return count > 0 ? (long)rest->size : count;
}

static long receive_some(struct role *role, const struct step *rest, const void **bytes)
{
	if (!is_mapped(rest))
		return stream.receive(role, rest, bytes);
	long count = receive_notice(role);
	*bytes = mapping + rest->offset;
	return count > 0 ? (long)rest->size : count;
}

static int close_end(struct role *role)
{
	int error = stream.close(role);
	fill_exposed(mapping, 0, sizeof mapping);
	return error;
}

int main(int argc, char **argv)
{
	struct face face = stream = stream_face();
	stream_mapping_slots = 1;
	face.name = "riowrite";
	face.last_disturbance = REPLACED; /* a connection with mappings must be used by one process */
	/* On shm, the target's service thread then does the writes that the kernel would. */
	face.has_filter = getenv("SHUNT_TEST_COPIES_REFUSED") != NULL;
	face.prepare = face.has_filter ? refuse_cross_process_copies : NULL;
	face.open = open_end;
	face.accept = accept_peer;
	face.connect = connect_to_peer;
	face.send = send_some;
	face.receive = receive_some;
	face.close = close_end;
	return run_campaign(&face, argc, argv);
}

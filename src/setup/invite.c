#include "setup/invite.h"

#include "base/own_fd.h"
#include "paths/shm/ring_budget.h"
#include "paths/shm/shm.h"

static struct segment_shape shape(void)
{
	return (struct segment_shape){ .record_ring = {
					       [SIDE_DIALER] = segment_ring_size(0, 0), [SIDE_LISTENER] = 512 * KIB } };
}

/* Asked before any step that the peer sees, since the peer may send as soon as it has the ring. */
bool invite_has_room(void)
{
	const struct segment_shape agreed = shape();
	return ring_budget_has_room(segment_size(&agreed));
}

/* Takes both descriptors. */
static int open_link(int unix_fd, int memory_fd, enum side side, const struct link *callbacks, struct link **out)
{
	const struct segment_shape agreed = shape();
	struct segment segment = { 0 };
	struct link common = *callbacks;
	common.path = PATH_SHM;
	common.lanes = LANE_RECORDS;
	common.fd = unix_fd;
	int error = unix_fd < 0 ? unix_fd : memory_fd < 0 ? memory_fd : segment_map(memory_fd, &agreed, &segment);
	if (!error)
		error = shm_link_open(&common, &segment, side, out);
	own_fd_close(&memory_fd);
	if (error) {
		segment_unmap(&segment);
		own_fd_close(&unix_fd);
	}
	return error;
}

int invite_open(struct invite *invite, struct hello *hello)
{
	invite->rendezvous = RENDEZVOUS_CLOSED;
	if (!invite_has_room())
		return -EDQUOT;
	int error = sys_random(&invite->invitation, sizeof invite->invitation);
	if (error || rendezvous_open(&invite->rendezvous, &invite->invitation) != OBSTACLE_NONE)
		return -ENOMEM;
	*hello = hello_make(HELLO_ASK, &(struct terms){ .service = SERVICE_DATAGRAM }, &(struct choice){ 0 });
	hello->invitation = invite->invitation;
	return 0;
}

int invite_collect(struct invite *invite, const struct link *callbacks, struct link **out)
{
	int unix_fd = -1, memory_fd = rendezvous_collect(&invite->rendezvous, &invite->invitation, &unix_fd);
	return memory_fd == -EPROTO ? -EAGAIN : open_link(unix_fd, memory_fd, SIDE_LISTENER, callbacks, out);
}

void invite_close(struct invite *invite)
{
	rendezvous_close(&invite->rendezvous, &invite->invitation);
}

int invite_answer(const void *datagram, size_t size, const struct link *callbacks, struct link **out)
{
	const struct segment_shape agreed = shape();
	struct hello hello;
	char reason[REASON_MAX];
	if (size != sizeof hello)
		return -EPROTO;
	memcpy(&hello, datagram, size);
	if (hello_check(&hello, size, HELLO_ASK, SERVICE_DATAGRAM, reason) != 0 || hello_is_from_another_host(&hello))
		return -EPROTO;
	int unix_fd = invite_has_room() ? rendezvous_reach(&hello.invitation) : -EDQUOT;
	rendezvous_remove_file(&hello.invitation);
	int memory_fd = unix_fd < 0 ? unix_fd : own_fd_private(segment_create(&agreed));
	if (memory_fd >= 0 && rendezvous_hand_over(unix_fd, &hello.invitation, memory_fd) != 0)
		own_fd_close(&memory_fd);
	return open_link(unix_fd, memory_fd, SIDE_DIALER, callbacks, out);
}

void invite_close_link(struct link *link)
{
	int fd = link->fd;
	own_fd_release(&fd);
	link->ops->close(link, false);
}

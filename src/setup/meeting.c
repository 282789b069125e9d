#include "setup/meeting.h"

#include "base/log.h"
#include "paths/shm/shm.h"
#include "paths/tcp/tcp.h"

struct segment_shape agreement_shape(const struct agreement *agreement)
{
	const struct terms *dialer = &agreement->terms[SIDE_DIALER], *listener = &agreement->terms[SIDE_LISTENER];
	return (struct segment_shape){
		.byte_ring[SIDE_DIALER] = segment_ring_size(dialer->send_buffer, listener->receive_buffer),
		.byte_ring[SIDE_LISTENER] = segment_ring_size(listener->send_buffer, dialer->receive_buffer),
	};
}

static void log_path(const struct meeting *meeting, enum path path)
{
	char peer[ADDRESS_TEXT_MAX], reason[REASON_MAX];
	choice_explain(&meeting->agreement.choice, meeting->agreement.side, reason);
	log_line(LOG_INFO, "%s %s path=%s (%s)", meeting->agreement.side == SIDE_DIALER ? "connected to" : "accepted",
	         peer_text(meeting->fd, peer), path_name(path), reason);
}

int meeting_open_link(struct meeting *meeting, void (*changed)(void *owner), void *owner, struct link **out)
{
	const struct link common = {
		.path = choice_best(&meeting->agreement.choice), .fd = meeting->fd, .changed = changed, .owner = owner
	};
	int error = common.path == PATH_SHM ? shm_link_open(&common, &meeting->segment, meeting->agreement.side, out)
	                                    : tcp_link_open(&common, out);
	if (error || common.path != PATH_SHM)
		segment_unmap(&meeting->segment);
	meeting->segment.head = NULL;
	if (!error && log_wanted(LOG_INFO))
		log_path(meeting, common.path);
	return error;
}

#include "setup/meeting.h"

#include "base/log.h"
#include "base/own_fd.h"
#include "paths/shm/shm.h"
#include "paths/tcp/tcp.h"

enum { ENDPOINT_RING = 512 * KIB, MAPPED_IO_RING = 256 * KIB };

static unsigned lanes_of(const struct agreement *agreement)
{
	if (agreement->terms[agreement->side].service == SERVICE_ENDPOINT)
		return LANE_RECORDS;
	bool maps = agreement->terms[SIDE_DIALER].map_slots || agreement->terms[SIDE_LISTENER].map_slots;
	return maps ? LANE_BYTES | LANE_RECORDS : LANE_BYTES;
}

struct segment_shape agreement_shape(const struct agreement *agreement)
{
	const struct terms *dialer = &agreement->terms[SIDE_DIALER], *listener = &agreement->terms[SIDE_LISTENER];
	if (lanes_of(agreement) == LANE_RECORDS)
		return (struct segment_shape){ .record_ring = { ENDPOINT_RING, ENDPOINT_RING } };
	uint32_t records = lanes_of(agreement) & LANE_RECORDS ? MAPPED_IO_RING : 0;
	return (struct segment_shape){
		.byte_ring[SIDE_DIALER] = segment_ring_size(dialer->send_buffer, listener->receive_buffer),
		.byte_ring[SIDE_LISTENER] = segment_ring_size(listener->send_buffer, dialer->receive_buffer),
		.record_ring = { records, records },
	};
}

bool agreement_keeps_unix_socket(const struct agreement *agreement)
{
	return lanes_of(agreement) == LANE_RECORDS && choice_best(&agreement->choice) == PATH_SHM;
}

static void log_path(const struct meeting *meeting, enum path path)
{
	char peer[ADDRESS_TEXT_MAX], reason[REASON_MAX];
	choice_explain(&meeting->agreement.choice, meeting->agreement.side, reason);
	log_line(LOG_INFO, "%s %s path=%s (%s)", meeting->agreement.side == SIDE_DIALER ? "connected to" : "accepted",
	         peer_text(meeting->fd, peer), path_name(path), reason);
}

int meeting_open_link(struct meeting *meeting, const struct link *callbacks, struct link **out)
{
	const struct agreement *agreement = &meeting->agreement;
	struct link common = *callbacks;
	common.path = choice_best(&agreement->choice);
	common.lanes = lanes_of(agreement);
	common.peer = agreement->peer;
	common.fd = agreement_keeps_unix_socket(agreement) ? meeting->unix_fd : meeting->fd;
	int error = common.path == PATH_SHM ? shm_link_open(&common, &meeting->segment, agreement->side, out)
	                                    : tcp_link_open(&common, out);
	if (error || common.path != PATH_SHM)
		segment_unmap(&meeting->segment);
	if (error || common.fd == meeting->fd)
		own_fd_close(&meeting->unix_fd);
	meeting->segment.head = NULL;
	meeting->unix_fd = -1;
	if (!error && log_wanted(LOG_INFO))
		log_path(meeting, common.path);
	return error;
}

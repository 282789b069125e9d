#include "setup/meeting.h"

#include "base/log.h"
#include "base/own_fd.h"
#include "paths/shm/shm.h"
#include "paths/tcp/tcp.h"

enum { ENDPOINT_RING = 512 * KIB, MAPPED_IO_RING = 256 * KIB, RDMA_ENDPOINT_BUFFER = 128 * KIB };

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

static void log_path(const struct meeting *meeting, const struct link *link)
{
	char peer[ADDRESS_TEXT_MAX], reason[REASON_MAX];
	choice_explain(&meeting->agreement.choice, meeting->agreement.side, reason);
	log_line(LOG_INFO, "%s %s path=%s (%s)", meeting->agreement.side == SIDE_DIALER ? "connected to" : "accepted",
	         link_has_addresses(link) ? link_peer_text(link, peer) : peer_text(meeting->fd, peer),
	         path_name(link->path), reason);
}

struct rc_terms rdma_terms_of(const struct terms *terms, int fd)
{
	bool is_stream = terms->service == SERVICE_STREAM;
	return (struct rc_terms){
		.lanes = is_stream ? LANE_BYTES : LANE_RECORDS,
		.send_buffer = is_stream ? terms->send_buffer : RDMA_ENDPOINT_BUFFER,
		.receive_buffer = is_stream ? terms->receive_buffer : RDMA_ENDPOINT_BUFFER,
		.send_queue = terms->send_queue,
		.receive_queue = terms->receive_queue,
		.inline_size = terms->inline_size,
		.map_slots = terms->map_slots,
		.type_of_service = (uint8_t)socket_int_option(fd, IPPROTO_IP, IP_TOS),
		.route = terms->route,
		.route_size = terms->route_size,
	};
}

void meeting_discard(struct meeting *meeting)
{
	segment_unmap(&meeting->segment);
	if (meeting->rdma) {
		control_lock();
		meeting->rdma->ops->close(meeting->rdma, true);
		control_unlock();
	}
	meeting->rdma = NULL;
}

static int open_on_path(struct meeting *meeting, const struct link *common, struct link **out)
{
	if (common->path == PATH_SHM)
		return shm_link_open(common, &meeting->segment, meeting->agreement.side, out);
	if (common->path == PATH_TCP)
		return tcp_link_open(common, out);
	rc_adopt(*out = meeting->rdma, common, !meeting->agreement.had_no_hello);
	meeting->rdma = NULL;
	return 0;
}

int meeting_open_link(struct meeting *meeting, const struct link *callbacks, struct link **out)
{
	const struct agreement *agreement = &meeting->agreement;
	struct link common = *callbacks;
	common.path = choice_best(&agreement->choice);
	common.lanes = lanes_of(agreement);
	common.peer = agreement->peer;
	common.fd = agreement_keeps_unix_socket(agreement) ? meeting->unix_fd : meeting->fd;
	int error = open_on_path(meeting, &common, out);
	if (error || common.path != PATH_SHM)
		meeting_discard(meeting);
	if (error || common.fd == meeting->fd)
		own_fd_close(&meeting->unix_fd);
	meeting->segment.head = NULL;
	meeting->unix_fd = -1;
	if (!error && log_wanted(LOG_INFO))
		log_path(meeting, *out);
	return error;
}

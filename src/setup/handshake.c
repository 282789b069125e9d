#include "setup/handshake.h"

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

static void log_path(const struct handshake *handshake, const struct link *link)
{
	char peer[ADDRESS_TEXT_MAX], reason[REASON_MAX];
	choice_explain(&handshake->agreement.choice, handshake->agreement.side, reason);
	log_line(LOG_INFO, "%s %s path=%s (%s)", handshake->agreement.side == SIDE_DIALER ? "connected to" : "accepted",
	         link_has_addresses(link) ? link_peer_text(link, peer) : peer_text(handshake->fd, peer),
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

void handshake_discard(struct handshake *handshake)
{
	segment_unmap(&handshake->segment);
	if (handshake->rdma) {
		control_lock();
		handshake->rdma->ops->close(handshake->rdma, true);
		control_unlock();
	}
	handshake->rdma = NULL;
}

static int open_on_path(struct handshake *handshake, const struct link *common, struct link **out)
{
	if (common->path == PATH_SHM)
		return shm_link_open(common, &handshake->segment, handshake->agreement.side, out);
	if (common->path == PATH_TCP)
		return tcp_link_open(common, out);
	rc_adopt(*out = handshake->rdma, common, !handshake->agreement.had_no_hello);
	handshake->rdma = NULL;
	return 0;
}

int handshake_open_link(struct handshake *handshake, const struct link *callbacks, struct link **out)
{
	const struct agreement *agreement = &handshake->agreement;
	struct link common = *callbacks;
	common.path = choice_best(&agreement->choice);
	common.lanes = lanes_of(agreement);
	common.peer = agreement->peer;
	common.fd = agreement_keeps_unix_socket(agreement) ? handshake->unix_fd : handshake->fd;
	int error = open_on_path(handshake, &common, out);
	if (error || common.path != PATH_SHM)
		handshake_discard(handshake);
	if (error || common.fd == handshake->fd)
		own_fd_close(&handshake->unix_fd);
	handshake->segment.head = NULL;
	handshake->unix_fd = -1;
	if (!error && log_wanted(LOG_INFO))
		log_path(handshake, *out);
	return error;
}

/* Datagram queue pairs, and their address handles. */
#include <stdlib.h>

#include "core/adapter/queue_pair.h"

#define USE_OWN_QKEY (UINT32_C(1) << 31)

enum { TRAFFIC_CLASS_SHIFT = 20, FLOW_LABEL_MASK = 0xfffff, NEXT_HEADER_IS_IB = 0x1b };

int shunt_adapter_create_ah(struct ibv_pd *domain, const struct ibv_ah_attr *ah_attr, struct ibv_ah **out)
{
	int error = ah_check(ah_attr);
	struct address_handle *handle = error ? NULL : malloc(sizeof *handle);
	if (!handle || (error = adapter_enter_unbiased(domain->context)) != 0) {
		free(handle);
		return error ? error : -ENOMEM;
	}
	domain_of(domain)->users++;
	adapter_leave();
	*handle = (struct address_handle){ { .context = domain->context, .pd = domain }, *ah_attr };
	*out = &handle->public;
	return 0;
}

int shunt_adapter_destroy_ah(struct ibv_ah *public)
{
	int error = adapter_enter_unbiased(public->context);
	if (!error) {
		domain_of(public->pd)->users--;
		adapter_leave();
		free(container_of(public, struct address_handle, public));
	}
	return error;
}

struct ibv_ah_attr shunt_adapter_reply_ah(uint8_t port, const struct ibv_wc *completion, const struct ibv_grh *header)
{
	struct ibv_ah_attr ah_attr = { .dlid = completion->slid, .sl = completion->sl, .port_num = port };
	if (!(completion->wc_flags & IBV_WC_GRH))
		return ah_attr;
	int index = adapter_gid_index(&header->dgid);
	uint32_t word = be32toh(header->version_tclass_flow);
	ah_attr.is_global = true;
	ah_attr.grh = (struct ibv_global_route){ header->sgid, word & FLOW_LABEL_MASK, (uint8_t)(index < 0 ? 0 : index),
		                                 UINT8_MAX, (uint8_t)(word >> TRAFFIC_CLASS_SHIFT) };
	return ah_attr;
}

static struct ibv_grh header_for(const struct request *request)
{
	const struct ibv_global_route *route = &request->datagram.ah_attr.grh;
	struct ibv_grh header = {
		.version_tclass_flow =
			htobe32(UINT32_C(6) << 28 | (uint32_t)route->traffic_class << TRAFFIC_CLASS_SHIFT |
		                (route->flow_label & FLOW_LABEL_MASK)),
		.paylen = htobe16((uint16_t)request->size),
		.next_hdr = NEXT_HEADER_IS_IB,
		.hop_limit = route->hop_limit,
		.dgid = route->dgid,
	};
	shunt_adapter_gid(ADAPTER_PORT, route->sgid_index, &header.sgid);
	return header;
}

/* A lost peer is kept only for the datagram that was waiting for it. The next datagram dials the slot afresh. */
static int send_to_peer(struct queue_pair *pair, const struct request *request, const struct iovec *pieces,
                        size_t count)
{
	struct peer *before = pair->peer;
	if (!pair->requester.has_stalled) {
		pair->peer = peer_hold_by_ah(&request->datagram.ah_attr, request->datagram.to);
		peer_release(before);
	}
	int error = queue_pair_send(pair, pair->peer, pieces, count);
	pair->requester.has_stalled = error == -EAGAIN;
	if (error == -ECONNRESET)
		log_line(LOG_WARN,
		         "shunt0: a datagram from queue pair %#x was lost: no process has queue pair %#x at that "
		         "address",
		         pair->public.qp_num, request->datagram.to);
	return error;
}

bool unconnected_send(struct queue_pair *pair, const struct request *request)
{
	const struct ibv_ah_attr *ah_attr = &request->datagram.ah_attr;
	uint32_t drop_percent = settings()->faults.drop_percent;
	struct packet packet = packet_for(pair, request);
	struct ibv_grh header;
	struct iovec pieces[2 + ADAPTER_SGE_MAX] = { { &packet, sizeof packet }, { &header, sizeof header } };
	size_t count = ah_attr->is_global ? 2 : 1;
	packet.type = PACKET_DATAGRAM;
	packet.to = request->datagram.to;
	packet.sequence = request->datagram.qkey & USE_OWN_QKEY ? pair->attributes.qkey : request->datagram.qkey;
	packet.service_level = ah_attr->sl;
	if (ah_attr->is_global) {
		packet.flags |= PACKET_GLOBAL;
		header = header_for(request);
	}
	const char *wrong = request_gather(pair, request, 0, request->size, pieces, &count);
	if (wrong) {
		request_fail(pair, IBV_WC_LOC_PROT_ERR, wrong);
		return false;
	}
	if (drop_percent && !pair->requester.has_stalled && adapter_random(100) < drop_percent)
		log_line(LOG_DEBUG, "shunt0: SHUNT_VERBS_FAULTS dropped a datagram from queue pair %#x",
		         pair->public.qp_num);
	else if (packet.to == MULTICAST_QP && ah_attr->is_global)
		group_send(&ah_attr->grh.dgid, pieces, count);
	else if (send_to_peer(pair, request, pieces, count) == -EAGAIN)
		return false;
	request_complete(pair, IBV_WC_SUCCESS);
	return true;
}

static const char *reason_to_drop(struct queue_pair *pair, const struct packet *packet)
{
	if (pair->public.qp_type != IBV_QPT_UD || !can_receive(pair))
		return "is not a datagram queue pair in RTR or RTS";
	if (packet->sequence != pair->attributes.qkey)
		return "has another qkey";
	return receive_take(pair) ? NULL : "has no receive posted";
}

void unconnected_take(struct queue_pair *pair, const struct packet *packet, const char *bytes, size_t size,
                      struct peer *peer)
{
	size_t skipped = packet->flags & PACKET_GLOBAL ? 0 : GRH_SIZE;
	if (packet->length > ADAPTER_MTU || skipped + size != GRH_SIZE + packet->length)
		return;
	const char *wrong = reason_to_drop(pair, packet);
	if (wrong) {
		log_line(LOG_WARN, "shunt0: a datagram was dropped, since queue pair %#x %s", pair->public.qp_num,
		         wrong);
	} else if (skipped + size > pair->responder.receive->size) {
		receive_fail(pair, IBV_WC_LOC_LEN_ERR,
		             "its buffers must hold the datagram after 40 bytes for the routing header");
	} else if ((wrong = receive_fill(pair, skipped, bytes, size))) {
		receive_fail(pair, IBV_WC_LOC_PROT_ERR, wrong);
	} else {
		struct completion completion = {
			.public = { .opcode = IBV_WC_RECV,
			            .byte_len = (uint32_t)(skipped + size),
			            .imm_data = packet->immediate,
			            .src_qp = packet->from,
			            .wc_flags = (packet->flags & PACKET_IMMEDIATE ? IBV_WC_WITH_IMM : 0U) |
			                        (skipped ? 0U : IBV_WC_GRH),
			            .slid = peer ? lid_of_host(&peer->host) : adapter_lid(),
			            .sl = packet->service_level },
			.is_solicited = packet->flags & PACKET_SOLICITED,
		};
		if (unlikely(!pair->is_described))
			usage_describe(pair, peer);
		receive_complete(pair, &completion);
	}
}

/* What a peer's messages, and its loss, do to ids. A message that does not fit its id's state is dropped: it may have
 * crossed one of ours. */
#include "core/cm/manager.h"

enum { SERVICE_LEVELS = 16 };

void parameters_take(struct id *id, const struct cm_parameters *cm_parameters, struct cm_event *event)
{
	id->remote = *cm_parameters;
	id->has_remote_parameters = true;
	if (!event || is_for_datagrams(id))
		return;
	/* The event shows the two depths from this end's point of view, so they are swapped. */
	struct rdma_conn_param *shown = &event->public.param.conn;
	shown->responder_resources = cm_parameters->initiator_depth;
	shown->initiator_depth = cm_parameters->responder_resources;
	shown->flow_control = cm_parameters->flow_control;
	shown->retry_count = event->public.listen_id ? cm_parameters->retry_count : 0;
	shown->rnr_retry_count = cm_parameters->rnr_retry_count;
	shown->srq = cm_parameters->has_srq;
	shown->qp_num = cm_parameters->qp_number;
}

static bool parameters_are_valid(const struct cm_parameters *cm_parameters)
{
	return cm_parameters->qp_number <= QP_NUMBER_MASK && cm_parameters->first_sequence <= SEQUENCE_MASK &&
	       cm_parameters->responder_resources <= ADAPTER_READS_MAX &&
	       cm_parameters->initiator_depth <= ADAPTER_READS_MAX && cm_parameters->retry_count <= RETRIES_MAX &&
	       cm_parameters->rnr_retry_count <= RETRIES_MAX && cm_parameters->flow_control <= 1 &&
	       cm_parameters->has_srq <= 1;
}

/* A request's port space and type are checked by matching a listener's. */
static bool is_valid(const struct message *message)
{
	switch (message->kind) {
	case MESSAGE_REQUEST:
		return message->from && !message->to && parameters_are_valid(&message->cm_parameters) &&
		       message->is_ipv6 <= 1 && message->mtu >= IBV_MTU_256 && message->mtu <= IBV_MTU_4096 &&
		       message->service_level < SERVICE_LEVELS &&
		       (message->is_ipv6 ||
		        (IN6_IS_ADDR_V4MAPPED(&message->from_address) && IN6_IS_ADDR_V4MAPPED(&message->to_address)));
	case MESSAGE_REPLY:
		return message->from && message->to && parameters_are_valid(&message->cm_parameters);
	case MESSAGE_REJECT:
		return message->reason == REJECT_GAVE_UP || message->reason == REJECT_NO_LISTENER ||
		       message->reason == REJECT_BY_PROGRAM || message->reason == REJECT_ECE;
	default:
		return message->to && (message->kind == MESSAGE_READY || message->kind == MESSAGE_BUSY ||
		                       message->kind == MESSAGE_DISCONNECT);
	}
}

static bool belongs_to(const struct id *id, const struct peer *peer, const struct message *message)
{
	return id && id->peer && peers_are_one_process(id->peer, peer) &&
	       (id->state == ID_CONNECTING ? message->to != 0 : id->peer_number == message->from);
}

static struct id *find_addressee(const struct peer *peer, const struct message *message)
{
	if (!cm.domain)
		return NULL;
	if (message->to) {
		struct id *id = id_find(message->to);
		return belongs_to(id, peer, message) ? id : NULL;
	}
	list_for_each(node, &cm.ids)
		if (belongs_to(container_of(node, struct id, in_process), peer, message))
			return container_of(node, struct id, in_process);
	return NULL;
}

static void take_reply(struct id *id, const struct message *reply)
{
	bool is_lookup = is_for_datagrams(id);
	struct cm_event *event =
		event_post(id, is_lookup ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	id->peer_number = reply->from;
	event_set_data(event, reply->data, is_lookup ? LOOKUP_ANSWER_DATA : REPLY_DATA);
	parameters_take(id, &reply->cm_parameters, event);
	if (event && is_lookup) {
		event->public.param.ud.ah_attr = route_ah_attr(id);
		event->public.param.ud.qp_num = reply->cm_parameters.qp_number;
		event->public.param.ud.qkey = qkey_of(id);
	}
	protocol_set_state(id, is_lookup ? ID_FINISHED : ID_REPLIED);
}

static void take_disconnect(struct id *id)
{
	event_post(id, RDMA_CM_EVENT_DISCONNECTED, 0);
	protocol_set_state(id, ID_DISCONNECTED);
}

static void take_message(struct id *id, const struct message *message)
{
	enum cm_message_kind kind = message->kind;
	if (kind == MESSAGE_REPLY && id->state == ID_CONNECTING)
		take_reply(id, message);
	else if (kind == MESSAGE_BUSY && id->state == ID_CONNECTING)
		service_timer_start(&id->timer, deadline_after(RETRY_PAUSE));
	else if (kind == MESSAGE_REJECT && id->state == ID_CONNECTING && message->reason == REJECT_NO_LISTENER)
		lookup_missed(id);
	else if (kind == MESSAGE_READY && id->state == ID_ACCEPTED)
		protocol_established(id);
	else if (kind == MESSAGE_REJECT && id->state != ID_ESTABLISHED)
		protocol_refused(id, message->reason, message->data);
	else if (kind == MESSAGE_REJECT ||
	         (kind == MESSAGE_DISCONNECT && id->state != ID_CONNECTING && id->state != ID_REQUESTED))
		take_disconnect(id);
}

static void take_packet(struct peer *peer, const void *packet, size_t size)
{
	struct message message = { .kind = 0 };
	struct id *id;
	if (size == sizeof message)
		memcpy(&message, packet, sizeof message);
	keep_private(&message);
	if (!is_valid(&message))
		log_line(LOG_WARN, "shunt0: dropped a malformed message from the connection manager in slot %u",
		         peer->slot);
	else if (message.kind == MESSAGE_REQUEST)
		listener_take_request(peer, &message);
	else if ((id = find_addressee(peer, &message)))
		take_message(id, &message);
}

/* Handles the loss of an id's peer. A lost peer on this host must have exited, and a kernel would have rejected the
 * connection on its behalf. */
static void lose(struct id *id)
{
	if (id->state == ID_ESTABLISHED) {
		take_disconnect(id);
		pair_fail(id);
	} else if (id->state == ID_CONNECTING && !host_is_this(&id->peer->host)) {
		protocol_unreachable(id, "the connection to its process failed");
	} else {
		protocol_refused(id, REJECT_BY_PROGRAM, NULL);
	}
}

static void peer_lost(struct peer *peer)
{
	if (!cm.domain)
		return;
	list_for_each(node, &cm.ids)
		if (container_of(node, struct id, in_process)->peer == peer)
			lose(container_of(node, struct id, in_process));
}

void shunt_cm_install(void)
{
	static const struct peer_manager manager = { take_packet, peer_lost };
	peer_manager = &manager;
}

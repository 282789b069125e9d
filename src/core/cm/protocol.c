/* The connection protocol's state changes, which the program's calls, the peer's packets and the timer all share. */
#include "core/cm/manager.h"

#define TIME_WAIT_PERIOD SECOND

bool message_send(struct peer *peer, struct message message)
{
	message.type = PACKET_MANAGER;
	return peer_send_or_queue(peer, &message, sizeof message);
}

bool protocol_send(struct id *id, struct message message)
{
	message.to = id->peer_number;
	message.from = id->number;
	return message_send(id->peer, message);
}

/* The id's queue pair will use the same connection, so no message of the id overtakes the queue pair's data. */
int protocol_set_peer(struct id *id, const struct in6_addr *host, uint32_t slot)
{
	struct peer *peer = peer_hold(host, slot, id->path.traffic_class);
	if (!peer)
		return -ENOMEM;
	peer_release(id->peer);
	id->peer = peer;
	return 0;
}

void protocol_set_state(struct id *id, enum id_state state)
{
	id->state = state;
	if (state == ID_ACCEPTED || state == ID_TIME_WAIT)
		id->give_up_at = deadline_after(state == ID_ACCEPTED ? ANSWER_TIMEOUT : TIME_WAIT_PERIOD);
	if (state == ID_LOOKING_UP || state == ID_CONNECTING || state == ID_ACCEPTED || state == ID_TIME_WAIT)
		service_timer_start(&id->timer, id->give_up_at);
	else
		service_timer_stop(&id->timer);
	if (state >= ID_DISCONNECTED) {
		peer_release(id->peer);
		id->peer = NULL;
	}
}

void protocol_request(struct id *id)
{
	const union ip_address *from = source_of(id), *to = destination_of(id);
	struct message request = { .kind = MESSAGE_REQUEST,
		                   .cm_parameters = id->own,
		                   .space = (uint16_t)id->public.ps,
		                   .from_port = from->v4.sin_port,
		                   .to_port = to->v4.sin_port,
		                   .qp_type = (uint8_t)id->public.qp_type,
		                   .is_ipv6 = to->any.sa_family == AF_INET6,
		                   .type_of_service = id->path.traffic_class,
		                   .service_level = id->path.sl,
		                   .mtu = id->path.mtu,
		                   .from_address = ip_address_for_family(*from, AF_INET6).v6.sin6_addr,
		                   .to_address = ip_address_for_family(*to, AF_INET6).v6.sin6_addr };
	memcpy(request.data, id->request_data, sizeof id->request_data);
	protocol_set_state(id, ID_CONNECTING);
	if (!protocol_send(id, request)) /* retry: there may be no connection yet whose loss would be reported */
		lookup_again(id);
}

void protocol_refused(struct id *id, enum reject_reason reason, const uint8_t *data)
{
	int lookup_status = reason == REJECT_NO_LISTENER ? LOOKUP_NO_LISTENER : LOOKUP_REFUSED;
	if (!is_for_datagrams(id))
		event_set_data(event_post(id, RDMA_CM_EVENT_REJECTED, (int)reason), data, REJECT_DATA);
	else if (id->state != ID_REQUESTED)
		event_set_data(event_post(id, RDMA_CM_EVENT_UNREACHABLE, lookup_status), data, LOOKUP_ANSWER_DATA);
	protocol_set_state(id, ID_FINISHED);
}

void protocol_unreachable(struct id *id, const char *why)
{
	char text[ADDRESS_TEXT_MAX];
	log_line(LOG_WARN, "shunt0: cannot reach %s: %s", address_text(&destination_of(id)->any, text), why);
	event_post(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	protocol_abandon(id);
}

void protocol_established(struct id *id)
{
	event_post(id, RDMA_CM_EVENT_ESTABLISHED, 0);
	protocol_set_state(id, ID_ESTABLISHED);
}

void protocol_confirm(struct id *id)
{
	if (id->state != ID_REPLIED) /* the peer has gone since, and the next event says so */
		return;
	protocol_send(id, (struct message){ .kind = MESSAGE_READY });
	protocol_set_state(id, ID_ESTABLISHED);
}

void protocol_abandon(struct id *id)
{
	if (id->peer)
		protocol_send(id, (struct message){
					  .kind = id->state == ID_ESTABLISHED ? MESSAGE_DISCONNECT : MESSAGE_REJECT,
					  .reason = id->state == ID_CONNECTING ? REJECT_GAVE_UP : REJECT_BY_PROGRAM });
	protocol_set_state(id, ID_FINISHED);
}

static void try_again(struct id *id)
{
	int error = 0;
	if (id->state == ID_CONNECTING)
		protocol_request(id);
	else if (id->state == ID_LOOKING_UP && (error = lookup_start(id)) != 0)
		protocol_unreachable(id, error_text(error));
}

static void give_up(struct id *id)
{
	watched_close(&id->unix_socket);
	watched_close(&id->tcp_socket);
	if (id->state == ID_TIME_WAIT) {
		event_post(id, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
		protocol_set_state(id, ID_FINISHED);
	} else if (id->state == ID_ACCEPTED) {
		protocol_unreachable(id, "its program has not fetched the reply, or not called rdma_establish");
	} else if (id->state == ID_CONNECTING) {
		protocol_unreachable(id, "its program has neither accepted nor rejected");
	} else if (id->state == ID_LOOKING_UP) {
		protocol_unreachable(id, "nothing answers");
	}
}

void protocol_timer_expired(struct service_timer *timer)
{
	struct id *id = container_of(timer, struct id, timer);
	adapter_enter_unbiased(NULL);
	if (id->state == ID_LISTENING)
		listener_resume(id);
	else if (time_until(id->give_up_at) == 0)
		give_up(id);
	else
		try_again(id);
	adapter_leave();
}

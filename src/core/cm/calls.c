/* The calls that make and end a connection: connect, accept, reject, establish, notify and disconnect. */
#include "core/cm/manager.h"

static int copy_data(uint8_t *to, size_t room, const void *data, size_t size, const char *call)
{
	if (data && size > room)
		return misuse(-EINVAL, "%s carries %zu bytes of private data at most, and was given %zu", call, room,
		              size);
	memset(to, 0, room);
	if (data)
		memcpy(to, data, size);
	return 0;
}

/* Reads responder_resources or initiator_depth. `most` is used if the program asks for the maximum. */
static int read_depth(uint8_t wanted, uint8_t most, uint8_t *out)
{
	if (wanted != RDMA_MAX_RESP_RES && wanted > ADAPTER_READS_MAX)
		return misuse(-EINVAL, "responder_resources and initiator_depth go up to %d", ADAPTER_READS_MAX);
	*out = wanted == RDMA_MAX_RESP_RES ? most : wanted;
	return 0;
}

/* Sets the id's own connection parameters from `wanted`, and copies the private data to `data`. */
static int read_parameters(struct id *id, const struct rdma_conn_param *wanted, uint8_t *data, size_t room,
                           const char *call)
{
	static const struct rdma_conn_param usual = { .responder_resources = RDMA_MAX_RESP_RES,
		                                      .initiator_depth = RDMA_MAX_INIT_DEPTH,
		                                      .retry_count = RETRIES_MAX,
		                                      .rnr_retry_count = RETRIES_MAX };
	const struct ibv_qp *pair = id->public.qp;
	struct cm_parameters *own = &id->own;
	if (!wanted && !pair && !is_for_datagrams(id))
		return misuse(-EINVAL, "%s needs a queue pair on the id, or parameters that name one", call);
	wanted = wanted ? wanted : &usual;
	own->qp_number = pair ? pair->qp_num : wanted->qp_num & QP_NUMBER_MASK;
	own->has_srq = pair ? pair->srq != NULL : wanted->srq != 0;
	own->flow_control = wanted->flow_control != 0;
	own->retry_count = (uint8_t)min_size(wanted->retry_count, RETRIES_MAX);
	own->rnr_retry_count = (uint8_t)min_size(wanted->rnr_retry_count, RETRIES_MAX);
	int error = copy_data(data, room, wanted->private_data, wanted->private_data_len, call);
	if (error || is_for_datagrams(id))
		return error;
	error = read_depth(wanted->responder_resources,
	                   id->has_remote_parameters ? id->remote.initiator_depth : ADAPTER_READS_MAX,
	                   &own->responder_resources);
	return error ? error
	             : read_depth(wanted->initiator_depth,
	                          id->has_remote_parameters ? id->remote.responder_resources : ADAPTER_READS_MAX,
	                          &own->initiator_depth);
}

static int start_connecting(struct id *id, const struct rdma_conn_param *wanted)
{
	if (id->state != ID_HAS_ROUTE)
		return id_refuse(id, "rdma_connect");
	int error = read_parameters(id, wanted, id->request_data, is_for_datagrams(id) ? LOOKUP_DATA : REQUEST_DATA,
	                            "rdma_connect");
	id->is_connector = true;
	id->give_up_at = deadline_after(ANSWER_TIMEOUT);
	return error ? error : lookup_start(id);
}

int shunt_cm_connect(struct rdma_cm_id *public, const struct rdma_conn_param *wanted)
{
	struct id *id = id_of(public);
	int error = adapter_start();
	if (error || (error = manager_enter(id->epoch)) != 0)
		return error;
	return event_await(id, manager_leave(start_connecting(id, wanted)));
}

static int reply(struct id *id, const struct rdma_conn_param *wanted)
{
	struct message message = { .kind = MESSAGE_REPLY };
	if (id->state != ID_REQUESTED)
		return id_refuse(id, "rdma_accept");
	int error = read_parameters(id, wanted, message.data, is_for_datagrams(id) ? LOOKUP_ANSWER_DATA : REPLY_DATA,
	                            "rdma_accept");
	if (error || (error = protocol_set_peer(id, &id->peer->host, id->peer->slot)) != 0)
		return error;
	if (!is_for_datagrams(id) &&
	    (error = pair_connect(id, id->own.responder_resources, id->own.initiator_depth)) != 0)
		return error;
	message.cm_parameters = id->own;
	protocol_send(id, message);
	protocol_set_state(id, is_for_datagrams(id) ? ID_FINISHED : ID_ACCEPTED);
	return 0;
}

int shunt_cm_accept(struct rdma_cm_id *public, const struct rdma_conn_param *wanted)
{
	struct id *id = id_of(public);
	int error = manager_enter(id->epoch);
	if (error || (error = manager_leave(reply(id, wanted))) != 0)
		return error;
	if (!is_for_datagrams(id))
		return event_await(id, 0);
	event_drop_held(id);
	return 0;
}

static int reject(struct id *id, const void *data, uint8_t size, enum reject_reason reason)
{
	struct message message = { .kind = MESSAGE_REJECT, .reason = (uint8_t)reason };
	if (id->state != ID_REQUESTED && id->state != ID_REPLIED && id->state != ID_ACCEPTED)
		return id_refuse(id, "rdma_reject");
	int error = copy_data(message.data, is_for_datagrams(id) ? LOOKUP_ANSWER_DATA : REJECT_DATA, data, size,
	                      "rdma_reject");
	if (error)
		return error;
	protocol_send(id, message);
	protocol_set_state(id, ID_FINISHED);
	return 0;
}

int shunt_cm_reject(struct rdma_cm_id *public, const void *data, uint8_t size, bool is_for_ece)
{
	int error = manager_enter(id_of(public)->epoch);
	return error ? error
	             : manager_leave(reject(id_of(public), data, size, is_for_ece ? REJECT_ECE : REJECT_BY_PROGRAM));
}

int shunt_cm_establish(struct rdma_cm_id *public)
{
	struct id *id = id_of(public);
	int error = manager_enter(id->epoch);
	if (error)
		return error;
	if (public->qp)
		error = misuse(-EINVAL, "rdma_establish is for an id with no queue pair of its own");
	else if (id->state != ID_REPLIED)
		error = id_refuse(id, "rdma_establish");
	else
		protocol_confirm(id);
	return manager_leave(error);
}

int shunt_cm_notify(struct rdma_cm_id *public, enum ibv_event_type event)
{
	struct id *id = id_of(public);
	int error = manager_enter(id->epoch);
	if (error)
		return error;
	if (event != IBV_EVENT_COMM_EST)
		error = misuse(-EINVAL, "rdma_notify takes IBV_EVENT_COMM_EST alone");
	else if (id->state == ID_ACCEPTED)
		protocol_established(id);
	else
		error = id->state == ID_ESTABLISHED ? -EISCONN : id_refuse(id, "rdma_notify");
	return manager_leave(error);
}

/* Returns 1 if an event is due, else 0 or -errno. The connection loses nothing, so there is no reply to wait for. */
static int disconnect(struct id *id)
{
	pair_fail(id);
	if (id->state < ID_LISTENING || id->state == ID_CLOSED)
		return id_refuse(id, "rdma_disconnect");
	if (id->state == ID_ESTABLISHED || id->state == ID_ACCEPTED) {
		protocol_send(id, (struct message){ .kind = MESSAGE_DISCONNECT });
		event_post(id, RDMA_CM_EVENT_DISCONNECTED, 0);
	} else if (id->state != ID_DISCONNECTED) {
		return 0;
	}
	protocol_set_state(id, ID_TIME_WAIT);
	return 1;
}

int shunt_cm_disconnect(struct rdma_cm_id *public)
{
	struct id *id = id_of(public);
	int result = manager_enter(id->epoch);
	return result || (result = manager_leave(disconnect(id))) <= 0 ? result : event_await(id, 0);
}

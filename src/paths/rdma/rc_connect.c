/* Establishing a reliable connection through the connection manager: dialing and accepting. */
#include <stdlib.h>

#include "paths/rdma/rc_link.h"

enum { RESOLVE_MS = 2000, RETRY_FOR_EVER = 7, RETRIES_MAX = 7, READS_AT_ONCE = 16 };

static uint8_t depth_of(const struct rc_link *rc, int device_limit, size_t peer_limit)
{
	/* An iWARP dialer must be able to send the read that tells its peer that it is ready. */
	size_t wanted = rc->link.lanes == LANE_RECORDS ? READS_AT_ONCE : rc->is_iwarp;
	return (uint8_t)min_size(min_size(wanted, peer_limit), (size_t)device_limit);
}

/* The parameters for rdma_connect or rdma_accept. `peer` is the peer's event, or NULL when building a request. */
static struct rdma_conn_param parameters(const struct rc_link *rc, const struct wire_conn_data *conn_data,
                                         const struct manager_event *peer)
{
	const struct ibv_device_attr *limits = &rc->device->limits;
	return (struct rdma_conn_param){
		.private_data = conn_data,
		.private_data_len = sizeof *conn_data,
		.responder_resources =
			depth_of(rc, limits->max_qp_rd_atom, peer ? peer->responder_resources : UINT8_MAX),
		.initiator_depth = depth_of(rc, limits->max_qp_init_rd_atom, peer ? peer->initiator_depth : UINT8_MAX),
		.flow_control = 1,
		.retry_count = RETRIES_MAX,
		.rnr_retry_count = RETRY_FOR_EVER,
		.qp_num = rc->queue_pair->qp_num,
	};
}

static int find_route(struct rc_link *rc)
{
	/* A request over iWARP is a TCP connection, whose handshake a plain server would take for a client's bytes. */
	if (manager_is_iwarp(rc->client.id) && memcmp(rc->token, RC_NO_TOKEN, RC_TOKEN) == 0)
		return RC_NEEDS_HELLO;
	/* Only InfiniBand accepts a route from the caller. Elsewhere the route follows from the address. */
	if (rc->terms.route_size > 0 && manager.set_option(rc->client.id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH,
	                                                   (void *)rc->terms.route, rc->terms.route_size) == 0)
		return -EINPROGRESS;
	return manager.resolve_route(rc->client.id, RESOLVE_MS) == 0 ? -EINPROGRESS : -EHOSTUNREACH;
}

static int send_request(struct rc_link *rc)
{
	int error = rc_create_resources(rc);
	if (error)
		return error;
	const struct wire_conn_data conn_data = rc_conn_data(rc);
	struct rdma_conn_param request = parameters(rc, &conn_data, NULL);
	error = manager_connect(&rc->client, &request);
	return error ? error : -EINPROGRESS;
}

static int take_reply(struct rc_link *rc, const struct manager_event *event)
{
	const struct rdma_conn_param agreed = parameters(rc, NULL, event);
	int error = rc_take_conn_data(rc, event->private_data);
	if (!error && rc->is_iwarp) /* on iWARP the kernel has made the queue pair ready */
		rc->can_read = agreed.initiator_depth > 0;
	else if (!error && (error = rc_make_ready(rc, agreed.responder_resources, agreed.initiator_depth)) == 0)
		error = manager.establish(rc->client.id) == 0 ? 0 : library_error();
	return error;
}

/* Takes the next step of connecting. Returns -EINPROGRESS, 0 once the link is established, or the error. */
static int take_step(struct rc_link *rc, const struct manager_event *event)
{
	switch (event->type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return find_route(rc);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return send_request(rc);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		return take_reply(rc, event);
	case RDMA_CM_EVENT_ESTABLISHED:
		return rc->sender.peer_queue ? 0 : take_reply(rc, event);
	/* A dialer whose last handshake message was lost may still have sent a whole stream. */
	case RDMA_CM_EVENT_DISCONNECTED:
		return rc->sender.peer_queue ? 0 : -ECONNREFUSED;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return -EHOSTUNREACH;
	case RDMA_CM_EVENT_UNREACHABLE:
		return -ETIMEDOUT;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return -ENODEV;
	default:
		return event->error ? event->error : -ECONNREFUSED;
	}
}

static void check_for_disconnect(struct rc_link *rc, const struct manager_event *event)
{
	if (event->type != RDMA_CM_EVENT_DISCONNECTED && event->type != RDMA_CM_EVENT_DEVICE_REMOVAL &&
	    event->type != RDMA_CM_EVENT_REJECTED)
		return;
	rc_lock_unbiased(rc);
	rc_progress(rc); /* everything that the peer sent has arrived, CONTROL_DISCONNECT included */
	if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL)
		rc_fail(rc, -ENETDOWN, "the RDMA device was removed");
	else
		rc_fail(rc, -ECONNRESET, "the peer reset the connection, or died or closed with data unread");
	rc_unlock(rc);
}

static void take_event(struct manager_client *client, const struct manager_event *event)
{
	struct rc_link *rc = container_of(client, struct rc_link, client);
	if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL && rc->device)
		device_retire(rc->device);
	if (rc->phase != RC_SETTING_UP) {
		check_for_disconnect(rc, event);
		return;
	}
	int result = rc->connect_done ? take_step(rc, event) : -EINPROGRESS;
	rc_connect_done *connect_done = rc->connect_done;
	if (result == -EINPROGRESS)
		return;
	if (result == 0) {
		rc_begin(rc);
		check_for_disconnect(rc, event);
	}
	rc->connect_done = NULL;
	connect_done(rc->connect_owner, &rc->link, result);
}

static void free_when_answered(struct manager_client *client, const struct manager_event *event)
{
	(void)event;
	if (!client->is_pending)
		rc_free(container_of(client, struct rc_link, client));
}

void rc_abandon(struct rc_link *rc)
{
	if (rc->epoch == process_epoch && rc->client.is_pending)
		rc->client.take = free_when_answered;
	else
		rc_free(rc);
}

static struct rc_link *new_link(const struct rc_terms *terms, rc_connect_done *connect_done, void *owner)
{
	struct rc_link *rc = rc_new(terms);
	if (rc) {
		rc->client.take = take_event;
		rc->connect_done = connect_done;
		rc->connect_owner = owner;
	}
	return rc;
}

static int start_resolving(struct rc_link *rc, union ip_address from, union ip_address to)
{
	int error = manager_open_id(&rc->client), yes = 1;
	if (error)
		return error;
	uint8_t *type_of_service = &rc->terms.type_of_service;
	if (*type_of_service && manager.set_option(rc->client.id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, type_of_service,
	                                           sizeof *type_of_service) != 0)
		return library_error();
	if (*settings()->rdma_device && ip_address_is_any(&from)) {
		uint16_t port = from.v4.sin_port;
		from = ip_address_towards(&to);
		if (!(from = fabric_address_of_forced_device(&from)).any.sa_family)
			return -EHOSTUNREACH;
		from.v4.sin_port = port;
	}
	if (from.v4.sin_port) /* the kernel's socket has already checked for port conflicts */
		manager.set_option(rc->client.id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &yes, sizeof yes);
	bool is_bound = from.any.sa_family == to.any.sa_family && (from.v4.sin_port || !ip_address_is_any(&from));
	return manager.resolve_addr(rc->client.id, is_bound ? &from.any : NULL, &to.any, RESOLVE_MS) == 0
	               ? 0
	               : -EHOSTUNREACH;
}

int rc_dial(union ip_address from, union ip_address to, const struct rc_terms *terms, const uint8_t token[RC_TOKEN],
            rc_connect_done *connect_done, void *owner, struct link **out)
{
	PRESERVE_THREAD_STATE;
	struct rc_link *rc = new_link(terms, connect_done, owner);
	if (!rc)
		return -ENOMEM;
	memcpy(rc->token, token, RC_TOKEN);
	int error = start_resolving(rc, ip_address_unmapped(from), ip_address_unmapped(to));
	if (error)
		rc_free(rc);
	else
		*out = &rc->link;
	return error;
}

void rc_adopt(struct link *link, const struct link *common, bool socket_is_connected)
{
	struct rc_link *rc = rc_of(link);
	rc_lock_unbiased(rc);
	link->fd = common->fd;
	link->changed = common->changed;
	link->doorbell_taken = common->doorbell_taken;
	link->on_record = common->on_record;
	link->owner = common->owner;
	if (socket_is_connected)
		rc->facts.own.any.sa_family = rc->facts.peer.any.sa_family = 0;
	rc_unlock(rc);
}

static int send_reply(struct rc_link *rc, const struct manager_event *request)
{
	int error = rc_create_resources(rc);
	if (error || (error = rc_take_conn_data(rc, request->private_data)) != 0)
		return error;
	const struct wire_conn_data conn_data = rc_conn_data(rc);
	struct rdma_conn_param reply = parameters(rc, &conn_data, request);
	error = rc_make_ready(rc, reply.responder_resources, reply.initiator_depth);
	return error ? error : manager_accept(&rc->client, &reply);
}

union ip_address rc_request_peer(const struct rc_request *request)
{
	return ip_address_from(&request->event->id->route.addr.dst_addr, sizeof(union ip_address));
}

int rc_accept(struct rc_request *request, const struct rc_terms *terms, rc_connect_done *connect_done, void *owner,
              struct link **out)
{
	struct rc_link *rc = new_link(terms, connect_done, owner);
	if (!rc)
		return -ENOMEM;
	rc->client.id = request->event->id;
	memcpy(rc->token, request->event->private_data + offsetof(struct wire_conn_data, token), RC_TOKEN);
	int error = send_reply(rc, request->event);
	if (error) {
		rc->client.id = NULL;
		rc_free(rc);
		return error;
	}
	manager_adopt_id(&rc->client, request->event);
	request->is_taken = true;
	*out = &rc->link;
	return 0;
}

void rc_confirm(struct link *link)
{
	manager.notify(rc_of(link)->client.id, IBV_EVENT_COMM_EST);
}

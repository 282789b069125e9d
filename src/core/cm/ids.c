/* Creating, finding and destroying ids (struct rdma_cm_id). */
#include <stdlib.h>

#include "base/own_fd.h"
#include "core/cm/manager.h"

struct id *id_find(uint32_t number)
{
	list_for_each(node, &cm.buckets[number % ID_BUCKETS])
		if (container_of(node, struct id, in_bucket)->number == number)
			return container_of(node, struct id, in_bucket);
	return NULL;
}

static void id_free(struct id *id)
{
	events_free_reserve(id);
	free(id);
}

struct id *id_create(struct rdma_event_channel *channel, void *owner, enum rdma_port_space space, enum ibv_qp_type type)
{
	struct id *id = malloc(sizeof *id);
	if (!id)
		return NULL;
	while (++cm.latest_number == 0 || id_find(cm.latest_number))
		;
	*id = (struct id){ .public = { .channel = channel, .context = owner, .ps = space, .qp_type = type },
		           .epoch = process_epoch,
		           .number = cm.latest_number,
		           .mutex = PTHREAD_MUTEX_INITIALIZER,
		           .acknowledged = PTHREAD_COND_INITIALIZER,
		           .claim.fd = -1,
		           .unix_socket = { .fd = -1, .id = id },
		           .tcp_socket = { .fd = -1, .id = id },
		           .timer.expired = protocol_timer_expired };
	if (!events_reserve(id)) {
		id_free(id);
		return NULL;
	}
	sys_random(&id->own.first_sequence, sizeof id->own.first_sequence);
	id->own.first_sequence &= SEQUENCE_MASK;
	list_init(&id->requests);
	list_init(&id->in_listeners);
	list_init(&id->in_requests);
	list_init(&id->memberships);
	list_append(&cm.ids, &id->in_process);
	list_append(&cm.buckets[id->number % ID_BUCKETS], &id->in_bucket);
	return id;
}

static int check_kind(enum rdma_port_space space, enum ibv_qp_type *type)
{
	bool implies_datagrams = space == RDMA_PS_UDP || space == RDMA_PS_IPOIB;
	if (!implies_datagrams && space != RDMA_PS_TCP && space != RDMA_PS_IB)
		return misuse(-EINVAL, "%#x is no port space", space);
	if (!*type || space != RDMA_PS_IB)
		*type = implies_datagrams ? IBV_QPT_UD : IBV_QPT_RC;
	if (*type != IBV_QPT_RC && *type != IBV_QPT_UC && *type != IBV_QPT_UD)
		return misuse(-EOPNOTSUPP, "the device has no queue pairs of type %d", *type);
	return 0;
}

int shunt_cm_create_id(struct rdma_event_channel *channel, void *owner, enum rdma_port_space space,
                       enum ibv_qp_type type, struct rdma_cm_id **out)
{
	bool is_synchronous = !channel;
	int error = check_kind(space, &type);
	if (error || (error = manager_start()) != 0 ||
	    (error = manager_enter(channel ? channel_of(channel)->epoch : process_epoch)) != 0)
		return error;
	if (is_synchronous && (error = channel_open(&channel)) != 0)
		return manager_leave(error);
	struct id *id = id_create(channel, owner, space, type);
	if (id) {
		id->is_synchronous = is_synchronous;
		*out = &id->public;
	} else if (is_synchronous) {
		channel_close(channel);
	}
	return manager_leave(id ? 0 : -ENOMEM);
}

int watched_start(struct watched *socket, void (*ready)(struct service_watch *watch, uint32_t events))
{
	socket->watch.ready = ready;
	return service_watch(&socket->watch, socket->fd, EPOLLIN);
}

void watched_close(struct watched *socket)
{
	if (socket->id->counts_as_lookup && socket->fd >= 0) {
		cm.lookups--;
		cm.lookup_ended_at = clock_now();
	}
	socket->id->counts_as_lookup &= socket->fd < 0;
	service_unwatch(&socket->watch);
	own_fd_close(&socket->fd);
}

static void stop(struct id *id)
{
	protocol_abandon(id);
	channel_move(id, NULL);
	watched_close(&id->unix_socket);
	watched_close(&id->tcp_socket);
	port_release(id);
	list_remove(&id->in_listeners);
	list_remove(&id->in_requests);
	list_remove(&id->in_bucket);
	id->state = ID_CLOSED;
}

void id_discard(struct id *id)
{
	stop(id);
	list_remove(&id->in_process);
	id_free(id);
}

void id_close(struct id *id)
{
	if (id->state == ID_CLOSED)
		return;
	stop(id);
	list_for_each(node, &id->requests)
		id_discard(container_of(node, struct id, in_requests));
}

int shunt_cm_destroy_id(struct rdma_cm_id *public)
{
	struct id *id = id_of(public);
	int error = manager_enter(id->epoch);
	if (error)
		return error;
	id_close(id);
	list_remove(&id->in_process);
	if (id->is_synchronous)
		channel_close(public->channel);
	uint32_t taken = id->events_taken;
	manager_leave(0);
	event_drop_held(id);
	await_acknowledgements(&id->mutex, &id->acknowledged, &id->events_acknowledged, taken);
	control_lock();
	memberships_detach(id);
	memberships_free(id);
	control_unlock();
	id_free(id);
	return 0;
}

int id_refuse(const struct id *id, const char *call)
{
	static const char *const states[] = {
		[ID_IDLE] = "has no address",
		[ID_BOUND] = "is bound",
		[ID_HAS_ADDRESS] = "has resolved its address, and not its route",
		[ID_HAS_ROUTE] = "has resolved its route",
		[ID_LISTENING] = "listens",
		[ID_LOOKING_UP] = "is connecting",
		[ID_CONNECTING] = "is connecting",
		[ID_REPLIED] = "has had its reply",
		[ID_REQUESTED] = "is a request that waits for an answer",
		[ID_ACCEPTED] = "has accepted",
		[ID_ESTABLISHED] = "is connected",
		[ID_DISCONNECTED] = "has been disconnected",
		[ID_TIME_WAIT] = "has disconnected",
		[ID_FINISHED] = "has finished its one attempt or connection",
		[ID_CLOSED] = "is being destroyed, or has lost its event channel",
	};
	return misuse(-EINVAL, "%s does not suit an id that %s", call, states[id->state]);
}

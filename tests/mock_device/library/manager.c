/* The stand-in's part of librdmacm. As in shunt, the caller makes the queue pairs, and moves them between states. */
#include "mock_device/library/library.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct channel {
	struct rdma_event_channel public;
	uint32_t handle;
	struct id *ids; /* under ids_lock */
};

struct id {
	struct rdma_cm_id public;
	struct id *next;
	uint32_t handle;
	bool is_one_family;
	atomic_bool is_pending; /* a connect or accept over iWARP has had no event yet */
	struct ibv_sa_path_rec path;
};

struct event {
	struct rdma_cm_event public;
	struct connection_event original;
};

static pthread_mutex_t ids_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic size_t open_ids;

size_t mock_open_ids(void)
{
	return open_ids;
}

static void *zeroed(size_t size)
{
	void *memory = calloc(1, size);
	if (!memory)
		abort();
	return memory;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
	enum { ROOM_FOR_EVENTS = 1 << 20 };
	int fd, handle = open_channel(&fd);
	if (handle < 0)
		return NULL;
	syscall(SYS_fcntl, fd, F_SETPIPE_SZ, ROOM_FOR_EVENTS);
	struct channel *channel = zeroed(sizeof *channel);
	*channel = (struct channel){ { fd }, (uint32_t)handle, NULL };
	return &channel->public;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	destroy_object(((struct channel *)channel)->handle);
	close_descriptor(channel->fd);
	free(channel);
}

static struct id *new_id(struct channel *channel, uint32_t handle, void *owner, enum rdma_port_space space)
{
	struct id *id = zeroed(sizeof *id);
	id->public.channel = (struct rdma_event_channel *)channel;
	id->public.context = owner;
	id->public.ps = space;
	id->handle = handle;
	open_ids++;
	if (channel) {
		pthread_mutex_lock(&ids_lock);
		id->next = channel->ids;
		channel->ids = id;
		pthread_mutex_unlock(&ids_lock);
	}
	return id;
}

static struct id *find_id(struct channel *channel, uint32_t handle, bool removes)
{
	pthread_mutex_lock(&ids_lock);
	struct id **place = &channel->ids;
	while (*place && (*place)->handle != handle)
		place = &(*place)->next;
	struct id *id = *place;
	if (id && removes)
		*place = id->next;
	pthread_mutex_unlock(&ids_lock);
	return id;
}

int rdma_create_id(struct rdma_event_channel *public, struct rdma_cm_id **out, void *owner, enum rdma_port_space space)
{
	struct channel *channel = (struct channel *)public;
	int handle = ask(&(struct command){ .kind = CREATE_ID, .handle = channel ? channel->handle : 0 }, -1).result;
	if (handle < 0)
		return -1;
	*out = &new_id(channel, (uint32_t)handle, owner, space)->public;
	return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	uint32_t handle = ((struct id *)id)->handle;
	if (((struct id *)id)->is_pending) {
		fputs("mock device: destroying an id would block until iWARP has answered\n", stderr);
		abort();
	}
	if (id->channel)
		find_id((struct channel *)id->channel, handle, true);
	destroy_object(handle);
	free(id);
	open_ids--;
	return 0;
}

/* Only a channel that the kernel refuses makes shunt move an id, and the mock refuses none. */
int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	(void)id, (void)channel;
	errno = EOPNOTSUPP;
	return -1;
}

static void set_own_address(struct rdma_cm_id *id, const union any_address *own)
{
	memcpy(&id->route.addr.src_storage, own, sizeof *own);
	if (own->any.sa_family == AF_INET && own->v4.sin_addr.s_addr != INADDR_ANY) {
		id->verbs = shared_context();
		id->port_num = 1;
	}
}

static void set_path(struct id *id)
{
	id->path = (struct ibv_sa_path_rec){ .hop_limit = 64, .reversible = 1, .pkey = 0xffff, .mtu = IBV_MTU_4096 };
	id->public.route.path_rec = speaks_iwarp() ? NULL : &id->path;
	id->public.route.num_paths = !speaks_iwarp();
}

/* The id that an event is for, or NULL if that has been destroyed. */
static struct id *id_for(struct channel *channel, const struct connection_event *event, struct id *listener)
{
	if (event->type != RDMA_CM_EVENT_CONNECT_REQUEST)
		return find_id(channel, event->id, false);
	if (!listener) {
		destroy_object(event->id);
		return NULL;
	}
	struct id *id = new_id(channel, event->id, listener->public.context, listener->public.ps);
	set_own_address(&id->public, &event->own);
	memcpy(&id->public.route.addr.dst_storage, &event->peer, sizeof event->peer);
	set_path(id);
	return id;
}

int rdma_get_cm_event(struct rdma_event_channel *public, struct rdma_cm_event **out)
{
	struct channel *channel = (struct channel *)public;
	struct connection_event original;
	struct id *id, *listener;
	do {
		if (syscall(SYS_read, public->fd, &original, sizeof original) != sizeof original)
			return -1;
		listener = original.listener ? find_id(channel, original.listener, false) : NULL;
	} while (!(id = id_for(channel, &original, listener)));
	struct event *event = zeroed(sizeof *event);
	id->is_pending = false;
	event->original = original;
	event->public = (struct rdma_cm_event){
		.id = &id->public,
		.listen_id = (struct rdma_cm_id *)listener,
		.event = original.type,
		.status = original.status,
		.param.conn = { .private_data = original.offer.size ? event->original.offer.data : NULL,
		                .private_data_len = original.offer.size,
		                .responder_resources = original.offer.responder_resources,
		                .initiator_depth = original.offer.initiator_depth,
		                .qp_num = original.offer.pair },
	};
	*out = &event->public;
	return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	free(event);
	return 0;
}

static int ask_for_id(struct rdma_cm_id *id, struct command command)
{
	command.handle = ((struct id *)id)->handle;
	struct reply reply = ask(&command, -1);
	if (reply.result == 0 && (command.kind == BIND || command.kind == RESOLVE_ADDRESS))
		set_own_address(id, &reply.own);
	return reply.result < 0 ? -1 : 0;
}

static union any_address address_from(const struct sockaddr *from)
{
	union any_address address = { .v6 = { 0 } };
	if (from)
		memcpy(&address, from, from->sa_family == AF_INET6 ? sizeof address.v6 : sizeof address.v4);
	return address;
}

int rdma_set_option(struct rdma_cm_id *id, int level, int name, void *value, size_t size)
{
	(void)size;
	if (level == RDMA_OPTION_ID && name == RDMA_OPTION_ID_AFONLY)
		((struct id *)id)->is_one_family = *(int *)value;
	errno = EINVAL; /* only InfiniBand has options at another level */
	return level == RDMA_OPTION_ID ? 0 : -1;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *address)
{
	return ask_for_id(id, (struct command){ .kind = BIND, .route.own = address_from(address) });
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *from, struct sockaddr *to, int timeout_ms)
{
	(void)timeout_ms;
	if (!id->channel) {
		fputs("mock device: resolving an address would block, since the id has no channel\n", stderr);
		abort();
	}
	const struct command command = { .kind = RESOLVE_ADDRESS, .route = { address_from(from), address_from(to) } };
	memcpy(&id->route.addr.dst_storage, &command.route.peer, sizeof command.route.peer);
	return ask_for_id(id, command);
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	(void)timeout_ms;
	set_path((struct id *)id);
	return ask_for_id(id, (struct command){ .kind = RESOLVE_ROUTE });
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	(void)backlog;
	return ask_for_id(id, (struct command){ .kind = LISTEN, .number = ((struct id *)id)->is_one_family });
}

static int make_offer(struct rdma_cm_id *id, enum command_kind kind, const struct rdma_conn_param *terms)
{
	struct command command = { .kind = kind,
		                   .offer = { terms->qp_num,
		                              terms->responder_resources,
		                              terms->initiator_depth,
		                              terms->private_data_len,
		                              { 0 } } };
	errno = EINVAL;
	if (terms->private_data_len > PRIVATE_MAX)
		return -1;
	if (terms->private_data)
		memcpy(command.offer.data, terms->private_data, terms->private_data_len);
	((struct id *)id)->is_pending = speaks_iwarp();
	const char *gate = kind == CONNECT ? getenv(CONNECT_GATE_VARIABLE) : NULL;
	while (gate && access(gate, F_OK) != 0)
		usleep(1000);
	int result = ask_for_id(id, command);
	if (result != 0)
		((struct id *)id)->is_pending = false;
	return result;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *terms)
{
	return make_offer(id, CONNECT, terms);
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *terms)
{
	return make_offer(id, ACCEPT, terms);
}

int rdma_reject(struct rdma_cm_id *id, const void *data, uint8_t size)
{
	(void)data, (void)size;
	return ask_for_id(id, (struct command){ .kind = REJECT });
}

int rdma_establish(struct rdma_cm_id *id)
{
	return ask_for_id(id, (struct command){ .kind = ESTABLISH });
}

int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	(void)event;
	return ask_for_id(id, (struct command){ .kind = NOTIFY });
}

int rdma_disconnect(struct rdma_cm_id *id)
{
	return ask_for_id(id, (struct command){ .kind = DISCONNECT });
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attributes, int *mask)
{
	(void)id;
	*mask = speaks_iwarp() && attributes->qp_state == IBV_QPS_RTS ? 0 : IBV_QP_STATE;
	return 0;
}

/* There is no subnet manager to ask for a route. */
int rdma_getaddrinfo(const char *host, const char *service, const struct rdma_addrinfo *hints,
                     struct rdma_addrinfo **out)
{
	(void)host, (void)service, (void)hints;
	*out = zeroed(sizeof **out);
	return 0;
}

void rdma_freeaddrinfo(struct rdma_addrinfo *found)
{
	free(found);
}

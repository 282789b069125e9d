/* Listening for connect requests.
 *
 * An iWARP listener is a TCP listener inside the device. Unless the port mapper (iwpmd) runs, it takes the TCP port of
 * the same number, whoever on the host has that port. So iWARP is only ever given a port that a TCP socket of ours
 * reserves, and never the program's own. */
#include <ifaddrs.h>
#include <stdlib.h>

#include "base/own_fd.h"
#include "paths/rdma/rc_link.h"

enum { BACKLOG = 1024, PORT_TRIES = 8 };

struct rc_listener {
	struct list bindings;
	rc_requested *requested;
	void *owner;
	uint32_t epoch;
	int reserving_fd; /* the TCP socket that reserves the port, or -1 */
	uint16_t port;
	bool one_family, is_lost;
};

/* A listener's id for one address. */
struct binding {
	struct manager_client client;
	struct rc_listener *listener;
	struct list in_listener;
};

static void take_request(struct manager_client *client, const struct manager_event *event)
{
	struct rc_listener *listener = container_of(client, struct binding, client)->listener;
	struct rc_request request = { .event = event };
	if (event->error) {
		listener->is_lost = true;
		manager_close_id(client);
	} else if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
		listener->requested(listener->owner, &request,
		                    event->private_data + offsetof(struct wire_conn_data, token));
		if (!request.is_taken)
			manager_reject(event);
	}
}

static int listen_error(void)
{
	if (errno == ENODEV || errno == EADDRNOTAVAIL)
		return -EHOSTUNREACH;
	/* EACCES is for a privileged port, which the program may have bound before it dropped privileges. */
	return errno == EACCES ? -EADDRINUSE : library_error();
}

static int start_listening(struct rdma_cm_id *id, union ip_address address, bool one_family, bool allows_iwarp)
{
	int yes = 1, only = one_family;
	/* Connections of an earlier listener may still hold the port. */
	if (manager.set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &yes, sizeof yes) != 0 ||
	    manager.set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof only) != 0 ||
	    manager.bind_addr(id, &address.any) != 0)
		return listen_error();
	if (!allows_iwarp && manager_is_iwarp(id)) /* binding alone does not reach the device */
		return RC_NEEDS_HELLO;
	return manager.listen(id, BACKLOG) == 0 ? 0 : listen_error();
}

static int add_binding(struct rc_listener *listener, union ip_address address, bool allows_iwarp)
{
	struct binding *binding = malloc(sizeof *binding);
	if (!binding)
		return -ENOMEM;
	*binding = (struct binding){ .client.take = take_request, .listener = listener };
	int error = manager_open_id(&binding->client);
	if (error || (error = start_listening(binding->client.id, address, listener->one_family, allows_iwarp)) != 0) {
		manager_close_id(&binding->client);
		free(binding);
		return error;
	}
	listener->port = binding->client.id->route.addr.src_sin.sin_port;
	list_append(&listener->bindings, &binding->in_listener);
	return 0;
}

/* The wildcard address would cover the iWARP devices too, so this listens on each address of the other devices. */
static int bind_all_but_iwarp(struct rc_listener *listener, const union ip_address *wildcard)
{
	struct ifaddrs *all;
	if (getifaddrs(&all) != 0)
		return library_error();
	int result = RC_NEEDS_HELLO;
	for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
		union ip_address address = ip_address_from(one->ifa_addr, sizeof address);
		sa_family_t family = address.any.sa_family;
		if ((family != wildcard->any.sa_family && (family != AF_INET || listener->one_family)) ||
		    ip_address_is_loopback(&address))
			continue;
		address.v4.sin_port = wildcard->v4.sin_port;
		int error = add_binding(listener, address, false);
		if (result != 0 && error != RC_NEEDS_HELLO && error != -EHOSTUNREACH)
			result = error;
	}
	freeifaddrs(all);
	return result;
}

/* Binds a TCP socket to a free port, and stores that port in *address. */
static int reserve_port(struct rc_listener *listener, union ip_address *address)
{
	own_fd_close(&listener->reserving_fd);
	int fd = own_fd_private(sys(SYS_socket, address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC));
	if (fd < 0)
		return fd;
	listener->reserving_fd = fd;
	if (address->any.sa_family == AF_INET6)
		sys_set_int_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, listener->one_family);
	address->v4.sin_port = 0;
	int error = sys(SYS_bind, fd, address, ip_address_size(address));
	/* Soft-iWARP listens with a kernel socket, which must be able to share the port. */
	sys_set_int_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	address->v4.sin_port = ip_address_of_socket(fd).v4.sin_port;
	return error;
}

static int bind_reserved_port(struct rc_listener *listener, union ip_address address)
{
	int error = -EADDRINUSE; /* a port that is free for TCP may be taken for RDMA */
	for (unsigned i = 0; i < PORT_TRIES && error == -EADDRINUSE; i++)
		if ((error = reserve_port(listener, &address)) == 0)
			error = add_binding(listener, address, true);
	return error;
}

static int bind_listener(struct rc_listener *listener, union ip_address address)
{
	if (!address.v4.sin_port)
		return fabric_has_iwarp() ? bind_reserved_port(listener, address)
		                          : add_binding(listener, address, true);
	return ip_address_is_any(&address) && fabric_has_iwarp() ? bind_all_but_iwarp(listener, &address)
	                                                         : add_binding(listener, address, false);
}

int rc_listen(union ip_address address, bool one_family, rc_requested *requested, void *owner, struct rc_listener **out)
{
	PRESERVE_THREAD_STATE;
	struct rc_listener *listener = malloc(sizeof *listener);
	if (!listener)
		return -ENOMEM;
	*listener = (struct rc_listener){ .requested = requested,
		                          .owner = owner,
		                          .epoch = process_epoch,
		                          .reserving_fd = -1,
		                          .one_family = one_family };
	list_init(&listener->bindings);
	int error = bind_listener(listener, ip_address_unmapped(address));
	if (error)
		rc_unlisten(listener);
	else
		*out = listener;
	return error;
}

uint16_t rc_listener_port(const struct rc_listener *listener)
{
	return listener->port;
}

bool rc_listener_is_lost(const struct rc_listener *listener)
{
	return listener->is_lost;
}

void rc_unlisten(struct rc_listener *listener)
{
	PRESERVE_THREAD_STATE;
	bool is_ours = listener->epoch == process_epoch;
	list_for_each(node, &listener->bindings) {
		struct binding *binding = container_of(node, struct binding, in_listener);
		if (is_ours)
			manager_close_id(&binding->client);
		free(binding);
	}
	if (is_ours)
		own_fd_close(&listener->reserving_fd);
	free(listener);
}

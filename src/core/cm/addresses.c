/* An id's two addresses, and the route between them. The kernel's tables answer at once, so nothing here times out. */
#include "base/own_fd.h"
#include "core/cm/manager.h"

enum { SELECTOR_EXACTLY = 2, HOP_LIMIT = 64, PACKET_LIFE = 16 };

int address_read(const struct sockaddr *address, union ip_address *out)
{
	*out = ip_address_from(NULL, 0);
	if (!address)
		return misuse(-EINVAL, "the connection manager was given no address");
	if (address->sa_family != AF_INET && address->sa_family != AF_INET6)
		return misuse(address->sa_family == AF_IB ? -EAFNOSUPPORT : -EINVAL,
		              "the connection manager takes IPv4 and IPv6 addresses, and not family %d",
		              address->sa_family);
	*out = ip_address_from(address, sizeof *out);
	return 0;
}

bool address_is_here(const union ip_address *address)
{
	const struct in6_addr host = host_of_address(address);
	return host_is_this(&host);
}

void address_attach(struct id *id)
{
	struct rdma_ib_addr *gids = &id->public.route.addr.addr.ibaddr;
	id->public.verbs = cm.domain->context;
	id->public.pd = id->public.pd ? id->public.pd : cm.domain;
	id->public.port_num = ADAPTER_PORT;
	gids->pkey = DEFAULT_PKEY;
	gids->sgid = gid_of_address(source_of(id));
	if (destination_of(id)->any.sa_family)
		gids->dgid = gid_of_address(destination_of(id));
}

static bool ipv6_is_family_only(void)
{
	int fd = sys(SYS_socket, AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC);
	bool result = socket_int_option(fd, IPPROTO_IPV6, IPV6_V6ONLY);
	sys_close(fd);
	return result;
}

int address_bind(struct id *id, const union ip_address *address)
{
	char text[ADDRESS_TEXT_MAX];
	if (address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr))
		return refusal(-EADDRNOTAVAIL, "cannot bind to %s, which is link-local",
		               address_text(&address->any, text));
	if (!address_is_here(address))
		return misuse(-EADDRNOTAVAIL, "cannot bind to %s, which is no address of the device",
		              address_text(&address->any, text));
	if (!id->has_family_only)
		id->is_family_only = address->any.sa_family == AF_INET || ipv6_is_family_only();
	*source_of(id) = *address;
	int error = port_claim(id, id->reuses_address);
	if (error) {
		own_fd_close(&id->claim.fd);
		*source_of(id) = ip_address_from(NULL, 0);
		return misuse(error, "cannot bind to %s: %s", address_text(&address->any, text),
		              error == -EADDRINUSE || error == -EADDRNOTAVAIL ? "another id has that port"
		                                                              : error_text(error));
	}
	/* The kernel attaches no id that is bound to loopback, and libfabric takes that to mean that no device is
	 * there. */
	if (!ip_address_is_any(address) && (!ip_address_is_loopback(address) || host_has_only_loopback()))
		address_attach(id);
	id->state = ID_BOUND;
	return 0;
}

int shunt_cm_bind(struct rdma_cm_id *public, const struct sockaddr *address)
{
	struct id *id = id_of(public);
	union ip_address copy;
	int error = address_read(address, &copy);
	if (error || (error = manager_enter(id->epoch)) != 0)
		return error;
	return manager_leave(id->state == ID_IDLE ? address_bind(id, &copy) : id_refuse(id, "rdma_bind_addr"));
}

static union ip_address loopback_like(const union ip_address *address)
{
	union ip_address loopback = { .v6 = { .sin6_family = address->any.sa_family,
		                              .sin6_port = address->v6.sin6_port } };
	if (address->any.sa_family == AF_INET)
		loopback.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else
		loopback.v6.sin6_addr = in6addr_loopback;
	return loopback;
}

static bool is_group(const union ip_address *address)
{
	const union ip_address plain = ip_address_unmapped(*address);
	return plain.any.sa_family == AF_INET ? IN_MULTICAST(ntohl(plain.v4.sin_addr.s_addr))
	                                      : IN6_IS_ADDR_MULTICAST(&plain.v6.sin6_addr);
}

/* The source address for reaching `to`, with family 0 if there is no route. A multicast group is on this host, and
 * needs no route. */
static union ip_address source_towards(const union ip_address *to)
{
	const union ip_address from = is_group(to) ? loopback_like(to) : ip_address_towards(to);
	return from.any.sa_family || !address_is_here(to) ? from : *to;
}

static int resolve_address(struct id *id, union ip_address from, union ip_address to)
{
	char text[ADDRESS_TEXT_MAX];
	if (id->state != ID_IDLE && id->state != ID_BOUND)
		return id_refuse(id, "rdma_resolve_addr");
	if (id->state == ID_BOUND)
		from = *source_of(id);
	if (from.any.sa_family && from.any.sa_family != to.any.sa_family)
		return misuse(-EINVAL, "rdma_resolve_addr needs a source and a destination of one family");
	if (ip_address_is_any(&to))
		to = loopback_like(&to);
	union ip_address routed = source_towards(&to);
	if (!routed.any.sa_family)
		return misuse(-ENETUNREACH, "this host has no route to %s", address_text(&to.any, text));
	if (!from.any.sa_family || ip_address_is_any(&from)) {
		routed.v4.sin_port = from.v4.sin_port;
		from = routed;
	}
	if (!address_is_here(&routed)) {
		log_line(LOG_ERROR, "shunt0: the route to %s leaves from an address that the device lacks",
		         address_text(&to.any, text));
		return event_post(id, RDMA_CM_EVENT_ADDR_ERROR, -ENODEV) ? 0 : -ENOMEM;
	}
	int error = id->state == ID_IDLE ? address_bind(id, &from) : 0;
	if (error || !event_post(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0))
		return error ? error : -ENOMEM;
	from.v4.sin_port = source_of(id)->v4.sin_port;
	*source_of(id) = from;
	*destination_of(id) = to;
	address_attach(id);
	port_keep_in_process(id);
	id->state = ID_HAS_ADDRESS;
	return 0;
}

int shunt_cm_resolve_address(struct rdma_cm_id *public, const struct sockaddr *from, const struct sockaddr *to)
{
	struct id *id = id_of(public);
	union ip_address source = ip_address_from(NULL, 0), destination;
	int error = from && from->sa_family ? address_read(from, &source) : 0;
	if (error || (error = address_read(to, &destination)) != 0 || (error = manager_enter(id->epoch)) != 0)
		return error;
	return event_await(id, manager_leave(resolve_address(id, source, destination)));
}

void route_make(struct id *id)
{
	const struct rdma_ib_addr *gids = &id->public.route.addr.addr.ibaddr;
	const struct in6_addr host = host_of_address(destination_of(id));
	id->path = (struct ibv_sa_path_rec){ .dgid = gids->dgid,
		                             .sgid = gids->sgid,
		                             .dlid = htons(lid_of_host(&host)),
		                             .slid = htons(adapter_lid()),
		                             .hop_limit = HOP_LIMIT,
		                             .traffic_class = id->type_of_service,
		                             .reversible = 1,
		                             .numb_path = 1,
		                             .pkey = DEFAULT_PKEY,
		                             .mtu_selector = SELECTOR_EXACTLY,
		                             .mtu = IBV_MTU_4096,
		                             .rate_selector = SELECTOR_EXACTLY,
		                             .rate = IBV_RATE_100_GBPS,
		                             .packet_life_time_selector = SELECTOR_EXACTLY,
		                             .packet_life_time = PACKET_LIFE };
	id->public.route.path_rec = &id->path;
	id->public.route.num_paths = 1;
}

struct ibv_ah_attr route_ah_attr(const struct id *id)
{
	const struct rdma_ib_addr *gids = &id->public.route.addr.addr.ibaddr;
	int index = adapter_gid_index(&gids->sgid);
	return (struct ibv_ah_attr){ .grh = { .dgid = gids->dgid,
		                              .flow_label = ntohl(id->path.flow_label),
		                              .sgid_index = (uint8_t)(index < 0 ? 0 : index),
		                              .hop_limit = id->path.hop_limit,
		                              .traffic_class = id->path.traffic_class },
		                     .dlid = ntohs(id->path.dlid),
		                     .sl = id->path.sl,
		                     .is_global = true,
		                     .port_num = ADAPTER_PORT };
}

static int resolve_route(struct id *id)
{
	if (id->state != ID_HAS_ADDRESS)
		return id_refuse(id, "rdma_resolve_route");
	if (!event_post(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0))
		return -ENOMEM;
	route_make(id);
	id->state = ID_HAS_ROUTE;
	return 0;
}

int shunt_cm_resolve_route(struct rdma_cm_id *public)
{
	struct id *id = id_of(public);
	int error = manager_enter(id->epoch);
	return error ? error : event_await(id, manager_leave(resolve_route(id)));
}

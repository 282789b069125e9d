/* Datagrams over an RDMA device, in the format of stock rsockets. Each UDP packet names its sender's queue pair, and
 * the receiver replies with its own. Datagrams stay on UDP until the route to the peer has been resolved too. Nothing
 * tells a sender that a queue pair has gone, so one datagram a second still goes by UDP as a check. If that gets no
 * reply, all datagrams go by UDP again. */
#include "base/clock.h"
#include "core/datagram/datagram.h"

#define CHECK_PERIOD SECOND

enum { QUEUE_PAIR_MASK = 0xffffff };

struct packet_header {
	uint8_t ip_version, length;
	uint16_t port;
	union {
		struct in_addr v4;
		struct {
			uint32_t flow;
			struct in6_addr address;
		} v6;
	};
};
_Static_assert(sizeof(struct packet_header) == PACKET_HEADER_V6, "the layout is the wire format");

static struct device_port *port_for(struct datagram *datagram, const union ip_address *source)
{
	const uint32_t *number = datagram->sock->options.number;
	struct device_port *port = datagram->ports;
	while (port < datagram->ports + datagram->port_count && !ip_address_same_host(&port->source, source))
		port++;
	if (port == datagram->ports + DEVICE_PORTS_MAX)
		return NULL;
	if (port < datagram->ports + datagram->port_count)
		return port->ud ? port : NULL;
	datagram->port_count++;
	*port = (struct device_port){ .source = *source };
	int error = ud_open(*source, number[OPTION_SEND_QUEUE], number[OPTION_RECEIVE_QUEUE], number[OPTION_INLINE],
	                    &port->ud);
	if (!error && (error = sys_epoll_ctl(datagram->waiter.epoll_fd, EPOLL_CTL_ADD, ud_descriptor(port->ud),
	                                     EPOLLIN | EPOLLET, 0)) != 0) {
		ud_close(port->ud);
		port->ud = NULL;
	}
	if (error)
		log_line(LOG_INFO, "datagrams stay on UDP, since RDMA failed: %s",
		         error == -EDQUOT ? "the locked-memory limit is too low" : error_text(error));
	else
		ud_arm(port->ud); /* for any thread that is already asleep */
	return error ? NULL : port;
}

static struct device_port *choose_port(struct datagram *datagram, const struct destination *destination)
{
	unsigned paths = datagram->sock->options.paths;
	union ip_address to = ip_address_unmapped(destination->address);
	if (!(paths & path_bit(PATH_RDMA)) || destination->may_be_multicast || ip_address_is_loopback(&to) ||
	    fabric_probe() != 0)
		return NULL;
	datagram_bind_if_unbound(datagram);
	union ip_address bound = ip_address_unmapped(ip_address_of_socket(datagram->sock->handle.fd));
	union ip_address source = ip_address_is_any(&bound) ? ip_address_towards(&to) : bound;
	source.v4.sin_port = bound.v4.sin_port;
	bool has_better = (paths & path_bit(PATH_SHM)) && ip_address_same_host(&source, &to);
	return has_better || !source.any.sa_family ? NULL : port_for(datagram, &source);
}

uint32_t device_queue_pair(struct datagram *datagram, struct destination *destination)
{
	if (!destination->has_chosen_port)
		destination->port = choose_port(datagram, destination);
	destination->has_chosen_port = true;
	return destination->port ? ud_number(destination->port->ud) : 0;
}

/* Starts to resolve the destination's route, unless that has been done. Returns the route's status. */
static int find_route(struct datagram *datagram, struct destination *destination)
{
	if (destination->route)
		return ud_route_status(destination->route);
	uint8_t type_of_service = (uint8_t)socket_int_option(datagram->sock->handle.fd, IPPROTO_IP, IP_TOS);
	int error = ud_find_route(destination->port->ud, ip_address_unmapped(destination->address), type_of_service,
	                          &destination->route);
	return error ? error : -EINPROGRESS;
}

bool device_reaches(const struct destination *destination)
{
	return destination->queue_pair && ud_route_status(destination->route) == 0;
}

void device_take_header(struct datagram *datagram, const struct udp_header *header)
{
	uint32_t peer_number = ntohl(header->queue_pair) & QUEUE_PAIR_MASK;
	struct destination *destination = peer_number ? datagram_destination(datagram, &datagram->next_from) : NULL;
	uint32_t own_number = destination ? device_queue_pair(datagram, destination) : 0;
	if (!own_number)
		return;
	int status = find_route(datagram, destination);
	if (status != 0 && status != -EINPROGRESS) {
		destination->port = NULL;
		return;
	}
	destination->queue_pair = peer_number;
	destination->awaits_reply = false;
	destination->check_at = deadline_after(CHECK_PERIOD);
	if (header->operation == UDP_DATA)
		datagram_send_by_udp(datagram, &destination->address, UDP_REPLY, own_number, iov_of_buffer(NULL, 0));
}

/* Reads the UDP socket for the peer's reply, which a program that only sends would never read. */
static void look_for_reply(struct datagram *datagram)
{
	if (!datagram->has_next && datagram_take_from_kernel(datagram) && datagram->has_next)
		sock_changed(datagram->sock);
}

bool device_send(struct datagram *datagram, struct destination *destination, struct iov_cursor from)
{
	if (!device_queue_pair(datagram, destination))
		return false;
	if (destination->awaits_reply)
		look_for_reply(datagram);
	if (!device_reaches(destination) || time_until(destination->check_at) == 0) {
		destination->queue_pair = destination->awaits_reply ? 0 : destination->queue_pair;
		destination->awaits_reply = true;
		destination->check_at = deadline_after(CHECK_PERIOD);
		return false;
	}
	const union ip_address *source = &destination->port->source;
	struct packet_header header = { 6, PACKET_HEADER_V6, source->v6.sin6_port,
		                        .v6 = { source->v6.sin6_flowinfo, source->v6.sin6_addr } };
	if (source->any.sa_family == AF_INET)
		header = (struct packet_header){ 4, PACKET_HEADER_V4, source->v4.sin_port, .v4 = source->v4.sin_addr };
	return ud_send(destination->port->ud, destination->route, destination->queue_pair, &header, header.length,
	               from);
}

static void take_packet(struct datagram *datagram, size_t size)
{
	struct packet_header header;
	memcpy(&header, datagram->next, sizeof header);
	union ip_address from = { .v6 = { AF_INET6, header.port, 0, header.v6.address, 0 } };
	if (header.ip_version == 4)
		from = (union ip_address){ .v4 = { AF_INET, header.port, header.v4, { 0 } } };
	if (size < header.length || header.length != (header.ip_version == 4 ? PACKET_HEADER_V4 : PACKET_HEADER_V6) ||
	    (header.ip_version != 4 && (header.ip_version != 6 || datagram->sock->family != AF_INET6)))
		return;
	datagram->next_from = ip_address_for_family(from, datagram->sock->family);
	datagram_set_next(datagram, header.length, size);
}

void device_receive(struct datagram *datagram)
{
	for (size_t i = 0; i < datagram->port_count; i++) {
		struct ud_port *port = datagram->ports[(datagram->received + i) % datagram->port_count].ud;
		for (size_t size; port && !datagram->has_next && (size = ud_receive(port, datagram->next)) > 0;)
			take_packet(datagram, size);
	}
}

void device_arm(struct datagram *datagram)
{
	for (size_t i = 0; i < datagram->port_count; i++)
		if (datagram->ports[i].ud && ud_arm(datagram->ports[i].ud))
			sock_doorbell_taken(datagram->sock);
}

void device_close_ports(struct datagram *datagram)
{
	for (size_t i = 0; i < datagram->port_count; i++)
		if (datagram->ports[i].ud)
			ud_close(datagram->ports[i].ud);
	datagram->port_count = 0;
}

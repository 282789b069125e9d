/* Port spaces. On one host a port is an abstract Unix socket name, which the kernel frees when its process ends:
 *
 *   shunt0/SPACE/PORT/HOST/SHARE
 *
 * HOST is an address or a wildcard. A datagram socket of that name is a claim, and a stream socket is a listener. SHARE
 * is 0 for an id that has the address to itself. Ids with RDMA_OPTION_ID_REUSEADDR take the other indexes. */
#include <arpa/inet.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/own_fd.h"
#include "core/cm/manager.h"

/* With the default offset, these map to TCP ports that need no privilege. */
enum { FIRST_FREE_PORT = 32768, FREE_PORTS = 22768 };
/* An id that finds every share index taken still shares the port, but holds no name that others can see. */
enum { SHARE_INDEXES = 5, SPACE_STRIDE = 10000 };

static const char any_family[] = "*";

struct port_name {
	struct sockaddr_un address;
	socklen_t size;
};

static struct port_name name_for(enum rdma_port_space space, const union ip_address *address, const char *host_text,
                                 int share_index)
{
	struct port_name port_name = { .address.sun_family = AF_UNIX };
	int length = snprintf(port_name.address.sun_path + 1, sizeof port_name.address.sun_path - 1,
	                      "shunt0/%x/%u/%s/%d", space, ntohs(address->v4.sin_port), host_text, share_index);
	port_name.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
	return port_name;
}

static const char *wildcard_of(const union ip_address *address)
{
	return ip_address_unmapped(*address).any.sa_family == AF_INET ? "*4" : "*6";
}

static const char *host_text_of(const union ip_address *address, char out[HOST_TEXT_MAX])
{
	const union ibv_gid gid = gid_of_address(address);
	return inet_ntop(AF_INET6, &gid, out, HOST_TEXT_MAX);
}

static int open_named(struct id *id, int type, const struct claim *claim)
{
	const struct port_name port_name = name_for(id->public.ps, source_of(id), claim->host_text, claim->share_index);
	int fd = own_fd_private(sys(SYS_socket, AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK));
	int error = fd < 0 ? fd : sys(SYS_bind, fd, &port_name.address, port_name.size);
	if (error)
		own_fd_close(&fd);
	return error ? error : fd;
}

/* Whether another id's claim on `host_text` conflicts with `own`. */
static bool is_taken(struct id *id, const struct claim *own, int probe, const char *host_text)
{
	for (int share_index = 0; share_index < (own->share_index ? 1 : SHARE_INDEXES); share_index++) {
		const struct port_name port_name = name_for(id->public.ps, source_of(id), host_text, share_index);
		if ((share_index != own->share_index || strcmp(host_text, own->host_text) != 0) &&
		    sys(SYS_connect, probe, &port_name.address, port_name.size) == 0)
			return true;
	}
	return false;
}

static bool is_any_address_taken(struct id *id, const struct claim *own, int probe)
{
	union ip_address address = { .v6.sin6_family = AF_INET6 };
	char host_text[HOST_TEXT_MAX];
	union ibv_gid gid;
	for (uint32_t index = 1; shunt_adapter_gid(ADAPTER_PORT, index, &gid) == 0; index++) {
		memcpy(&address.v6.sin6_addr, &gid, sizeof gid);
		if ((!id->is_family_only || strcmp(wildcard_of(&address), own->host_text) == 0) &&
		    is_taken(id, own, probe, host_text_of(&address, host_text)))
			return true;
	}
	return false;
}

static int find_clash(struct id *id, const struct claim *own)
{
	int error = 0, probe = sys(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC);
	if (probe < 0)
		return probe;
	if (is_taken(id, own, probe, any_family) || is_taken(id, own, probe, wildcard_of(source_of(id))) ||
	    (!id->is_family_only && (is_taken(id, own, probe, "*4") || is_taken(id, own, probe, "*6"))) ||
	    (ip_address_is_any(source_of(id)) && is_any_address_taken(id, own, probe)))
		error = -EADDRNOTAVAIL;
	else if (is_taken(id, own, probe, own->host_text))
		error = -EADDRINUSE;
	sys_close(probe);
	return error;
}

static int rank_of(enum rdma_port_space space)
{
	return space == RDMA_PS_TCP ? 0 : space == RDMA_PS_UDP ? 1 : space == RDMA_PS_IB ? 2 : 3;
}

static uint8_t *kept_byte(struct id *id)
{
	return &cm.kept_ports[rank_of(id->public.ps)][source_of(id)->v4.sin_port / 8];
}

static uint8_t kept_bit(struct id *id)
{
	return (uint8_t)(1 << source_of(id)->v4.sin_port % 8);
}

/* Nothing finds a connection by its source port, so another process that takes the same does no harm. */
void port_keep_in_process(struct id *id)
{
	if (!id->has_chosen_port || id->reuses_address)
		return;
	own_fd_close(&id->claim.fd);
	*kept_byte(id) |= kept_bit(id);
	id->is_port_kept_in_process = true;
}

void port_release(struct id *id)
{
	own_fd_close(&id->claim.fd);
	if (id->is_port_kept_in_process)
		*kept_byte(id) &= (uint8_t)~kept_bit(id);
	id->is_port_kept_in_process = false;
}

/* Binds the name before checking for conflicts, so that of two racing ids at least one sees the other. */
static int try_claim(struct id *id, struct claim claim)
{
	if (*kept_byte(id) & kept_bit(id))
		return ip_address_is_any(source_of(id)) ? -EADDRNOTAVAIL : -EADDRINUSE;
	while ((claim.fd = open_named(id, SOCK_DGRAM, &claim)) == -EADDRINUSE && claim.share_index > 0 &&
	       claim.share_index < SHARE_INDEXES - 1)
		claim.share_index++;
	if (claim.fd == -EADDRINUSE && claim.share_index == 0)
		return ip_address_is_any(source_of(id)) ? -EADDRNOTAVAIL : -EADDRINUSE;
	int error = claim.fd < 0 && claim.fd != -EADDRINUSE ? claim.fd : find_clash(id, &claim);
	if (error)
		own_fd_close(&claim.fd);
	else
		id->claim = claim;
	return error;
}

static int claim_free_port(struct id *id, struct claim claim)
{
	uint32_t start = 0;
	int error = -EADDRINUSE;
	sys_random(&start, sizeof start);
	id->has_chosen_port = true;
	for (uint32_t i = 0; i < FREE_PORTS && (error == -EADDRINUSE || error == -EADDRNOTAVAIL); i++) {
		source_of(id)->v4.sin_port = htons((uint16_t)(FIRST_FREE_PORT + (start + i) % FREE_PORTS));
		error = try_claim(id, claim);
	}
	return error == -EADDRINUSE ? -EADDRNOTAVAIL : error;
}

int port_claim(struct id *id, bool is_shared)
{
	const union ip_address *address = source_of(id);
	struct claim claim = { .share_index = 0 };
	if (ip_address_is_any(address))
		snprintf(claim.host_text, sizeof claim.host_text, "%s",
		         id->is_family_only ? wildcard_of(address) : any_family);
	else
		host_text_of(address, claim.host_text);
	int error = address->v4.sin_port ? 0 : claim_free_port(id, claim);
	if (error)
		return error;
	claim.share_index = is_shared;
	bool had_claim = id->claim.fd >= 0;
	if (had_claim && !claim.share_index == !id->claim.share_index &&
	    strcmp(claim.host_text, id->claim.host_text) == 0)
		return 0;
	own_fd_close(&id->claim.fd);
	if ((error = try_claim(id, claim)) != 0 && had_claim)
		id->claim.fd = open_named(id, SOCK_DGRAM, &id->claim);
	return error;
}

int port_listen(struct id *id)
{
	int fd = open_named(id, SOCK_STREAM, &id->claim);
	int error = fd < 0 ? fd : sys(SYS_listen, fd, INT_MAX);
	if (error)
		own_fd_close(&fd);
	return error ? error : fd;
}

int port_dial(enum rdma_port_space space, const union ip_address *address)
{
	char exact[HOST_TEXT_MAX];
	const char *const host_texts[] = { host_text_of(address, exact), wildcard_of(address), any_family };
	int fd = own_fd_private(sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK));
	int error = fd < 0 ? fd : -ECONNREFUSED;
	for (size_t i = 0; i < COUNT_OF(host_texts) && error == -ECONNREFUSED; i++) {
		const struct port_name port_name = name_for(space, address, host_texts[i], 0);
		error = sys(SYS_connect, fd, &port_name.address, port_name.size);
	}
	if (error)
		own_fd_close(&fd);
	return error ? error : fd;
}

union ip_address port_between_hosts(enum rdma_port_space space, union ip_address address)
{
	address.v4.sin_port =
		htons((uint16_t)(ntohs(address.v4.sin_port) + settings()->port_offset + rank_of(space) * SPACE_STRIDE));
	return ip_address_unmapped(address);
}

/* An rdma_getaddrinfo that needs no RDMA device. It resolves a name to an IP address, and adds a route only if
 * rdma-core knows one. */
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "faces/rsocket/face.h"

static bool copy_of(void *pointer_out, const void *bytes, size_t size)
{
	void *copy = malloc(size);
	if (copy)
		memcpy(copy, bytes, size);
	memcpy(pointer_out, &copy, sizeof copy);
	return copy != NULL;
}

/* Copies `from` to *to, unless *to is already set. Returns false if memory has run out. */
static bool set_address(struct sockaddr **to, socklen_t *to_size, const struct sockaddr *from, socklen_t size)
{
	if (*to || !from || size == 0)
		return true;
	*to_size = size;
	return copy_of(to, from, size);
}

static bool is_datagram(const struct rdma_addrinfo *hints)
{
	if (hints->ai_qp_type)
		return hints->ai_qp_type == IBV_QPT_UD;
	return hints->ai_port_space == RDMA_PS_UDP || hints->ai_port_space == RDMA_PS_IPOIB;
}

static int resolve(const char *node, const char *service, const struct rdma_addrinfo *hints, struct rdma_addrinfo *out)
{
	bool passive = hints->ai_flags & RAI_PASSIVE;
	struct addrinfo *found;
	const struct addrinfo question = {
		.ai_flags = (passive ? AI_PASSIVE : 0) | (hints->ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
		.ai_family = hints->ai_family,
		.ai_socktype = is_datagram(hints) ? SOCK_DGRAM : SOCK_STREAM,
	};
	int error = getaddrinfo(node, service, &question, &found);
	if (error)
		return error;
	out->ai_family = found->ai_family;
	bool copied = passive ? set_address(&out->ai_src_addr, &out->ai_src_len, found->ai_addr, found->ai_addrlen)
	                      : set_address(&out->ai_dst_addr, &out->ai_dst_len, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return copied ? 0 : EAI_MEMORY;
}

static void free_all(struct rdma_addrinfo *info)
{
	for (struct rdma_addrinfo *next; info; info = next) {
		next = info->ai_next;
		free(info->ai_src_addr);
		free(info->ai_dst_addr);
		free(info->ai_src_canonname);
		free(info->ai_dst_canonname);
		free(info->ai_route);
		free(info->ai_connect);
		free(info);
	}
}

int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
                     struct rdma_addrinfo **res)
{
	static const struct rdma_addrinfo no_hints;
	if (!res || (!node && !service && !hints))
		return int_or_errno(-EINVAL);
	hints = hints ? hints : &no_hints;
	struct rdma_addrinfo *info = calloc(1, sizeof *info);
	if (!info)
		return int_or_errno(-ENOMEM);
	info->ai_flags = hints->ai_flags;
	info->ai_family = hints->ai_family;
	info->ai_qp_type = hints->ai_qp_type ? hints->ai_qp_type : is_datagram(hints) ? IBV_QPT_UD : IBV_QPT_RC;
	info->ai_port_space = hints->ai_port_space ? hints->ai_port_space
	                      : is_datagram(hints) ? RDMA_PS_UDP
	                                           : RDMA_PS_TCP;
	int error = node || service ? resolve(node, service, hints, info) : 0;
	if (!error && !(set_address(&info->ai_src_addr, &info->ai_src_len, hints->ai_src_addr, hints->ai_src_len) &&
	                set_address(&info->ai_dst_addr, &info->ai_dst_len, hints->ai_dst_addr, hints->ai_dst_len)))
		error = EAI_MEMORY;
	if (!error && info->ai_dst_addr && !(hints->ai_flags & (RAI_PASSIVE | RAI_NOROUTE)))
		info->ai_route = shunt_sock_find_route(info->ai_src_addr, info->ai_src_len, info->ai_dst_addr,
		                                       info->ai_dst_len, &info->ai_route_len);
	if (error)
		free_all(info);
	else
		*res = info;
	return error;
}

void rdma_freeaddrinfo(struct rdma_addrinfo *res)
{
	free_all(res);
}

/* A library to preload into stock udpong. It works around two faults of stock librdmacm, and changes nothing that is
 * sent to a peer. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <poll.h>
#include <rdma/rsocket.h>

enum { GIDS_MAX = 16, HOP_LIMIT = 64 };

/* Stock makes an address handle for its own queue pair from the port's LID alone. RoCE has no LIDs and refuses that, so
 * this adds the port's GID. */
struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *wanted)
{
	__typeof__(ibv_create_ah) *create = dlvsym(RTLD_NEXT, "ibv_create_ah", "IBVERBS_1.1");
	struct ibv_ah_attr routed = *wanted;
	union ibv_gid gid;
	for (uint8_t i = 0; i < GIDS_MAX && !routed.is_global; i++) {
		if (ibv_query_gid(domain->context, routed.port_num, i, &gid) != 0 ||
		    !IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&gid))
			continue;
		routed.is_global = 1;
		routed.grh = (struct ibv_global_route){ .dgid = gid, .sgid_index = i, .hop_limit = HOP_LIMIT };
	}
	return create(domain, &routed);
}

/* In rdma-core 44, a time-out that passes before rpoll has gone to sleep can make a later call spin for ever. A call
 * that does not wait avoids that code, so this sleeps between such calls. */
int rpoll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	__typeof__(rpoll) *look = dlvsym(RTLD_NEXT, "rpoll", "RDMACM_1.0");
	int ready;
	for (int slept_ms = 0; (ready = look(fds, count, 0)) == 0 && slept_ms != timeout_ms; slept_ms++)
		poll(NULL, 0, 1);
	return ready;
}

/* Making and destroying objects in ways that a device refuses. */
#include <sys/mman.h>

#include "ends.h"

static void destroy_in_use(int variant)
{
	(void)variant;
	open_end(&a, (struct shape){ .has_srq = true });
	say_error("pd", ibv_dealloc_pd(a.pd));
	say_error("cq", ibv_destroy_cq(a.cq));
	say_error("srq", ibv_destroy_srq(a.srq));
	say_error("channel", ibv_destroy_comp_channel(a.channel));
}

static void free_domain_of_one(int is_handle)
{
	open_end(&a, (struct shape){ 0 });
	struct ibv_pd *domain = ibv_alloc_pd(a.context);
	struct ibv_ah_attr ah_attr = ah_attr_to_host(a.context);
	NEED(domain);
	void *user =
		is_handle ? (void *)ibv_create_ah(domain, &ah_attr) : (void *)ibv_reg_mr(domain, a.bytes, SMALL, 0);
	NEED(user);
	say_error("pd", ibv_dealloc_pd(domain));
	say_error("user", is_handle ? ibv_destroy_ah(user) : ibv_dereg_mr(user));
	say_error("pd", ibv_dealloc_pd(domain));
}

static void try_region(const char *what, void *start, int rights)
{
	struct ibv_mr *region = ibv_reg_mr(a.pd, start, 4096, rights);
	say_made(what, region);
	if (region)
		ibv_dereg_mr(region);
}

static void register_wrongly(int variant)
{
	(void)variant;
	open_end(&a, (struct shape){ 0 });
	void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	try_region("remote-write-alone", a.bytes, IBV_ACCESS_REMOTE_WRITE);
	try_region("atomic-alone", a.bytes, IBV_ACCESS_REMOTE_ATOMIC);
	try_region("remote-read-alone", a.bytes, IBV_ACCESS_REMOTE_READ);
	try_region("relaxed", a.bytes, IBV_ACCESS_RELAXED_ORDERING);
	try_region("read-only-page", page, IBV_ACCESS_LOCAL_WRITE);
	mprotect(page, 4096, PROT_NONE);
	try_region("forbidden-page", page, 0);
	try_region("null", NULL, 0);
}

static void try_queue_pair(const char *what, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr wanted = wanted_by(&a);
	wanted.cap = cap;
	struct ibv_qp *made = ibv_create_qp(a.pd, &wanted);
	say_made(what, made);
	if (made)
		ibv_destroy_qp(made);
}

static void exceed_limits(int variant)
{
	(void)variant;
	struct ibv_device_attr device;
	open_end(&a, (struct shape){ 0 });
	NEED(ibv_query_device(a.context, &device) == 0);
	uint32_t requests = (uint32_t)device.max_qp_wr + 1, entries = (uint32_t)device.max_sge + 1;
	try_queue_pair("sends", (struct ibv_qp_cap){ requests, 1, 1, 1, 0 });
	try_queue_pair("receives", (struct ibv_qp_cap){ 1, requests, 1, 1, 0 });
	try_queue_pair("gather", (struct ibv_qp_cap){ 1, 1, entries, 1, 0 });
	try_queue_pair("scatter", (struct ibv_qp_cap){ 1, 1, 1, entries, 0 });
	try_queue_pair("inline", (struct ibv_qp_cap){ 1, 1, 1, 1, 1 << 20 });
	try_queue_pair("nothing", (struct ibv_qp_cap){ 0 });
	say_made("empty-cq", ibv_create_cq(a.context, 0, NULL, NULL, 0));
	say_made("huge-cq", ibv_create_cq(a.context, device.max_cqe + 1, NULL, NULL, 0));
	say_made("vector", ibv_create_cq(a.context, 1, NULL, NULL, a.context->num_comp_vectors));
	say_made("empty-srq", ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){ .attr = { 0, 1, 0 } }));
	say_made("huge-srq", ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){
							  .attr = { (uint32_t)device.max_srq_wr + 1, 1, 0 } }));
}

static void query(int variant)
{
	(void)variant;
	struct ibv_port_attr port;
	union ibv_gid gid;
	__be16 key = 0;
	open_end(&a, (struct shape){ 0 });
	struct ibv_ah_attr ah_attr = ah_attr_to_host(a.context);
	say_error("port-9", ibv_query_port(a.context, 9, &port));
	say_error("port-1", ibv_query_port(a.context, 1, &port));
	say("%s", ibv_port_state_str(port.state));
	say("gid-past-table=%d", ibv_query_gid(a.context, 1, port.gid_tbl_len, &gid));
	say_result("pkey", ibv_query_pkey(a.context, 1, 0, &key));
	say("%#x", be16toh(key));
	ah_attr.port_num = 9;
	say_whether("handle-on-port-9", ibv_create_ah(a.pd, &ah_attr));
}

static void join_group(int variant)
{
	(void)variant;
	const union ibv_gid group = { .raw = { 0xff, 0x01, [15] = 0x42 } };
	open_end(&a, (struct shape){ .type = IBV_QPT_UD });
	open_end(&b, (struct shape){ 0 });
	advance(&a, IBV_QPS_RTS, 0);
	say_error("reliable", ibv_attach_mcast(b.qp, &group, 0));
	say_error("leave", ibv_detach_mcast(a.qp, &group, 0));
	say_error("join", ibv_attach_mcast(a.qp, &group, 0));
	say_error("destroy", ibv_destroy_qp(a.qp));
	say_error("leave", ibv_detach_mcast(a.qp, &group, 0));
}

const struct conformance_case object_cases[] = {
	{ "object.in-use", destroy_in_use, 0, NULL },
	{ "object.domain-of-region", free_domain_of_one, false, NULL },
	{ "object.domain-of-handle", free_domain_of_one, true, NULL },
	{ "object.regions", register_wrongly, 0, NULL },
	{ "object.limits", exceed_limits, 0, NULL },
	{ "object.queries", query, 0, NULL },
	{ "object.groups", join_group, 0, NULL },
	{ 0 },
};

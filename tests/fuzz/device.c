/* The software device's packets, its connection manager's messages, and its identity message. The device talks to
 * itself over a wire that damages, repeats and drops what it carries. Nothing is dialed. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/iov.h"
#include "core/adapter/adapter.h"
#include "core/adapter/api.h"
#include "core/adapter/packet.h"
#include "core/adapter/peers.h"
#include "core/adapter/queue_pair.h"
#include "core/cm/api.h"
#include "fuzz/harness/service.h"
#include "fuzz/harness/target.h"

enum { WIRE_MAX = 256, PACKET_MAX = PIECE_SIZE + 256, REGION_SIZE = PIECE_SIZE + 4 * KIB, MARGIN = 64 };
enum { DEPTH = 16, IDS_MAX = 16, QKEY = 7, REQUESTS_MAX = 4096 };
enum { REMOTE_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC };
enum role { OPEN, LOCAL, READ_ONLY, OTHER_DOMAIN, ROLES };

static struct input *script;
static struct peer *self;
static struct ibv_context *context;
static struct ibv_pd *domains[2];
static struct ibv_mr *regions[ROLES];

/* ---- The wire ---- */

static struct carried {
	char *bytes;
	size_t size;
} wire[WIRE_MAX];
static size_t wire_added, wire_taken;

int __wrap_adapter_start(void)
{
	return 0;
}

int __wrap_peer_send(struct peer *peer, const struct iovec *pieces, size_t count)
{
	struct iov_cursor from;
	require(iov_of_vector(&from, pieces, count) && from.left <= PACKET_MAX);
	if (peer != self || wire_added - wire_taken == WIRE_MAX)
		return 0;
	struct carried *packet = &wire[wire_added++ % WIRE_MAX];
	*packet = (struct carried){ malloc(from.left), from.left };
	iov_gather(&from, packet->bytes, packet->size);
	return 0;
}

bool __wrap_peer_send_or_queue(struct peer *peer, const void *packet, size_t size)
{
	__wrap_peer_send(peer, &(struct iovec){ (void *)packet, size }, 1);
	return true;
}

static void hand_to_device(const struct carried *packet)
{
	size_t size =
		take_below(script, 4) == 1 && take_misbehaviour(script) ? take_size(script, PACKET_MAX) : packet->size;
	char *bytes = calloc(size, 1);
	require(bytes);
	memcpy(bytes, packet->bytes, min_size(size, packet->size));
	maybe_damage(script, bytes, min_size(size, take_flag(script) ? sizeof(struct packet) : 80));
	adapter_enter_unbiased(NULL);
	if (bytes[0] == PACKET_MANAGER)
		peer_manager->take_packet(self, bytes, size);
	else if (size >= sizeof(struct packet))
		queue_pairs_take_packet(self, (const struct packet *)bytes, bytes + sizeof(struct packet),
		                        size - sizeof(struct packet));
	adapter_leave();
	free(bytes);
}

static void carry(size_t most)
{
	for (; most > 0 && wire_taken < wire_added; most--) {
		const struct carried packet = wire[wire_taken++ % WIRE_MAX];
		for (size_t times = take_misbehaviour(script) ? take_below(script, 3) : 1; times > 0; times--)
			hand_to_device(&packet);
		free(packet.bytes);
	}
}

/* ---- Queue pairs ---- */

static struct side {
	struct ibv_qp *pair;
	size_t posted[2], completed[2]; /* sends, then receives */
} sides[2];
static struct ibv_cq *queue;
static struct ibv_ah *address_handle;

static void connect_pair(struct ibv_qp *pair, uint32_t other)
{
	const bool is_rc = pair->qp_type == IBV_QPT_RC, is_ud = pair->qp_type == IBV_QPT_UD;
	struct ibv_qp_attr wanted = { .path_mtu = IBV_MTU_4096,
		                      .qkey = QKEY,
		                      .rq_psn = SEQUENCE_MASK - 4,
		                      .sq_psn = SEQUENCE_MASK - 4,
		                      .dest_qp_num = other,
		                      .ah_attr = { .dlid = adapter_lid(), .port_num = ADAPTER_PORT },
		                      .max_rd_atomic = ADAPTER_READS_MAX,
		                      .max_dest_rd_atomic = ADAPTER_READS_MAX,
		                      .port_num = ADAPTER_PORT,
		                      .timeout = 14,
		                      .retry_cnt = 7 };
	wanted.qp_access_flags = take_below(script, 8) == 1 ? take_byte(script) & REMOTE_RIGHTS : REMOTE_RIGHTS;
	wanted.rnr_retry = take_flag(script) ? 7 : 1;
	const unsigned masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | (is_ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS),
		[IBV_QPS_RTR] = (is_ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
		                (is_rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0),
		[IBV_QPS_RTS] =
			IBV_QP_SQ_PSN |
			(is_rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0),
	};
	for (wanted.qp_state = IBV_QPS_INIT; wanted.qp_state <= IBV_QPS_RTS; wanted.qp_state++)
		require(shunt_adapter_modify_qp(pair, &wanted, IBV_QP_STATE | masks[wanted.qp_state]) == 0);
}

/* At the region's end, so that one byte too many is in the margin. */
static struct ibv_sge piece_of(enum role role, size_t size)
{
	return (struct ibv_sge){ (uintptr_t)regions[role]->addr + REGION_SIZE - size, (uint32_t)size,
		                 regions[role]->lkey };
}

static void post_receive(struct side *side)
{
	struct ibv_sge piece =
		piece_of(LOCAL, take_below(script, 8) == 1 ? take_size(script, REGION_SIZE) : REGION_SIZE);
	struct ibv_recv_wr request = { .wr_id = side->posted[1] << 1 | 1, .sg_list = &piece, .num_sge = 1 }, *refused;
	side->posted[1] += shunt_adapter_post_receive(side->pair, &request, &refused) == 0;
}

static void post_send(struct side *side, const struct side *other)
{
	enum ibv_wr_opcode opcode = (enum ibv_wr_opcode)take_below(script, IBV_WR_ATOMIC_FETCH_AND_ADD + 1);
	enum role role = take_below(script, 8) == 1 ? (enum role)take_below(script, ROLES) : OPEN;
	bool is_atomic = opcode >= IBV_WR_ATOMIC_CMP_AND_SWP;
	size_t size = is_atomic ? sizeof(uint64_t) : take_size(script, REGION_SIZE + 1) - 1;
	struct ibv_sge local = piece_of(LOCAL, size), remote = piece_of(role, size);
	struct ibv_send_wr request = { .wr_id = side->posted[0] << 1,
		                       .sg_list = &local,
		                       .num_sge = 1,
		                       .opcode = opcode },
			   *refused;
	if (side->pair->qp_type == IBV_QPT_UD) {
		request.wr.ud.ah = address_handle;
		request.wr.ud.remote_qpn = other->pair->qp_num;
		request.wr.ud.remote_qkey = QKEY;
	} else if (is_atomic) {
		request.wr.atomic.remote_addr = remote.addr;
		request.wr.atomic.rkey = regions[role]->rkey;
		request.wr.atomic.compare_add = 1;
	} else {
		request.wr.rdma.remote_addr = remote.addr;
		request.wr.rdma.rkey = regions[role]->rkey;
	}
	side->posted[0] += shunt_adapter_post_send(side->pair, &request, &refused) == 0;
}

/* The device offers none on this wire. */
static void send_grant(const struct side *from, const struct side *to)
{
	const struct packet head = { .type = PACKET_GRANT, .to = to->pair->qp_num, .from = from->pair->qp_num };
	const struct packet_grant grant = { .key = take_byte(script) };
	__wrap_peer_send(self, (struct iovec[]){ { (void *)&head, sizeof head }, { (void *)&grant, sizeof grant } }, 2);
}

/* Each request completes once, and in order. */
static void take_completions(void)
{
	struct ibv_wc completion;
	while (shunt_adapter_poll(queue, 1, &completion) == 1) {
		struct side *side = &sides[completion.qp_num == sides[1].pair->qp_num];
		bool is_receive = completion.wr_id & 1;
		require(completion.wr_id >> 1 == side->completed[is_receive]++);
		require(completion.status <= IBV_WC_GENERAL_ERR &&
		        (completion.status != IBV_WC_BAD_RESP_ERR || script->has_damaged));
		require(completion.status != IBV_WC_SUCCESS || completion.byte_len <= REGION_SIZE);
	}
}

static void check_region(enum role role)
{
	const char *memory = (const char *)regions[role]->addr - MARGIN;
	require(memcmp(memory, pattern_at(0), MARGIN) == 0);
	require(memcmp(memory + MARGIN + REGION_SIZE, pattern_at(MARGIN + REGION_SIZE), MARGIN) == 0);
	require(role <= LOCAL || memcmp(memory + MARGIN, pattern_at(MARGIN), REGION_SIZE) == 0);
}

static void play_queue_pairs(enum ibv_qp_type type)
{
	struct ibv_ah_attr here = { .dlid = adapter_lid(), .is_global = take_flag(script), .port_num = ADAPTER_PORT };
	require(shunt_adapter_gid(ADAPTER_PORT, 0, &here.grh.dgid) == 0 &&
	        shunt_adapter_create_ah(domains[0], &here, &address_handle) == 0);
	require(shunt_adapter_create_cq(context, REQUESTS_MAX, NULL, NULL, 0, &queue) == 0);
	for (int i = 0; i < 2; i++) {
		struct ibv_qp_init_attr wanted = { .send_cq = queue,
			                           .recv_cq = queue,
			                           .cap = { DEPTH, DEPTH, 1, 1, 0 },
			                           .qp_type = type,
			                           .sq_sig_all = true };
		sides[i] = (struct side){ 0 };
		require(shunt_adapter_create_qp(domains[0], &wanted, 0, &sides[i].pair) == 0);
	}
	for (int i = 0; i < 2; i++)
		connect_pair(sides[i].pair, sides[!i].pair->qp_num);
	while (script->left > 0 && sides[0].posted[1] + sides[1].posted[1] < REQUESTS_MAX / 2) {
		size_t kind = take_below(script, 16), which = take_flag(script);
		if (kind < 4)
			post_send(&sides[which], &sides[!which]);
		else if (kind < 7)
			post_receive(&sides[which]);
		else if (kind < 13)
			carry(take_size(script, 8));
		else if (kind < 15)
			take_completions();
		else if (take_flag(script))
			send_grant(&sides[which], &sides[!which]);
		else
			service_fire(which);
	}
	for (int i = 0; i < 2; i++)
		require(shunt_adapter_modify_qp(sides[i].pair, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
		                                IBV_QP_STATE) == 0);
	take_completions();
	for (int i = 0; i < 2; i++)
		require(memcmp(sides[i].posted, sides[i].completed, sizeof sides[i].posted) == 0 &&
		        shunt_adapter_destroy_qp(sides[i].pair) == 0);
	require(shunt_adapter_destroy_cq(queue) == 0 && shunt_adapter_destroy_ah(address_handle) == 0);
	for (enum role role = 0; role < ROLES; role++)
		check_region(role);
}

/* ---- The connection manager ---- */

static struct rdma_event_channel *channel;
static struct rdma_cm_id *ids[IDS_MAX], *listener;
static const struct rdma_conn_param parameters = { .private_data = "private", .private_data_len = 8, .qp_num = 2 };

static void keep_id(size_t slot, struct rdma_cm_id *id)
{
	require(!ids[slot] || shunt_cm_destroy_id(ids[slot]) == 0);
	ids[slot] = id;
}

static void take_manager_event(void)
{
	struct rdma_cm_event *event;
	if (shunt_cm_next_event(channel, &event) != 0)
		return;
	const struct rdma_cm_event copy = *event;
	const struct rdma_conn_param *end_state = &event->param.conn;
	char data[UINT8_MAX + 1] = "";
	if (end_state->private_data)
		memcpy(data, end_state->private_data, end_state->private_data_len);
	require(copy.id->ps == RDMA_PS_UDP ||
	        (end_state->responder_resources <= ADAPTER_READS_MAX &&
	         end_state->initiator_depth <= ADAPTER_READS_MAX && end_state->qp_num <= QP_NUMBER_MASK));
	require(shunt_cm_acknowledge(event) == 0);
	if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		require(copy.listen_id == listener && (script->has_damaged || strcmp(data, "private") == 0));
		keep_id(take_below(script, IDS_MAX), copy.id);
		if (take_below(script, 4) != 1)
			shunt_cm_accept(copy.id, &parameters);
	} else if (copy.event == RDMA_CM_EVENT_CONNECT_RESPONSE && take_below(script, 4) != 1) {
		shunt_cm_establish(copy.id);
	}
}

static void connect_id(size_t slot)
{
	struct rdma_cm_id *id;
	require(shunt_cm_create_id(channel, NULL, listener->ps, 0, &id) == 0);
	keep_id(slot, id);
	require(shunt_cm_resolve_address(id, NULL, &listener->route.addr.src_addr) == 0 &&
	        shunt_cm_resolve_route(id) == 0);
	require(shunt_cm_connect(id, &parameters) == 0);
	service_turn();
}

static void act_on_id(size_t kind, size_t slot)
{
	if (kind == 0)
		connect_id(slot);
	else if (kind == 1 && ids[slot])
		shunt_cm_disconnect(ids[slot]);
	else if (kind == 2 && ids[slot])
		shunt_cm_reject(ids[slot], "no", 3, false);
	else if (kind == 3 && take_flag(script))
		keep_id(slot, NULL);
	else if (kind == 3)
		service_fire(slot);
}

static void play_manager(enum rdma_port_space space)
{
	const struct sockaddr_in loopback = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	require(shunt_cm_create_channel(&channel) == 0 && fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0);
	require(shunt_cm_create_id(channel, NULL, space, 0, &listener) == 0);
	require(shunt_cm_bind(listener, (const struct sockaddr *)&loopback) == 0 && shunt_cm_listen(listener, 2) == 0);
	while (script->left > 0) {
		size_t kind = take_below(script, 16);
		if (kind < 4)
			act_on_id(kind, take_below(script, IDS_MAX));
		else if (kind < 8)
			carry(take_size(script, 4));
		else
			take_manager_event();
	}
	for (size_t slot = 0; slot < IDS_MAX; slot++)
		keep_id(slot, NULL);
	require(shunt_cm_destroy_id(listener) == 0);
	shunt_cm_destroy_channel(channel);
}

/* ---- The identity message ---- */

static unsigned rejections;

int __wrap_shunt_connect(shunt_endpoint *endpoint, const char *uri)
{
	(void)endpoint;
	require(strncmp(uri, "shunt://127.0.0.1:", strlen("shunt://127.0.0.1:")) == 0);
	return -ECONNREFUSED;
}

int __wrap_shunt_reject(shunt_connection *connection)
{
	(void)connection;
	rejections++;
	return 0;
}

void __wrap_shunt_release(struct shunt_event *event)
{
	(void)event;
}

union ip_address __wrap_connection_peer_address(const shunt_connection *connection)
{
	(void)connection;
	return (union ip_address){ .v4 = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
}

int __wrap_endpoint_fetch(shunt_endpoint *endpoint, struct shunt_event **event)
{
	(void)endpoint, (void)event;
	return -EAGAIN;
}

/* No process confirms this dialer's token, so it is rejected whatever it says. */
static void play_caller(void)
{
	uint8_t pending[32] = { 'v', 'e', 'r', 'b', ADAPTER_VERSION, take_flag(script) };
	maybe_damage(script, pending, sizeof pending);
	size_t size = take_size(script, sizeof pending);
	char *data = malloc(size);
	require(data);
	struct shunt_event event = { .type = SHUNT_EVENT_REQUEST,
		                     .connection = (shunt_connection *)&rejections,
		                     .data = memcpy(data, pending, size),
		                     .size = size };
	rejections = 0;
	adapter_enter_unbiased(NULL);
	peer_connections_take_event(&event);
	adapter_leave();
	service_turn();
	require(rejections == 1);
	free(data);
}

static void run(struct input *input)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	script = input;
	take_fault_rate(input);
	size_t part = take_below(input, COUNT_OF(types) + 3);
	if (part < COUNT_OF(types))
		play_queue_pairs(types[part]);
	else if (part < COUNT_OF(types) + 2)
		play_manager(part == COUNT_OF(types) ? RDMA_PS_TCP : RDMA_PS_UDP);
	else
		play_caller();
	while (wire_taken < wire_added)
		free(wire[wire_taken++ % WIRE_MAX].bytes);
	require(self->references == 1);
}

static void set_up(void)
{
	static const unsigned rights[ROLES] = { IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS, IBV_ACCESS_LOCAL_WRITE,
		                                IBV_ACCESS_REMOTE_READ, IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS };
	static struct verbs_context model;
	const struct in6_addr host = this_host();
	setenv("SHUNT_PATH", "shm", true); /* which keeps the manager off TCP */
	shunt_cm_install();
	shunt_adapter_install(&model, NULL, 0);
	require(shunt_adapter_open(&context) == 0 && (self = peer_hold(&host, adapter.slot, 0)));
	for (int i = 0; i < 2; i++)
		require(shunt_adapter_create_domain(context, &domains[i]) == 0);
	for (enum role role = 0; role < ROLES; role++) {
		char *memory = malloc(REGION_SIZE + 2 * MARGIN);
		require(memory);
		memcpy(memory, pattern_at(0), REGION_SIZE + 2 * MARGIN);
		require(shunt_adapter_register(domains[role == OTHER_DOMAIN], memory + MARGIN, REGION_SIZE,
		                               (uintptr_t)memory + MARGIN, rights[role], &regions[role]) == 0);
	}
}

const struct target target = { .set_up = set_up, .run = run, .short_runs = 2000 };

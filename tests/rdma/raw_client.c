/* A client that speaks the rsockets protocol on plain verbs, and sends whatever it is told to, valid or not:
 *
 *   test-rdma-raw-client ADDRESS PORT VERSION CREDITS KEY_OFFSET WORD...
 *
 * VERSION, CREDITS and KEY_OFFSET go into its request; the offset is added to its ring's key. Each word is sent as a
 * message with no payload. It prints "rejected", or "disconnected" once the server has ended the connection. It shares
 * no code with shunt, so that the two cannot agree on a mistake. */
#include <endian.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { QUEUE = 64, HALF_RING = 4096, FIRST_WORD = 6, HAS_MAPPINGS = 2 };

struct entry {
	uint64_t address;
	uint32_t key, length;
};

struct conn_data {
	uint8_t version, flags;
	uint16_t credits;
	uint8_t zero[4];
	struct entry list, ring;
};

static struct {
	struct entry list[2];
	char ring[HALF_RING];
} memory;

static void require(int condition, const char *what)
{
	if (!condition) {
		perror(what);
		exit(1);
	}
}

static uint32_t number(const char *text)
{
	return (uint32_t)strtoul(text, NULL, 0);
}

static struct rdma_cm_id *open_endpoint(const char *address, const char *port)
{
	struct rdma_addrinfo *found, hints = { .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attributes = { .cap = { QUEUE, QUEUE, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	struct rdma_cm_id *id;
	require(rdma_getaddrinfo(address, port, &hints, &found) == 0, "rdma_getaddrinfo");
	require(rdma_create_ep(&id, found, NULL, &attributes) == 0, "rdma_create_ep");
	rdma_freeaddrinfo(found);
	struct ibv_recv_wr receive = { 0 }, *refused;
	for (int i = 0; i < QUEUE; i++)
		require(ibv_post_recv(id->qp, &receive, &refused) == 0, "ibv_post_recv");
	return id;
}

static void send_word(struct rdma_cm_id *id, const struct entry *list, uint32_t word)
{
	struct ibv_send_wr *refused, request = { .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
		                                 .imm_data = htobe32(word),
		                                 .wr.rdma = { be64toh(list->address), be32toh(list->key) } };
	require(ibv_post_send(id->qp, &request, &refused) == 0, "ibv_post_send");
}

int main(int argc, char **argv)
{
	require(argc >= FIRST_WORD, "too few arguments");
	struct rdma_cm_id *id = open_endpoint(argv[1], argv[2]);
	struct ibv_mr *region =
		ibv_reg_mr(id->pd, &memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	require(region != NULL, "ibv_reg_mr");
	struct conn_data conn_data = {
		.version = (uint8_t)number(argv[3]),
		.flags = HAS_MAPPINGS,
		.credits = htobe16((uint16_t)number(argv[4])),
		.list = { htobe64((uintptr_t)memory.list), htobe32(region->rkey), htobe32(2) },
		.ring = { htobe64((uintptr_t)memory.ring), htobe32(region->rkey + number(argv[5])),
		          htobe32(HALF_RING) },
	};
	struct rdma_conn_param request = {
		.private_data = &conn_data, .private_data_len = sizeof conn_data, .retry_count = 7, .rnr_retry_count = 7
	};
	if (rdma_connect(id, &request) != 0) {
		puts("rejected");
		return 0;
	}
	memcpy(&conn_data, id->event->param.conn.private_data, sizeof conn_data);
	for (int i = FIRST_WORD; i < argc; i++)
		send_word(id, &conn_data.list, number(argv[i]));
	struct rdma_cm_event *event;
	require(rdma_get_cm_event(id->channel, &event) == 0, "rdma_get_cm_event");
	puts(event->event == RDMA_CM_EVENT_DISCONNECTED ? "disconnected" : rdma_event_str(event->event));
	return 0;
}

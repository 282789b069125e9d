/* Two processes, with a line between them. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "probes.h"

static int line;
pid_t child;

bool split(void)
{
	int lines[2];
	NEED(socketpair(AF_UNIX, SOCK_STREAM, 0, lines) == 0);
	child = fork();
	NEED(child >= 0);
	line = lines[child == 0];
	close(lines[child != 0]);
	if (child == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child == 0;
}

struct qp_info exchange_qp_info(const struct end *end)
{
	struct qp_info qp_info = { (uintptr_t)end->bytes, end->qp->qp_num, end->mr->rkey };
	NEED(write(line, &qp_info, sizeof qp_info) == sizeof qp_info &&
	     read(line, &qp_info, sizeof qp_info) == sizeof qp_info);
	return qp_info;
}

void barrier(void)
{
	char byte = 0;
	NEED(write(line, &byte, 1) == 1 && read(line, &byte, 1) == 1);
}

struct qp_info connect_to_other(struct end *end)
{
	struct qp_info qp_info = exchange_qp_info(end);
	advance(end, IBV_QPS_RTS, qp_info.number);
	barrier();
	return qp_info;
}

struct work access_to(struct qp_info qp_info, enum ibv_wr_opcode opcode, uint32_t size)
{
	struct work work = work_of(&a, &a, opcode, size, 1);
	work.wr.wr.rdma.remote_addr = qp_info.address;
	work.wr.wr.rdma.rkey = qp_info.key;
	return work;
}

/* Putting results into words that are the same on every device. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "ends.h"

void say(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	putchar(' ');
	vprintf(format, arguments);
	fflush(stdout);
	va_end(arguments);
}

void say_error(const char *what, int error)
{
	say("%s=%s", what, error == 0 ? "ok" : error > 0 ? strerrorname_np(error) : "negative");
}

void say_result(const char *what, int result)
{
	say_error(what, result == -1 ? errno : result);
}

void say_made(const char *what, const void *object)
{
	say_error(what, object ? 0 : errno);
}

void say_whether(const char *what, bool is_so)
{
	say("%s=%s", what, is_so ? "yes" : "no");
}

void give_up(const char *what)
{
	say_error("GAVE-UP errno", errno);
	say("at %s", what);
	_Exit(EXIT_FAILURE);
}

#define NAME(prefix, name) [prefix##name] = #name
#define NAME_IN(names, value) ((size_t)(value) < COUNT_OF(names) && (names)[value] ? (names)[value] : "OTHER")

static const char *const statuses[] = {
	NAME(IBV_WC_, LOC_LEN_ERR),     NAME(IBV_WC_, LOC_QP_OP_ERR),     NAME(IBV_WC_, LOC_PROT_ERR),
	NAME(IBV_WC_, WR_FLUSH_ERR),    NAME(IBV_WC_, BAD_RESP_ERR),      NAME(IBV_WC_, LOC_ACCESS_ERR),
	NAME(IBV_WC_, REM_INV_REQ_ERR), NAME(IBV_WC_, REM_ACCESS_ERR),    NAME(IBV_WC_, REM_OP_ERR),
	NAME(IBV_WC_, RETRY_EXC_ERR),   NAME(IBV_WC_, RNR_RETRY_EXC_ERR), NAME(IBV_WC_, MW_BIND_ERR),
};
static const char *const opcodes[] = {
	NAME(IBV_WC_, SEND),      NAME(IBV_WC_, RDMA_WRITE), NAME(IBV_WC_, RDMA_READ),
	NAME(IBV_WC_, COMP_SWAP), NAME(IBV_WC_, FETCH_ADD),  NAME(IBV_WC_, BIND_MW),
	NAME(IBV_WC_, LOCAL_INV), NAME(IBV_WC_, RECV),       NAME(IBV_WC_, RECV_RDMA_WITH_IMM),
};
static const char *const states[] = {
	NAME(IBV_QPS_, RESET), NAME(IBV_QPS_, INIT), NAME(IBV_QPS_, RTR), NAME(IBV_QPS_, RTS),
	NAME(IBV_QPS_, SQD),   NAME(IBV_QPS_, SQE),  NAME(IBV_QPS_, ERR),
};
static const char *const events[] = {
	NAME(IBV_EVENT_, CQ_ERR),
	NAME(IBV_EVENT_, QP_FATAL),
	NAME(IBV_EVENT_, QP_REQ_ERR),
	NAME(IBV_EVENT_, QP_ACCESS_ERR),
	NAME(IBV_EVENT_, COMM_EST),
	NAME(IBV_EVENT_, SQ_DRAINED),
	NAME(IBV_EVENT_, SRQ_LIMIT_REACHED),
	NAME(IBV_EVENT_, QP_LAST_WQE_REACHED),
};

const char *state_name(enum ibv_qp_state state)
{
	return NAME_IN(states, state);
}

/* Only the fields that the specification defines for that status and opcode. */
void say_completion(const struct end *end, const struct ibv_wc *completion)
{
	bool is_good = completion->status == IBV_WC_SUCCESS;
	say("%s#%ju=%s", end->name, (uintmax_t)completion->wr_id,
	    is_good ? NAME_IN(opcodes, completion->opcode) : NAME_IN(statuses, completion->status));
	if (is_good && completion->opcode >= IBV_WC_RDMA_READ &&
	    (completion->opcode <= IBV_WC_FETCH_ADD || (completion->opcode & IBV_WC_RECV)))
		printf(",%u", completion->byte_len);
	if (is_good && (completion->opcode & IBV_WC_RECV) && (completion->wc_flags & IBV_WC_WITH_IMM))
		printf(",imm:%#x", be32toh(completion->imm_data));
	if (completion->qp_num != end->number)
		printf(",another-qp");
}

struct ibv_wc say_completions(struct end *end, int count)
{
	struct ibv_wc completion = { 0 };
	for (; count > 0 && await_completion(end, &completion, TIMEOUT_MS); count--)
		say_completion(end, &completion);
	if (count > 0)
		say("%s:missing", end->name);
	return completion;
}

void say_strays(struct end *end)
{
	struct ibv_wc completion;
	while (await_completion(end, &completion, QUIET_MS))
		say_completion(end, &completion);
	say("%s:quiet", end->name);
}

void say_state(const struct end *end)
{
	say("%s:%s", end->name, state_name(attributes_of(end->qp).qp_state));
}

void say_event(struct end *end, int timeout_ms)
{
	struct ibv_async_event event;
	if (!is_readable(end->context->async_fd, timeout_ms)) {
		say("%s!none", end->name);
		return;
	}
	NEED(ibv_get_async_event(end->context, &event) == 0);
	bool is_ours = event.event_type == IBV_EVENT_CQ_ERR              ? event.element.cq == end->cq
	               : event.event_type == IBV_EVENT_SRQ_LIMIT_REACHED ? event.element.srq == end->srq
	                                                                 : event.element.qp == end->qp;
	say("%s!%s%s", end->name, NAME_IN(events, event.event_type), is_ours ? "" : ",of-another");
	ibv_ack_async_event(&event);
}

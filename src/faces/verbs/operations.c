/* The calls that rdma-core's headers make through a context's table: windows, domains, paging, XRC and the clock. */
#include <stdlib.h>

#include "base/clock.h"
#include "faces/verbs/face.h"

static struct ibv_mw *allocate_window(struct ibv_pd *domain, enum ibv_mw_type type)
{
	struct ibv_mw *made;
	return object_or_null(shunt_adapter_create_window(domain, type, &made), &made);
}

static int free_window(struct ibv_mw *window)
{
	return errno_value(shunt_adapter_destroy_window(window));
}

static int bind_window(struct ibv_qp *pair, struct ibv_mw *window, struct ibv_mw_bind *wanted)
{
	struct ibv_send_wr request = { .wr_id = wanted->wr_id,
		                       .opcode = IBV_WR_BIND_MW,
		                       .send_flags = wanted->send_flags,
		                       .bind_mw = { window, ibv_inc_rkey(window->rkey), wanted->bind_info } };
	int error = shunt_adapter_post_send(pair, &request, NULL);
	if (!error)
		window->rkey = request.bind_mw.rkey;
	return errno_value(error);
}

/* A thread domain only lets a provider leave out locks. */
static struct ibv_td *allocate_thread_domain(struct ibv_context *context, struct ibv_td_init_attr *wanted)
{
	struct ibv_td *made = errno_value(wanted->comp_mask ? -EINVAL : 0) ? NULL : malloc(sizeof *made);
	if (made)
		made->context = context;
	return made;
}

static int free_thread_domain(struct ibv_td *domain)
{
	free(domain);
	return 0;
}

/* The program's allocators are for buffers that a device reads, of which there are none. */
static struct ibv_pd *allocate_parent_domain(struct ibv_context *context, struct ibv_parent_domain_init_attr *wanted)
{
	enum { KNOWN_FIELDS = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT };
	struct ibv_pd *made;
	int error = wanted->comp_mask & ~(uint32_t)KNOWN_FIELDS ? -EOPNOTSUPP
	            : !wanted->pd || wanted->pd->context != context
	                    ? -EINVAL
	                    : shunt_adapter_create_parent_domain(wanted->pd, &made);
	return object_or_null(error, &made);
}

static int advise(struct ibv_pd *domain, enum ibv_advise_mr_advice advice, uint32_t flags, struct ibv_sge *list,
                  uint32_t count)
{
	if ((unsigned)advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT || (flags & ~(uint32_t)IBV_ADVISE_MR_FLAG_FLUSH))
		return errno_value(-EOPNOTSUPP);
	return errno_value(shunt_adapter_prefetch(domain, advice, list, count));
}

static struct ibv_xrcd *open_xrc_domain(struct ibv_context *context, struct ibv_xrcd_init_attr *wanted)
{
	struct ibv_xrcd *made;
	return object_or_null(wanted->comp_mask == (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS)
	                              ? shunt_adapter_open_xrcd(context, wanted->fd, wanted->oflags, &made)
	                              : -EINVAL,
	                      &made);
}

static int close_xrc_domain(struct ibv_xrcd *domain)
{
	return errno_value(shunt_adapter_close_xrcd(domain));
}

static struct ibv_srq *create_extended_srq(struct ibv_context *context, struct ibv_srq_init_attr_ex *wanted)
{
	enum {
		XRC_FIELDS =
			IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ
	};
	struct ibv_srq_init_attr plain = { wanted->srq_context, wanted->attr };
	const enum ibv_srq_type type = wanted->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? wanted->srq_type : IBV_SRQT_BASIC;
	struct ibv_srq *made;
	int error = -EINVAL;
	if (type != IBV_SRQT_BASIC && type != IBV_SRQT_XRC)
		error = -EOPNOTSUPP;
	else if (!(wanted->comp_mask & IBV_SRQ_INIT_ATTR_PD) || wanted->pd->context != context)
		error = -EINVAL;
	else if (type == IBV_SRQT_BASIC)
		error = shunt_adapter_create_srq(wanted->pd, &plain, &made);
	else if (wanted->comp_mask == XRC_FIELDS)
		error = shunt_adapter_create_xrc_srq(wanted->xrcd, wanted->pd, wanted->cq, &plain, &made);
	wanted->attr = plain.attr;
	return object_or_null(error, &made);
}

static int get_srq_number(struct ibv_srq *queue, uint32_t *out)
{
	return errno_value(shunt_adapter_srq_number(queue, out));
}

/* The device's clock ticks in nanoseconds. As on hardware, the whole count is in tv_nsec. */
static int read_clock(struct ibv_context *context, struct ibv_values_ex *values)
{
	(void)context;
	if (values->comp_mask & ~(uint32_t)IBV_VALUES_MASK_RAW_CLOCK)
		return errno_value(-EINVAL);
	values->raw_clock = (struct timespec){ .tv_nsec = (long)clock_now() };
	return 0;
}

void add_operations(struct verbs_context *model)
{
	model->context.ops.alloc_mw = allocate_window;
	model->context.ops.dealloc_mw = free_window;
	model->context.ops.bind_mw = bind_window;
	model->alloc_td = allocate_thread_domain;
	model->dealloc_td = free_thread_domain;
	model->alloc_parent_domain = allocate_parent_domain;
	model->advise_mr = advise;
	model->open_xrcd = open_xrc_domain;
	model->close_xrcd = close_xrc_domain;
	model->create_srq_ex = create_extended_srq;
	model->get_srq_num = get_srq_number;
	model->query_rt_values = read_clock;
}

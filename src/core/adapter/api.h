/* The software adapter, as the verbs face sees it. Its objects are rdma-core's structs, since programs read them. Each
 * call behaves as its namesake in libibverbs, except that failure is a negative errno.
 *
 * libshunt exports these to the face under a private symbol version; they are no promise to programs. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

enum {
	ADAPTER_PORT = 1,
	ADAPTER_GIGABITS = 100,
	ADAPTER_SGE_MAX = 16,
	ADAPTER_INLINE_MAX = 1024,
	DEFAULT_PKEY = 0xffff
};
/* rdma-core's numbers for an atomic write, which its headers have only from version 44. */
#define WR_ATOMIC_WRITE ((enum ibv_wr_opcode)15)
#define WC_ATOMIC_WRITE ((enum ibv_wc_opcode)9)

/* Installs the adapter: from now on, rdma-core's function names resolve to the face in this process. Every context
 * begins as a copy of `model`, with the `priv` that `find_priv` then gives. Each queue pair and completion queue is
 * preceded by `private_size` zeroed bytes for the face. */
void shunt_adapter_install(const struct verbs_context *model, struct verbs_ex_private *(*find_priv)(void),
                           size_t private_size);
struct ibv_device *shunt_adapter_device(void);
int shunt_adapter_open(struct ibv_context **out);
int shunt_adapter_close(struct ibv_context *context);
void shunt_adapter_describe(struct ibv_device_attr *out);
int shunt_adapter_describe_port(uint32_t port, struct ibv_port_attr *out);
/* The table ends with empty entries, for which this gives zeros and returns -ENODATA. */
int shunt_adapter_gid(uint32_t port, uint32_t index, union ibv_gid *out);
/* This and shunt_adapter_next_notified wait unless their descriptor is non-blocking, and are cancellation points. */
int shunt_adapter_next_event(struct ibv_context *context, struct ibv_async_event *out);

int shunt_adapter_create_domain(struct ibv_context *context, struct ibv_pd **out);
/* A second name for `base`'s domain: an object of either may use the other's keys. */
int shunt_adapter_create_parent_domain(struct ibv_pd *base, struct ibv_pd **out);
int shunt_adapter_destroy_domain(struct ibv_pd *domain);
/* The region's keys address the memory as if it began at `address` (the iova). */
int shunt_adapter_register(struct ibv_pd *domain, void *base, size_t size, uint64_t address, unsigned rights,
                           struct ibv_mr **out);
/* Changes what `flags`, of enum ibv_rereg_mr_flags, name. The keys stay. After an error the region is as it was. */
int shunt_adapter_reregister(struct ibv_mr *region, unsigned flags, struct ibv_pd *domain, void *base, size_t size,
                             unsigned rights);
int shunt_adapter_deregister(struct ibv_mr *region);
int shunt_adapter_prefetch(struct ibv_pd *domain, enum ibv_advise_mr_advice advice, const struct ibv_sge *list,
                           size_t count);
int shunt_adapter_create_window(struct ibv_pd *domain, enum ibv_mw_type type, struct ibv_mw **out);
int shunt_adapter_destroy_window(struct ibv_mw *window);

/* `file` names the domain among those of this process, unless it is -1. `flags` are O_CREAT and O_EXCL. */
int shunt_adapter_open_xrcd(struct ibv_context *context, int file, int flags, struct ibv_xrcd **out);
int shunt_adapter_close_xrcd(struct ibv_xrcd *domain);
int shunt_adapter_create_xrc_srq(struct ibv_xrcd *xrcd, struct ibv_pd *domain, struct ibv_cq *queue,
                                 struct ibv_srq_init_attr *wanted, struct ibv_srq **out);
int shunt_adapter_srq_number(struct ibv_srq *queue, uint32_t *out);
int shunt_adapter_create_xrc_receiver(struct ibv_xrcd *xrcd, void *owner, struct ibv_qp **out);

int shunt_adapter_create_channel(struct ibv_context *context, struct ibv_comp_channel **out);
int shunt_adapter_destroy_channel(struct ibv_comp_channel *channel);
int shunt_adapter_next_notified(struct ibv_comp_channel *channel, struct ibv_cq **out);
/* The queue can also be used as a struct ibv_cq_ex. */
int shunt_adapter_create_cq(struct ibv_context *context, int size, void *owner, struct ibv_comp_channel *channel,
                            int vector, struct ibv_cq **out);
int shunt_adapter_resize_cq(struct ibv_cq *queue, int size);
int shunt_adapter_destroy_cq(struct ibv_cq *queue);
int shunt_adapter_poll(struct ibv_cq *queue, int room, struct ibv_wc *out);
/* Has the queue's completions stamped with the time, by CLOCK_MONOTONIC. Call it before the queue is used. */
void shunt_adapter_want_stamps(struct ibv_cq *queue);
/* Of the completion that was polled last, in nanoseconds. */
uint64_t shunt_adapter_latest_stamp(struct ibv_cq *queue);
int shunt_adapter_notify(struct ibv_cq *queue, bool solicited_only);

int shunt_adapter_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *wanted, struct ibv_srq **out);
int shunt_adapter_modify_srq(struct ibv_srq *queue, const struct ibv_srq_attr *wanted, unsigned mask);
int shunt_adapter_query_srq(struct ibv_srq *queue, struct ibv_srq_attr *out);
int shunt_adapter_destroy_srq(struct ibv_srq *queue);
int shunt_adapter_post_shared(struct ibv_srq *queue, struct ibv_recv_wr *requests, struct ibv_recv_wr **refused);

/* The queue pair can also be used as a struct ibv_qp_ex. `flags` are enum ibv_qp_create_flags. */
int shunt_adapter_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted, unsigned flags,
                            struct ibv_qp **out);
int shunt_adapter_modify_qp(struct ibv_qp *pair, const struct ibv_qp_attr *wanted, unsigned mask);
int shunt_adapter_query_qp(struct ibv_qp *pair, struct ibv_qp_attr *now, struct ibv_qp_init_attr *at_first);
int shunt_adapter_destroy_qp(struct ibv_qp *pair);
/* If `refused` is NULL, posts either all the requests or none. */
int shunt_adapter_post_send(struct ibv_qp *pair, struct ibv_send_wr *requests, struct ibv_send_wr **refused);
int shunt_adapter_post_receive(struct ibv_qp *pair, struct ibv_recv_wr *requests, struct ibv_recv_wr **refused);

int shunt_adapter_create_ah(struct ibv_pd *domain, const struct ibv_ah_attr *ah_attr, struct ibv_ah **out);
int shunt_adapter_destroy_ah(struct ibv_ah *handle);
struct ibv_ah_attr shunt_adapter_reply_ah(uint8_t port, const struct ibv_wc *completion, const struct ibv_grh *header);
int shunt_adapter_join(struct ibv_qp *pair, const union ibv_gid *group);
int shunt_adapter_leave(struct ibv_qp *pair, const union ibv_gid *group);

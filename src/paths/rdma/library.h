/* rdma-core, loaded when a device is first needed. Each function is looked up in its own library, so a face that stands
 * in for the same name is passed by. */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>

/* These would hide the functions behind inline wrappers, which call them by name. */
#undef ibv_reg_mr
#undef ibv_query_port

#define VERBS_FUNCTIONS(X)                                                                                             \
	X(fork_init)                                                                                                   \
	X(open_device)                                                                                                 \
	X(close_device)                                                                                                \
	X(query_device)                                                                                                \
	X(query_port)                                                                                                  \
	X(query_gid)                                                                                                   \
	X(alloc_pd)                                                                                                    \
	X(dealloc_pd)                                                                                                  \
	X(reg_mr)                                                                                                      \
	X(dereg_mr)                                                                                                    \
	X(create_comp_channel)                                                                                         \
	X(destroy_comp_channel)                                                                                        \
	X(create_cq)                                                                                                   \
	X(destroy_cq)                                                                                                  \
	X(get_cq_event)                                                                                                \
	X(ack_cq_events)                                                                                               \
	X(create_qp) X(modify_qp) X(destroy_qp) X(create_ah) X(destroy_ah) X(get_async_event) X(ack_async_event)
#define MANAGER_FUNCTIONS(X)                                                                                           \
	X(create_event_channel)                                                                                        \
	X(destroy_event_channel)                                                                                       \
	X(get_cm_event)                                                                                                \
	X(ack_cm_event)                                                                                                \
	X(create_id)                                                                                                   \
	X(destroy_id)                                                                                                  \
	X(set_option)                                                                                                  \
	X(bind_addr)                                                                                                   \
	X(resolve_addr)                                                                                                \
	X(resolve_route)                                                                                               \
	X(listen)                                                                                                      \
	X(connect)                                                                                                     \
	X(accept) X(reject) X(establish) X(notify) X(disconnect) X(init_qp_attr) X(getaddrinfo) X(freeaddrinfo)

#define VERBS_FIELD(name) __typeof__(ibv_##name) *(name);
#define MANAGER_FIELD(name) __typeof__(rdma_##name) *(name);
extern struct verbs_library {
	VERBS_FUNCTIONS(VERBS_FIELD)
} verbs;
extern struct manager_library {
	MANAGER_FUNCTIONS(MANAGER_FIELD)
} manager;

/* 0 or -ELIBACC. */
int library_load(void);

/* The errno that a call of theirs has just left, as ours. */
static inline int library_error(void)
{
	return errno > 0 ? -errno : -EIO;
}

/* Their calls change errno and are cancellation points. Ours must do neither, so a function that makes one on a
 * program's thread begins with SHIELDED. */
struct shield {
	int saved_errno, cancel_state;
};

static inline struct shield shield_raise(void)
{
	struct shield shield = { .saved_errno = errno };
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &shield.cancel_state);
	return shield;
}

static inline void shield_lower(const struct shield *shield)
{
	pthread_setcancelstate(shield->cancel_state, NULL);
	errno = shield->saved_errno;
}

#define SHIELDED __attribute__((cleanup(shield_lower), unused)) const struct shield shield = shield_raise()

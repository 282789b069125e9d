/* The functions of rdma-core, which is loaded when a device is first needed. This folder calls them through `verbs`
 * (libibverbs) and `manager` (librdmacm). Each is looked up in its own library, which bypasses any face that exports
 * the same name. */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>

/* These macros would replace the functions with inline wrappers, which call the exported names directly. */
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
	X(migrate_id)                                                                                                  \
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

/* Loads rdma-core and fills both tables, once. Returns 0 or -ELIBACC. */
int library_load(void);
/* Whether a forked child lacks every page that holds registered memory, as it does before Linux 5.12. */
bool library_hides_pins_from_children(void);

/* The errno that an rdma-core call has just set, negated; -EIO if it set none. */
static inline int library_error(void)
{
	return errno > 0 ? -errno : -EIO;
}

/* rdma-core's calls change errno and are cancellation points, and shunt's calls must do neither. So a function that
 * calls rdma-core on a program's thread begins with PRESERVE_THREAD_STATE, which disables cancellation, and restores
 * that and errno at the end of the scope. */
struct thread_state {
	int saved_errno, cancel_state;
};

static inline struct thread_state thread_state_save(void)
{
	struct thread_state thread_state = { .saved_errno = errno };
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &thread_state.cancel_state);
	return thread_state;
}

static inline void thread_state_restore(const struct thread_state *thread_state)
{
	pthread_setcancelstate(thread_state->cancel_state, NULL);
	errno = thread_state->saved_errno;
}

#define PRESERVE_THREAD_STATE                                                                                          \
	__attribute__((cleanup(thread_state_restore), unused)) const struct thread_state thread_state =                \
		thread_state_save()

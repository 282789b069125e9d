/* The verbs face: the functions of libibverbs and librdmacm, implemented over the software adapter. Functions that only
 * read the public structs, such as ibv_ack_cq_events and those that return names, are left to the real libraries, which
 * the program has loaded anyway. */
#pragma once

#include <errno.h>
#include <stddef.h>

#include "core/adapter/api.h"

/* Installs the adapter, once. Every entry point that a program can call first calls this. */
void face_install(void);

/* Exports a function under a name that only newer headers of rdma-core declare, whichever headers the build has. */
#define EXPORT_AS(function, name)                                                                                      \
	extern __typeof__(function) exported_##name __asm__(#name) __attribute__((alias(#function)))

/* These three turn the core's 0 or negative errno into each of rdma-core's three conventions, and set errno. */
static inline int errno_value(int result)
{
	if (result)
		errno = -result;
	return -result;
}

static inline int minus_one_or_zero(int result)
{
	return errno_value(result) ? -1 : 0;
}

/* `object` is the address of the pointer that was filled in by the call that returned `result`. */
static inline void *object_or_null(int result, const void *object)
{
	void *made = NULL;
	if (!errno_value(result))
		memcpy(&made, object, sizeof made);
	return made;
}

/* The face's private data, stored just before each queue pair (`batch`) and completion queue (the rest). */
union face_private {
	struct batch *batch;
	struct {
		pthread_mutex_t polling;
		struct ibv_wc current;
	};
};

static inline union face_private *private_of(void *object)
{
	return (union face_private *)object - 1;
}

struct ibv_qp *create_extended_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *wanted);
void batch_free(struct batch *batch);
struct ibv_cq_ex *create_extended_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *wanted);

/* provider.c: the table of operations for calls that the face does not replace, or NULL if libibverbs is not loaded. */
struct verbs_ex_private *refusing_provider(void);

/* operations.c: adds the operations that programs reach through the context, beyond posting and polling. */
void add_operations(struct verbs_context *model);

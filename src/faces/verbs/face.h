/* libibverbs and librdmacm over the software adapter. What only reads the public structs, such as ibv_ack_cq_events and
 * the functions that give names, is left to the real libraries, which the program has loaded anyway. */
#pragma once

#include <errno.h>
#include <stddef.h>

#include "core/adapter/api.h"

/* Whatever can come first calls this. */
void face_install(void);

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

/* `object` is the address of what the call that gave `result` filled in. */
static inline void *object_or_null(int result, const void *object)
{
	void *made = NULL;
	if (!errno_value(result))
		memcpy(&made, object, sizeof made);
	return made;
}

/* What the face keeps just before each queue pair and completion queue. */
union spare {
	struct batch *batch;
	struct {
		pthread_mutex_t polling;
		struct ibv_wc current;
	};
};

static inline union spare *spare_of(void *object)
{
	return (union spare *)object - 1;
}

struct ibv_qp *create_extended_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *wanted);
void batch_free(struct batch *batch);
struct ibv_cq_ex *create_extended_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *wanted);

/* What the preload face tells the core about the program's signal handlers, filters and privileges. */
#pragma once

#include <setjmp.h>

#include "base/handlers.h"
#include "base/sandbox.h"

/* Exports of handler_wrap and handler_exchanged, for the face's sigaction. */
struct disposition shunt_plain_wrap_handler(struct disposition wanted);
void shunt_plain_exchanged_handler(int signal, const struct disposition *wanted, struct disposition *old);
/* Before a longjmp. */
void shunt_plain_jumping(const struct __jmp_buf_tag *target);

/* A call that changes the rights of its thread, from before it is made until after. */
struct confinement {
	bool is_filter;
	struct sandbox_limits limits; /* of a filter */
	bool has_suspended;
};

/* Whether this system call, with these arguments, may change the thread's rights. If so, fills in *out. A query changes
 * none, and nor does a filter that the kernel is sure to refuse. */
bool shunt_plain_is_confining(struct confinement *out, long number, const long *a);
/* Call these before and after the change. Between them the process has no service thread with the old rights. Both
 * leave errno alone. */
void shunt_plain_confining(struct confinement *change);
void shunt_plain_confined(const struct confinement *change, bool has_succeeded);

/* What the preload face tells the core about the program's signal handlers, filters, privileges and io_urings. */
#pragma once

#include <setjmp.h>

#include "base/handlers.h"
#include "base/sandbox.h"

/* Exports of handler_wrap and handler_exchanged, for the face's sigaction. */
struct disposition shunt_plain_wrap_handler(struct disposition wanted);
void shunt_plain_exchanged_handler(int signal, const struct disposition *wanted, struct disposition *old);
/* Before a thread is made. */
void shunt_plain_making_thread(void);
/* Before a longjmp. */
void shunt_plain_jumping(const struct __jmp_buf_tag *target);

/* A call that changes the rights of its thread, from before it is made until after. */
struct confinement {
	bool is_filter, forbids_new_privileges;
	struct sandbox_limits limits; /* of a filter */
	bool may_forbid_threads;      /* so one that other faces need must not be stopped */
	bool has_suspended;
};

/* Whether this system call, with these arguments, may change the thread's rights. If so, fills in *out. A query changes
 * none, and nor does a filter that the kernel is sure to refuse. */
bool shunt_plain_is_confining(struct confinement *out, long number, const long *a);
/* Call these before and after the change. Between them the process has no service thread with the old rights. Both
 * leave errno alone. */
void shunt_plain_confining(struct confinement *change);
void shunt_plain_confined(const struct confinement *change, bool has_succeeded);

/* Before a limit on processes is set. If it would forbid the service thread, this starts that thread, and keeps it
 * until the calling thread ends or the limit is raised. */
void shunt_plain_limiting_processes(bool forbids_threads);

/* After io_uring_setup has given `fd`, and filled in `parameters`. False if the ring's requests cannot be watched, so
 * that the whole process must stay on TCP. */
bool shunt_plain_watch_uring(int fd, const void *parameters);
/* As io_uring_enter, for a batch that has only epoll_ctl. NOT_OURS for any other. */
int shunt_plain_enter_uring(int fd, unsigned most, unsigned awaited, unsigned flags);
/* False for the arguments of an io_uring_enter that only waits, or probes for the call. */
bool shunt_plain_may_start_requests(int fd, unsigned most, unsigned flags);

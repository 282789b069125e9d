/* Exports the wrappers of signal handlers to the preload face. They live in base/, beside the waits that read their
 * counts. */
#include "base/deferral.h"
#include "base/handler_frames.h"
#include "base/service.h"
#include "core/plain/process/api.h"

UNINSTRUMENTED struct disposition shunt_plain_wrap_handler(struct disposition wanted)
{
	return handler_wrap(wanted);
}

UNINSTRUMENTED void shunt_plain_exchanged_handler(int signal, const struct disposition *wanted, struct disposition *old)
{
	handler_exchanged(signal, wanted, old);
}

void shunt_plain_making_thread(void)
{
	if (!thread_starts_service)
		deferral_note_thread();
}

void shunt_plain_jumping(const struct __jmp_buf_tag *target)
{
	handler_frames_leave_for(target);
}

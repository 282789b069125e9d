/* The calls that set the limits on descriptors and on processes. A sanitizer's runtime makes them before it has
 * started, so this file is built without instrumentation. */
#include "faces/preload/face.h"

#include "base/sys.h"
#include "core/in_place/api.h"
#include "core/plain/process/api.h"

/* 0 unless the call sets the limit on descriptors, so that no other costs a system call of ours. */
static rlim_t descriptor_limit(int resource, const void *wanted)
{
	struct rlimit limit = { 0 };
	if (resource == RLIMIT_NOFILE && wanted)
		sys(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
	return limit.rlim_cur;
}

/* The process itself counts against the limit, so a limit of one leaves room for no thread either. */
static void prepare_for_limit(int resource, const struct rlimit *wanted)
{
	if (resource == RLIMIT_NPROC && wanted)
		shunt_plain_limiting_processes(wanted->rlim_cur <= 1);
	if ((resource == RLIMIT_AS || resource == RLIMIT_DATA) && wanted) /* which could refuse private pages later */
		shunt_in_place_end_all();
}

/* The cores took their share of descriptors under the old limit, and watch for the program's coming near that one. */
#define CHANGING_LIMIT(call, resource, wanted)                                                                         \
	__extension__({                                                                                                \
		prepare_for_limit((int)(resource), (const void *)(wanted));                                            \
		rlim_t before = descriptor_limit((int)(resource), wanted);                                             \
		int result = (int)(call);                                                                              \
		if (result == 0 && descriptor_limit((int)(resource), wanted) < before)                                 \
			route_make_room(EMFILE);                                                                       \
		result;                                                                                                \
	})

INTERPOSE int setrlimit(__rlimit_resource_t resource, const struct rlimit *wanted)
{
	return CHANGING_LIMIT(NEXT(setrlimit)(resource, wanted), resource, wanted);
}

INTERPOSE int setrlimit64(__rlimit_resource_t resource, const struct rlimit64 *wanted)
{
	return CHANGING_LIMIT(NEXT(setrlimit64)(resource, wanted), resource, wanted);
}

INTERPOSE int prlimit(pid_t pid, enum __rlimit_resource resource, const struct rlimit *wanted, struct rlimit *old)
{
	return CHANGING_LIMIT(NEXT(prlimit)(pid, resource, wanted, old), resource, wanted);
}

INTERPOSE int prlimit64(pid_t pid, enum __rlimit_resource resource, const struct rlimit64 *wanted, struct rlimit64 *old)
{
	return CHANGING_LIMIT(NEXT(prlimit64)(pid, resource, wanted, old), resource, wanted);
}

long limit_by_number(long number, const long *a)
{
	switch (number) {
	case SYS_setrlimit:
		return CHANGING_LIMIT(call_kernel(number, a), a[0], (void *)a[1]);
	case SYS_prlimit64:
		return CHANGING_LIMIT(call_kernel(number, a), a[1], (void *)a[2]);
	default:
		return NOT_OURS;
	}
}

/* The calls by which a thread changes its rights: ids, groups, capabilities, Landlock and seccomp filters. */
#include "faces/preload/face.h"

#include "base/sys.h"
#include "core/in_place/api.h"
#include "core/plain/process/api.h"

enum { ARGUMENTS = 6, UNCHANGED = -1 };

static bool begin(struct confinement *change, long number, const long *a)
{
	if (!shunt_plain_is_confining(change, number, a))
		return false;
	shunt_in_place_end_all();
	/* What rdma-core calls is not known, so no filter can be said to allow it. */
	if (change->is_filter && (change->limits.forbids_essentials || rdma_is_enabled()))
		leave_all_to_kernel(DISABLED_SECCOMP, "a seccomp filter");
	shunt_plain_confining(change);
	return true;
}

/* Gives the result of `call`, a function of libc's that comes to the system call `number` with the arguments after it.
 */
#define CONFINE(call, number, ...)                                                                                     \
	__extension__({                                                                                                \
		struct confinement change;                                                                             \
		bool confines = begin(&change, number, (const long[ARGUMENTS]){ __VA_ARGS__ });                        \
		int result = (call);                                                                                   \
		if (confines)                                                                                          \
			shunt_plain_confined(&change, result >= 0);                                                    \
		result;                                                                                                \
	})

#define SETTERS_OF(id, type)                                                                                           \
	INTERPOSE int set##id(type all)                                                                                \
	{                                                                                                              \
		return CONFINE(NEXT(set##id)(all), SYS_set##id, all);                                                  \
	}                                                                                                              \
	INTERPOSE int sete##id(type effective)                                                                         \
	{                                                                                                              \
		return CONFINE(NEXT(sete##id)(effective), SYS_setres##id, UNCHANGED, effective, UNCHANGED);            \
	}                                                                                                              \
	INTERPOSE int setre##id(type real, type effective)                                                             \
	{                                                                                                              \
		return CONFINE(NEXT(setre##id)(real, effective), SYS_setre##id, real, effective);                      \
	}                                                                                                              \
	INTERPOSE int setres##id(type real, type effective, type saved)                                                \
	{                                                                                                              \
		return CONFINE(NEXT(setres##id)(real, effective, saved), SYS_setres##id, real, effective, saved);      \
	}                                                                                                              \
	INTERPOSE int setfs##id(type for_files)                                                                        \
	{                                                                                                              \
		return CONFINE(NEXT(setfs##id)(for_files), SYS_setfs##id, for_files);                                  \
	}

SETTERS_OF(uid, uid_t)
SETTERS_OF(gid, gid_t)

INTERPOSE int setgroups(size_t count, const gid_t *groups)
{
	return CONFINE(NEXT(setgroups)(count, groups), SYS_setgroups, 0);
}

/* initgroups may wait long for a name service, and be cancelled there, so the service thread is only renewed
 * beforehand. glibc then changes the groups of any new service thread with the caller's. */
INTERPOSE int initgroups(const char *user, gid_t group)
{
	(void)CONFINE(0, SYS_setgroups, 0);
	return NEXT(initgroups)(user, group);
}

INTERPOSE int capset(struct __user_cap_header_struct *header, struct __user_cap_data_struct *data)
{
	return CONFINE(NEXT(capset)(header, data), SYS_capset, 0);
}

INTERPOSE int prctl(int option, ...)
{
	long a[4];
	va_list rest;
	va_start(rest, option);
	for (size_t i = 0; i < sizeof a / sizeof *a; i++)
		a[i] = va_arg(rest, long);
	va_end(rest);
	return CONFINE(NEXT(prctl)(option, a[0], a[1], a[2], a[3]), SYS_prctl, option, a[0], a[1]);
}

long change_rights(long number, const long *a)
{
	enum { ERRNO_MAX = 4095, NEW_LISTENER = 1 << 3 };
	struct confinement change;
	if (!begin(&change, number, a))
		return NOT_OURS;
	long result = sys_call(number, a[0], a[1], a[2], a[3], a[4], a[5]);
	/* Other than a listener, a positive result of seccomp names a thread that could not take the filter. */
	shunt_plain_confined(&change, result == 0 || (result > 0 && (number != SYS_seccomp || (a[1] & NEW_LISTENER))));
	if (result >= 0 || result < -ERRNO_MAX)
		return result;
	errno = (int)-result;
	return -1;
}

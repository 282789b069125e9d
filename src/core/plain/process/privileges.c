#include "core/plain/process/privileges.h"

#include <stdint.h>
#include <sys/prctl.h>

#include "base/sandbox.h"
#include "base/sys.h"

#ifndef SYS_landlock_restrict_self /* before Linux 5.13 */
#define SYS_landlock_restrict_self 446
#endif

#define UNCHANGED UINT32_MAX

static bool prctl_may_change(const long *a)
{
	switch ((int)a[0]) {
	case PR_SET_KEEPCAPS:
	case PR_SET_SECUREBITS:
	case PR_CAPBSET_DROP:
	case PR_SET_NO_NEW_PRIVS:
		return true;
	case PR_CAP_AMBIENT:
		return a[1] != PR_CAP_AMBIENT_IS_SET;
	default:
		return false;
	}
}

bool privileges_may_change(long number, const long *a)
{
	switch (number) {
	case SYS_setuid:
	case SYS_setgid:
	case SYS_setreuid:
	case SYS_setregid:
	case SYS_setresuid:
	case SYS_setresgid:
	case SYS_setgroups:
	case SYS_capset:
	case SYS_landlock_restrict_self:
		return true;
	case SYS_setfsuid:
	case SYS_setfsgid:
		return (uint32_t)a[0] != UNCHANGED;
	case SYS_prctl:
		return prctl_may_change(a);
	default:
		return false;
	}
}

static bool stays(long wanted, uint32_t present)
{
	return (uint32_t)wanted == UNCHANGED || (uint32_t)wanted == present;
}

static bool ids_stay(long query, long real, long effective, long saved)
{
	uint32_t ids[3] = { 0 };
	return sandbox_allows(query) && sys(query, &ids[0], &ids[1], &ids[2]) == 0 && stays(real, ids[0]) &&
	       stays(effective, ids[1]) && stays(saved, ids[2]);
}

/* setreuid may also set the saved id to the effective one. */
static bool pair_stays(long query, const long *a)
{
	long given = (uint32_t)a[1] != UNCHANGED ? a[1] : a[0];
	return ids_stay(query, a[0], given, given);
}

bool privileges_would_stay(long number, const long *a)
{
	switch (number) {
	case SYS_setuid:
		return ids_stay(SYS_getresuid, a[0], a[0], a[0]);
	case SYS_setgid:
		return ids_stay(SYS_getresgid, a[0], a[0], a[0]);
	case SYS_setreuid:
		return pair_stays(SYS_getresuid, a);
	case SYS_setregid:
		return pair_stays(SYS_getresgid, a);
	case SYS_setresuid:
		return ids_stay(SYS_getresuid, a[0], a[1], a[2]);
	case SYS_setresgid:
		return ids_stay(SYS_getresgid, a[0], a[1], a[2]);
	case SYS_setfsuid:
	case SYS_setfsgid:
		return (uint32_t)sys(number, UNCHANGED) == (uint32_t)a[0];
	default:
		return false;
	}
}

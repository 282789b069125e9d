#include "cli/doctor/resource_limits.h"

#include "cli/doctor/examination.h"
#include "cli/doctor/isolate.h"
#include "cli/quantity.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { USUAL_DESCRIPTORS = 1024, PRELOAD_SHARE = 4 };
enum { PINNED_PER_CONNECTION = 260 * 1024, AMPLE_LOCKED_MEMORY = 64 << 20 };

static uintmax_t limit_of(int resource)
{
	struct rlimit limit;
	return getrlimit((unsigned)resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static void blame_descriptors(struct finding *finding)
{
	finding_cause(finding, "the descriptor limit is %ju", limit_of(RLIMIT_NOFILE));
	finding_remedy(finding, "raise it with 'ulimit -n', systemd's LimitNOFILE= or Docker's '--ulimit nofile='");
}

bool limits_explain_descriptors(const char *problem, struct finding *finding)
{
	bool is_cause = limit_of(RLIMIT_NOFILE) < USUAL_DESCRIPTORS && !strstr(problem, "the peer was refused") &&
	                (strstr(problem, strerror(EMFILE)) || strstr(problem, "descriptors"));
	if (is_cause)
		blame_descriptors(finding);
	return is_cause;
}

void check_descriptors(struct examination *examination, struct finding *finding)
{
	(void)examination;
	uintmax_t limit = limit_of(RLIMIT_NOFILE);
	finding_set(finding, limit < USUAL_DESCRIPTORS ? VERDICT_WARNING : VERDICT_OK,
	            "%ju, so a process can move up to %ju connections", limit, limit / PRELOAD_SHARE);
	if (finding->verdict != VERDICT_OK)
		blame_descriptors(finding);
}

/* CAP_IPC_LOCK lifts the limit, but not inside a user namespace, so only trying mlock can tell. No page is touched. */
static int lock_ample_memory(void *data)
{
	size_t size = *(const size_t *)data;
	void *memory = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED || mlock2(memory, size, MLOCK_ONFAULT) < 0)
		return fail("cannot lock memory: %s", strerror(errno));
	return 0;
}

void check_locked_memory(struct examination *examination, struct finding *finding)
{
	uintmax_t limit = limit_of(RLIMIT_MEMLOCK), connections = limit / PINNED_PER_CONNECTION;
	struct quantity_text shown = format_bytes(limit);
	size_t ample = AMPLE_LOCKED_MEMORY;
	struct child_result child_result;
	if (limit == RLIM_INFINITY) {
		finding_set(finding, VERDICT_OK, "unlimited");
	} else if (!examination->fabric.has_device) {
		finding_set(finding, VERDICT_OK, "%s, and only RDMA needs any", shown.text);
	} else if (limit >= ample) {
		finding_set(finding, VERDICT_OK, "%s, enough for up to %ju RDMA connections", shown.text, connections);
	} else if (isolate(lock_ample_memory, &ample, sizeof ample, examination->request.timeout_s, &child_result)) {
		finding_set(finding, VERDICT_OK, "%s, which CAP_IPC_LOCK lifts for this user", shown.text);
	} else {
		finding_set(finding, VERDICT_WARNING, "a process can have at most %ju RDMA connections", connections);
		finding_cause(finding, "the locked-memory limit is %s, and a connection pins %s", shown.text,
		              format_bytes(PINNED_PER_CONNECTION).text);
		finding_remedy(finding, RAISE_LOCKED_MEMORY);
	}
}

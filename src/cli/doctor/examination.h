/* The state of one run of shunt doctor, and the checks that doctor.c calls. Each check fills in a finding, and may
 * store results here for later checks. */
#pragma once

#include "base/settings.h"
#include "cli/doctor/calls.h"
#include "cli/doctor/fabric.h"
#include "cli/doctor/finding.h"
#include "cli/doctor/request.h"

enum { FINDINGS_MAX = 32, PEER_VERSION_MAX = 40 };

struct examination {
	struct request request;
	struct settings settings; /* with defaults in place of wrong values */
	struct calls calls;
	struct fabric fabric;
	struct {
		bool answered, same_host;
		char version[PEER_VERSION_MAX]; /* empty if the listener did not give it */
	} peer;
	unsigned working_paths; /* a mask of path_bit() */
	struct finding findings[FINDINGS_MAX];
	size_t finding_count;
};

/* Takes wrong settings out of the environment, so that the other checks can go on. */
void check_settings(struct examination *examination, struct finding *finding);
void check_peer(struct examination *examination, struct finding *finding);
void check_shm(struct examination *examination, struct finding *finding);
void check_rdma(struct examination *examination, struct finding *finding);
void check_tcp(struct examination *examination, struct finding *finding);
void check_preload(struct examination *examination, struct finding *finding);
void check_one_sided(struct examination *examination, struct finding *finding);
void check_kernel(struct examination *examination, struct finding *finding);
void check_seccomp(struct examination *examination, struct finding *finding);
void check_membarrier(struct examination *examination, struct finding *finding);
void check_locked_memory(struct examination *examination, struct finding *finding);
void check_descriptors(struct examination *examination, struct finding *finding);
void check_cpu_quota(struct examination *examination, struct finding *finding);
void check_cores(struct examination *examination, struct finding *finding);

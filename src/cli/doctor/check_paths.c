/* The shm, rdma and tcp checks: each makes an rsockets connection on its path, and explains a failure. */
#include "cli/doctor/exchange.h"
#include "cli/doctor/resource_limits.h"

#include <string.h>

/* Causes that the library has already confirmed, recognised by their wording in setup/choice.c and in cli/bench. */
static const struct reason {
	const char *words;
	enum verdict verdict;
	const char *remedy;
} reasons[] = {
	{ "is on another host", VERDICT_ABSENT, "" },
	{ "does not allow it", VERDICT_ABSENT, "to use it, add it to the listener's --path or SHUNT_PATH" },
	{ "the peer has no RDMA device", VERDICT_ABSENT, "" },
	{ "neither a network namespace nor", VERDICT_WARNING,
	  "give both ends one network namespace, or mount one folder in both and name it in SHUNT_DIR" },
	{ "but not libibverbs", VERDICT_FAILED, "install rdma-core 23 or later at that end" },
	{ "RDMA port down", VERDICT_FAILED, "run 'shunt doctor' at that end, which names the port" },
	{ "no route over RDMA", VERDICT_WARNING,
	  "name the peer by an address of its RDMA interface; loopback addresses never use RDMA" },
	{ "did not answer in time", VERDICT_FAILED,
	  "let the network pass RDMA traffic, which for RoCE v2 is UDP port 4791" },
	{ "locked-memory limit", VERDICT_FAILED, "at that end, " RAISE_LOCKED_MEMORY },
};

static void explain_failure(const struct examination *examination, const struct exchange *exchange,
                            struct finding *finding)
{
	const char *problem = exchange->child_result.problem;
	finding_set(finding, VERDICT_FAILED, "does not work");
	finding_cause(finding, "%s", problem);
	for (const struct reason *reason = reasons; reason < reasons + sizeof reasons / sizeof *reasons; reason++)
		if (strstr(problem, reason->words)) {
			finding_set(finding, reason->verdict, "unavailable");
			finding_remedy(finding, "%s", reason->remedy);
			return;
		}
	/* The listener has answered on its own port, so it is the port of the try that is out of reach. */
	if (examination->request.host && strstr(problem, "cannot connect: Connection refused"))
		finding_remedy(finding, "behind a firewall or a published port, give the listener a --data-port, and "
		                        "open or publish that too");
	else if (!limits_explain_descriptors(problem, finding))
		calls_explain_failure(&examination->calls,
		                      exchange->path == PATH_SHM ? CALLS_OF_SHM : CALLS_OF_EVERY_PATH, finding);
}

static void try_path(struct examination *examination, enum path path, struct finding *finding)
{
	const struct request *request = &examination->request;
	const struct fabric *fabric = &examination->fabric;
	struct exchange exchange = { .variant = "stream",
		                     .path = path,
		                     .own_address = path == PATH_RDMA ? fabric->address : NULL };
	if (!exchange_try(&exchange, request)) {
		explain_failure(examination, &exchange, finding);
		return;
	}
	examination->working_paths |= path_bit(path);
	if (request->host)
		finding_set(finding, VERDICT_OK, "carried data to %s and back", request->host);
	else if (path == PATH_RDMA)
		finding_set(finding, VERDICT_OK, "carried data between two processes, on %s at %s", fabric->port,
		            fabric->address);
	else
		finding_set(finding, VERDICT_OK, "carried data between two processes");
}

static void check_path(struct examination *examination, enum path path, struct finding *finding)
{
	const struct request *request = &examination->request;
	if (request->host && !examination->peer.answered) {
		finding_set(finding, VERDICT_SKIPPED, "there is no peer to try it with");
		return;
	}
	if (!(examination->settings.paths & path_bit(path))) {
		finding_set(finding, VERDICT_ABSENT, "turned off");
		finding_cause(finding, "SHUNT_PATH does not allow it");
		finding_remedy(finding, "to use it, add %s to SHUNT_PATH, or unset that", path_name(path));
	} else if (path != PATH_RDMA ||
	           fabric_examine(&examination->fabric, &examination->settings, request->timeout_s, finding)) {
		try_path(examination, path, finding);
	}
	finding->is_essential = request->demanded & path_bit(path);
	if (finding->is_essential && finding->verdict != VERDICT_OK)
		finding_set(finding, VERDICT_FAILED, "demanded by --path, and unavailable");
}

void check_shm(struct examination *examination, struct finding *finding)
{
	check_path(examination, PATH_SHM, finding);
}

void check_rdma(struct examination *examination, struct finding *finding)
{
	check_path(examination, PATH_RDMA, finding);
}

void check_tcp(struct examination *examination, struct finding *finding)
{
	check_path(examination, PATH_TCP, finding);
	/* One absent path is no fault, but having none is. This is the last of the path checks, so it decides. */
	if (!examination->working_paths && finding->verdict == VERDICT_ABSENT)
		finding_set(finding, VERDICT_FAILED, "turned off, and no other path works");
}

/* Whether HOST has a listener that this release can talk to. */
#include "cli/doctor/exchange.h"

#include <errno.h>
#include <string.h>

static void explain_no_connection(const struct request *request, const struct child_result *child_result,
                                  struct finding *finding)
{
	finding_set(finding, VERDICT_FAILED, "%s port %u cannot be reached", request->host, request->port);
	finding_cause(finding, "%s", child_result->problem);
	if (strstr(child_result->problem, "cannot resolve")) {
		finding_remedy(finding, "correct the name, or give an address");
	} else if (strstr(child_result->problem, strerror(ECONNREFUSED))) {
		finding_cause(finding, "the connection was refused: nothing listens there, or a firewall rejects it");
		finding_remedy(finding, "run 'shunt bench --listen --port %u' there", request->port);
	} else if (child_result->timed_out || strstr(child_result->problem, strerror(ETIMEDOUT))) {
		finding_cause(finding, "nothing answered: the host is down, or a firewall drops the packets");
	}
}

static void explain_no_hello_reply(const struct request *request, const struct child_result *child_result,
                                   struct finding *finding)
{
	const char *what = "did not answer as 'shunt bench --listen' does";
	finding_cause(finding, "%s", child_result->problem);
	if (strstr(child_result->problem, "the server says: ")) {
		what = "has a listener that refused the doctor";
		if (strstr(child_result->problem, "the two ends differ"))
			finding_remedy(finding, "start the listener without options for the tests");
		else if (strstr(child_result->problem, "does not know") || strstr(child_result->problem, "is missing"))
			finding_remedy(finding, "install the same release of shunt on both hosts");
	} else if (strstr(child_result->problem, "is not shunt bench")) {
		what = "has a foreign server";
		finding_remedy(finding, "run 'shunt bench --listen' on a free port, and give that with --port");
	} else if (strstr(child_result->problem, "of the bench protocol")) {
		what = "has a shunt whose protocol does not match";
		finding_remedy(finding, "install the same release of shunt on both hosts");
	} else if (child_result->timed_out || strstr(child_result->problem, "no word from")) {
		finding_cause(finding, "it took the connection and said nothing: it is a foreign server, or a "
		                       "listener that is stopped or busy");
	}
	finding_set(finding, VERDICT_FAILED, "%s port %u %s", request->host, request->port, what);
}

void check_peer(struct examination *examination, struct finding *finding)
{
	const struct request *request = &examination->request;
	struct exchange exchange = { 0 };
	exchange_try(&exchange, request);
	finding->is_essential = true;
	if (!exchange.got_hello_reply) {
		(exchange.connected ? explain_no_hello_reply : explain_no_connection)(request, &exchange.child_result,
		                                                                      finding);
		return;
	}
	examination->peer.answered = true;
	examination->peer.same_host = exchange.same_host;
	memcpy(examination->peer.version, exchange.version, sizeof exchange.version);
	/* Releases that share a protocol work together, so a difference is only mentioned. */
	finding_set(finding, VERDICT_OK, "%s port %u is on %s host, and has shunt %s%s", request->host, request->port,
	            exchange.same_host ? "this" : "another",
	            exchange.version[0] ? exchange.version : "of a release that does not give its version",
	            strcmp(exchange.version, SHUNT_VERSION) == 0 ? "" : "; this end has " SHUNT_VERSION);
}

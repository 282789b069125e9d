/* The output of shunt doctor --json. docs/reference/doctor.md describes the format. */
#include "cli/doctor/output.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

enum { FORMAT_VERSION = 1 };

static const char *unless_empty(const char *text)
{
	return *text ? text : NULL;
}

static json_t *describe_findings(const struct examination *examination)
{
	json_t *list = json_array();
	for (size_t i = 0; i < examination->finding_count; i++) {
		const struct finding *finding = &examination->findings[i];
		json_array_append_new(list,
		                      json_pack("{ss ss ss ss? ss?}", "check", finding->check, "verdict",
		                                verdict_name(finding->verdict), "summary", finding->summary, "cause",
		                                unless_empty(finding->cause), "remedy", unless_empty(finding->remedy)));
	}
	return list;
}

static json_t *describe_paths(unsigned paths)
{
	json_t *list = json_array();
	for (enum path path = 0; path < PATH_COUNT; path++)
		if (paths & path_bit(path))
			json_array_append_new(list, json_string(path_name(path)));
	return list;
}

static json_t *describe_peer(const struct examination *examination)
{
	char host[PROBLEM_MAX];
	if (!examination->request.host)
		return json_null();
	snprintf(host, sizeof host, "%s", examination->request.host);
	make_printable(host);
	return json_pack("{ss si sb ss? so}", "host", host, "port", examination->request.port, "answered",
	                 examination->peer.answered, "shunt", unless_empty(examination->peer.version), "same_host",
	                 examination->peer.answered ? json_boolean(examination->peer.same_host) : json_null());
}

void output_json(const struct examination *examination, int exit_status, const char *error)
{
	json_t *document = json_pack(
		"{ss si ss sb si ss? so so so so}", "format", "shunt-doctor", "version", FORMAT_VERSION, "shunt",
		SHUNT_VERSION, "ok", exit_status == EXIT_SUCCESS, "exit_status", exit_status, "error", error, "peer",
		describe_peer(examination), "demanded", describe_paths(examination->request.demanded), "paths",
		describe_paths(examination->working_paths), "findings", describe_findings(examination));
	json_dumpf(document, stdout, JSON_INDENT(2));
	putchar('\n');
	json_decref(document);
}

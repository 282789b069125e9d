#include "cli/stat/survey.h"

#include "base/clock.h"
#include "cli/quantity.h"
#include "cli/stat/inspection.h"
#include "cli/stat/tcp_sockets.h"
#include "cli/stat/text.h"

#include <dirent.h>
#include <errno.h>

/* A process under the preload, whose sockets wait until every process's entries are known. */
struct holder {
	struct row model;
	struct array sockets;
};

struct survey {
	const struct filter *filter;
	struct snapshot *snapshot;
	struct array holders, inodes_with_entries;
	struct tcp_sockets tcp;
};

static int compare_numbers(const void *a, const void *b)
{
	return ORDER_OF(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int add_row(struct survey *survey, const struct row *row)
{
	return filter_allows_ports(survey->filter, row) ? array_append(&survey->snapshot->rows, row, sizeof *row) : 0;
}

static int add_warning(struct survey *survey, const struct row *model, const char text[WARNING_MAX])
{
	struct warning warning = { .pid = model->pid };
	memcpy(warning.process, model->process, sizeof warning.process);
	memcpy(warning.text, text, sizeof warning.text);
	return array_append(&survey->snapshot->warnings, &warning, sizeof warning);
}

static int add_process(struct survey *survey, pid_t pid, struct inspection *inspection)
{
	struct holder holder = {
		.model = { .pid = pid,
		           .face = FACE_SOCKET,
		           .path = STATS_TCP,
		           .reason = "it has not been busy enough to repay the move" },
		.sockets = inspection->sockets,
	};
	memcpy(holder.model.process, inspection->name, PROCESS_NAME_MAX);
	text_clean(holder.model.process);
	const bool is_wanted = filter_allows_process(survey->filter, pid, inspection->name) ||
	                       filter_allows_process(survey->filter, pid, holder.model.process);
	struct row *entries = inspection->entries.items;
	for (size_t i = 0; i < inspection->entries.count; i++) {
		struct row *row = &entries[i];
		row->pid = pid;
		memcpy(row->process, holder.model.process, PROCESS_NAME_MAX);
		if (row->face == FACE_PROCESS)
			memcpy(holder.model.reason, row->reason, sizeof row->reason);
		else if (array_append(&survey->inodes_with_entries, &row->inode, sizeof row->inode) != 0 ||
		         (is_wanted && add_row(survey, row) != 0))
			return FAILED;
	}
	if (is_wanted && holder.sockets.count) {
		if (array_append(&survey->holders, &holder, sizeof holder) != 0)
			return FAILED;
		inspection->sockets = (struct array){ 0 };
	}
	return is_wanted && inspection->warning[0] ? add_warning(survey, &holder.model, inspection->warning) : 0;
}

/* Even those that the filter leaves out, since their entries may be for sockets that a wanted process holds too. */
static int add_every_process(struct survey *survey)
{
	DIR *processes = opendir("/proc");
	if (!processes)
		return fail("cannot read /proc: %s", strerror(errno));
	int result = 0;
	bool has_any = false;
	for (const struct dirent *entry; result == 0 && (entry = readdir(processes));) {
		uint64_t pid;
		struct inspection inspection;
		if (!quantity_parse(entry->d_name, UNIT_NONE, &pid))
			continue;
		has_any = true;
		result = inspect_process((pid_t)pid, &inspection);
		if (result == 0)
			result = add_process(survey, (pid_t)pid, &inspection);
		inspection_free(&inspection);
	}
	closedir(processes);
	return has_any ? result : fail("/proc lists no process: it must be mounted");
}

/* A socket with several descriptors or holders is listed once, so that sums are right. */
static int add_plain_sockets(struct survey *survey, const struct holder *holder)
{
	const uint64_t *inodes = holder->sockets.items;
	for (size_t i = 0; i < holder->sockets.count; i++) {
		struct tcp_socket *found = tcp_sockets_find(&survey->tcp, inodes[i]);
		if (!found || found->is_listed ||
		    array_find(&survey->inodes_with_entries, &inodes[i], sizeof *inodes, compare_numbers))
			continue;
		found->is_listed = true;
		struct row row = holder->model;
		row.inode = found->inode;
		row.local = row_address_of(&found->local);
		row.peer = row_address_of(&found->peer);
		row.knows_bytes = found->knows_bytes;
		row.sent.bytes = found->sent;
		row.received.bytes = found->received;
		if (add_row(survey, &row) != 0)
			return FAILED;
	}
	return 0;
}

int survey_take(const struct filter *filter, struct snapshot *out)
{
	struct survey survey = { .filter = filter, .snapshot = out };
	*out = (struct snapshot){ .taken_ns = clock_now() };
	int result = add_every_process(&survey);
	array_sort(&survey.inodes_with_entries, sizeof(uint64_t), compare_numbers);
	struct holder *holders = survey.holders.items;
	for (size_t i = 0; result == 0 && i < survey.holders.count; i++)
		result = tcp_sockets_load(&survey.tcp, holders[i].model.pid);
	for (size_t i = 0; i < survey.holders.count; i++) {
		if (result == 0)
			result = add_plain_sockets(&survey, &holders[i]);
		array_free(&holders[i].sockets);
	}
	array_free(&survey.holders);
	array_free(&survey.inodes_with_entries);
	tcp_sockets_free(&survey.tcp);
	if (result != 0)
		snapshot_free(out);
	return result;
}

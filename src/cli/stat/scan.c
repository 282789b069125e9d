#include "cli/stat/scan.h"

#include "base/clock.h"
#include "cli/quantity.h"
#include "cli/stat/inspection.h"
#include "cli/stat/tcp_sockets.h"
#include "cli/stat/text.h"

#include <dirent.h>
#include <errno.h>

/* A process under the preload. Its sockets that have no stats slot are listed last, once every process's slots are
 * known. `model` is the template for their rows. */
struct preloaded_process {
	struct row model;
	struct array sockets;
};

struct scan {
	const struct filter *filter;
	struct snapshot *snapshot;
	struct array preloaded, inodes_with_entries;
	struct tcp_sockets tcp;
};

static int compare_numbers(const void *a, const void *b)
{
	return ORDER_OF(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int add_row(struct scan *scan, const struct row *row)
{
	return filter_allows_ports(scan->filter, row) ? array_append(&scan->snapshot->rows, row, sizeof *row) : 0;
}

static int add_warning(struct scan *scan, const struct row *model, const char text[WARNING_MAX])
{
	struct warning warning = { .pid = model->pid };
	memcpy(warning.process, model->process, sizeof warning.process);
	memcpy(warning.text, text, sizeof warning.text);
	return array_append(&scan->snapshot->warnings, &warning, sizeof warning);
}

static int add_process(struct scan *scan, pid_t pid, struct inspection *inspection)
{
	struct preloaded_process preloaded_process = {
		.model = { .pid = pid,
		           .face = FACE_SOCKET,
		           .path = STATS_TCP,
		           .reason = "it has not been busy enough to repay the move" },
		.sockets = inspection->sockets,
	};
	memcpy(preloaded_process.model.process, inspection->name, PROCESS_NAME_MAX);
	text_clean(preloaded_process.model.process);
	const bool is_wanted = filter_allows_process(scan->filter, pid, inspection->name) ||
	                       filter_allows_process(scan->filter, pid, preloaded_process.model.process);
	struct row *entries = inspection->entries.items;
	for (size_t i = 0; i < inspection->entries.count; i++) {
		struct row *row = &entries[i];
		row->pid = pid;
		memcpy(row->process, preloaded_process.model.process, PROCESS_NAME_MAX);
		if (row->face == FACE_PROCESS)
			memcpy(preloaded_process.model.reason, row->reason, sizeof row->reason);
		else if (array_append(&scan->inodes_with_entries, &row->inode, sizeof row->inode) != 0 ||
		         (is_wanted && add_row(scan, row) != 0))
			return FAILED;
	}
	if (is_wanted && preloaded_process.sockets.count) {
		if (array_append(&scan->preloaded, &preloaded_process, sizeof preloaded_process) != 0)
			return FAILED;
		inspection->sockets = (struct array){ 0 };
	}
	return is_wanted && inspection->warning[0] ? add_warning(scan, &preloaded_process.model, inspection->warning)
	                                           : 0;
}

/* Inspects even the processes that the filter excludes, since one may have the stats slot of a socket that it shares
 * with a wanted process. */
static int add_every_process(struct scan *scan)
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
			result = add_process(scan, (pid_t)pid, &inspection);
		inspection_free(&inspection);
	}
	closedir(processes);
	return has_any ? result : fail("/proc lists no process: it must be mounted");
}

/* A socket with several descriptors or holders is listed once, so that sums are right. */
static int add_plain_sockets(struct scan *scan, const struct preloaded_process *preloaded_process)
{
	const uint64_t *inodes = preloaded_process->sockets.items;
	for (size_t i = 0; i < preloaded_process->sockets.count; i++) {
		struct tcp_socket *found = tcp_sockets_find(&scan->tcp, inodes[i]);
		if (!found || found->is_listed ||
		    array_find(&scan->inodes_with_entries, &inodes[i], sizeof *inodes, compare_numbers))
			continue;
		found->is_listed = true;
		struct row row = preloaded_process->model;
		row.inode = found->inode;
		row.local = row_address_of(&found->local);
		row.peer = row_address_of(&found->peer);
		row.knows_bytes = found->knows_bytes;
		row.sent.bytes = found->sent;
		row.received.bytes = found->received;
		if (add_row(scan, &row) != 0)
			return FAILED;
	}
	return 0;
}

int scan_processes(const struct filter *filter, struct snapshot *out)
{
	struct scan scan = { .filter = filter, .snapshot = out };
	*out = (struct snapshot){ .taken_ns = clock_now() };
	int result = add_every_process(&scan);
	array_sort(&scan.inodes_with_entries, sizeof(uint64_t), compare_numbers);
	struct preloaded_process *preloaded = scan.preloaded.items;
	for (size_t i = 0; result == 0 && i < scan.preloaded.count; i++)
		result = tcp_sockets_load(&scan.tcp, preloaded[i].model.pid);
	for (size_t i = 0; i < scan.preloaded.count; i++) {
		if (result == 0)
			result = add_plain_sockets(&scan, &preloaded[i]);
		array_free(&preloaded[i].sockets);
	}
	array_free(&scan.preloaded);
	array_free(&scan.inodes_with_entries);
	tcp_sockets_free(&scan.tcp);
	if (result != 0)
		snapshot_free(out);
	return result;
}

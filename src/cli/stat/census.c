#include "cli/stat/census.h"

#include "cli/quantity.h"
#include "cli/stat/text.h"

#include <dirent.h>
#include <errno.h>

int for_each_process(int (*visit)(pid_t pid, void *context), void *context)
{
	DIR *processes = opendir("/proc");
	if (!processes)
		return fail("cannot read /proc: %s", strerror(errno));
	int result = 0;
	bool has_any = false;
	for (const struct dirent *entry; result == 0 && (entry = readdir(processes));) {
		uint64_t pid;
		if (!quantity_parse(entry->d_name, UNIT_NONE, &pid))
			continue;
		has_any = true;
		result = visit((pid_t)pid, context);
	}
	closedir(processes);
	return has_any ? result : fail("/proc lists no process: it must be mounted");
}

static void name_rows(struct census_process *process)
{
	const struct inspection *inspection = &process->inspection;
	struct row *rows = inspection->page.rows.items;
	memcpy(process->clean_name, inspection->name, PROCESS_NAME_MAX);
	text_clean(process->clean_name);
	for (size_t i = 0; i < inspection->page.rows.count; i++) {
		rows[i].pid = inspection->pid;
		memcpy(rows[i].process, process->clean_name, PROCESS_NAME_MAX);
		if (rows[i].face == FACE_PROCESS)
			process->whole = &rows[i];
	}
}

static int add_process(pid_t pid, void *context)
{
	struct census *census = context;
	struct census_process process = { 0 };
	const struct inspection *found = &process.inspection;
	int result = inspect_process(pid, &process.inspection);
	const bool is_kept = result == 0 && (found->sockets.count || found->page.is_read || found->page.warning[0]);
	name_rows(&process);
	if (!is_kept || (result = array_append(&census->processes, &process, sizeof process)) != 0)
		inspection_free(&process.inspection);
	return result;
}

static int compare_inodes(const void *first, const void *second)
{
	const struct socket_holder *a = first, *b = second;
	return ORDER_OF(a->inode, b->inode);
}

static int compare_holders(const void *first, const void *second)
{
	const struct socket_holder *a = first, *b = second;
	if (a->inode != b->inode || !a->entry != !b->entry)
		return a->inode != b->inode ? compare_inodes(a, b) : ORDER_OF(!a->entry, !b->entry);
	return a->process != b->process ? ORDER_OF(a->process, b->process) : ORDER_OF(a->fd, b->fd);
}

static int add_holders(struct census *census, struct census_process *process)
{
	const struct held_socket *sockets = process->inspection.sockets.items;
	const struct row *rows = process->inspection.page.rows.items;
	int result = 0;
	for (size_t i = 0; result == 0 && i < process->inspection.sockets.count; i++)
		result = array_append(&census->holders,
		                      &(struct socket_holder){ sockets[i].inode, process, NULL, sockets[i].fd },
		                      sizeof(struct socket_holder));
	for (size_t i = 0; result == 0 && i < process->inspection.page.rows.count; i++)
		if (rows[i].inode)
			result = array_append(&census->holders,
			                      &(struct socket_holder){ rows[i].inode, process, &rows[i], -1 },
			                      sizeof(struct socket_holder));
	return result;
}

static void keep_first_holders(struct array *holders)
{
	struct socket_holder *items = holders->items;
	size_t kept = 0;
	array_sort(holders, sizeof *items, compare_holders);
	for (size_t i = 0; i < holders->count; i++)
		if (kept == 0 || items[i].inode != items[kept - 1].inode)
			items[kept++] = items[i];
	holders->count = kept;
}

int census_take(bool is_wide, struct census *out)
{
	*out = (struct census){ 0 };
	int result = for_each_process(add_process, out);
	for (size_t i = 0; result == 0 && i < out->processes.count; i++) {
		struct census_process *process = census_process_at(out, i);
		result = add_holders(out, process);
		if (result == 0 && (process->inspection.has_preload || (is_wide && process->inspection.sockets.count)))
			result = tcp_sockets_load(&out->tcp, process->inspection.pid);
	}
	keep_first_holders(&out->holders);
	return result == 0 ? tcp_sockets_index(&out->tcp) : result;
}

const struct socket_holder *census_holder(const struct census *census, uint64_t inode)
{
	return array_find(&census->holders, &(struct socket_holder){ .inode = inode }, sizeof(struct socket_holder),
	                  compare_inodes);
}

void census_free(struct census *census)
{
	for (size_t i = 0; i < census->processes.count; i++)
		inspection_free(&census_process_at(census, i)->inspection);
	array_free(&census->processes);
	array_free(&census->holders);
	tcp_sockets_free(&census->tcp);
}

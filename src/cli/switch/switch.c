/* shunt off and shunt on: set the switch of each chosen process, wait until it has obeyed, and say what happened. */
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/stat/census.h"
#include "cli/stat/text.h"
#include "cli/switch/setting.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { EXIT_STOPPED = 3, PASSES_MAX = 8, POLL_US = 25000 };
/* A process looks at its switch ten times a second. */
#define OBEYING_TIME (3 * SECOND)

struct target {
	pid_t pid;
	char name[PROCESS_NAME_MAX];
	struct off_switch state;
	const char *failure;
	bool was_on, is_stopped;
	size_t plain_before, plain_now, others; /* connections that the request covers, and that are off TCP */
};

struct switching {
	struct switch_request request;
	struct census census;
	struct array targets;
	size_t changes;
};

static struct target *target_at(const struct switching *switching, size_t index)
{
	return (struct target *)switching->targets.items + index;
}

static struct target *find_target(const struct switching *switching, pid_t pid)
{
	for (size_t i = 0; i < switching->targets.count; i++)
		if (target_at(switching, i)->pid == pid)
			return target_at(switching, i);
	return NULL;
}

static bool has_wanted_port(const struct switching *switching, pid_t pid)
{
	struct inspection inspection;
	bool has_it = false;
	inspect_sockets(pid, &inspection);
	for (size_t i = 0; !has_it && i < inspection.sockets.count; i++) {
		const struct held_socket *held = (const struct held_socket *)inspection.sockets.items + i;
		const struct tcp_socket *socket = tcp_sockets_find(&switching->census.tcp, held->inode);
		has_it = socket && filter_allows_ports(&switching->request.filter,
		                                       &(struct row){ .local = row_address_of(&socket->local),
		                                                      .peer = row_address_of(&socket->peer) });
	}
	inspection_free(&inspection);
	return has_it;
}

static bool is_meant(const struct switching *switching, pid_t pid, const struct off_switch *state)
{
	const struct filter *filter = &switching->request.filter;
	const bool turns_on = !switching->request.turns_off;
	for (size_t i = 0; turns_on && i < filter->port_count; i++)
		if (switch_names_port(state, filter->ports[i]))
			return true;
	/* A program without shunt passes its switch on to those that it starts. */
	return ((turns_on && state->is_off) || process_has_preload(pid)) &&
	       (filter->port_count == 0 || has_wanted_port(switching, pid));
}

static int switch_process(pid_t pid, void *context)
{
	struct switching *switching = context;
	const struct filter *filter = &switching->request.filter;
	struct target target = { .pid = pid };
	process_read_name(pid, target.name);
	if (pid == getpid() || find_target(switching, pid) || !filter_allows_process(filter, pid, target.name))
		return 0;
	text_clean(target.name);
	const struct off_switch before = process_switch(pid);
	const int error = process_check_access(pid);
	if (error == EACCES && filter->process_count)
		target.failure = "it is another user's, or has changed its user";
	else if (error || !is_meant(switching, pid, &before))
		return 0;
	target.was_on = !before.is_off;
	if (!target.failure && !(target.failure = switch_combine(&switching->request, &before, &target.state)) &&
	    (target.state.is_off || before.is_off))
		target.failure = switch_set(pid, &target.state);
	if (!target.failure && (before.is_off != target.state.is_off ||
	                        memcmp(before.ports, target.state.ports, sizeof before.ports) != 0)) {
		switching->changes++;
		process_has_preload(pid); /* reading its maps waits for a fork that is copying them */
	}
	return array_append(&switching->targets, &target, sizeof target);
}

/* From the latest census. */
static void count_connections(struct switching *switching)
{
	for (size_t i = 0; i < switching->targets.count; i++)
		target_at(switching, i)->plain_now = target_at(switching, i)->others = 0;
	for (size_t i = 0; i < switching->census.processes.count; i++) {
		const struct inspection *inspection = &census_process_at(&switching->census, i)->inspection;
		struct target *target = find_target(switching, inspection->pid);
		for (size_t at = 0; target && at < inspection->page.rows.count; at++) {
			const struct row *row = (const struct row *)inspection->page.rows.items + at;
			if (!row_is_fast(row) || row->face == FACE_QUEUE_PAIR ||
			    !filter_allows_ports(&switching->request.filter, row))
				continue;
			const bool is_plain = row->face == FACE_SOCKET && row->path == STATS_SHM;
			target->plain_now += is_plain;
			target->others += !is_plain;
		}
	}
}

/* A child takes its parent's switch as the fork begins, and is listed only once the fork has ended. So each pass that
 * changes anything is followed by a pause and another. */
static int switch_all(struct switching *switching)
{
	int result = census_take(false, &switching->census);
	for (size_t pass = 0; result == 0 && pass < PASSES_MAX && (pass == 0 || switching->changes); pass++) {
		if (switching->changes)
			usleep(POLL_US);
		switching->changes = 0;
		result = for_each_process(switch_process, switching);
	}
	count_connections(switching);
	for (size_t i = 0; i < switching->targets.count; i++)
		target_at(switching, i)->plain_before = target_at(switching, i)->plain_now;
	return result;
}

static bool is_any_awaited(const struct switching *switching)
{
	bool is_awaited = false;
	for (size_t i = 0; i < switching->targets.count; i++) {
		struct target *target = target_at(switching, i);
		target->is_stopped = process_is_stopped(target->pid);
		is_awaited |= target->plain_now > 0 && !target->failure && !target->is_stopped;
	}
	return is_awaited;
}

static int await_obedience(struct switching *switching)
{
	const uint64_t deadline = deadline_after(OBEYING_TIME);
	int result;
	do {
		usleep(POLL_US);
		census_free(&switching->census);
		result = census_take(false, &switching->census);
		count_connections(switching);
	} while (result == 0 && is_any_awaited(switching) && clock_now() < deadline);
	return result;
}

static void print_state(const struct off_switch *state)
{
	const unsigned first = state->ports[0] ? state->ports[0] : state->ports[1];
	fputs(state->is_off ? "off" : "on", stdout);
	if (state->ports[0] && state->ports[1])
		printf(" for ports %u and %u", first, state->ports[1]);
	else if (first)
		printf(" for port %u", first);
	if (state->is_off && state->seconds_left)
		printf(" for %u s", state->seconds_left - 1);
	else if (state->is_off)
		fputs(" until 'shunt on'", stdout);
}

static void print_count(size_t count, const char *rest)
{
	if (count)
		printf("; %zu connection%s %s", count, count == 1 ? "" : "s", rest);
}

/* Returns the exit status that this process alone would give. */
static int report_target(const struct target *target, bool turns_off)
{
	const bool is_pending = turns_off && (target->is_stopped || target->plain_now);
	printf("%d (%s): ", target->pid, target->name);
	if (target->failure) {
		printf("not switched: %s\n", target->failure);
		return EXIT_FAILURE;
	}
	if (is_pending)
		fputs(target->is_stopped
		              ? "not yet switched: it is stopped, and when it continues will be "
		              : "not yet switched: it is frozen, starved or has an older shunt, and should be ",
		      stdout);
	print_state(&target->state);
	if (!turns_off && target->was_on)
		fputs(" already", stdout);
	if (turns_off && target->plain_before > target->plain_now)
		print_count(target->plain_before - target->plain_now, "returned to TCP");
	print_count(turns_off ? target->plain_now : 0, "still on shared memory");
	print_count(turns_off ? target->others : 0, "cannot be switched: only plain sockets on shared memory can");
	putchar('\n');
	return !is_pending ? EXIT_SUCCESS : target->is_stopped ? EXIT_STOPPED : EXIT_FAILURE;
}

/* Whether some target answers to the word. If none does, says so. */
static bool has_match(const struct switching *switching, const char *word, const char *command)
{
	const struct filter one = { .process_count = 1, .processes = { word } };
	char name[PROCESS_NAME_MAX];
	for (size_t i = 0; i < switching->targets.count; i++) {
		const struct target *target = target_at(switching, i);
		process_read_name(target->pid, name);
		if (filter_allows_process(&one, target->pid, name) ||
		    filter_allows_process(&one, target->pid, target->name))
			return true;
	}
	problem_set("no process '%s' runs under shunt%s", word,
	            switching->request.filter.port_count ? " and has that port" : "");
	problem_print(command);
	problem_clear();
	return false;
}

static int report(const struct switching *switching, const char *command)
{
	const struct filter *filter = &switching->request.filter;
	int status = EXIT_SUCCESS;
	for (size_t i = 0; i < switching->targets.count; i++) {
		const int own = report_target(target_at(switching, i), switching->request.turns_off);
		status = status == EXIT_FAILURE || own == EXIT_SUCCESS ? status : own;
	}
	fflush(stdout);
	for (size_t i = 0; i < filter->process_count; i++)
		status = has_match(switching, filter->processes[i], command) ? status : EXIT_FAILURE;
	if (switching->targets.count || filter->process_count)
		return status;
	fprintf(stderr, "%s: no process that you may control %s\n", command,
	        filter->port_count ? "runs under shunt and has that port" : "runs under shunt");
	return EXIT_FAILURE;
}

int switch_command(int argc, char **argv)
{
	struct switching switching = { .request.turns_off = strcmp(argv[0], "off") == 0 };
	const bool turns_off = switching.request.turns_off;
	const char *command = turns_off ? "shunt off" : "shunt on";
	int status = EXIT_SUCCESS;
	if (switch_request_parse(argc, argv, &switching.request) != 0)
		status = EXIT_USAGE;
	else if (switching.request.help)
		fputs(turns_off ? off_help : on_help, stdout);
	else if (switch_all(&switching) != 0 ||
	         (turns_off && switching.targets.count && await_obedience(&switching) != 0))
		status = EXIT_FAILURE;
	else
		status = report(&switching, command);
	if (problem_text()[0])
		problem_print(command);
	census_free(&switching.census);
	array_free(&switching.targets);
	return status;
}

/* The judge plans each round, replaces the ends that die, and checks what they recorded against the promises. It makes
 * no connection itself. */
#include "crashes/campaign/board.h"
#include "support/suite.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct board *board;

static const struct face *face;
static pid_t actors[2]; /* 0 for none */
static char shunt_dir[] = "/tmp/shunt-crashes-XXXXXX";

static struct {
	int disturbances[DISTURBANCES], deaths[PHASES];
	int conversations, on_path, clean_ends_after_death, stranded_files;
	size_t bytes;
} tally;

static int files_left(bool removes)
{
	int files = 0;
	DIR *folder = opendir(shunt_dir);
	assert_non_null(folder);
	for (const struct dirent *entry; (entry = readdir(folder));)
		files += entry->d_name[0] != '.' && (!removes || unlinkat(dirfd(folder), entry->d_name, 0) == 0);
	closedir(folder);
	return files;
}

static void clear_up(void)
{
	for (int side = 0; side < 2; side++) {
		pid_t successor = board->slots[side].record.successor;
		if (successor && successor != actors[side])
			kill(successor, SIGKILL);
		if (actors[side])
			kill(actors[side], SIGKILL);
	}
	while (wait(NULL) > 0 || errno == EINTR)
		continue;
	files_left(true);
	rmdir(shunt_dir);
}

static void describe_end(int side)
{
	const struct part *part = &board->plan.parts[side];
	const struct record *record = &board->slots[side].record;
	fprintf(stderr,
	        "  process %d %s%s, style %#x, %s at moment %d + %d us for %d us: phase %d, step %d of %d, sent %zu of "
	        "%zu, received %zu, %s%s\n",
	        actors[side], board->plan.listener == side ? "listens" : "dials",
	        board->plan.closer == side ? " and parts first" : "", part->style, disturbance_name(part->disturbance),
	        part->moment, part->delay_us, part->duration_us, record->phase, record->step, part->step_count,
	        record->accepted, part->total, record->received, record->error ? strerror(-record->error) : "no error",
	        record->saw_clean_end ? ", clean end" : "");
}

static void require(bool holds, const char *fault)
{
	if (holds)
		return;
	fprintf(stderr, "%s on %s, seed %u, round %d: %s\n", face->name, test_path(), test_seed(), board->plan.round,
	        fault);
	describe_end(0);
	describe_end(1);
	clear_up();
	exit(EXIT_FAILURE);
}

static void on_child(int number)
{
	(void)number;
	sem_post(&board->wakeup);
}

static void start_actor(int side)
{
	struct slot *slot = &board->slots[side];
	memset(&slot->record, 0, sizeof slot->record);
	while (sem_trywait(&slot->peers_contact) == 0)
		continue;
	if (actors[side])
		return;
	assert_ok(sem_init(&slot->start, true, 0));
	assert_ok(sem_init(&slot->peers_contact, true, 0));
	if ((actors[side] = fork_amid_threads()) == 0) {
		signal(SIGCHLD, SIG_DFL);
		act(face, side);
	}
}

static void on_stop(int side)
{
	const struct part *part = &board->plan.parts[side];
	usleep((useconds_t)part->duration_us);
	assert_ok(kill(actors[side], part->disturbance == STOPPED ? SIGCONT : SIGKILL));
	board->slots[side].record.was_continued = true;
}

static void on_death(int side, int status)
{
	enum disturbance disturbance = board->plan.parts[side].disturbance;
	struct record *record = &board->slots[side].record;
	bool exits = disturbance == EXITED || disturbance == HANDED_DOWN;
	bool is_killed = disturbance == KILLED || disturbance == STOPPED_AND_KILLED || disturbance == ORPHANED;
	actors[side] = record->successor;
	if (WIFSIGNALED(status) && status != SIGKILL)
		fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
	require(record->was_disturbed && (exits ? status == 0 : is_killed && status == SIGKILL), "an end has failed");
	if (record->successor)
		return;
	record->struck_in = record->phase;
	record->has_left = record->is_done = true;
	sem_post(&board->slots[!side].peers_contact);
}

/* An end that dies while the library tests its seccomp filter leaves the child of that test to the judge. */
static bool is_orphaned_filter_test(pid_t pid)
{
	for (int side = 0; side < 2; side++)
		if (pid == actors[side] || pid == board->slots[side].record.successor)
			return false;
	return face->has_filter;
}

static void take_events(void)
{
	int status;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
		if (is_orphaned_filter_test(pid))
			continue;
		int side = pid == actors[1];
		require(pid == actors[side] && pid != board->slots[side].record.successor, "a successor has failed");
		if (WIFSTOPPED(status))
			on_stop(side);
		else
			on_death(side, status);
	}
}

static bool is_over_for(int side)
{
	const struct record *record = &board->slots[side].record;
	return record->is_done && (!record->successor || record->successor == actors[side]);
}

static void await_ends(void)
{
	struct timespec limit;
	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_sec += 2 * wait_limit_ms() / 1000; /* so that an end that times out says why */
	for (take_events(); !is_over_for(0) || !is_over_for(1); take_events())
		require(sem_timedwait(&board->wakeup, &limit) == 0 || errno == EINTR, "a hang");
}

/* A parent that is killed between two calls takes nothing of a TCP connection with it. */
static bool is_casualty(int side)
{
	enum disturbance disturbance = board->plan.parts[side].disturbance;
	return is_fatal(disturbance) && !(face->loses_nothing && disturbance == ORPHANED);
}

static bool has_casualty(void)
{
	return is_casualty(0) || is_casualty(1);
}

static void judge_shunt_dir(void)
{
	if (face->may_strand_a_file && has_casualty()) {
		int files = files_left(true);
		tally.stranded_files += files;
		require(files <= 1, "files are left in SHUNT_DIR");
	}
	for (int64_t began = now_ms(); files_left(false) > 0; sleep_ms(1))
		require(now_ms() - began < wait_limit_ms(), "a file is left in SHUNT_DIR");
}

/* TCP drops a dead end's send queue only with a reset, and resets only for bytes which that end never read. This
 * judge cannot tell what had arrived before one; the survivor campaign does. */
static void judge_survivor(const struct record *record, const struct record *dead)
{
	if (dead->struck_in == SETTING_UP || record->offered > dead->received)
		return;
	require(record->received >= dead->accepted, "accepted bytes were lost");
	require(!record->error, "an error where TCP gives end-of-file");
}

static void judge_end(int side)
{
	const struct part *part = &board->plan.parts[side], *peers_part = &board->plan.parts[!side];
	const struct record *record = &board->slots[side].record, *peers = &board->slots[!side].record;
	require(!record->saw_clean_end || record->received >= peers->accepted, "a false clean end");
	if (!has_casualty()) {
		require(!record->error && record->received == peers_part->total, "a failure with no cause");
		require(record->was_on_path || face->moves_when_busy, "another path was taken");
	}
	if (face->loses_nothing && is_casualty(!side))
		judge_survivor(record, peers);
	tally.disturbances[part->disturbance]++;
	tally.bytes += record->received;
	tally.clean_ends_after_death += record->saw_clean_end && is_fatal(peers_part->disturbance);
	if (is_fatal(part->disturbance) && part->disturbance != ORPHANED)
		tally.deaths[record->struck_in]++;
}

static void play_round(int round)
{
	const struct record *first = &board->slots[0].record, *second = &board->slots[1].record;
	make_plan(&board->plan, face, round);
	start_actor(0);
	start_actor(1);
	sem_post(&board->slots[0].start);
	sem_post(&board->slots[1].start);
	await_ends();
	judge_end(0);
	judge_end(1);
	judge_shunt_dir();
	tally.conversations += first->received || second->received;
	tally.on_path += first->was_on_path || second->was_on_path;
}

static void report(int rounds, int64_t elapsed_ms)
{
	printf("%s on %s, seed %u: %d rounds in %.1f s, %zu MiB checked\n", face->name, test_path(), test_seed(),
	       rounds, (double)elapsed_ms / 1000, tally.bytes / MIB);
	printf("  %d rounds had traffic, and %d were shown to be on the path\n ", tally.conversations, tally.on_path);
	for (enum disturbance kind = STOPPED; kind <= face->last_disturbance; kind++)
		printf(" %s %d%s", disturbance_name(kind), tally.disturbances[kind],
		       kind < face->last_disturbance ? "," : "\n");
	printf("  deaths: %d in set-up, %d in traffic, %d in teardown, %d after it; %d read as clean ends\n",
	       tally.deaths[SETTING_UP], tally.deaths[CONVERSING], tally.deaths[PARTING], tally.deaths[CLEANING_UP],
	       tally.clean_ends_after_death);
	if (tally.stranded_files)
		printf("  %d invitations of the dead stayed in SHUNT_DIR\n", tally.stranded_files);
}

static void map_board(int fd)
{
	board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	assert_ptr_not_equal(board, MAP_FAILED);
	board->fd = fd;
}

static void prepare(void)
{
	/* A dead end's port must not lead to another program. */
	if (!on_path("rdma") && !face->opens_device)
		enter_private_network();
	int fd = assert_ok(memfd_create("board", 0));
	assert_ok(ftruncate(fd, sizeof *board));
	map_board(fd);
	assert_ok(sem_init(&board->wakeup, true, 0));
	assert_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
	assert_ok(sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = on_child, .sa_flags = SA_RESTART }, NULL));
	assert_non_null(mkdtemp(shunt_dir));
	setenv("SHUNT_DIR", shunt_dir, 1);
	if (face->prepare)
		face->prepare();
	pattern_at(0); /* made once, for every end */
	board->inherited = take_inventory();
}

static void nothing_is_lost_or_left_over(void)
{
	int rounds = scaled(face->quick_rounds, face->full_rounds);
	int64_t began = now_ms();
	prepare();
	for (int round = 0; round < rounds; round++)
		play_round(round);
	clear_up();
	report(rounds, now_ms() - began);
	if (tally.on_path * 4 < tally.conversations)
		mark_inconclusive();
}

int run_campaign(const struct face *of_face, int argc, char **argv)
{
	static const struct test_case cases[] = { CASE(nothing_is_lost_or_left_over) };
	face = of_face;
	if (argc != 4 || strcmp(argv[1], AFTER_EXEC) != 0)
		return run_cases(cases, COUNT_OF(cases), argc, argv);
	choose_calls();
	map_board((int)strtol(argv[2], NULL, 10));
	act_after_exec(face, argv[3][0] == '1');
}

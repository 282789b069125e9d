/* The end that outlives the victim, up to the point where its socket reaches whoever is to read it. */
#include "crashes/survivor/board.h"
#include "support/suite.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { UNREAD_SIZE = 100 };

struct command {
	char board[16], fd[16];
	char *words[5];
};

static bool wants_shunt(void)
{
	return plan()->reader == RECEIVER || plan()->reader == NEW_IMAGE;
}

/* The oracle's build of this program is the one without shunt. */
static void make_command(struct command *command, char *role, int fd)
{
	*command = (struct command){ .words = { wants_shunt() ? "/proc/self/exe" : PROGRAM_WITHOUT_SHUNT, role,
		                                command->board, command->fd } };
	snprintf(command->board, sizeof command->board, "%d", board->fd);
	snprintf(command->fd, sizeof command->fd, "%d", fd);
	assert_ok(fcntl(fd, F_SETFD, 0));
}

static void spawn(char *role, int fd)
{
	struct command command;
	make_command(&command, role, fd);
	assert_int_equal(posix_spawn(NULL, command.words[0], NULL, NULL, command.words, environ), 0);
	assert_ok(close(fd));
}

/* Sends `fd` on the channel or, if it is negative, receives one. */
static int pass_descriptor(int channel, int fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = { 0 };
	struct iovec data = { &(char){ 0 }, 1 };
	struct msghdr header = { NULL, 0, &data, 1, control, sizeof control, 0 };
	struct cmsghdr *rights = (struct cmsghdr *)control;
	*rights = (struct cmsghdr){ CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &fd, sizeof fd);
	if (assert_ok(fd < 0 ? recvmsg(channel, &header, 0) : sendmsg(channel, &header, 0)) == 0)
		exit_child(); /* the ending came before the hand-over */
	memcpy(&fd, CMSG_DATA(rights), sizeof fd);
	return fd;
}

/* Before there is a connection, so that the receiver inherits nothing of it. Gives the channel. */
static int start_receiver(void)
{
	int ends[2];
	assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
	spawn(AS_RECEIVER, ends[1]);
	return ends[0];
}

static _Noreturn void hand_over(int fd, int channel)
{
	struct command command;
	board->round.survivor.handed_over_after_death = board->round.is_dead;
	board->round.survivor.is_handing_over = true;
	switch (plan()->reader) {
	case ITSELF:
		read_to_the_end(fd, NULL);
	case STDIO:
		read_to_the_end(fd, fdopen(fd, "r"));
	case CHILD:
	case ORPHAN:
		if (assert_ok(fork()) == 0)
			read_to_the_end(fd, NULL);
		break;
	case RECEIVER:
	case RECEIVER_WITHOUT_SHUNT:
		pass_descriptor(channel, fd);
		assert_ok(close(fd));
		break;
	case SPAWNED_WITHOUT_SHUNT:
		spawn(AS_READER, fd);
		break;
	default:
		make_command(&command, AS_READER, fd);
		assert_ok(execv(command.words[0], command.words));
	}
	int status = 0;
	if (plan()->reader != ORPHAN)
		assert_ok(wait(&status));
	exit(status ? EXIT_FAILURE : EXIT_SUCCESS);
}

static bool is_strike_over(void)
{
	return plan()->failure == KILLED ? board->round.is_dead : board->round.is_struck;
}

/* Echoes the opening pings. False at the ending. */
static bool answer_pings(int fd)
{
	const struct victim_record *victim = &board->round.victim;
	struct counts *counts = &board->round.survivor.counts;
	/* Then no recv is left waiting, and whatever follows the strike falls to the plan's reader. */
	bool breaks_off = plan()->moment == IN_PINGS && plan()->start == AFTER_STRIKE &&
	                  plan()->failure != STOPPED_THEN_CONTINUED;
	while (!victim->last_ping || counts->received < (size_t)victim->last_ping) {
		await(!breaks_off || board->round.is_struck || victim->counts.accepted > counts->received);
		if (breaks_off && board->round.is_struck)
			break;
		if (!receive_some(fd, 1))
			return false;
		send_next(fd, counts, 1, 0);
	}
	return true;
}

static void read_head(int fd)
{
	const struct round *round = &board->round;
	const struct counts *counts = &round->survivor.counts;
	size_t goal = counts->received + plan()->head;
	while (counts->received < goal && counts->received < round->victim.counts.accepted)
		expect(receive_some(fd, goal - counts->received), "accepted bytes were lost");
}

void play_survivor(void)
{
	struct round *round = &board->round;
	struct survivor_record *record = &round->survivor;
	int channel = plan()->reader == RECEIVER || plan()->reader == RECEIVER_WITHOUT_SHUNT ? start_receiver() : -1;
	int fd = make_connection(!plan()->victim_listens);
	if (plan()->has_old_set)
		watch_with_epoll(fd);
	if (!answer_pings(fd)) {
		record->is_done = true;
		exit(EXIT_SUCCESS);
	}
	if (plan()->reset == BY_UNREAD_BYTES)
		send_next(fd, &record->counts, UNREAD_SIZE, 0);
	await(plan()->start == AT_ONCE || (plan()->start == AFTER_BURST && round->victim.has_sent_burst) ||
	      is_strike_over());
	if (plan()->reply)
		send_next(fd, &record->counts, plan()->reply, 0);
	read_head(fd);
	if (plan()->shutdown != NO_SHUTDOWN && shutdown(fd, plan()->shutdown) != 0)
		record->shutdown_error = errno;
	hand_over(fd, channel);
}

void play_successor(const char *role, int fd)
{
	bool has_shunt = dlopen("libshunt-preload.so.0", RTLD_LAZY | RTLD_NOLOAD);
	assert_int_equal(has_shunt, on_preload() && wants_shunt());
	read_to_the_end(strcmp(role, AS_RECEIVER) == 0 ? pass_descriptor(fd, -1) : fd, NULL);
}

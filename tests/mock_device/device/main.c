/* Runs a command on a private host that has a mock RDMA device, and is that device until the command ends:
 *
 *   test-mock-device [--iwarp] [--delay MICROSECONDS] [--must-carry] COMMAND...
 *
 * The device serves 192.0.2.0/24; 198.51.100.0/24 is local too, and has no device. It speaks RoCE unless told --iwarp.
 * --delay is how long reads, and on iWARP all requests, stay in flight. --must-carry fails a run in which the device
 * carried nothing. The status is the command's, 1 if the device was misused, or 77 if there are no namespaces. */
#include "mock_device/device/device.h"

#include <errno.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77, PROCESSES_MAX = 1024, COMMANDS_AT_ONCE = 64 };
enum { LISTENER, CHILD_SIGNAL, FIRST_PROCESS };

bool is_iwarp;
uint64_t delay_ns, requests_carried;
static bool has_complained;

static struct pollfd watched[FIRST_PROCESS + PROCESSES_MAX];
static struct process *processes[FIRST_PROCESS + PROCESSES_MAX];
static nfds_t watched_count = FIRST_PROCESS;

void complain(const char *what)
{
	fprintf(stderr, "mock device: %s\n", what);
	has_complained = true;
}

/* Returns false once the process has exited or called exec. */
static bool take_commands(struct process *process)
{
	for (int i = 0; i < COMMANDS_AT_ONCE; i++) {
		struct command command;
		_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
		struct msghdr message = { .msg_iov = &(struct iovec){ &command, sizeof command },
			                  .msg_iovlen = 1,
			                  .msg_control = control,
			                  .msg_controllen = sizeof control };
		ssize_t size = recvmsg(process->socket, &message, MSG_DONTWAIT);
		if (size <= 0)
			return size < 0 && errno == EAGAIN;
		int fd = -1;
		if (CMSG_FIRSTHDR(&message))
			memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof fd);
		if (command.kind < POST_SEND) /* hardware starts on a request when it is posted */
			run_queues();
		struct reply reply = obey(process, &command, fd);
		if (command.kind < POST_SEND)
			send(process->socket, &reply, sizeof reply, 0);
	}
	return true;
}

static void add_process(void)
{
	int fd = accept(watched[LISTENER].fd, NULL, NULL);
	struct process *process = malloc(sizeof *process);
	if (fd < 0 || !process || watched_count == FIRST_PROCESS + PROCESSES_MAX)
		abort();
	*process = (struct process){ fd, -1 };
	processes[watched_count] = process;
	watched[watched_count++] = (struct pollfd){ .fd = fd, .events = POLLIN };
}

static void remove_process(nfds_t index)
{
	struct process *process = processes[index];
	run_queues();
	destroy_all_of(process);
	close(process->socket);
	close(process->memory);
	free(process);
	processes[index] = processes[--watched_count];
	watched[index] = watched[watched_count];
}

static int serve(pid_t child)
{
	for (int status;;) {
		int64_t wait = run_queues();
		ppoll(watched, watched_count,
		      wait < 0 ? NULL : &(struct timespec){ wait / 1000000000, wait % 1000000000 }, NULL);
		for (nfds_t i = watched_count; i-- > FIRST_PROCESS;)
			if (watched[i].revents && !take_commands(processes[i]))
				remove_process(i);
		if (watched[LISTENER].revents)
			add_process();
		struct signalfd_siginfo signal;
		if (watched[CHILD_SIGNAL].revents && read(watched[CHILD_SIGNAL].fd, &signal, sizeof signal) > 0 &&
		    waitpid(child, &status, WNOHANG) == child)
			return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	}
}

static pid_t start(char **command)
{
	sigset_t child_signal, before;
	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_signal, &before);
	watched[CHILD_SIGNAL] = (struct pollfd){ .fd = signalfd(-1, &child_signal, SFD_CLOEXEC), .events = POLLIN };
	pid_t child = fork();
	if (child != 0)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigprocmask(SIG_SETMASK, &before, NULL);
	setenv("LD_LIBRARY_PATH", LIBRARY_FOLDER, 1);
	if (is_iwarp)
		setenv(IWARP_VARIABLE, "1", 1);
	execvp(command[0], command);
	perror(command[0]);
	_exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "iwarp", no_argument, NULL, 'i' },
		{ "delay", required_argument, NULL, 'd' },
		{ "must-carry", no_argument, NULL, 'c' },
		{ 0 },
	};
	bool must_carry = false;
	for (int option; (option = getopt_long(argc, argv, "+", options, NULL)) != -1;) {
		if (option == '?')
			return EXIT_FAILURE;
		is_iwarp |= option == 'i';
		must_carry |= option == 'c';
		delay_ns = option == 'd' ? strtoull(optarg, NULL, 10) * 1000 : delay_ns;
	}
	if (!enter_mock_host()) {
		perror("this host lacks mount and network namespaces");
		const char *no_skips = getenv("SHUNT_TEST_NO_SKIPS");
		return no_skips && *no_skips == '1' ? EXIT_FAILURE : SKIPPED;
	}
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	watched[LISTENER] = (struct pollfd){ .fd = listener, .events = POLLIN };
	pid_t child;
	if (optind == argc || bind(listener, (struct sockaddr *)&DEVICE_SOCKET, sizeof DEVICE_SOCKET) != 0 ||
	    listen(listener, PROCESSES_MAX) != 0 || (child = start(argv + optind)) < 0) {
		fputs("mock device: no command was started\n", stderr);
		return EXIT_FAILURE;
	}
	struct rlimit descriptors;
	getrlimit(RLIMIT_NOFILE, &descriptors);
	descriptors.rlim_cur = descriptors.rlim_max;
	setrlimit(RLIMIT_NOFILE, &descriptors);
	signal(SIGPIPE, SIG_IGN);
	int status = serve(child);
	if (must_carry && requests_carried == 0)
		complain("nothing went over RDMA");
	return status ? status : has_complained;
}

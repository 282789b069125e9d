/* cci_exchange [-o|-r|-w] [-t] [-n FILE] SIZE COUNT ITERATIONS SERVER-CPU CLIENT-CPU: a plain CCI program, in two
 * processes that poll.
 *
 * In each iteration the client sends COUNT messages, and then the server does. Each message is numbered and checked.
 * With -o the flood goes one way, and the server answers it with one message. With -r or -w an iteration is instead one
 * RMA read or write of the server's posix_memalign memory, up to its completion. The program fails unless the
 * connection is on shared memory, or with -t on the tcp path. With -n the server runs in that network namespace. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <cci.h>
#include <cci/shunt.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LARGEST_SIZE = 65536, URI_ROOM = 512, WARM_UP_SHARE = 32 };

static cci_endpoint_t *endpoint;
static cci_connection_t *connection;
static uint32_t size;
static uint64_t count, iterations, sent, received;
static const char *transport = "sm", *path = "shm", *server_network;
static int is_one_way, rma_flag;
static uint64_t *rma_memory;
static cci_rma_handle_t *own_handle;
static struct cci_rma_handle peer_handle;

static void require(int is_right, const char *complaint)
{
	if (is_right)
		return;
	fprintf(stderr, "cci_exchange: %s\n", complaint);
	exit(EXIT_FAILURE);
}

static void check(int status)
{
	if (status != CCI_SUCCESS)
		require(0, cci_strerror(endpoint, (enum cci_status)status));
}

static double read_clock(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void open_endpoint(const char *cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(strtoul(cpu, NULL, 10), &set);
	require(sched_setaffinity(0, sizeof set, &set) == 0, "cannot move to that CPU");

	uint32_t capabilities;
	cci_device_t *const *device;
	check(cci_init(CCI_ABI_VERSION, 0, &capabilities));
	check(cci_get_devices(&device));
	while (*device && strcmp((*device)->transport, transport) != 0)
		device++;
	require(*device != NULL, "there is no device of the transport to be measured");
	check(cci_create_endpoint(*device, 0, &endpoint, NULL));
}

static cci_event_t *await_event(cci_event_type_t type)
{
	cci_event_t *event;
	int status;
	while ((status = cci_get_event(endpoint, &event)) == CCI_EAGAIN)
		;
	check(status);
	require(event->type == type, "an event came out of turn");
	return event;
}

static void send_message(const void *message, uint32_t length)
{
	int status;
	while ((status = cci_send(connection, message, length, NULL, CCI_FLAG_SILENT)) == CCI_ENOBUFS) {
		/* Polling lets the library make room. The peer is only receiving, so an event is a failed send. */
		cci_event_t *event;
		require(cci_get_event(endpoint, &event) == CCI_EAGAIN, "a send failed");
	}
	check(status);
}

static void send_burst(uint64_t messages)
{
	static uint64_t message[LARGEST_SIZE / sizeof(uint64_t)];
	for (uint64_t i = 0; i < messages; i++) {
		message[0] = sent++;
		send_message(message, size);
	}
}

static void receive_burst(uint64_t messages)
{
	for (uint64_t i = 0; i < messages; i++) {
		cci_event_t *event = await_event(CCI_EVENT_RECV);
		const uint64_t *number = event->recv.ptr;
		require(event->recv.len == size && *number == received++, "a message is wrong");
		check(cci_return_event(event));
	}
}

static void exchange_handles(int is_client)
{
	require(posix_memalign((void **)&rma_memory, (size_t)sysconf(_SC_PAGESIZE), size) == 0, "out of memory");
	memset(rma_memory, 0, size);
	check(cci_rma_register(endpoint, rma_memory, size, CCI_FLAG_READ | CCI_FLAG_WRITE, &own_handle));
	if (!is_client) {
		send_message(own_handle, sizeof *own_handle);
		return;
	}
	cci_event_t *event = await_event(CCI_EVENT_RECV);
	memcpy(&peer_handle, event->recv.ptr, sizeof peer_handle);
	check(cci_return_event(event));
}

static void access_once(int flag)
{
	check(cci_rma(connection, NULL, 0, own_handle, 0, &peer_handle, 0, size, NULL, flag));
	cci_event_t *event = await_event(CCI_EVENT_SEND);
	check((int)event->send.status);
	check(cci_return_event(event));
}

/* Writes are numbered, and the last is read back. Each read must find the same number. */
static void access_server(uint64_t turns)
{
	uint64_t number = ++*rma_memory;
	access_once(CCI_FLAG_WRITE);
	for (uint64_t i = 0; i <= turns; i++) {
		int flag = i < turns ? rma_flag : CCI_FLAG_READ;
		*rma_memory = flag == CCI_FLAG_WRITE ? ++number : 0;
		access_once(flag);
		require(*rma_memory == number, "a read is wrong");
	}
}

static void exchange(int is_client, uint64_t burst, uint64_t turns)
{
	uint64_t answer = is_one_way ? 1 : burst;
	if (rma_flag && is_client)
		access_server(turns);
	turns = rma_flag ? 1 : turns; /* the server polls for one message meanwhile */
	for (uint64_t i = 0; i < turns; i++) {
		if (is_client)
			send_burst(burst);
		receive_burst(is_client ? answer : burst);
		if (!is_client)
			send_burst(answer);
	}
}

static void warm_up(int is_client)
{
	require(strcmp(cci_shunt_path(connection), path) == 0, "the connection is not on the path to be measured");
	if (rma_flag)
		exchange_handles(is_client);
	exchange(is_client, count / WARM_UP_SHARE + 1, iterations / WARM_UP_SHARE + 1);
}

/* The server ends by sending its CPU time, and then polls until it is killed, so that nothing is left unsent. */
static void serve(int uri_pipe)
{
	char *uri;
	check(cci_get_opt(endpoint, CCI_OPT_ENDPT_URI, (void *)&uri));
	require(write(uri_pipe, uri, strlen(uri)) > 0, "cannot pass on the URI");
	free(uri);
	cci_event_t *event = await_event(CCI_EVENT_CONNECT_REQUEST);
	check(cci_accept(event, NULL));
	check(cci_return_event(event));
	event = await_event(CCI_EVENT_ACCEPT);
	check((int)event->accept.status);
	connection = event->accept.connection;
	check(cci_return_event(event));

	warm_up(0);
	double cpu_start = read_clock(CLOCK_PROCESS_CPUTIME_ID);
	exchange(0, count, iterations);
	double cpu_seconds = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;
	send_message(&cpu_seconds, sizeof cpu_seconds);
	await_event(CCI_EVENT_NONE);
}

static void measure(int uri_pipe)
{
	char uri[URI_ROOM] = "";
	require(read(uri_pipe, uri, sizeof uri - 1) > 0, "the server did not start");
	check(cci_connect(endpoint, uri, NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, NULL));
	cci_event_t *event = await_event(CCI_EVENT_CONNECT);
	check((int)event->connect.status);
	connection = event->connect.connection;
	check(cci_return_event(event));

	warm_up(1);
	double cpu_start = read_clock(CLOCK_PROCESS_CPUTIME_ID), start = read_clock(CLOCK_MONOTONIC);
	exchange(1, count, iterations);
	double seconds = read_clock(CLOCK_MONOTONIC) - start;
	double cpu_seconds = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;
	event = await_event(CCI_EVENT_RECV);
	cpu_seconds += *(const double *)event->recv.ptr;
	check(cci_return_event(event));
	printf("path=%s messages=%ju seconds=%.9f cpu_seconds=%.9f\n", cci_shunt_path(connection),
	       (uintmax_t)((is_one_way ? 1 : 2) * count * iterations), seconds, cpu_seconds);
}

static void exit_on_signal(int signal_number)
{
	(void)signal_number;
	_exit(EXIT_FAILURE);
}

static void read_options(int argc, char **argv)
{
	const char *usage = "usage: cci_exchange [-o|-r|-w] [-t] [-n FILE] SIZE COUNT ITERATIONS SERVER-CPU CLIENT-CPU";
	for (int option; (option = getopt(argc, argv, "orwtn:")) != -1;) {
		require(option != '?', usage);
		if (option == 'o')
			is_one_way = 1;
		else if (option == 'r' || option == 'w')
			rma_flag = option == 'r' ? CCI_FLAG_READ : CCI_FLAG_WRITE;
		else if (option == 't')
			transport = path = "tcp";
		else
			server_network = optarg;
	}
	require(argc - optind == 5, usage);
}

int main(int argc, char **argv)
{
	read_options(argc, argv);
	argv += optind - 1;
	size = (uint32_t)strtoul(argv[1], NULL, 10);
	count = strtoull(argv[2], NULL, 10);
	iterations = strtoull(argv[3], NULL, 10);
	require(size >= sizeof sent && size <= LARGEST_SIZE, "the size must be from 8 to 65536");

	/* Either end would spin for ever without the other. */
	int uri_pipe[2];
	require(pipe(uri_pipe) == 0 && signal(SIGCHLD, exit_on_signal) != SIG_ERR, "cannot prepare for the server");
	pid_t client = getpid(), server = fork();
	require(server >= 0, "cannot start the server");
	if (server == 0) {
		require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == client, "the client is gone");
		require(!server_network || setns(open(server_network, O_RDONLY), CLONE_NEWNET) == 0,
		        "cannot enter the server's network namespace");
		open_endpoint(argv[4]);
		serve(uri_pipe[1]);
		return EXIT_FAILURE;
	}
	open_endpoint(argv[5]);
	measure(uri_pipe[0]);
	signal(SIGCHLD, SIG_DFL);
	kill(server, SIGKILL);
	waitpid(server, NULL, 0);
	return cci_finalize();
}

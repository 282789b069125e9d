/* Counts what a short plain connection costs, for test_costs.py. It ends before it is busy enough to move to shared
 * memory, and so must cost little more than on TCP. */
#include "costs/meter.h"
#include "support/suite.h"

#include <netinet/tcp.h>
#include <unistd.h>

enum { BATCH = 50 };

static struct address address;
static int listener, set, failures;

/* Eleven system calls. */
static void connect_and_ask(void)
{
	char bytes[MESSAGE_SIZE] = "";
	struct epoll_event event = { .events = EPOLLIN };
	int client = socket(address.any.sa_family, SOCK_STREAM, 0);
	failures += connect(client, &address.any, address.length) != 0;
	int server = accept(listener, NULL, NULL);
	failures += setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) != 0;
	failures += epoll_ctl(set, EPOLL_CTL_ADD, server, &event) != 0;
	failures += write(client, bytes, sizeof bytes) != sizeof bytes;
	failures += epoll_wait(set, &event, 1, 10000) != 1;
	failures += read(server, bytes, sizeof bytes) != sizeof bytes;
	failures += epoll_ctl(set, EPOLL_CTL_DEL, server, NULL) != 0;
	failures += close(server) != 0;
	failures += close(client) != 0;
}

static void a_connection_a_request(void)
{
	listener = new_listener();
	address = local_address(listener);
	set = assert_ok(epoll_create1(0));
	meter_steps(&(struct step){ "connection", connect_and_ask }, 1, BATCH);
	assert_int_equal(failures, 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { CASE(a_connection_a_request) };
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

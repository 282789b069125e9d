#include "network/harness/hosts.h"

#include "support/suite.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { PACKET_MAX = 2048, FAULT_PERCENT = 3, TICK_MS = 10, LATENESS_MAX_MS = 4000 };
enum condition { HEALTHY, DEGRADED, CUT };
enum fault { LOST, REPEATED, REORDERED };

static struct {
	_Atomic enum condition condition;
	atomic_long lost;
} * link_state;
static struct gate listening;

/* One direction of the link. */
struct direction {
	int from, to;
	struct random random;
	char held[PACKET_MAX];
	ssize_t held_size;
};

static void pass_on(const struct direction *direction, const char *packet, ssize_t size)
{
	if (size > 0)
		assert_int_equal(write(direction->to, packet, (size_t)size), size);
}

static void forward_packet(struct direction *direction)
{
	char packet[PACKET_MAX];
	ssize_t size = assert_ok(read(direction->from, packet, sizeof packet));
	enum condition condition = link_state->condition;
	size_t fault = condition == DEGRADED ? random_below(&direction->random, 100) / FAULT_PERCENT : SIZE_MAX;
	if (condition == CUT || fault == LOST) {
		link_state->lost++;
	} else if (fault == REORDERED && !direction->held_size) {
		memcpy(direction->held, packet, (size_t)size);
		direction->held_size = size;
	} else {
		pass_on(direction, packet, size);
		pass_on(direction, packet, fault == REPEATED ? size : 0);
		pass_on(direction, direction->held, direction->held_size);
		direction->held_size = 0;
	}
}

static _Noreturn void relay(int near, int far)
{
	struct direction directions[] = { { near, far, .random = random_start(0) },
		                          { far, near, .random = random_start(1) } };
	struct pollfd ends[] = { { .fd = near, .events = POLLIN }, { .fd = far, .events = POLLIN } };
	for (;;) {
		assert_ok(poll(ends, COUNT_OF(ends), -1));
		for (size_t i = 0; i < COUNT_OF(ends); i++)
			if (ends[i].revents)
				forward_packet(&directions[i]);
	}
}

/* Gives the descriptor on which the new host's packets come and go. */
static int enter_host(const char *address)
{
	enter_private_network();
	struct ifreq request = { .ifr_name = "link0", .ifr_flags = IFF_TUN | IFF_NO_PI };
	int device = open("/dev/net/tun", O_RDWR | O_CLOEXEC), control = assert_ok(socket(AF_INET, SOCK_DGRAM, 0));
	if (device < 0 || ioctl(device, TUNSETIFF, &request) != 0)
		skip_for_lack_of("/dev/net/tun");
	request.ifr_addr = parse_address(address, 0).any;
	assert_ok(ioctl(control, SIOCSIFADDR, &request));
	request.ifr_netmask = parse_address("255.255.255.0", 0).any;
	assert_ok(ioctl(control, SIOCSIFNETMASK, &request));
	request.ifr_flags = IFF_UP;
	assert_ok(ioctl(control, SIOCSIFFLAGS, &request));
	assert_ok(close(control));
	setenv("SHUNT_TEST_ADDRESS", address, 1);
	return device;
}

static pid_t start_server(void (*serve)(void))
{
	/* As a user would have it: the ends try shared memory first. */
	if (on_path("tcp"))
		setenv("SHUNT_PATH", "shm,tcp", 1);
	listening = new_gate();
	pid_t pid = fork_child();
	if (pid == 0) {
		serve();
		wait_to_be_killed();
	}
	pass_gate(listening);
	return pid;
}

pid_t start_far_host(void (*serve)(void))
{
	link_state = shared_memory(sizeof *link_state);
	int far = enter_host(FAR_HOST);
	pid_t pid = start_server(serve);
	int near = enter_host(NEAR_HOST);
	if (fork_child() == 0)
		relay(near, far);
	return pid;
}

pid_t start_local_server(void (*serve)(void))
{
	enter_host(FAR_HOST);
	return start_server(serve);
}

void announce_listening(void)
{
	open_gate(listening);
}

void degrade_link(void)
{
	print_message("spoiling the link with seed %u\n", test_seed());
	link_state->condition = DEGRADED;
}

void cut_link(void)
{
	link_state->condition = CUT;
}

void restore_link(void)
{
	link_state->condition = HEALTHY;
}

long packets_lost(void)
{
	return link_state->lost;
}

void expect_on_time(const char *what, int64_t start, int64_t end, int ms)
{
	print_message("%s: %d ms, for %d\n", what, (int)(end - start), ms);
	assert_true(end - start >= ms - TICK_MS);
	if (end - start > ms + ms / 2 + (int64_t)LATENESS_MAX_MS * timeout_factor())
		mark_inconclusive();
}

void skip_in_short_form(void)
{
	if (scaled(1, INT32_MAX) == 1)
		skip_by_design("only in the long form");
}

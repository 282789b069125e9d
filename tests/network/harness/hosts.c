#include "network/harness/hosts.h"

#include "support/suite.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { PACKET_MAX = 2048, MISHAPS_IN_100 = 3, TICK_MS = 10, LATENESS_MAX_MS = 4000 };
enum condition { SOUND, SPOILT, CUT };
enum fate { LOST, REPEATED, OVERTAKEN };

static struct {
	_Atomic enum condition condition;
	atomic_long lost;
} * cable;
static struct gate listening;

/* One direction of the link. */
struct lane {
	int from, to;
	struct random random;
	char held[PACKET_MAX];
	ssize_t held_size;
};

static void pass_on(const struct lane *lane, const char *packet, ssize_t size)
{
	if (size > 0)
		assert_int_equal(write(lane->to, packet, (size_t)size), size);
}

static void carry_packet(struct lane *lane)
{
	char packet[PACKET_MAX];
	ssize_t size = assert_ok(read(lane->from, packet, sizeof packet));
	enum condition condition = cable->condition;
	size_t fate = condition == SPOILT ? random_below(&lane->random, 100) / MISHAPS_IN_100 : SIZE_MAX;
	if (condition == CUT || fate == LOST) {
		cable->lost++;
	} else if (fate == OVERTAKEN && !lane->held_size) {
		memcpy(lane->held, packet, (size_t)size);
		lane->held_size = size;
	} else {
		pass_on(lane, packet, size);
		pass_on(lane, packet, fate == REPEATED ? size : 0);
		pass_on(lane, lane->held, lane->held_size);
		lane->held_size = 0;
	}
}

static _Noreturn void relay(int near, int far)
{
	struct lane lanes[] = { { near, far, .random = random_start(0) }, { far, near, .random = random_start(1) } };
	struct pollfd ends[] = { { .fd = near, .events = POLLIN }, { .fd = far, .events = POLLIN } };
	for (;;) {
		assert_ok(poll(ends, COUNT_OF(ends), -1));
		for (size_t i = 0; i < COUNT_OF(ends); i++)
			if (ends[i].revents)
				carry_packet(&lanes[i]);
	}
}

/* Gives the descriptor on which the new host's packets come and go. */
static int enter_host(const char *address)
{
	enter_private_network();
	struct ifreq request = { .ifr_name = "link0", .ifr_flags = IFF_TUN | IFF_NO_PI };
	int device = open("/dev/net/tun", O_RDWR | O_CLOEXEC), control = assert_ok(socket(AF_INET, SOCK_DGRAM, 0));
	if (device < 0 || ioctl(device, TUNSETIFF, &request) != 0)
		skip_case();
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
	cable = shared_memory(sizeof *cable);
	int far = enter_host(FAR_HOST);
	pid_t pid = start_server(serve);
	int near = enter_host(NEAR_HOST);
	if (fork_child() == 0)
		relay(near, far);
	return pid;
}

pid_t start_neighbour(void (*serve)(void))
{
	enter_host(FAR_HOST);
	return start_server(serve);
}

void announce_listening(void)
{
	open_gate(listening);
}

void spoil_link(void)
{
	print_message("spoiling the link with seed %u\n", test_seed());
	cable->condition = SPOILT;
}

void cut_link(void)
{
	cable->condition = CUT;
}

void mend_link(void)
{
	cable->condition = SOUND;
}

long packets_lost(void)
{
	return cable->lost;
}

void expect_on_time(const char *what, int64_t start, int64_t end, int ms)
{
	print_message("%s: %d ms, for %d\n", what, (int)(end - start), ms);
	assert_true(end - start >= ms - TICK_MS);
	if (end - start > ms + ms / 2 + (int64_t)LATENESS_MAX_MS * patience_factor())
		doubt_case();
}

void skip_in_short_form(void)
{
	if (scaled(1, INT32_MAX) == 1)
		skip_case();
}

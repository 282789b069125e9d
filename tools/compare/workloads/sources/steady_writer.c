/* steady_writer PORT BYTES-A-SECOND: echoes a client's requests until one starts with a byte other than 0. From then on
 * it writes 8 KiB blocks at that rate, and catches up when it has been held back, until the client goes. */
#include "loopback.h"

static void echo_until_asked(int fd)
{
	for (;;) {
		char request[REQUEST_SIZE];
		receive_all(fd, request, sizeof(request));
		if (request[0])
			return;
		require(send_all(fd, request, sizeof(request)), "the client has gone");
	}
}

static void write_steadily(int fd, double rate)
{
	static const char block[8 << 10];
	const double pause = 0.001, start = now();
	for (long blocks = 0;; blocks++) {
		if ((double)blocks * sizeof(block) > (now() - start) * rate)
			sleep_until(now() + pause);
		if (!send_all(fd, block, sizeof(block)))
			return;
	}
}

int main(int argc, char **argv)
{
	require(argc == 3, "usage: steady_writer PORT BYTES-A-SECOND");
	double rate = number_from(argv[2], 1e7, 1e10);
	int listener = listen_on(argv[1]);
	for (;;) {
		int fd = accept_from(listener);
		send_pid(fd);
		echo_until_asked(fd);
		write_steadily(fd, rate);
		close(fd);
	}
}

/* echo serve|call PORT CONNECTIONS EXCHANGES: one end of an echo on loopback, which fails on any wrong or extra byte.
 */
#include <arpa/inet.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MESSAGE_SIZE = 100, MODE = 1, PORT, CONNECTIONS, EXCHANGES, ARGUMENTS };

static void require(bool is_right, const char *what)
{
	if (is_right)
		return;
	perror(what);
	exit(EXIT_FAILURE);
}

static void exchange_messages(int fd, bool is_server, long exchanges)
{
	char expected[MESSAGE_SIZE], got[MESSAGE_SIZE];
	for (long number = 0; number < exchanges; number++) {
		snprintf(expected, sizeof expected, "%0*ld", MESSAGE_SIZE - 1, number);
		require(is_server || write(fd, expected, sizeof expected) == sizeof expected, "write");
		require(recv(fd, got, sizeof got, MSG_WAITALL) == sizeof got, "recv");
		require(memcmp(got, expected, sizeof got) == 0, "the message");
		require(!is_server || write(fd, got, sizeof got) == sizeof got, "write");
	}
	require(shutdown(fd, SHUT_WR) == 0 && read(fd, got, sizeof got) == 0 && close(fd) == 0, "the end");
}

int main(int argc, char **argv)
{
	require(argc == ARGUMENTS, "the command");
	bool is_server = strcmp(argv[MODE], "serve") == 0;
	struct sockaddr_in address = { .sin_family = AF_INET,
		                       .sin_port = htons((uint16_t)strtol(argv[PORT], NULL, 10)),
		                       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = -1, on = 1;
	if (is_server) {
		listener = socket(AF_INET, SOCK_STREAM, 0);
		require(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
		                bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
		                listen(listener, 1) == 0,
		        "listen");
	}
	for (long left = strtol(argv[CONNECTIONS], NULL, 10); left > 0; left--) {
		int fd = is_server ? accept(listener, NULL, NULL) : socket(AF_INET, SOCK_STREAM, 0);
		require(fd >= 0 && (is_server || connect(fd, (struct sockaddr *)&address, sizeof address) == 0),
		        "connect");
		exchange_messages(fd, is_server, strtol(argv[EXCHANGES], NULL, 10));
	}
	return EXIT_SUCCESS;
}
